"""From a slice's signal to the magnitude image that a scanner stores."""

import numpy as np
from scipy.signal import resample

from .acquisition import Acquisition


def reconstruct(
    signal: np.ndarray, noise: np.ndarray, acquisition: Acquisition, rng: np.random.Generator
) -> np.ndarray:
    """Add ringing, the ghost and noise, fill the spectrum with zeros, and combine the coils and the averages.

    signal: (rows, columns), at twice the acquired resolution if it is to ring. noise: its σ in each acquired pixel.
    Returns float32, whose first pixel lies where the first acquired one does.
    """
    if acquisition.ringing:
        signal = truncate_spectrum(signal)
    real, imaginary = noise * rng.standard_normal(
        (2, acquisition.averages, acquisition.coils, *signal.shape), dtype=np.float32
    )
    images = real + 1j * imaginary
    # The sum of squares is the same however the signal is shared among coils of equal noise, so one holds it all.
    # The ghost, which a phase error between the echoes makes, is in quadrature with the image.
    images[:, 0] += signal + 1j * acquisition.ghost * np.roll(signal, len(signal) // 2, axis=0)
    if acquisition.zero_filling > 1:
        for axis in (-2, -1):
            images = resample(images, acquisition.zero_filling * images.shape[axis], axis=axis)
    return np.linalg.norm(images, axis=1).mean(axis=0).astype(np.float32)


def truncate_spectrum(fine: np.ndarray) -> np.ndarray:
    """Halve the resolution of images (..., rows, columns) as a scanner does, which makes their edges ring.

    Each new pixel is centred between the four that it replaces.
    """
    for axis in (-2, -1):
        size = fine.shape[axis]
        frequencies = np.fft.fftfreq(size // 2, 2 / size)
        spectrum = np.moveaxis(np.fft.fft(fine, axis=axis), axis, -1)[..., frequencies.round().astype(int)]
        fine = np.moveaxis(np.fft.ifft(spectrum * np.exp(1j * np.pi * frequencies / size)).real / 2, -1, axis)
    return fine
