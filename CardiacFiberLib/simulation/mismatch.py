"""A heart that is scanned in another cardiac phase than its anatomy shows, with a thicker or narrower wall."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from .heart import WALL, Heart, to_heart, to_world

_ANGLES = 48
_LEVELS = 48


class ContractedHeart:
    """A `Heart` whose left wall has moved along the short-axis radii, taking its tensors with it.

    thickening: mm added to the wall, half on each side. narrowing: mm by which the whole wall moves inwards.
    """

    def __init__(self, heart: Heart, thickening: float, narrowing: float) -> None:
        self._heart = heart
        self.pose, self.diffusivities = heart.pose, heart.diffusivities
        self.extent = heart.extent + max(thickening / 2 - narrowing, 0) * np.array([[-1, -1, 0], [1, 1, 0]])
        inner, outer = _wall_radii(heart)
        # The motion fades where the wall closes in on the axis, so that it never crosses it.
        new_inner = inner - (narrowing + thickening / 2) * np.tanh(inner / (2 * abs(narrowing + thickening / 2) + 1e-9))
        new_outer = outer - (narrowing - thickening / 2) * np.tanh(outer / (2 * abs(narrowing - thickening / 2) + 1e-9))
        self._radii = (inner, outer, new_inner, np.maximum(new_outer, new_inner + 0.3 * (outer - inner)))

    def label(self, points: np.ndarray) -> np.ndarray:
        return self._heart.label(self._source(points))

    def tensor(self, points: np.ndarray) -> np.ndarray:
        return self._heart.tensor(self._source(points))

    def _source(self, points: np.ndarray) -> np.ndarray:
        """Find where the tissue at `points` (n, 3) lies in the uncontracted heart."""
        local = to_heart(self.pose, points)
        radius = np.hypot(local[:, 0], local[:, 1]) + 1e-9
        low, high = self.extent[:, 2]
        at = [
            (local[:, 2] - low) / (high - low) * _LEVELS - 0.5,
            np.arctan2(local[:, 1], local[:, 0]) / (2 * np.pi) % 1 * _ANGLES,
        ]
        inner, outer, new_inner, new_outer = (map_coordinates(r, at, order=1, mode="nearest") for r in self._radii)
        cavity = np.minimum(radius / (new_inner + 1e-9), 1)
        wall = np.clip((radius - new_inner) / (new_outer - new_inner + 1e-9), 0, 1)
        source = inner * cavity + (outer - inner) * wall + np.maximum(radius - new_outer, 0)
        local[:, :2] *= (source / radius)[:, None]
        return to_world(self.pose, local)


def _wall_radii(heart: Heart) -> list[np.ndarray]:
    """Measure the left wall's inner and outer radius, each (levels, angles + 1) with the first angle repeated."""
    low, high = heart.extent
    radii = np.linspace(0, np.abs(heart.extent[:, :2]).max(), 240)
    levels = low[2] + (high[2] - low[2]) * (np.arange(_LEVELS) + 0.5) / _LEVELS
    z, angle, radius = np.meshgrid(levels, 2 * np.pi * np.arange(_ANGLES) / _ANGLES, radii, indexing="ij")
    rays = np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1).reshape(-1, 3)
    wall = heart.label(to_world(heart.pose, rays)).reshape(z.shape) == WALL
    met = wall.any(axis=2)
    found = (radii[wall.argmax(axis=2)], radii[::-1][wall[:, :, ::-1].argmax(axis=2)])
    weight = gaussian_filter(met.astype(float), 1, mode=("nearest", "wrap")) + 1e-9
    smooth = (gaussian_filter(met * surface, 1, mode=("nearest", "wrap")) / weight for surface in found)
    return [np.column_stack([surface, surface[:, 0]]) for surface in smooth]
