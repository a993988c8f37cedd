"""The slices of a stack that show a wall, in order from the apex to the base."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...meshes.grid import Grid, largest_part, unit
from ..labels.roles import Regions
from .enclosure import NO_CAVITY
from .sections import Section, read_section
from .stack import Stack
from .taper import TO_RIGHT_VENTRICLE, Taper
from .thresholds import SECTION


@dataclass(frozen=True, eq=False)
class Slice:
    """A slice with a wall, on its own pixels.

    radius: the mean outer one, in mm. centre: (3,) in RAS mm.
    right_cavity: reaches into the septum, so that smoothing leaves no gap there. whole: both ventricles together.
    """

    grid: Grid
    section: Section
    radius: float
    centre: np.ndarray
    right_cavity: np.ndarray
    whole: np.ndarray

    @property
    def right_width(self) -> float:
        """The radius in mm of a circle with the right cavity's area."""
        return _equal_circle(self.right_cavity & ~self.section.solid, self.grid)

    @property
    def to_right_cavity(self) -> np.ndarray:
        """(3,) the sum of the offsets of the right cavity's pixels from `centre`, in RAS mm."""
        pixels = np.pad(np.argwhere(self.right_cavity), ((0, 0), (0, 1)))
        return np.sum(self.grid.world(pixels) - self.centre, axis=0)

    def overlap(self, other: "Slice") -> float:
        """Return the share of this slice's wall and cavity that lies over the other's."""
        pixels = np.pad(np.argwhere(self.section.solid), ((0, 0), (0, 1)))
        indices = other.grid.indices(self.grid.world(pixels))[:, :2]
        return float(ndimage.map_coordinates(other.section.solid, indices.T, order=0, mode="grid-constant").mean())

    def fraction(self, mask: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the share (i, j) of each pixel of the surfaces' `grid` that one of this slice's masks fills."""
        plane = grid.part(np.array([0, 0, grid.indices(self.centre)[2]]), grid.shape)
        matrix = (np.linalg.inv(self.grid.affine) @ plane.affine)[:2]
        return ndimage.affine_transform(
            np.pad(mask, 1), matrix[:, :2], matrix[:, 3] + 1, grid.shape[:2], np.float32, order=1
        )


def slices_from_apex(regions: Regions, stack: Stack, hint: np.ndarray | None) -> tuple[list[Slice], np.ndarray, Taper]:
    """Return the slices that have a wall, their unit normal towards the base, and the taper that decided it."""
    slices = [part for number, plane in enumerate(stack.planes) if (part := _read_slice(regions, number, plane))]
    hollow = [part for part in slices if part.section.cavity.any()]
    if not hollow:
        raise InputError(NO_CAVITY)
    widest = max(hollow, key=lambda part: part.radius)
    slices = [part for part in slices if part.overlap(widest) > SECTION.least_overlap]
    rings = [part for part in slices if part.section.cavity.any() and part.section.drawn.all()] or [widest]
    normal = unit(np.cross(*regions.grid.affine[:3, :2].T))
    normal *= np.sign(normal @ regions.grid.affine[:3, 2])
    first, last = (slices[0], slices[-1]) if len(rings) < 3 else (rings[0], rings[-1])
    growth = (last.right_width - first.right_width) / widest.radius
    to_right = sum((part.to_right_cavity for part in slices), np.zeros(3))
    right_side = float(unit(to_right) @ TO_RIGHT_VENTRICLE) if to_right.any() else 0.0
    taper = Taper(normal, first.radius, last.radius, growth, right_side)
    if taper.base_odds(hint)[0] < 0:
        slices, normal = slices[::-1], -normal
    # Past the last cavity there is only a scrap of wall or the outflow tract's roof.
    scrap = SECTION.basal_scrap * widest.radius
    while len(slices) > 1 and not slices[-1].section.cavity.any() and slices[-1].radius < scrap:
        slices.pop()
    return slices, normal, taper


def _read_slice(regions: Regions, number: int, plane: float) -> Slice | None:
    """Read slice `number` of the regions, which lies at the index `plane`. Returns None if it shows too little."""
    section, margin = read_section(regions.wall[:, :, number]), 0
    if section is not None and not section.drawn.all():
        # The arc that closes a C may leave the box of what was drawn.
        margin = max(section.solid.shape) // 2
        section = read_section(np.pad(regions.wall[:, :, number], margin))
    if section is None:
        return None
    solid = section.solid
    grid = regions.grid.part(np.array([-margin, -margin, plane]), (*solid.shape, 1))
    wall, cavity = (
        np.zeros_like(solid) if mask is None else np.pad(mask[:, :, number], margin) & ~solid
        for mask in (regions.right_wall, regions.right_cavity)
    )
    whole = largest_part(ndimage.binary_fill_holes(solid | wall | cavity))
    cavity = ndimage.binary_fill_holes(largest_part(whole & ~solid & ~wall if regions.right_cavity is None else cavity))
    cavity |= ndimage.binary_dilation(cavity, iterations=2) & solid
    centre = grid.world(np.r_[np.argwhere(solid).mean(axis=0), 0])
    return Slice(grid, section, _equal_circle(solid, grid), centre, cavity, whole)


def _equal_circle(mask: np.ndarray, grid: Grid) -> float:
    """Return the radius in mm of the circle that has a mask's area."""
    return float(np.sqrt(mask.sum() * grid.spacings[:2].prod() / np.pi))
