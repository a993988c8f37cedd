"""Signal that the moving heart loses when the diffusion gradient points along its long axis.

A loss exp(-b k (g·a)²) along the axis a adds k a aᵀ to every tensor. The tissue's anisotropy turns with the helix, and
this term does not. So it shows as an anisotropy that seems to grow wherever the fibers come near the axis.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from ...scan.scan import Scan
from .constants import DETECTION

_MOST_PIXELS = 2000
_LEAST_PIXELS = 50
_LEAST_VARIANCE = 0.03  # of 3/2 (f·a)²; a helix from 45° to -45° gives twice this


def estimate_loss(tensor: np.ndarray, axis: np.ndarray, weight: np.ndarray) -> float:
    """Find k in 10⁻³ mm²/s, or 0 if the pixels show no loss.

    tensor: (n, 3, 3), and axis: (n, 3) the long axis in the same axes. weight: (n,) the tensors' inverse variances.
    """
    if len(tensor) < _LEAST_PIXELS:
        return 0.0
    step = 1 + len(tensor) // _MOST_PIXELS
    tensor, axis, weight = tensor[::step], axis[::step], weight[::step] / weight[::step].sum()

    def regress(loss: float) -> tuple[float, float, float]:
        """The slope of λ1 - (λ2 + λ3) / 2 against 3/2 (f·a)² without this loss, its standard error, and the mean."""
        values, vectors = np.linalg.eigh(tensor - loss * axis[:, :, None] * axis[:, None])
        anisotropy = values[:, 2] - values[:, :2].mean(axis=1)
        nearness = 1.5 * np.sum(vectors[:, :, 2] * axis, axis=1) ** 2
        nearness -= weight @ nearness
        variance, mean = max(weight @ nearness**2, _LEAST_VARIANCE), weight @ anisotropy
        slope = weight @ (nearness * anisotropy) / variance
        return slope, float(np.linalg.norm(weight * nearness * (anisotropy - mean - slope * nearness))) / variance, mean

    least = DETECTION.least_loss * regress(0.0)[2]
    slope, error, mean = regress(least)
    # Beyond the tissue's own anisotropy, the first eigenvector would follow the axis and not the fibers.
    if slope <= 0 or regress(0.0)[0] < DETECTION.standard_errors * error or regress(1.5 * mean)[0] > 0:
        return 0.0
    return float(brentq(lambda loss: regress(loss)[0], least, 1.5 * mean, xtol=1e-3 * mean))


def without_loss(scan: Scan, loss: float, axis: np.ndarray) -> Scan:
    """Scale each image to restore the signal that it lost. `axis` (3,) is in the scanner's RAS."""
    gains = np.exp(1e-3 * loss * scan.b * (scan.directions @ axis) ** 2).astype(np.float32)
    pairs = zip(scan.images, gains, strict=True)
    return replace(scan, images=tuple(replace(image, pixels=gain * image.pixels) for image, gain in pairs))
