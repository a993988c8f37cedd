"""The wall's surfaces, interpolated between outlines on thick or separate short-axis slices.

With d the signed distance to a slice's outline and R its mean radius, the surface is the zero set of (d + R)² - R².
The two terms are interpolated along the axis by Gaussian-process regression, each with a prior of its own. For a
spheroid the first is constant and the second a parabola, whereas d itself bends sharply towards the apex.

Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult and scale with the heart.
Priors for which no measurement is named were chosen by judgement.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..cores import side_by_side
from ..errors import InputError
from ..matern import matern_at
from ..meshes.grid import REACH, Grid, axes_about, edge_indices, gradient_norm
from ..messages import Note
from .cavity import NO_CAVITY, PAPILLARY_NOTE, papillary_muscles
from .ends import ENDS, SECTORS, around, distance_above, fit_profile, polar, ring_levels, tip_height
from .roles import Regions
from .slices import SECTION, Slice, plane_distance, slices_from_apex
from .stack import NamedSlices, Stack, ventricle_level
from .surfaces import MARGIN, DrawnSlices, WallSurfaces, voxel_size, with_min_thickness


@dataclass(frozen=True)
class Roughness:
    """A Gaussian process along the long axis: a parabola, plus a Matérn 3/2 process, plus independent noise.

    slope_sd: per unit of height. bend_sd: of the second derivative, per voxel.
    sd, length: the Matérn process's size and correlation length, in voxels. noise_sd: in voxels.
    """

    slope_sd: float
    bend_sd: float
    sd: float
    length: float
    noise_sd: float


@dataclass(frozen=True)
class SlicePriors:
    """How a wall that was drawn on slices is completed.

    size, outline: how a surface's mean radius, and its departures from a circle, change between slices. They are round
        values: on the tuning patients, twice the outline's length or either noise changed the error by 0.1° or less.
    centre: how far the epicardium's centre strays from a straight line that is square to the slices. Short-axis slices
        are planned to within about 10°.
    shift_sds: the sizes of breath-hold shifts between slices that are weighed against each other.
    usual_thickness: of a slice whose thickness is not known; 8 mm is usual in cardiac MRI.
    max_cap_length: the longest apex that is added to slices that end short of it: about two slices.
    narrowest_cavity: the radius that is left of a cavity that has closed, so that the mesh can still resolve it.
    """

    size: Roughness = Roughness(slope_sd=0.1, bend_sd=0.004, sd=1.5, length=25.0, noise_sd=0.1)
    outline: Roughness = Roughness(slope_sd=0.05, bend_sd=0.0, sd=2.0, length=15.0, noise_sd=0.3)
    centre: Roughness = Roughness(slope_sd=0.12, bend_sd=0.003, sd=0.5, length=25.0, noise_sd=0.0)
    shift_sds: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0, 4.0)
    usual_thickness: float = 8.0
    max_cap_length: float = 16.0
    narrowest_cavity: float = 1.6


SLICES = SlicePriors()


def surfaces_from_stack(
    regions: Regions, stack: Stack, hint: np.ndarray | None, thickness: float | None, named: NamedSlices | None
) -> WallSurfaces:
    """Interpolate the drawn slices into smooth surfaces, which pass through their outlines.

    hint: the user's direction from apex to base. thickness: the slices', in mm. named: the user's levels.
    """
    slices, normal, taper = slices_from_apex(regions, stack, hint)
    odds, notes = taper.base_odds(hint)
    certainty = float(np.tanh(abs(odds) / 2))
    grid = _grid(regions, slices, normal)
    count = grid.shape[2]
    heights = np.array([grid.indices(part.centre)[2] for part in slices])
    separate, half = _slab(regions, stack, thickness, grid.spacing)
    pixel = np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]) @ regions.grid.affine[:3, :2], axis=1)[:2]

    def outline(part: Slice, mask: np.ndarray) -> np.ndarray | None:
        return plane_distance(part.fraction(mask, grid), pixel) if mask.any() else None

    outer, inner = [], []
    for part in slices:
        found = outline(part, part.section.solid)
        outer.append(_disc(grid, part, 1.0) if found is None else found)
        cavity = part.fraction(part.section.cavity, grid)
        if (muscles := papillary_muscles(cavity >= 0.5)).any() and PAPILLARY_NOTE not in notes:
            notes += (PAPILLARY_NOTE,)
        found = plane_distance(np.maximum(cavity, muscles), pixel)
        inner.append(_remnant(cavity, outer[-1]) if found is None else found)
    if all(distance is None for distance in inner):
        raise InputError(NO_CAVITY)

    radii = np.array([mean_radius(distance) for distance in outer])
    right_widths = np.array([part.right_width for part in slices]) / grid.spacing
    given = None
    if named is not None:
        given = ventricle_level(np.interp(heights, *named.sorted_by(grid.indices(named.points)[:, 2])))
    profile = fit_profile(heights, radii, right_widths if right_widths.any() else None, given)
    tips = _tips(heights, radii, inner, half, separate)
    first = 0 if tips is None else next(k for k, distance in enumerate(inner) if distance is not None)
    # A cavity that closes along the way keeps a thin lumen, from which depth is measured.
    narrowest = SLICES.narrowest_cavity
    lumen = [
        _disc(grid, part, narrowest) if found is None else found - max(found.min() + narrowest, 0)
        for part, found in zip(slices[first:], inner[first:], strict=True)
    ]
    if tips is not None and first == 0:
        text = (
            "The slices end short of the apex, so an apical cap was added. For the true apex, give an `anatomy=` "
            "that has it."
        )
        notes += (Note("apical_cap", text),)

    def surface(at: np.ndarray, outlines: list[np.ndarray], tip: float | None) -> np.ndarray:
        if tip is not None:
            return loft(at, outlines, count, tip=tip)
        # A ring is expected to narrow as a usual ventricle does, with the same slope on both sides of its wall.
        scale = certainty * np.mean([mean_radius(distance) for distance in outlines]) / radii.mean()
        return loft(at, outlines, count, usual_squares=scale * profile.squared_radius(np.arange(count)))

    outer_tip, inner_tip = tips or (None, None)
    thread = _thread(heights[first:], lumen, count, closed=tips is not None)
    inside, outside = side_by_side(
        lambda: surface(heights[first:], lumen, inner_tip), lambda: surface(heights, outer, outer_tip)
    )
    endocardium = np.minimum(inside, thread)
    epicardium = with_min_thickness(endocardium, outside)

    low, high = heights[0] - half, heights[-1] + half
    below_slices = np.broadcast_to(np.float32(low) - np.arange(count, dtype=np.float32), grid.shape)
    right = [outline(part, part.right_cavity) for part in slices]
    right_cavity = whole = None
    if any(distance is not None for distance in right):
        right_cavity = np.maximum(_crescent(heights, right, count), -epicardium)
        if tips:
            right_cavity = np.maximum(right_cavity, below_slices)
    if regions.right_wall is not None:
        wholes = [outline(part, part.whole) for part in slices]
        both = [own if found is None else found for own, found in zip(outer, wholes, strict=True)]
        whole = np.minimum(surface(heights, both, outer_tip), epicardium)

    levels = None
    if tips is None and (named is not None or right_cavity is not None or len(slices) >= 3):
        lowest, highest = np.clip(profile.level(np.array([low, high])), [0, 0.02], [0.98, 1])
        levels = float(lowest), float(highest)
    centres, shifts = split_centres(heights, np.array([centre_of(distance) for distance in outer]), count)
    reaches_base = not separate and (tips is not None or ring_levels(heights, radii, low, high) is not None)
    return WallSurfaces(
        grid,
        endocardium,
        epicardium,
        top=distance_above(_base_height(grid, slices, heights, half), count),
        floor=None if tips else below_slices,
        right_cavity=right_cavity,
        whole=whole,
        levels=levels,
        open_ends=(tips is None, not reaches_base),
        notes=regions.notes + notes,
        slices=DrawnSlices(float(regions.grid.spacings[2]), centres, shifts),
        taper=taper,
    )


def _grid(regions: Regions, slices: list[Slice], normal: np.ndarray) -> Grid:
    """Return the surfaces' grid, with room for an apical cap."""
    radii, heights = np.array([(part.radius, part.centre @ normal) for part in slices]).T
    spacing = voxel_size(np.pi * np.mean(radii**2) * np.ptp(heights), 2 * radii.max())
    cover = []
    for part in slices:
        pixels = edge_indices(part.section.solid | part.whole | part.right_cavity)
        cover.append(part.grid.world(np.pad(pixels, ((0, 0), (0, 1)))))
    reach = (SLICES.max_cap_length + 2) * spacing, max(regions.grid.spacings[2] / 2, SLICES.usual_thickness * spacing)
    cover.append(np.array([slices[0].centre - normal * max(reach), slices[-1].centre + normal * reach[1]]))
    return Grid.around(np.concatenate(cover), axes_about(normal), spacing, MARGIN * spacing + regions.grid.spacing)


def _slab(regions: Regions, stack: Stack, thickness: float | None, spacing: float) -> tuple[bool, float]:
    """Return whether the slices sample the ventricle rather than cover it, and half their thickness in voxels."""
    step, usual = regions.grid.spacings[2], SLICES.usual_thickness * spacing
    thickest = thickness or SECTION.thickest * usual
    cine = regions.blood is not None and len(stack.planes) >= SECTION.cine_slices and step < SECTION.cine_step * usual
    if stack.gaps or len(stack.planes) == 1:
        # A single plane does not show how thick its slice was.
        separate, thickness = True, min(stack.thickness or thickness or usual, step if stack.gaps else np.inf)
    elif not cine and step > 1.1 * thickest:
        separate, thickness = True, thickest
    else:
        separate, thickness = False, step
    return separate, float(np.clip(thickness / spacing / 2, 1.5, max(step / spacing / 2, SLICES.usual_thickness)))


def _disc(grid: Grid, part: Slice, radius: float) -> np.ndarray:
    """Return the signed distance (i, j) to a disc about a slice's centre."""
    return polar(grid.shape, grid.indices(part.centre))[0] - radius


def _remnant(cavity: np.ndarray, outer: np.ndarray) -> np.ndarray | None:
    """Return the distance to a disc with the area of a cavity of a few pixels, as a systolic wall leaves in its middle.

    cavity: its share of each pixel. outer: the distance to the epicardium. A hole off the middle is no cavity.
    """
    if not cavity.any():
        return None
    centre = np.array(ndimage.center_of_mass(cavity))
    if np.linalg.norm(centre - centre_of(outer)) > mean_radius(outer) / 3:
        return None
    return polar(cavity.shape, centre)[0] - np.sqrt(cavity.sum() / np.pi)


def _tips(
    heights: np.ndarray, radii: np.ndarray, inner: list, half: float, separate: bool
) -> tuple[float, float] | None:
    """Return the heights of the epicardium's and the endocardium's tips; None if the apex is too far off."""
    tip = tip_height(heights, radii)
    if tip is None or heights[0] - tip > SLICES.max_cap_length + (0 if separate else ENDS.cine_cap):
        return None
    first = next(k for k, distance in enumerate(inner) if distance is not None)
    if separate and first == 0 and tip < heights[0] - half - 2:
        return None
    inner_radius = mean_radius(inner[first])
    inner_tip = heights[first] - max(inner_radius, 1.5)
    tip = float(np.clip(tip, heights[0] - SLICES.max_cap_length, heights[0] - 1))
    if first:
        return tip, max(inner_tip, heights[first - 1] + 0.5)
    # The first slice shows a cavity, so the cap starts no higher than that slice's lower face.
    thinnest = max(ENDS.cap_thickness * (radii[0] - inner_radius), ENDS.min_cap_thickness)
    inner_tip = min(max(inner_tip, tip + thinnest), heights[0] - max(0.8 * half, 1.5))
    return max(min(tip, inner_tip - thinnest), heights[0] - SLICES.max_cap_length), inner_tip


def _thread(heights: np.ndarray, lumen: list, count: int, *, closed: bool) -> np.ndarray:
    """Return the signed distance to the narrowest cavity through the slices' own, which interpolation might pinch off.

    closed: it ends at the first slice. Otherwise it goes on, as a ring's cavity must.
    """
    middles = np.array([np.argwhere(distance < distance.min() + 0.5).mean(axis=0) for distance in lumen])
    x, y, z = np.ogrid[: lumen[0].shape[0], : lumen[0].shape[1], :count]
    below = np.maximum(heights[0] - z, 0) if closed else 0
    across = ((x - np.interp(z, heights, middles[:, 0])) ** 2 + below**2).astype(np.float32)
    across = across + ((y - np.interp(z, heights, middles[:, 1])) ** 2).astype(np.float32)
    return np.sqrt(across) - np.float32(SLICES.narrowest_cavity)


def _crescent(heights: np.ndarray, distances: list, count: int) -> np.ndarray:
    """Return the signed distance to the right cavity. It ends before a slice that does not show it."""
    shown = np.array([k for k, distance in enumerate(distances) if distance is not None])
    nearest = [distances[shown[np.argmin(np.abs(shown - k))]] for k in range(len(distances))]
    planes = [near if k in shown else near - 1.5 * near.min() + 1 for k, near in enumerate(nearest)]
    weights = regression_weights(heights, count, SLICES.outline).astype(np.float32)
    weights = weights[np.clip(np.arange(count), int(heights[0]), int(heights[-1]) + 1)]
    field = np.stack(planes, axis=-1, dtype=np.float32) @ weights.T
    return np.clip(field / np.sqrt(1 + np.gradient(field, axis=2) ** 2), -REACH, REACH)


def _base_height(grid: Grid, slices: list[Slice], heights: np.ndarray, half: float) -> np.ndarray:
    """Return the height (i, j) of the base: the top of the last slice, or lower where that slice is only a C."""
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


def mean_radius(distance: np.ndarray) -> float:
    """Return the radius of the circle that has the area of an outline, from its signed distance (i, j)."""
    return float(np.sqrt(np.clip(0.5 - distance, 0, 1).sum() / np.pi))


def centre_of(distance: np.ndarray) -> np.ndarray:
    """Return the centroid (2,) of the area within an outline, from its signed distance (i, j)."""
    inside = np.clip(max(0.5, distance.min() + 1) - distance, 0, 1)
    return np.array([inside.sum(axis=1 - axis) @ np.arange(inside.shape[axis]) for axis in (0, 1)]) / inside.sum()


def regression_weights(heights: np.ndarray, count: int, prior: Roughness) -> np.ndarray:
    """Return the weights (count, slices) that interpolate values at `heights` to the heights 0, 1, ... count - 1."""
    known = _covariance(heights, heights, prior) + prior.noise_sd**2 * np.eye(len(heights))
    return np.linalg.solve(known, _covariance(np.arange(count), heights, prior).T).T


def loft(
    heights: np.ndarray,
    outlines: Sequence[np.ndarray],
    count: int,
    *,
    tip: float | None = None,
    usual_squares: np.ndarray | None = None,
) -> np.ndarray:
    """Return the signed distance (i, j, count) to a surface through outlines.

    outlines: signed distances (i, j), one for each of the rising `heights`.
    tip: the height at which the surface closes, if it does.
    usual_squares: (count,) for a surface without a tip, how R² is expected to change with height, up to a constant.
    """
    radii = np.array([mean_radius(outline) for outline in outlines])
    shapes = [(outline + radius) ** 2 for outline, radius in zip(outlines, radii, strict=True)]
    size = SLICES.size
    if tip is not None:
        shapes.insert(0, polar(shapes[0].shape, centre_of(outlines[0]))[0] ** 2)
        heights, radii = np.r_[tip, heights], np.r_[0, radii]
        # The slices and the tip fix the whole parabola, so nothing need be assumed of it.
        size = replace(size, slope_sd=1.0, bend_sd=0.05)
    usual = np.zeros(count) if usual_squares is None else usual_squares
    squares = usual + regression_weights(heights, count, size) @ (radii**2 - np.interp(heights, range(count), usual))
    weights = regression_weights(heights, count, SLICES.outline).astype(np.float32)
    field = np.stack(shapes, axis=-1, dtype=np.float32) @ weights.T
    field -= squares.astype(np.float32)
    field /= gradient_norm(field) + 1e-4
    if tip is not None:
        np.maximum(field, np.float32(tip - 1) - np.arange(count, dtype=np.float32), out=field)
    return np.clip(field, -REACH, REACH, out=field)


def split_centres(heights: np.ndarray, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the slices' centres (slices, 2) into the heart's own smooth line and the shifts between breath-holds.

    The shifts' size is unknown, so the line is averaged over several sizes, each weighted by its evidence.
    Returns the line (count, 2), and the shifts as `loft` interpolates them (count, 2).
    """
    middle = centres.mean(axis=0)
    offsets = centres - middle
    evidence, lines = [], []
    for shift_sd in SLICES.shift_sds:
        known = _covariance(heights, heights, SLICES.centre) + shift_sd**2 * np.eye(len(heights))
        evidence.append(-np.sum(offsets * np.linalg.solve(known, offsets)) / 2 - np.linalg.slogdet(known)[1])
        lines.append(regression_weights(heights, count, replace(SLICES.centre, noise_sd=shift_sd)) @ offsets)
    line = middle + np.average(lines, axis=0, weights=np.exp(evidence - np.max(evidence)))
    shifts = centres - np.column_stack([np.interp(heights, range(count), along) for along in line.T])
    return line, regression_weights(heights, count, SLICES.outline) @ shifts


def _covariance(wanted: np.ndarray, heights: np.ndarray, prior: Roughness) -> np.ndarray:
    first, second = wanted[:, None] - heights.mean(), heights - heights.mean()
    parabola = 1e6 + prior.slope_sd**2 * first * second + (prior.bend_sd * first * second / 2) ** 2
    return parabola + prior.sd**2 * matern_at(np.abs(first - second), prior.length)
