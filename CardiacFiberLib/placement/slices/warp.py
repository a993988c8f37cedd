"""Smooth deformations of one slice, for a heart that has another shape in the scan than in the anatomy."""

from dataclasses import dataclass, replace

import numpy as np

from ...forward.wall_lookup import WallLookup

_WAVES = 7
KINDS = np.array([0, *[1] * (_WAVES - 1)] * 2 + [2] * 5 + [3] * 5)
"""Of each mode: 0 moves the endocardium or epicardium evenly, 1 in waves around the wall (together another cardiac
phase, or another hand at segmenting); 2 and 3 stretch along the image's columns or rows (echo-planar distortion)."""
EVEN = np.flatnonzero(KINDS == 0)


@dataclass(frozen=True, eq=False)
class WarpModes:
    """The modes at n points. Each has an amplitude in mm.

    outward: (n, 3) the wall's normal. depth: (n,), running on past the wall. flat: (2, n) in-plane position in
    ventricular radii. axes: (2, 3) the image's columns and rows.
    """

    outward: np.ndarray
    depth: np.ndarray
    flat: np.ndarray
    axes: np.ndarray

    @classmethod
    def at(cls, wall: WallLookup, points: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> "WarpModes":
        """Evaluate the modes at anatomy points (n, 3) of a slice whose wall lies around `centre`."""
        node, depth = wall.nearest(points, 12 * wall.scale)
        outward = wall.ventricle.frame[node, 2] * (node >= 0)[:, None]
        flat = np.clip(axes[:2] @ (points - centre).T / (30 * wall.scale), -2, 2)
        return cls(*(array.astype(np.float32) for array in (outward, np.clip(depth, -0.5, 1.5), flat, axes[:2])))

    count = len(KINDS)

    def take(self, rows: np.ndarray, depth: float) -> "WarpModes":
        """Select some points, and move them to one depth in the wall."""
        return replace(self, outward=self.outward[rows], depth=np.full(len(rows), depth), flat=self.flat[:, rows])

    def jacobian(self, slope: np.ndarray) -> np.ndarray:
        """Turn a derivative by position, `slope` (n, 3), into derivatives by the amplitudes (modes, n)."""
        waves, stretches = self._shapes()
        normal = np.einsum("ni,ni->n", slope, self.outward)
        along = self.axes @ slope.T
        endocardial, epicardial = normal * (1 - self.depth), normal * self.depth
        return np.vstack([waves * endocardial, waves * epicardial, stretches * along[0], stretches * along[1]])

    def displacement(self, amplitudes: np.ndarray) -> np.ndarray:
        """Compute the mm (n, 3) to add to the points."""
        waves, stretches = self._shapes()
        amplitudes = amplitudes.astype(np.float32)
        endocardial, epicardial = amplitudes[: 2 * _WAVES].reshape(2, -1) @ waves
        normal = endocardial * (1 - self.depth) + epicardial * self.depth
        return normal[:, None] * self.outward + (amplitudes[2 * _WAVES :].reshape(2, -1) @ stretches).T @ self.axes

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.flat
        turns = np.arctan2(y, x) * np.arange(1, 4, dtype=np.float32)[:, None]
        falloff = np.array([[1], [0.7], [0.4]], np.float32)
        waves = np.vstack([np.ones_like(x), falloff * np.cos(turns), falloff * np.sin(turns)])
        return waves, np.stack([x, y, x * x, x * y, y * y])
