"""One clear picture of a slice, for drawing on, before any anatomy is known."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from ..scan.scan import Scan

_ROUNDS = 3
_REACH = 0.2  # of the image's width


def mean_image(scan: Scan, number: int, dropped: Sequence[int] = ()) -> np.ndarray:
    """(rows, columns) the mean of a slice's images, aligned in plane at their median position.

    Only its most weighted shell counts, whose blood is dark, and only the better matching two thirds of that.
    """
    own = np.flatnonzero(scan.slices == number)
    kept = np.setdiff1d(own, dropped)
    own = kept if len(kept) else own
    images = np.array([scan.images[index].pixels for index in own[scan.shells[own] == scan.shells[own].max()]], float)
    # The chest wall stands still while the heart moves, and scans are planned with the heart in the middle.
    window = np.outer(*(np.hanning(size + 2)[1:-1] for size in images.shape[1:]))
    aligned, best = images, np.arange(len(images))
    edges = _edges(images) * window
    for _ in range(_ROUNDS):
        shifts, match = _shifts(edges, (_edges(aligned[best]) * window).mean(axis=0))
        shifts -= np.median(shifts, axis=0)
        aligned = np.array(
            [ndimage.shift(*pair, order=3, mode="nearest") for pair in zip(images, -shifts, strict=True)]
        )
        best = np.flatnonzero(match >= np.quantile(match, 1 / 3))
    return aligned[best].mean(axis=0)


def _edges(images: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(images, (0, 0.7, 0.7)) - ndimage.gaussian_filter(images, (0, 5, 5))


def _shifts(images: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's displacement (n, 2) from the reference in pixels, and its correlation (n,) there."""
    shape = np.array(reference.shape)
    scores = fft.fftshift(fft.irfft2(fft.rfft2(images) * fft.rfft2(reference).conj(), reference.shape), axes=(1, 2))
    offsets = np.moveaxis(np.indices(reference.shape), 0, -1) - shape // 2
    allowed = np.where(np.linalg.norm(offsets, axis=-1) <= _REACH * shape.max(), scores, -np.inf)
    peaks = np.transpose(np.unravel_index(allowed.reshape(len(images), -1).argmax(axis=1), reference.shape))

    def score(step: np.ndarray | int) -> np.ndarray:
        return scores[np.arange(len(images)), *((peaks + step) % shape).T]

    fractions = [
        (score(step) - score(-step)) / np.maximum(4 * score(0) - 2 * score(step) - 2 * score(-step), 1e-30)
        for step in np.eye(2, dtype=int)
    ]
    match = score(0) / np.maximum(np.linalg.norm(images, axis=(1, 2)), 1e-30)
    return peaks - shape // 2 + np.clip(np.transpose(fractions), -0.5, 0.5), match
