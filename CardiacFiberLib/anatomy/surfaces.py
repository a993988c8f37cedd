"""The wall as the space between smooth surfaces, and those of masks that resolve the heart in all three directions.

Every kind of anatomy is turned into such surfaces before meshing.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage, spatial

from ..errors import InputError
from ..meshes.grid import (
    REACH,
    Grid,
    axes_about,
    block_means,
    bounds,
    coarsened,
    largest_part,
    rough_distance,
    smooth_distance,
)
from .cavity import (
    CAVITY,
    NO_CAVITY,
    PAPILLARY_NOTE,
    SolidError,
    cavity_at,
    enclosure,
    find_opening,
    outside_of,
    papillary_muscles,
)
from .ends import ENDS, Taper, continued, distance_above, rim_surface, ring_levels, tip_height
from .roles import Regions
from .ventricle import Tissues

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
    built_right_wall: as in `Ventricle`.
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
    built_right_wall: float = 0.0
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
        if self.whole is not None and not self.built_right_wall:
            distances["right_wall"] = np.maximum(self.right_wall(), beside)
        for distance in distances.values():
            np.clip(distance, -REACH, REACH, out=distance)
            distance *= self.grid.spacing
        return Tissues(self.grid.affine, distances, self.open_ends, self.slices.step if self.slices else 0.0)


def with_min_thickness(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Return the outer of two distances, moved out where it comes closer to the inner than the thinnest wall."""
    # Far from both surfaces the distances level off, and their difference says nothing.
    return np.where(inner < REACH - 1, np.maximum(np.minimum(outer, inner - CAVITY.min_wall_thickness), -REACH), outer)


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


def surfaces_from_volume(regions: Regions, hint: np.ndarray | None) -> WallSurfaces:
    """Smooth masks into the wall's surfaces. `hint` is the user's direction from apex to base, if any."""
    grid, centre, ring, levels, taper = _aligned_grid(regions, hint)
    notes = () if taper is None else taper.base_odds(hint)[1]
    # The size of the drawn voxels along this grid's axes.
    turned = np.linalg.inv(grid.affine[:3, :3]) @ regions.grid.affine[:3, :3]
    voxel = np.maximum(np.linalg.norm(turned, axis=1), 1)
    wall = _fraction(regions.wall, regions.grid, grid)
    seed = np.round(grid.indices(centre)).astype(int)
    high = rim_surface(wall, seed, voxel[2])
    low = grid.shape[2] - 1 - rim_surface(wall[:, :, ::-1], seed, voxel[2]) if ring else None

    def past_the_ends(fraction: np.ndarray) -> np.ndarray:
        return continued(fraction, None if low is None else low + 1.2 * voxel[2], high - 1.2 * voxel[2])

    def aligned(mask: np.ndarray | None) -> np.ndarray | None:
        return None if mask is None else past_the_ends(_fraction(mask, regions.grid, grid))

    wall = past_the_ends(wall)
    found = cavity_at(wall >= 0.5, tuple(seed), None)
    if found is None and (blood := aligned(regions.blood)) is not None:
        found = cavity_at(wall >= 0.5, tuple(seed), blood >= 0.5)
    if found is None:
        raise InputError(
            "The wall does not close around its cavity: a large part of it is missing. "
            "Choose all of its labels as the myocardium, a scar's too, or complete the segmentation."
        )
    inside, plugs = found
    if _is_solid(wall >= 0.5, inside):
        raise SolidError(NO_CAVITY)
    wall = np.maximum(wall, plugs)
    reach = 2 * int(np.ceil(0.6 * voxel.max())) + 1
    cavity, solid = _sides(wall, inside, reach)
    if np.sum((solid > 0.5) & (wall < 0.5) & ~inside) > CAVITY.second_cavity * np.sum(wall >= 0.5):
        raise InputError(
            "The wall encloses two cavities that could not be told apart. Give the left wall a label or a region tag "
            "of its own, and choose that as the myocardium."
        )
    muscles = papillary_muscles(inside)
    if muscles.any():
        cavity = np.maximum(cavity, muscles)
        notes += (PAPILLARY_NOTE,)
    endocardium = smooth_distance(cavity, voxel)
    epicardium = with_min_thickness(endocardium, smooth_distance(solid, voxel))

    right_cavity, right_wall, whole = aligned(regions.right_cavity), aligned(regions.right_wall), None
    if right_wall is not None:
        tissue = np.minimum(solid + right_wall, 1)
        if right_cavity is None:
            hollow = largest_part(enclosure(tissue >= 0.5, planar=True) > 0.7)
            right_cavity = _sides(tissue, hollow, reach)[0] if hollow.sum() > 0.02 * inside.sum() else None
        both = tissue if right_cavity is None else np.minimum(tissue + right_cavity, 1)
        whole = smooth_distance(_sides(both, np.zeros_like(inside), reach)[1], voxel)
    right_distance = None
    if right_cavity is not None and whole is None:
        # Without a right wall to mesh, this surface only shows where the right ventricle lies.
        right_distance = rough_distance(right_cavity, voxel)
    elif right_cavity is not None:
        right_distance = smooth_distance(right_cavity, voxel, 1.5)
    return WallSurfaces(
        grid,
        endocardium,
        epicardium,
        top=distance_above(high, grid.shape[2]),
        floor=None if low is None else -distance_above(low, grid.shape[2]),
        right_cavity=right_distance,
        whole=whole,
        levels=levels,
        open_ends=(ring, ring and levels is None),
        notes=regions.notes + notes,
        taper=taper,
    )


def _is_solid(wall: np.ndarray, cavity: np.ndarray) -> bool:
    """Tell whether a cavity is only a crevice at the side of a solid body, which it makes no thicker."""
    if 4 * cavity.sum() > wall.sum():
        return False
    alone, both = (ndimage.distance_transform_edt(np.pad(mask, 1)).max() for mask in (wall, wall | cavity))
    return bool(alone > CAVITY.solid_ball * both)


def _aligned_grid(
    regions: Regions, hint: np.ndarray | None
) -> tuple[Grid, np.ndarray, bool, tuple[float, float] | None, Taper | None]:
    """Return a grid along the long axis, a point in the cavity, whether the wall is a ring, its levels and taper."""
    box = bounds(regions.wall)
    wall, coarse = coarsened(regions.wall[box], regions.grid.cropped(box), 44)
    centre, axis, ring = find_opening(wall, coarse)
    points = coarse.world(np.argwhere(wall))
    levels = taper = None
    if ring:
        heights, radii = _outline(points, axis)
        taper = Taper(axis, float(radii[0]), float(radii[-1]))
        axis = axis if taper.base_odds(hint)[0] >= 0 else -axis
        heights, radii = _outline(points, axis)
        half = (heights[1] - heights[0]) / 2
        levels = ring_levels(heights, radii, heights[0] - half, heights[-1] + half)
        tip = tip_height(heights, radii)
        # An end this near the apex is a hole in it.
        ring = tip is None or heights[0] - half - tip > ENDS.apical_hole * np.ptp(heights)
    axes = axes_about(axis)
    hull = spatial.ConvexHull(points, qhull_options="QJ")
    spacing = voxel_size(hull.volume, np.ptp(points @ axes[:, :2], axis=0).mean())
    cover = [points[hull.vertices]]
    heights = points @ axis
    for mask in (regions.right_cavity, regions.right_wall):
        if mask is not None:
            small, its_grid = coarsened(mask, regions.grid, 64)
            beside = its_grid.world(np.argwhere(small))
            cover.append(beside[(beside @ axis > heights.min() - 5 * spacing) & (beside @ axis < heights.max())])
    grid = Grid.around(np.concatenate(cover), axes, spacing, MARGIN * spacing + regions.grid.spacings.max() / 2)
    return grid, centre, ring, levels if ring else None, taper


def _outline(points: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights of a few bands along the axis, and the wall's outer radius in each."""
    local = points @ axes_about(axis)
    low, high = np.quantile(local[:, 2], [0.005, 0.995])
    edges = np.linspace(low, high, 7)
    radii = []
    for low, high in pairwise(edges):
        band = local[np.abs(local[:, 2] - (low + high) / 2) <= max((high - low) / 2, np.ptp(local[:, 0]) / 40), :2]
        radii.append(np.sqrt(spatial.ConvexHull(band, qhull_options="QJ").volume / np.pi))
    return (edges[1:] + edges[:-1]) / 2, np.array(radii)


def _fraction(mask: np.ndarray, source: Grid, grid: Grid) -> np.ndarray:
    """Return the share of each of the grid's voxels that a mask fills."""
    box = bounds(mask)
    # Much finer voxels are averaged in blocks, since sampling would skip most of them.
    steps = np.maximum((grid.spacing / source.spacings + 0.25).astype(int), 1)
    means, blocks = block_means(mask[box], source.cropped(box), steps)
    return grid.resample(np.pad(means, 1), blocks.part(-np.ones(3), ()))


def _sides(wall: np.ndarray, inside: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares of each voxel that the cavity, and the wall with all that it encloses, fill."""
    outside = outside_of((wall >= 0.5) | inside)
    lining = ndimage.maximum_filter(inside, reach) & ~outside
    skin = ndimage.maximum_filter(outside, reach) & ~inside
    return np.where(lining, 1 - wall, np.float32(0)), np.where(skin, wall, np.float32(1))
