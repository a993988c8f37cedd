"""An orthonormal fiber, sheet and normal for each cell or node of a mesh, and where each came from."""

from dataclasses import dataclass, replace

import numpy as np

from ..field.interpolation import unit

NONE, MEASURED, RULED, KEPT, INFERRED, MAPPED = range(6)
SOURCES = {NONE: "none", MEASURED: "measured", RULED: "ruled", KEPT: "kept", INFERRED: "inferred", MAPPED: "mapped"}
"""The values of the array `fiber_source`."""
FROM_FIELD = (MEASURED, INFERRED, MAPPED)
MARKS = ("measured", "fiber_source", "uncertainty")
"""The names of the arrays that say how well each fiber is known."""


@dataclass(frozen=True, eq=False)
class Directions:
    """The directions on a mesh. Arrays have a row for each cell if `per_cell`, else for each node.

    fiber, sheet: (n, 3) unit vectors at right angles; zero only where `source` is NONE, in openCARP's bath.
    source: one of `SOURCES`. INFERRED marks the fit's fibers outside its slices, MAPPED those that were measured in a
        wall of another shape, and KEPT the mesh's own fibers outside the measured wall.
    uncertainty: the fiber's 95 % cone in degrees; NaN where there is none.
    outward: (n, 3) the wall's unit normal; zero where the fiber is kept.
    place: (n, 4) the circumferential and longitudinal coordinates, the depth and the region: in the mesh's own wall
        where the fiber is ruled, else in the field's.
    """

    fiber: np.ndarray
    sheet: np.ndarray
    source: np.ndarray
    uncertainty: np.ndarray
    outward: np.ndarray
    place: np.ndarray
    per_cell: bool

    @classmethod
    def empty(cls, count: int, per_cell: bool) -> "Directions":
        """Make `count` rows without a direction, to be filled."""
        return cls(
            fiber=np.zeros((count, 3)),
            sheet=np.zeros((count, 3)),
            source=np.zeros(count, np.uint8),
            uncertainty=np.full(count, np.nan, np.float32),
            outward=np.zeros((count, 3), np.float32),
            place=np.zeros((count, 4), np.float32),
            per_cell=per_cell,
        )

    @property
    def normal(self) -> np.ndarray:
        """The sheet normals (n, 3), which complete a right-handed triad."""
        return np.cross(self.fiber, self.sheet)

    def fill(self, rows: np.ndarray, fiber: np.ndarray, sheet: np.ndarray, source: np.ndarray | int) -> None:
        """Set these rows. The sheet is made orthogonal to the unit fiber, and chosen freely where it is zero."""
        sheet = sheet - np.sum(sheet * fiber, axis=1, keepdims=True) * fiber
        free = np.linalg.norm(sheet, axis=1) < 1e-6
        sheet[free] = _any_perpendicular(fiber[free])
        self.fiber[rows], self.sheet[rows], self.source[rows] = fiber, unit(sheet), source

    def without_zeros(self) -> "Directions":
        """Give the bath the x and y axes, for the simulators that stop on a zero vector."""
        bath = self.source[:, None] == NONE
        return replace(self, fiber=np.where(bath, [1, 0, 0], self.fiber), sheet=np.where(bath, [0, 1, 0], self.sheet))

    def marks(self) -> dict[str, np.ndarray]:
        """Return the arrays of `MARKS`, each (n,). The cones are left out if there are none."""
        marks = {"measured": (self.source == MEASURED).astype(np.uint8), "fiber_source": self.source}
        if np.isfinite(self.uncertainty).any():
            marks["uncertainty"] = self.uncertainty
        return marks


def across_fiber(outward: np.ndarray, fiber: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two unit axes (n, 3) at right angles to unit fibers: one in the wall's plane, and one that leaves it."""
    in_wall = unit(np.cross(outward, fiber))
    radial = np.flatnonzero(~in_wall.any(axis=1))
    in_wall[radial] = _any_perpendicular(fiber[radial])
    return in_wall, np.cross(fiber, in_wall)


def _any_perpendicular(vectors: np.ndarray) -> np.ndarray:
    return unit(np.cross(vectors, np.eye(3)[np.abs(vectors).argmin(axis=1)]))
