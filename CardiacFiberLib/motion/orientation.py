"""Edge orientations, which let images be compared whatever their brightness and contrast."""

import numpy as np
from scipy import ndimage


def edge_field(images: np.ndarray, sigma: float, weights: np.ndarray) -> np.ndarray:
    """Compute the normalised gradient field g / √(|g|² + ε²) of images (..., rows, columns).

    The gradient g is taken after Gaussian smoothing by `sigma` pixels, and is returned as the complex number
    d/dcolumn + i d/drow. ε is the image's mean |g| under `weights` (rows, columns), so strong edges have a length near
    1 and noise is shorter. The square of the field is the same for an edge and for its negative.
    """
    smooth = ndimage.gaussian_filter(images.astype(np.float32), sigma, mode="nearest", truncate=3, axes=(-2, -1))
    by_row, by_column = np.gradient(smooth, axis=(-2, -1))
    size = np.hypot(by_row, by_column)
    typical = np.sum(size * weights, axis=(-2, -1), keepdims=True) / max(float(weights.sum()), 1e-6)
    return ((by_column + 1j * by_row) / np.sqrt(size**2 + typical**2 + 1e-30)).astype(np.complex64)


def parabola_peak(before: np.ndarray, at: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Locate a maximum between three equally spaced samples. Returns its offset from the middle one, in samples."""
    return np.clip((after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-12), -0.5, 0.5)
