"""A slice that is painted tissue by tissue, and then imaged.

Lengths are in pixels of the finished slice, and signals are relative to the wall's at the high b-value.
"""

import numpy as np
from scipy import ndimage

from CardiacFiberLib.segmentation.network import B_STEP, anisotropy_terms
from CardiacFiberLib.simulation.heart import smooth_noise

SIZE = 64
_FINE = 96
_STEP = SIZE / _FINE
_CENTRES = ((np.arange(_FINE) + 0.5) * _STEP - 0.5).astype(np.float32)


class Canvas:
    """The maps of `segmentation.network` on a grid that is finer than the finished slice."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.x, self.y = np.meshgrid(_CENTRES, _CENTRES)
        self.maps = np.zeros((7, _FINE, _FINE), np.float32)
        self._noises = {width: smooth_noise(rng, (2 * _FINE,) * 2, width / _STEP) for width in (0.8, 1.5, 3, 7, 20)}

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def noise(self, width: float) -> np.ndarray:
        """Draw a field of unit SD that is smooth over 0.8, 1.5, 3, 7 or 20 pixels."""
        row, column = self.rng.integers(_FINE, size=2)
        return self._noises[width][row : row + _FINE, column : column + _FINE]

    def texture(self, strength: float) -> np.ndarray:
        """Draw a factor on the brightness, whose logarithm has an SD of up to about `strength`."""
        return np.exp(sum(self.uniform(0, 0.8 * strength) * self.noise(width) for width in (0.8, 3, 7)))

    def ellipse(self, centre: complex, axes: tuple[float, float], angle: float) -> np.ndarray:
        """Approximate the signed distance to an ellipse whose first axis points along `angle`."""
        x, y, cos, sin = self.x - centre.real, self.y - centre.imag, float(np.cos(angle)), float(np.sin(angle))
        u, v = (x * cos + y * sin) / axes[0], (y * cos - x * sin) / axes[1]
        radius = np.sqrt(u * u + v * v) + 1e-6
        return (radius - 1) * radius / np.sqrt((u / axes[0]) ** 2 + (v / axes[1]) ** 2 + 1e-12)

    def paint(
        self,
        share: np.ndarray,
        brightness: np.ndarray | float,
        diffusivity: np.ndarray | float,
        anisotropy: np.ndarray | None = None,
    ) -> None:
        """Replace a `share` of each pixel by a tissue. `anisotropy` holds the five components of its tensor."""
        self.maps += share * (self.tissue(brightness, diffusivity, anisotropy) - self.maps)

    def tissue(
        self, brightness: np.ndarray | float, diffusivity: np.ndarray | float, anisotropy: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the maps of a slice that holds one tissue only."""
        maps = np.zeros_like(self.maps)
        maps[0], maps[1] = brightness * np.exp(1e-3 * B_STEP * diffusivity), brightness
        if anisotropy is not None:
            maps[2:] = brightness * anisotropy
        return maps

    def image(self) -> np.ndarray:
        """Add shading, the scanner's resolution, noise and the traces of motion. Returns maps (7, SIZE, SIZE)."""
        rng = self.rng
        slope = rng.normal(0, self.uniform(0, 0.025), 2).tolist()
        gain = slope[0] * (self.x - SIZE / 2) + slope[1] * (self.y - SIZE / 2) + self.uniform(0, 0.25) * self.noise(20)
        maps = self.maps * np.exp(gain)
        # Residual motion, which varies from place to place, looks like anisotropy at every edge.
        motion = self.log_uniform(0.02, 0.35) * np.exp(0.7 * self.noise(20))
        slopes = np.stack([*np.gradient(maps[1], _STEP), 0.25 * maps[1] * self.noise(3), 0.1 * maps[1]]) * motion
        slopes[2] += 0.5 * np.hypot(slopes[0], slopes[1]) * self.noise(7)
        maps[2:] += np.tensordot(rng.standard_normal((5, 4), dtype=np.float32), slopes, 1)
        maps[0] = np.abs(maps[0] + np.tensordot(rng.standard_normal(3, dtype=np.float32), slopes[:3], 1))

        resolution, window = min(self.uniform(0.55, 1.15), 1.0), max(self.uniform(-0.3, 0.5), 0.0)
        to_pixels = _band_limit(_CENTRES, resolution, window) * np.float32(_STEP)
        maps = to_pixels @ maps @ to_pixels.T
        noise = self.log_uniform(0.06, 0.2) if self.chance(0.6) else self.log_uniform(0.02, 0.24)
        averages = self.log_uniform(10, 90)
        spreads = noise * np.array([self.uniform(0.3, 1), averages**-0.5, *[self.uniform(2, 6) / averages**0.5] * 5])
        blur = _band_limit(np.arange(SIZE), resolution, window) / np.float32(resolution**0.5)
        floor = (self.uniform(0.8, 1.5) if self.chance(0.9) else self.uniform(1.5, 5)) * noise  # or a sum of squares
        magnitudes = np.sqrt(maps[:2] ** 2 + floor**2)
        maps[2:] *= np.abs(maps[1]) / magnitudes[1]
        maps[:2] = magnitudes
        white = rng.standard_normal((7, SIZE, SIZE), dtype=np.float32)
        return maps + spreads.astype(np.float32)[:, None, None] * (blur @ white @ blur.T)

    @staticmethod
    def at_pixels(field: np.ndarray) -> np.ndarray:
        """Interpolate a field of the canvas at the pixels of the finished slice."""
        return ndimage.zoom(field, _STEP, order=1, mode="nearest", grid_mode=True)


def inside(distance: np.ndarray, width: np.ndarray | float = _STEP) -> np.ndarray:
    """Find each pixel's share on the negative side of a surface that crosses the slice over `width`."""
    return np.clip(0.5 - distance / width, 0, 1)


def fiber_anisotropy(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the five tensor components (5, ...) of vvᵀ, for unit vectors v = (x, y, z)."""
    return anisotropy_terms(x, y, z) * np.array([2 / 3, 0.5, 0.5, 0.5, 0.5], np.float32)[:, None, None]


def _band_limit(sources: np.ndarray, resolution: float, window: float) -> np.ndarray:
    """Make the matrix (SIZE, sources) that keeps a share `resolution` of the spectrum, under a cosine window."""
    lag = resolution * (np.arange(SIZE)[:, None] - sources)
    kernel = (1 - window) * np.sinc(lag) + window / 2 * (np.sinc(lag - 1) + np.sinc(lag + 1))
    return (resolution * kernel * np.exp(-((lag / 8) ** 2).clip(max=20))).astype(np.float32)
