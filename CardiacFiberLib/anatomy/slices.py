"""The slices of a stack that show a wall, from the apex to the base: their cavities, outlines and signed distances.

The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import Grid, edge_indices, largest_part, smooth_distance, unit, within_hull
from .cavity import NO_CAVITY
from .ends import SECTORS, TO_RIGHT_VENTRICLE, Taper, around, polar
from .roles import Regions
from .stack import Stack


@dataclass(frozen=True)
class SliceThresholds:
    """How slices are read."""

    closed_ring: float = 0.75  # of its convex hull, which a wall and its cavity fill; one that fills less is a C
    min_piece: float = 0.15  # of a C's largest piece; smaller pieces are islands
    min_arc: float = 0.35  # of the circle, which a C must span
    full_arc: float = 0.9  # of the circle; a longer C counts as a ring
    min_overlap: float = 0.3  # of a slice's area, which must lie over the widest slice
    basal_scrap: float = 0.8  # of the widest radius; smaller basal slices without a cavity are left out
    cine_slices: int = 6  # this many slices with a label of blood may cover the ventricle, as a cine stack does
    cine_step: float = 1.7  # usual slice thicknesses, which the step of such a stack stays under
    thickest: float = 1.25  # usual slice thicknesses, which a slice of unknown thickness has at most


SECTION = SliceThresholds()


@dataclass(frozen=True, eq=False)
class Section:
    """Masks on a slice's own pixels.

    cavity: empty where the slice is solid. solid: the wall and the cavity.
    drawn: (SECTORS,) the directions from `centre` in which there was a wall; in the others it has been bridged.
    """

    cavity: np.ndarray
    solid: np.ndarray
    drawn: np.ndarray


def read_section(wall: np.ndarray) -> Section | None:
    """Clean a slice's wall of islands and holes, and close it if it is a C. Returns None if too little is there."""
    parts = ndimage.label(wall, np.ones((3, 3)))[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    if sizes.max() < 3:
        return None
    everywhere = np.ones(SECTORS, bool)
    main = parts == sizes.argmax()
    solid = ndimage.binary_fill_holes(main)
    cavity = ndimage.binary_fill_holes(largest_part(solid & ~main))
    if np.sum(solid) > SECTION.closed_ring * np.sum(within_hull(edge_indices(main), wall.shape)):
        return Section(cavity, solid, everywhere)
    wall = (sizes > SECTION.min_piece * sizes.max())[parts]
    pixels = np.argwhere(wall)
    # The circle through a C's pixels: x² + y² is linear in x and y on it.
    centre = np.linalg.lstsq(np.column_stack([2 * pixels, np.ones(len(pixels))]), np.sum(pixels**2, axis=1))[0][:2]
    angles = 2 * np.pi * (np.arange(SECTORS) + 0.5) / SECTORS
    steps = np.arange(0, max(wall.shape), 0.25)
    rays = centre + steps[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    hits = ndimage.map_coordinates(wall.astype(np.float32), rays.T, order=1) > 0.45
    drawn = hits.any(axis=1)
    # The tips of a C thin out, and do not show the wall's thickness.
    trusted = ndimage.minimum_filter1d(drawn, 3, mode="wrap")
    if trusted.mean() < SECTION.min_arc:
        return None
    radius, angle = polar(wall.shape, centre)
    inner = around(np.where(trusted, steps[hits.argmax(axis=1)], np.nan), angle)
    outer = around(np.where(trusted, steps[::-1][hits[:, ::-1].argmax(axis=1)], np.nan), angle)
    gap = ~trusted[angle.astype(int) % SECTORS]
    wall = wall | (gap & (radius >= inner) & (radius <= np.maximum(outer, inner + 1.5)))
    solid = largest_part(ndimage.binary_fill_holes(wall | (radius < (inner + outer) / 2)))
    cavity = ndimage.binary_fill_holes(largest_part(solid & ~wall & (radius < (inner + outer) / 2)))
    return Section(cavity, solid, everywhere if drawn.mean() > SECTION.full_arc else drawn)


def plane_distance(fraction: np.ndarray, pixel: np.ndarray) -> np.ndarray | None:
    """Return the signed distance (i, j) to a region's smooth outline; None if the region is too small for one.

    fraction: its share of each pixel. pixel: (2,) the size of the pixels that it was drawn on.
    """
    if not np.any(fraction > 0.5):
        return None
    # A small region has too few steps in its outline to average over.
    blur = float(np.clip(0.35 * np.sqrt(fraction.sum() / np.pi) / max(pixel.max(), 1), 0.6, 1.8))
    near = smooth_distance(fraction, pixel, blur)
    if near.min() > -0.3:
        return None
    # Each pixel takes its distance from the foot, on the outline, of the nearest pixel that lies close to it.
    nearest = ndimage.distance_transform_edt(np.abs(near) >= 0.8, return_distances=False, return_indices=True)
    normals = unit(np.stack([along[*nearest] for along in np.gradient(near)], axis=-1))
    feet = nearest - near[*nearest] * np.moveaxis(normals, -1, 0)
    return np.sign(near) * np.linalg.norm(np.indices(near.shape) - feet, axis=0)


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
    slices = [part for part in slices if part.overlap(widest) > SECTION.min_overlap]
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
