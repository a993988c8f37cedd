"""Where the heart rests, given how it moves between the images of each slice."""

from collections.abc import Sequence

import numpy as np


def images_per_breath(depths: Sequence[np.ndarray]) -> float:
    """Estimate how many images show one sample of the breathing, as those of a breath-hold do.

    depths: for each slice, the heart's displacements (images,) about their mean, in the images' order.
    Returns their integrated autocorrelation time.
    """
    lags = np.arange(1, max(map(len, depths)) // 3)
    products = np.array([sum(own[lag:] @ own[:-lag] for own in depths) for lag in lags])
    return float(1 + 2 * products @ np.cumprod(products > 0) / (sum(own @ own for own in depths) + 1e-12))


def resting_offsets(shifts: Sequence[np.ndarray]) -> np.ndarray:
    """Find the way (slices, 3) from the heart's mean position in each slice to its median position in the whole scan.

    shifts: for each slice, the heart's displacements (images, 3) about their mean, in the images' order.

    Free breathing dwells at the end of each breath. That level is the same in every slice, whereas a slice's mean
    depends on how many deep breaths it met, so the slices are lined up by it. Breathing that is symmetric to within
    chance, as that of breath-holds is, has no such level, and each slice keeps its mean.
    """
    pooled = np.concatenate(shifts)
    if not pooled.any():
        return np.zeros((len(shifts), 3))
    variances, directions = np.linalg.eigh(pooled.T @ pooled / len(pooled))
    depths = [own @ directions[:, -1] for own in shifts]
    median = np.median(np.concatenate(depths))
    # For normal breathing the median's variance about the mean is (π/2 - 1) σ² / n.
    chance = (np.pi / 2 - 1) * variances[-1] * images_per_breath(depths) / len(pooled)
    asymmetry = max(1 - 4 * chance / (median**2 + 1e-12), 0)
    ends = np.array([np.quantile(own, 0.5 + 0.3 * np.sign(median)) if len(own) else 0.0 for own in depths])
    rest = np.median(np.concatenate([own - end for own, end in zip(depths, ends, strict=True)]))
    return asymmetry * np.outer(ends + rest, directions[:, -1])
