"""The wall as the space between smooth surfaces: what every kind of anatomy is turned into before meshing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...meshes.grid import REACH, Grid
from ..ventricle import Tissues
from .taper import Taper
from .thresholds import CAVITY

MARGIN = 7
"""Voxels around the heart."""


@dataclass(frozen=True, eq=False)
class DrawnSlices:
    """The slices that surfaces were interpolated from. Arrays have a row for each height of the surfaces' grid.

    step: mm between the slices.
    centres: (heights, 2) array indices of the smooth line through the epicardium's centres.
    shifts: (heights, 2) voxels by which the surfaces lie off that line, since they pass through outlines that were
        imaged in different breath-holds.
    """

    step: float
    centres: np.ndarray
    shifts: np.ndarray


@dataclass(frozen=True, eq=False)
class WallSurfaces:
    """Signed distances in voxels, negative inside, on a grid of cubes whose last axis runs towards the base.

    All but `top` and `floor` go on smoothly past the wall's ends, so that the edges there stay sharp.

    cavity, solid: to the left endocardium, and to the outside of the left wall.
    top: to the base. floor: to the apical end of a ring; None where the apex is closed.
    right_cavity: where the anatomy shows it.
    whole: to the epicardium of both ventricles together, where it shows the right wall.
    levels: where a ring's ends lie, from 0 at the apex to 1 at the base, if its shape shows that.
    open_ends, notes: as in `Tissues` and `Ventricle`.
    slices: None unless the wall was drawn on slices.
    taper: what decided which end is the base; None where the wall is plainly a cup.
    """

    grid: Grid
    cavity: np.ndarray
    solid: np.ndarray
    top: np.ndarray
    floor: np.ndarray | None = None
    right_cavity: np.ndarray | None = None
    whole: np.ndarray | None = None
    levels: tuple[float, float] | None = None
    open_ends: tuple[bool, bool] = (False, False)
    notes: tuple[str, ...] = ()
    slices: DrawnSlices | None = None
    taper: Taper | None = None

    @property
    def is_sliced_ring(self) -> bool:
        """Whether the wall was drawn on slices and has no apex."""
        return self.slices is not None and self.floor is not None

    @cached_property
    def ends(self) -> np.ndarray:
        """The distance to the nearer end, negative between the two."""
        return self.top if self.floor is None else np.maximum(self.top, self.floor)

    @cached_property
    def wall_points(self) -> np.ndarray:
        """(n, 3) points in RAS mm that fill the left wall evenly."""
        solid, cavity, ends = (distance[::2, ::2] for distance in (self.solid, self.cavity, self.ends))
        return self.grid.world(np.argwhere((solid < 0) & (cavity > 0) & (ends < 0)) * [2, 2, 1])

    def right_wall(self) -> np.ndarray:
        """Return the signed distance to the right wall, which goes on past the ends."""
        assert self.whole is not None
        wall = np.maximum(self.whole, -self.solid)
        if self.right_cavity is not None:
            wall = np.maximum(wall, -self.right_cavity)
        # Surfaces smoothed apart leave films where they should coincide; those are not wall.
        body = ndimage.maximum_filter((wall < -0.3) & (self.solid > 1.2), 5)
        return np.where(body, wall, np.maximum(np.abs(wall), 2)).astype(np.float32)

    def tissues(self) -> Tissues:
        """Return the distances in mm to the tissues that an image of this heart shows."""
        ends = self.ends
        distances = {
            "wall": np.maximum(np.maximum(self.solid, -self.cavity), ends),
            "cavity": np.maximum(self.cavity, ends),
        }
        beside = np.maximum(-self.solid, ends)
        if self.right_cavity is not None:
            distances["right_cavity"] = np.maximum(self.right_cavity, beside)
        if self.whole is not None:
            distances["right_wall"] = np.maximum(self.right_wall(), beside)
        for distance in distances.values():
            np.clip(distance, -REACH, REACH, out=distance)
            distance *= self.grid.spacing
        return Tissues(self.grid.affine, distances, self.open_ends, self.slices.step if self.slices else 0.0)


def with_least_thickness(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Return the outer of two distances, moved out where it comes closer to the inner than the thinnest wall."""
    # Far from both surfaces the distances level off, and their difference says nothing.
    return np.where(inner < REACH - 1, np.maximum(np.minimum(outer, inner - CAVITY.thinnest_wall), -REACH), outer)


def check_heart_size(length: float, what: str) -> None:
    """Refuse an anatomy whose longest side in mm is no heart's, from a mouse's to a horse's."""
    if not 3 <= length <= 450:
        guess = "metres or centimetres" if length < 3 else "micrometres"
        raise InputError(
            f"The {what} is {length:.4g} mm long, which no heart is; its unit may be {guess}. Scale it to millimetres."
        )


def voxel_size(volume: float, diameter: float) -> float:
    """Return the surfaces' voxel size in mm for a ventricle of this volume and diameter: about 1 in an adult."""
    return float(max(np.cbrt(volume) / 60, diameter / 75))
