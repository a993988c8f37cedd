"""Where a wall lies between the apex and the base, which decides its AHA segments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..meshes.grid import unit
from .priors import PROFILE
from .surfaces.stack import Stack

SLICE_LEVELS = {"apical": 1 / 6, "mid": 1 / 2, "basal": 5 / 6}
"""The middle of each third of the cavity, from 0 at its tip to 1 at the base."""

CONTRADICTION = (
    "The slice levels do not run from the apex to the base, as the wall's shape and the patient's orientation "
    "show them. Name the slices in their order, or leave `slice_levels=` out."
)


@dataclass(frozen=True, eq=False)
class NamedSlices:
    """The drawn slices, with the levels that the user has named.

    points: (slices, 3) in RAS mm, on a line square to the slices. thirds: (slices,) their values in `SLICE_LEVELS`.
    """

    points: np.ndarray
    thirds: np.ndarray

    @property
    def to_base(self) -> np.ndarray | None:
        """The unit direction from the apical slices to the basal ones; None if all have the same name."""
        if np.ptp(self.thirds) == 0:
            return None
        return unit((self.thirds - self.thirds.mean()) @ self.points)

    def sorted_by(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slices' `heights` and their thirds, from the apex to the base."""
        order = np.argsort(heights)
        if np.any(np.diff(self.thirds[order]) < 0):
            raise InputError(CONTRADICTION)
        return heights[order], self.thirds[order]


def named_slices(names: Sequence[str], centres: np.ndarray | None, stack: Stack | None) -> NamedSlices | None:
    """Give the drawn slices their names. Returns None if the wall was not drawn on the named slices.

    centres: (names, 3) a point in RAS mm on each named slice. Without them, the names are those of the drawn slices.
    """
    if unknown := [name for name in names if name not in SLICE_LEVELS]:
        raise InputError(f"A slice's level must be apical, mid or basal, not '{unknown[0]}'. Correct `slice_levels=`.")
    if stack is None:
        return None
    count = len(stack.planes if centres is None else centres)
    if len(names) != count:
        raise InputError(f"`slice_levels=` has {len(names)} names for {count} slices. Give one name for each slice.")
    grid, thirds = stack.image.grid, np.array([SLICE_LEVELS[name] for name in names])
    normal = unit(np.cross(*grid.affine[:3, :2].T))
    heights = grid.world(np.outer(stack.planes, [0, 0, 1])) @ normal
    if centres is not None:
        apart = np.abs(heights[:, None] - np.asarray(centres, float) @ normal)
        if np.any(apart.min(axis=1) > grid.spacings[2] / 4):
            return None
        thirds = thirds[apart.argmin(axis=1)]
    return NamedSlices(np.outer(heights, normal), thirds)


def cavity_level(level: np.ndarray) -> np.ndarray:
    """Convert levels that start at the epicardial apex to those of the AHA thirds, which start at the cavity's tip."""
    return (level - PROFILE.apical_cap) / (1 - PROFILE.apical_cap)


def ventricle_level(level: np.ndarray) -> np.ndarray:
    """Invert `cavity_level`."""
    return PROFILE.apical_cap + level * (1 - PROFILE.apical_cap)
