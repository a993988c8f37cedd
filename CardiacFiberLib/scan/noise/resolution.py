"""The resolution at which a scan was acquired, however the scanner interpolated it.

Noise fills the acquired part of k-space evenly, and leaves the part that was filled with zeros empty. Where tissue is
bright, the magnitude keeps that spectrum. Anatomy, motion and diffusion span only a few of the combinations of a
slice's images in a small patch, so the weakest principal components of the patch are noise.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..scan import Image, Scan

_PATCH = 16, 32  # pixels across and along the axis whose spectrum is taken
_IMAGES_IN_RUN, _MOST_RUNS = 24, 6
_BRIGHT_SHARE = 0.3  # of the patches; in dark ones the magnitude spreads the noise over twice its band
_EMPTY = 0.25  # of the mean power at lower frequencies: half the amplitude. Partial Fourier leaves twice this
_LEAKAGE = 0.6  # frequency steps by which the Hann window moves that point of a sharp edge outwards


def at_acquired_resolution(scan: Scan, left_out: Collection[int] = ()) -> Scan:
    """Resample interpolated images to the pixels that were acquired, whose noise is independent.

    The images keep their order and their field of view. A scan that was not interpolated is returned as it is.
    left_out: the indices of images that take no part in the estimate.
    """
    grids = defaultdict(list)
    for index, image in enumerate(scan.images):
        grids[*image.affine[:3, :2].round(1).ravel()].append(index)
    images = list(scan.images)
    for members in grids.values():
        factors = interpolation_factors([images[index].pixels for index in members if index not in left_out])
        for index in members if factors.max() > 1 else ():
            images[index] = _resampled(images[index], factors)
    return scan if images == list(scan.images) else replace(scan, images=tuple(images))


def interpolation_factors(images: list[np.ndarray]) -> np.ndarray:
    """Estimate how many rows and how many columns (2,) stand for an acquired one.

    The images of a slice stand together. Too few or too small ones give 1.
    """
    alike = [list(group) for shape, group in groupby(images, np.shape) if min(shape) >= _PATCH[1]]
    runs = [run for group in alike if len(group) >= 3 for run in _runs(group)]
    if not runs:
        return np.ones(2)
    stacks = [np.array(run, float) for run in runs[:: -(-len(runs) // _MOST_RUNS)]]
    spectra = (sum(_noise_spectrum(stack.swapaxes(axis, 2)) for stack in stacks) for axis in (1, 2))
    return np.array([_band_ratio(np.asarray(spectrum)) for spectrum in spectra])


def patches(stack: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Cut images (k, rows, columns) into patches (m, n, k, *shape) that overlap by about half and reach the edges."""
    rows, columns = (patch_starts(size, side) for size, side in zip(stack.shape[1:], shape, strict=True))
    return np.moveaxis(sliding_window_view(stack, shape, axis=(1, 2))[:, rows[:, None], columns], 0, 2)


def patch_starts(size: int, side: int) -> np.ndarray:
    """Spread patches of `side` pixels over `size`, alike from either end. Returns their first indices."""
    starts = np.arange(0, (size - side) / 2 + 1, max(side // 2, 1)).astype(int)
    return np.union1d(starts, size - side - starts)


def _runs(images: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Divide images into runs of nearly equal lengths."""
    parts = np.array_split(np.arange(len(images)), -(-len(images) // _IMAGES_IN_RUN))
    return [images[part[0] : part[-1] + 1] for part in parts]


def _noise_spectrum(stack: np.ndarray) -> np.ndarray:
    """Sum the noise's power spectra along the rows of images (k, rows, columns), each bright patch counting once."""
    values = patches(stack, _PATCH).reshape(-1, len(stack), _PATCH[0] * _PATCH[1])
    brightness = np.median(values.mean(axis=1), axis=1)
    values = values[brightness >= np.quantile(brightness, 1 - _BRIGHT_SHARE)]
    values -= values.mean(axis=2, keepdims=True)
    weakest = np.linalg.eigh(values @ values.mT)[1][..., : len(stack) // 3]
    lines = (weakest.mT @ values).reshape(len(values), -1, _PATCH[1])
    power = np.mean(np.abs(np.fft.rfft(lines * np.hanning(_PATCH[1]))) ** 2, axis=1)
    power += (1e-3 * brightness.max()) ** 2 + 1e-30  # rounding errors of noise-free images have no spectrum to speak of
    return np.sum(power / power.mean(axis=1, keepdims=True), axis=0)


def _band_ratio(spectrum: np.ndarray) -> float:
    """Divide the highest frequency of a power spectrum by that from which it is empty."""
    excess = spectrum - _EMPTY * np.cumsum(spectrum) / np.arange(1, len(spectrum) + 1)
    if not np.any(excess < 0):
        return 1.0
    first = int(np.argmax(excess < 0))
    edge = first + excess[first] / (excess[first - 1] - excess[first]) - _LEAKAGE
    return (len(spectrum) - 1) / max(float(edge), 1.0)


def _resampled(image: Image, factors: np.ndarray) -> Image:
    """Sample an image at the centres of larger pixels. Averaging would change the distribution of its noise."""
    height, width = image.pixels.shape
    rows, columns = np.rint([height, width] / factors).astype(int).tolist()
    steps, affine = np.array([width / columns, height / rows]), image.affine.copy()
    affine[:3, 3] += affine[:3, :2] @ (steps - 1) / 2
    affine[:3, :2] *= steps
    pixels = _sampling_matrix(height, rows) @ image.pixels @ _sampling_matrix(width, columns).T
    return replace(image, pixels=np.maximum(pixels, 0), affine=affine)


@cache
def _sampling_matrix(size: int, new_size: int) -> np.ndarray:
    """Build the weights (new_size, size) of a quintic spline."""
    return ndimage.zoom(np.eye(size, dtype=np.float32), (new_size / size, 1), order=5, mode="reflect", grid_mode=True)
