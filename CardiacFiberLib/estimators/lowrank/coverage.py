"""Which part of the ventricle an atlas describes, and where another heart lies in it."""

from dataclasses import dataclass

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...signal.wall import axis_distances
from ..wall_grid import cell_numbers
from .heart import Heart
from .priors import LIMITS

BOXES = (1, 8, 6)


@dataclass(frozen=True)
class Extent:
    """The stretch of a ventricle that the longitudinal coordinate runs over.

    closed_apex: False for a ring.
    levels: where a ring's ends lie, from 0 at the apex to 1 at the base; None if that is unknown.
    height: the wall's length along the axis, over its radius. It tells rings of unknown level apart.
    """

    closed_apex: bool
    levels: tuple[float, float] | None
    height: float

    @classmethod
    def of(cls, ventricle: Ventricle) -> "Extent":
        """Return the extent of a ventricle's left wall."""
        wall = ventricle.region == LEFT_WALL
        height = np.ptp(ventricle.points[wall] @ ventricle.landmarks.axis) / axis_distances(ventricle)[wall].mean()
        levels = (0.0, 1.0) if ventricle.closed_apex else ventricle.levels
        return cls(bool(ventricle.closed_apex), levels, float(height))

    def __str__(self) -> str:
        if self.closed_apex:
            return "a whole ventricle"
        if self.levels:
            return f"a ring from level {self.levels[0]:.2f} to {self.levels[1]:.2f}"
        return f"a ring of unknown level, {self.height:.1f} times as high as its radius"

    def span_of(self, other: "Extent") -> tuple[float, float] | None:
        """Return this extent's longitudinal coordinate at the other's two ends; None if it cannot hold the other."""
        if other.closed_apex and not self.closed_apex:
            return None
        if self.levels and other.levels:
            low, high = self.levels
            if other.levels[0] >= low - LIMITS.level_tolerance and other.levels[1] <= high + LIMITS.level_tolerance:
                start, end, first, last = _along_wall(np.array([low, high, *other.levels]))
                return (first - start) / (end - start), (last - start) / (end - start)
            # The same slices cover more of a short ventricle than of a long one, and their levels are often estimates.
            if abs(np.mean(other.levels) - np.mean(self.levels)) > 1.5 * LIMITS.level_tolerance:
                return None
        alike = not self.closed_apex and 1 / LIMITS.height_ratio <= self.height / other.height <= LIMITS.height_ratio
        return (0.0, 1.0) if alike else None

    def place(self, ventricle: Ventricle, coordinates: np.ndarray) -> np.ndarray:
        """Convert a ventricle's coordinates (n, 3) to this extent's."""
        other = Extent.of(ventricle)
        span = self.span_of(other)
        if span is None:
            unplaced = not other.levels and self.levels
            remedy = "Say where the ring lies with --levels" if unplaced else "Use an atlas of that part of the heart"
            raise InputError(f"The atlas covers {self}, but the anatomy is {other}. {remedy}.")
        return coordinates * [1, 1, span[1] - span[0]] + [0, 0, span[0]]


def covered_boxes(heart: Heart) -> np.ndarray:
    """Return the mask (8, 6) of the boxes around and along the wall that hold any of the heart's fibers."""
    counts = np.bincount(cell_numbers(BOXES, heart.samples.coordinates), minlength=np.prod(BOXES))
    return (counts > 0).reshape(BOXES[1:]) | heart.complete


def _along_wall(levels: np.ndarray) -> np.ndarray:
    """Convert levels along the axis to the longitudinal coordinate of half an ellipsoid like a ventricle."""
    angle = np.linspace(0, np.pi / 2, 65)
    height, radius = 1 - np.cos(angle), np.sin(angle) / 2.8
    path = np.r_[0, np.cumsum(np.hypot(np.diff(height), np.diff(radius)))]
    return np.interp(levels, height, path / path[-1])
