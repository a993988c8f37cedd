"""Signal that the moving heart loses when the diffusion gradient points along its long axis.

A loss exp(-b k (g·a)²) along the axis a adds k a aᵀ to every tensor. The tissue's anisotropy turns with the helix, and
this term does not. So it shows as an anisotropy that seems to grow wherever the fibers come near the axis.
"""

from dataclasses import replace

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...scan.scan import Scan
from ..samples import WallSamples
from .constants import DETECTION

_MOST_PIXELS = 2000
_SECTORS = 6  # a loss is the same all around the wall and a lesion is not, so these are the independent units


class LossRegression:
    """The left wall's anisotropy λ1 - (λ2 + λ3) / 2 against 3/2 (f·a)², whose slope is k. Losses are in 10⁻³ mm²/s."""

    def __init__(self, pixels: WallSamples, ventricle: Ventricle) -> None:
        chosen = np.flatnonzero(pixels.region == LEFT_WALL)
        chosen = chosen[:: 1 + len(chosen) // _MOST_PIXELS]
        precision = pixels.weight[chosen] / np.maximum(pixels.values["noise"][chosen], 1e-12)
        self._weight = precision / precision.sum()
        self._sector = (_SECTORS * pixels.circumferential[chosen]).astype(int)
        self._tensor = pixels.values["tensor"][chosen]
        self._axis = ventricle.frame[pixels.values["node"][chosen]] @ ventricle.landmarks.axis

    def shows_loss(self) -> bool:
        """Whether k is both significant and larger than a wall without any loss can show."""
        if len(self._tensor) < DETECTION.least_loss_pixels:
            return False
        slope, error, anisotropy = self._regress(0.0)
        return slope > DETECTION.standard_errors * error and self._regress(DETECTION.least_loss * anisotropy)[0] > 0

    def loss(self) -> float:
        """Find the k whose removal leaves no slope; 0 if there is none about as large as the tissue's anisotropy."""
        from scipy.optimize import brentq

        anisotropy = self._regress(0.0)[2]
        low, high = -0.5 * anisotropy, 1.5 * anisotropy
        if not self._regress(low)[0] > 0 > self._regress(high)[0]:
            return 0.0
        return float(brentq(lambda loss: self._regress(loss)[0], low, high, xtol=1e-3 * anisotropy))

    def _regress(self, loss: float) -> tuple[float, float, float]:
        """Fit the line with this loss removed. Returns its slope, that slope's SE, and the mean anisotropy."""
        weight, axis = self._weight, self._axis
        values, vectors = np.linalg.eigh(self._tensor - loss * axis[:, :, None] * axis[:, None])
        anisotropy = values[:, 2] - values[:, :2].mean(axis=1)
        nearness = 1.5 * np.sum(vectors[:, :, 2] * axis, axis=1) ** 2
        nearness -= weight @ nearness
        variance, mean = max(weight @ nearness**2, DETECTION.least_loss_variance), weight @ anisotropy
        slope = weight @ (nearness * anisotropy) / variance
        scores = weight * nearness * (anisotropy - mean - slope * nearness)
        by_sector = np.linalg.norm(np.bincount(self._sector, scores)) * np.sqrt(_SECTORS / (_SECTORS - 1))
        return slope, float(max(np.linalg.norm(scores), by_sector)) / variance, mean


def without_loss(scan: Scan, loss: float, axis: np.ndarray) -> Scan:
    """Scale each image to restore the signal that it lost. `axis` (3,) is in the scanner's RAS."""
    gains = np.exp(1e-3 * loss * scan.b * (scan.directions @ axis) ** 2).astype(np.float32)
    pairs = zip(scan.images, gains, strict=True)
    return replace(scan, images=tuple(replace(image, pixels=gain * image.pixels) for image, gain in pairs))
