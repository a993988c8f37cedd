"""An orthonormal fiber, sheet and normal for each cell or node of a mesh, and where each came from."""

from dataclasses import dataclass

import numpy as np

from ..field.interpolation import unit

NONE, MEASURED, RULED, KEPT = 0, 1, 2, 3
SOURCES = {NONE: "none", MEASURED: "measured", RULED: "ruled", KEPT: "kept"}


@dataclass(frozen=True, eq=False)
class Directions:
    """Arrays with a row for each cell if `per_cell`, else for each node.

    fiber, sheet: (n, 3) unit vectors at right angles; zero only where `source` is NONE, in openCARP's bath.
    source: one of `SOURCES`. KEPT marks the mesh's own fibers outside the measured wall.
    uncertainty: the fiber's 95 % cone in degrees; NaN where there is none.
    """

    fiber: np.ndarray
    sheet: np.ndarray
    source: np.ndarray
    uncertainty: np.ndarray
    per_cell: bool

    @classmethod
    def empty(cls, count: int, per_cell: bool) -> "Directions":
        vectors = np.zeros((count, 3))
        return cls(vectors, vectors.copy(), np.zeros(count, np.uint8), np.full(count, np.nan, np.float32), per_cell)

    @property
    def normal(self) -> np.ndarray:
        """(n, 3) completes a right-handed triad."""
        return np.cross(self.fiber, self.sheet)

    def fill(self, rows: np.ndarray, fiber: np.ndarray, sheet: np.ndarray, source: np.ndarray | int) -> None:
        """Set these rows. The sheet is turned square to the unit fiber, and chosen freely where it is zero."""
        sheet = sheet - np.sum(sheet * fiber, axis=1, keepdims=True) * fiber
        free = np.linalg.norm(sheet, axis=1) < 1e-6
        sheet[free] = np.cross(fiber[free], np.eye(3)[np.abs(fiber[free]).argmin(axis=1)])
        self.fiber[rows], self.sheet[rows], self.source[rows] = fiber, unit(sheet), source

    def marks(self) -> dict[str, np.ndarray]:
        """The arrays that tell a simulator's user how far to trust each fiber."""
        marks = {"measured": (self.source == MEASURED).astype(np.uint8), "fiber_source": self.source}
        return marks | ({"uncertainty": self.uncertainty} if np.isfinite(self.uncertainty).any() else {})


def oriented(frames: np.ndarray, fiber: np.ndarray, sheet: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same lines with signs that agree between neighbours, since simulators interpolate them as vectors."""
    fiber = np.where(np.sum(fiber * frames[:, 0], axis=1, keepdims=True) < 0, -fiber, fiber)
    tilt = np.sum(sheet * np.cross(frames[:, 2], fiber), axis=1) + 1j * np.sum(sheet * frames[:, 2], axis=1)
    usual = np.exp(0.5j * (np.angle(np.sum(tilt**2)) % (2 * np.pi)))
    return fiber, np.where((tilt / usual).real[:, None] < 0, -sheet, sheet)
