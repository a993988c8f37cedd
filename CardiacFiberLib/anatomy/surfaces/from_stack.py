"""Smooth surfaces through outlines on thick or separate short-axis slices.

What is interpolated between slices is (d + R)² - R², with d the distance to a slice's outline and R its mean radius.
Along a spheroid's axis that is a parabola at every pixel, whereas d itself bends sharply towards the apex.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...meshes.grid import REACH, Grid, axes_about, filled, largest_part, unit
from ..labels.roles import Regions
from .cavity import PAPILLARY_NOTE, papillary_muscles
from .enclosure import NO_CAVITY
from .rim import SECTORS, around, distance_above, polar
from .sections import Section, plane_distance, read_section
from .stack import Stack
from .taper import points_to_base, ring_levels, tip_height
from .wall_surfaces import MARGIN, WallSurfaces, voxel_size, with_least_thickness

# Lengths in the surfaces' voxels, which are about 1 mm in an adult.
_LONGEST_CAP = 16.0
_USUAL_THICKNESS = 8.0
_NARROWEST_CAVITY = 1.6
_STIFFNESS = 100.0


@dataclass(frozen=True, eq=False)
class _Slice:
    """A slice with a wall: its number in the stack, its own pixels' grid, and its masks."""

    number: int
    grid: Grid
    section: Section

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.section.solid.sum() * self.grid.spacings[:2].prod() / np.pi))

    @property
    def centre(self) -> np.ndarray:
        return self.grid.world(np.r_[np.argwhere(self.section.solid).mean(axis=0), 0])


def surfaces_from_stack(
    regions: Regions, stack: Stack, hint: np.ndarray | None, thickness: float | None
) -> WallSurfaces:
    """`hint` is the user's direction from apex to base, and `thickness` the slices' in mm, where known."""
    slices, normal, notes = _slices_from_apex(regions, stack, hint)
    grid = _grid(regions, slices, normal)
    heights = np.array([grid.indices(part.centre)[2] for part in slices])
    separate, half = _slab(regions, stack, thickness, grid.spacing)
    pixel = np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]) @ regions.grid.affine[:3, :2], axis=1)[:2]

    def fraction(part: _Slice, mask: np.ndarray) -> np.ndarray:
        plane = grid.part(np.array([0, 0, grid.indices(part.centre)[2]]), (*grid.shape[:2], 1))
        return plane.resample(np.pad(np.dstack([mask] * 3), 1), part.grid.part(np.array([-1, -1, -2]), ()))[:, :, 0]

    outer = [plane_distance(fraction(part, part.section.solid), pixel) for part in slices]
    outer = [_disc(grid, part, 1.0) if found is None else found for part, found in zip(slices, outer, strict=True)]
    inner = []
    for part in slices:
        cavity = fraction(part, part.section.cavity)
        if (muscles := papillary_muscles(cavity >= 0.5)).any() and PAPILLARY_NOTE not in notes:
            notes += (PAPILLARY_NOTE,)
        inner.append(plane_distance(np.maximum(cavity, muscles), pixel))
    if all(distance is None for distance in inner):
        raise InputError(NO_CAVITY)

    tips = _tips(heights, outer, inner, half, separate)
    first = 0 if tips is None else next(k for k, distance in enumerate(inner) if distance is not None)
    # A cavity that closes along the way keeps a thin lumen, from which depth is measured.
    lumen = [
        _disc(grid, part, _NARROWEST_CAVITY) if found is None else found - max(found.min() + _NARROWEST_CAVITY, 0)
        for part, found in zip(slices[first:], inner[first:], strict=True)
    ]
    if tips is not None and first == 0:
        notes += ("The slices end short of the apex, so an apical cap was added.",)
    count = grid.shape[2]
    endocardium = _surface(heights[first:], lumen, tips and tips[1], count)
    endocardium = np.minimum(endocardium, _thread(heights[first:], lumen, count, closed=tips is not None))
    epicardium = with_least_thickness(endocardium, _surface(heights, outer, tips and tips[0], count))

    cavities, wholes = zip(*(_right_masks(regions, part) for part in slices), strict=True)
    right = [plane_distance(fraction(part, mask), pixel) for part, mask in zip(slices, cavities, strict=True)]
    right_cavity = whole = None
    if any(distance is not None for distance in right):
        right_cavity = np.maximum(_crescent(heights, right, count), -epicardium)
        if tips:
            right_cavity = np.maximum(right_cavity, np.float32(heights[0] - half) - np.arange(count, dtype=np.float32))
    if regions.right_wall is not None:
        both = [plane_distance(fraction(part, mask), pixel) for part, mask in zip(slices, wholes, strict=True)]
        both = [own if found is None else found for own, found in zip(outer, both, strict=True)]
        whole = np.minimum(_surface(heights, both, tips and tips[0], count), epicardium)

    low, high = heights[0] - half, heights[-1] + half
    radii = np.array([_radius(distance) for distance in outer if distance is not None])
    levels = None if tips else ring_levels(heights, radii, low, high)
    return WallSurfaces(
        grid,
        endocardium,
        epicardium,
        top=distance_above(_base_height(grid, slices, heights, half), count),
        floor=None if tips else -distance_above(np.full(grid.shape[:2], low), count),
        right_cavity=right_cavity,
        whole=whole,
        levels=levels,
        open_ends=(tips is None, separate or (tips is None and levels is None)),
        notes=regions.notes + notes,
    )


def _slices_from_apex(
    regions: Regions, stack: Stack, hint: np.ndarray | None
) -> tuple[list[_Slice], np.ndarray, tuple[str, ...]]:
    """The slices that have a wall, their unit normal towards the base, and notes."""
    slices = [
        _Slice(number, regions.grid.part(np.array([0, 0, plane]), (*regions.wall.shape[:2], 1)), section)
        for number, plane in enumerate(stack.planes)
        if (section := read_section(regions.wall[:, :, number])) is not None
    ]
    hollow = [part for part in slices if part.section.cavity.any()]
    if not hollow:
        raise InputError(NO_CAVITY)
    widest = max(hollow, key=lambda part: part.radius)
    slices = [
        part for part in slices if np.sum(part.section.solid & widest.section.solid) > 0.3 * part.section.solid.sum()
    ]
    rings = [part for part in slices if part.section.cavity.any() and part.section.drawn.all()] or [widest]
    normal = unit(np.cross(*regions.grid.affine[:3, :2].T))
    normal *= np.sign(normal @ regions.grid.affine[:3, 2])
    ends = [slices[0], slices[-1]] if len(rings) < 3 else [rings[0], rings[-1]]
    forward, notes = points_to_base(normal, ends[0].radius, ends[1].radius, hint)
    if not forward:
        slices, normal = slices[::-1], -normal
    # Past the last cavity there is only a scrap of wall or the outflow tract's roof.
    while len(slices) > 1 and not slices[-1].section.cavity.any() and slices[-1].radius < 0.8 * widest.radius:
        slices.pop()
    return slices, normal, notes


def _grid(regions: Regions, slices: list[_Slice], normal: np.ndarray) -> Grid:
    radii, heights = np.array([(part.radius, part.centre @ normal) for part in slices]).T
    spacing = voxel_size(np.pi * np.mean(radii**2) * np.ptp(heights), 2 * radii.max())
    cover = []
    for part in slices:
        masks = [mask[:, :, part.number] for mask in (regions.right_cavity, regions.right_wall) if mask is not None]
        pixels = np.argwhere(np.logical_or.reduce([part.section.solid, *masks]))
        cover.append(part.grid.world(np.pad(pixels, ((0, 0), (0, 1)))))
    reach = (_LONGEST_CAP + 2) * spacing, max(regions.grid.spacings[2] / 2, _USUAL_THICKNESS * spacing)
    cover.append(np.array([slices[0].centre - normal * max(reach), slices[-1].centre + normal * reach[1]]))
    return Grid.around(np.concatenate(cover), axes_about(normal), spacing, MARGIN * spacing + regions.grid.spacing)


def _slab(regions: Regions, stack: Stack, thickness: float | None, spacing: float) -> tuple[bool, float]:
    """Whether the slices are separate ones, not a stack of the whole ventricle; and half their thickness in voxels."""
    step, usual = regions.grid.spacings[2], _USUAL_THICKNESS * spacing
    if stack.gaps or len(stack.planes) == 1:
        # A single plane of a fine grid does not show how thick its slice was.
        separate, thickness = True, stack.thickness if stack.thickness > usual / 2 else thickness or min(step, usual)
        thickness = thickness if len(stack.planes) > 1 else max(thickness, usual / 2)
    elif regions.blood is None and step > (1.1 * thickness if thickness else 10.5 * spacing):
        separate, thickness = True, thickness or 10 * spacing
    else:
        separate, thickness = False, step
    return separate, float(np.clip(thickness / spacing / 2, 1.5, max(step / spacing / 2, _USUAL_THICKNESS)))


def _radius(distance: np.ndarray) -> float:
    return float(np.sqrt(np.clip(0.5 - distance, 0, 1).sum() / np.pi))


def _disc(grid: Grid, part: _Slice, radius: float) -> np.ndarray:
    return polar(grid.shape, grid.indices(part.centre))[0] - radius


def _tips(heights: np.ndarray, outer: list, inner: list, half: float, separate: bool) -> tuple[float, float] | None:
    """The heights of the epicardium's and the endocardium's tips; None if the apex is too far off to add."""
    radii = np.array([_radius(distance) for distance in outer])
    tip = tip_height(heights, radii)
    if tip is None or heights[0] - tip > _LONGEST_CAP + (0 if separate else 6):
        return None
    first = next(k for k, distance in enumerate(inner) if distance is not None)
    if separate and first == 0 and tip < heights[0] - half - 2:
        return None
    hollow = [k for k, distance in enumerate(inner) if distance is not None]
    inner_radii = np.array([_radius(inner[k]) for k in hollow])
    inner_tip = tip_height(heights[hollow], inner_radii)
    inner_tip = min(heights[first] - inner_radii[0] if inner_tip is None else inner_tip, heights[first] - 1.5)
    tip = float(np.clip(tip, heights[0] - _LONGEST_CAP, heights[0] - 1))
    if first:
        return tip, max(inner_tip, heights[first - 1] + 0.5)
    # The first slice shows a cavity, so the cap starts no higher than that slice's lower face.
    thinnest = max(0.6 * (radii[0] - inner_radii[0]), 3.0)
    inner_tip = min(max(inner_tip, tip + thinnest), heights[0] - max(0.8 * half, 1.5))
    return max(min(tip, inner_tip - thinnest), heights[0] - _LONGEST_CAP), inner_tip


def _spline(heights: np.ndarray, count: int) -> np.ndarray:
    """(count, slices) the weights of a smoothing spline that keeps parabolas nearly as they are."""
    levels = np.eye(count)
    at = np.maximum(1 - np.abs(heights[:, None] - np.arange(count)), 0)
    bending = sum(
        weight * np.diff(levels, order, axis=0).T @ np.diff(levels, order, axis=0)
        for order, weight in ((3, 1.0), (2, 40.0**-2), (1, 1e-8))
    )
    weights = np.linalg.solve(at.T @ at + _STIFFNESS * bending, at.T)
    if len(heights) > 1:
        # Carried on past the basal slice, the spline's curvature would flare the rim.
        last, before = at[-1] @ weights, at[-2] @ weights
        past = (np.arange(count) - heights[-1])[:, None] / (heights[-1] - heights[-2])
        weights = np.where(past > 0, last + past * (last - before), weights)
    return weights


def _surface(heights: np.ndarray, distances: list, tip: float | None, count: int) -> np.ndarray:
    """The signed distance (i, j, count) to a surface through outlines, closed at the height `tip` if there is one."""
    squares = [distance * (distance + 2 * _radius(distance)) for distance in distances]
    if tip is not None:
        centres = [np.argwhere(distance < max(distance.min() + 1, 0)).mean(axis=0) for distance in distances[:3]]
        drift = (centres[0] - centres[-1]) / max(heights[len(centres) - 1] - heights[0], 1)
        squares.insert(0, polar(squares[0].shape, centres[0] + 0.5 * drift * (heights[0] - tip))[0] ** 2)
        heights = np.r_[tip, heights]
    field = (np.stack(squares, axis=-1) @ _spline(heights, count).T).astype(np.float32)
    distance = field / np.maximum(np.sqrt(sum(along**2 for along in np.gradient(field))), 1e-3)
    if tip is not None:
        distance = np.maximum(distance, tip - 1 - np.arange(count, dtype=np.float32))
    return np.clip(distance, -REACH, REACH)


def _thread(heights: np.ndarray, lumen: list, count: int, *, closed: bool) -> np.ndarray:
    """The signed distance to the narrowest cavity through the slices' own, which interpolation might pinch off.

    closed: it ends at the first slice. Otherwise it goes on, as a ring's cavity must.
    """
    middles = np.array([np.argwhere(distance < distance.min() + 0.5).mean(axis=0) for distance in lumen])
    x, y, z = np.ogrid[: lumen[0].shape[0], : lumen[0].shape[1], :count]
    across = np.hypot(x - np.interp(z, heights, middles[:, 0]), y - np.interp(z, heights, middles[:, 1]))
    return (np.hypot(across, closed * np.maximum(heights[0] - z, 0)) - _NARROWEST_CAVITY).astype(np.float32)


def _right_masks(regions: Regions, part: _Slice) -> tuple[np.ndarray, np.ndarray]:
    """A slice's right cavity, reaching into the septum so that smoothing leaves no gap there, and both ventricles."""
    solid = part.section.solid
    wall, cavity = (
        np.zeros_like(solid) if mask is None else mask[:, :, part.number] & ~solid
        for mask in (regions.right_wall, regions.right_cavity)
    )
    whole = largest_part(filled(solid | wall | cavity))
    cavity = filled(largest_part(whole & ~solid & ~wall if regions.right_cavity is None else cavity))
    return cavity | (ndimage.binary_dilation(cavity, iterations=2) & solid), whole


def _crescent(heights: np.ndarray, distances: list, count: int) -> np.ndarray:
    """The signed distance to the right cavity, which ends between a slice that shows it and one that does not."""
    shown = np.array([k for k, distance in enumerate(distances) if distance is not None])
    nearest = [distances[shown[np.argmin(np.abs(shown - k))]] for k in range(len(distances))]
    planes = [near if k in shown else near - 1.5 * near.min() + 1 for k, near in enumerate(nearest)]
    weights = _spline(heights, count)[np.clip(np.arange(count), int(heights[0]), int(heights[-1]) + 1)]
    field = (np.stack(planes, axis=-1) @ weights.T).astype(np.float32)
    return np.clip(field / np.hypot(1, np.gradient(field, axis=2)), -REACH, REACH)


def _base_height(grid: Grid, slices: list[_Slice], heights: np.ndarray, half: float) -> np.ndarray:
    """(i, j) where the wall ends: at the top of the last slice, or lower where the last slices are only a C."""
    tops = np.r_[(heights[1:] + heights[:-1]) / 2, heights[-1] + half]
    rim = np.full(SECTORS, tops[0])
    angles = 2 * np.pi * (np.arange(SECTORS) + 0.5) / SECTORS
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ grid.affine[:3, :2].T
    for part, top in zip(slices, tops, strict=True):
        own = rays @ np.linalg.inv(part.grid.affine[:3, :3]).T
        sector = np.floor(np.arctan2(own[:, 1], own[:, 0]) / (2 * np.pi) * SECTORS).astype(int)
        rim[part.section.drawn[sector]] = top
    radius, angle = polar(grid.shape, grid.indices(slices[-1].centre))
    relief = around(ndimage.gaussian_filter1d(rim, 1.0, mode="wrap") - rim.mean(), angle)
    return rim.mean() + relief * np.minimum(radius * grid.spacing / (0.5 * slices[-1].radius), 1)
