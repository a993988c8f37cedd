"""How far each level of a ventricle turns about its long axis."""

from dataclasses import dataclass

import numpy as np

LEVELS = np.linspace(0.15, 0.95, 9)
"""From 0 at the apex to 1 at the base. Nearer the apex, the wall is too close to the axis to show a turn."""


@dataclass(frozen=True)
class LongAxis:
    """apex: (3,) in mm. axes: (3, 3) right-handed rows, the last of which points to the base."""

    apex: np.ndarray
    axes: np.ndarray
    length: float

    @classmethod
    def of(cls, points: np.ndarray, base: np.ndarray) -> "LongAxis":
        """Join the middle of the base's points (n, 3) to the wall's point that is farthest from it."""
        middle = base.mean(axis=0)
        apex = points[np.argmax(np.linalg.norm(points - middle, axis=1))]
        length = float(np.linalg.norm(middle - apex))
        up = (middle - apex) / length
        right = np.cross(up, [0, 1, 0])  # in LPS, the front of the chest then faces the viewer
        right /= -np.linalg.norm(right)
        return cls(apex, np.array([right, np.cross(up, right), up]), length)

    def local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.apex) @ self.axes.T


def rotations(levels: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Compute the rotation in degrees at each of `LEVELS`, counterclockwise as seen from the apex.

    levels: (n,) of the wall's points. before, after: (n, 3) their positions in `LongAxis.local`.
    Each ring turns about its own middle, so that a ventricle that only swings has no rotation.
    """
    angles = []
    for level in LEVELS:
        ring = np.abs(levels - level) < 0.05
        first, second = ((points[ring, :2] - points[ring, :2].mean(axis=0)) @ [1, 1j] for points in (before, after))
        angles.append(-np.angle(np.vdot(first, second), deg=True))
    return np.array(angles)
