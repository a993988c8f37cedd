"""Smooth surfaces from masks that resolve the heart in all three directions."""

from itertools import pairwise

import numpy as np
from scipy import ndimage, spatial

from ...errors import InputError
from ...meshes.grid import (
    Grid,
    axes_about,
    block_means,
    bounds,
    coarsened,
    largest_part,
    rough_distance,
    smooth_distance,
)
from ..labels.roles import Regions
from .cavity import PAPILLARY_NOTE, cavity_at, outside_of, papillary_muscles
from .enclosure import NO_CAVITY, SolidError, enclosure, find_opening
from .rim import continued, distance_above, rim_surface
from .taper import Taper, ring_levels, tip_height
from .thresholds import CAVITY, ENDS
from .wall_surfaces import MARGIN, WallSurfaces, voxel_size, with_least_thickness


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
    epicardium = with_least_thickness(endocardium, smooth_distance(solid, voxel))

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
