"""A ring of wall, continued to an apex and a flat base with the shape of a usual ventricle.

The ring's own surfaces stay as they are. Beyond each end, its last outlines are scaled along the truncated spheroid of
`ends.ProfilePriors`. Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import REACH, gradient_norm, sample, smooth_distance, unit
from ..progress import silent
from . import aha
from .ends import ENDS, PROFILE, SECTORS, Profile, around, distance_above, fit_profile
from .lofting import SLICES, centre_of, mean_radius
from .meshing import mesh_wall, with_coordinates
from .right_wall import with_right_wall
from .surfaces import MARGIN, WallSurfaces, with_min_thickness
from .ventricle import LEFT_WALL, RIGHT_WALL, Ventricle


@dataclass(frozen=True)
class CompletionPriors:
    """How a ring's own features fade into the usual shape. Round values, chosen by judgement.

    slope_length: over which a ring that narrows faster or slower than usual goes on doing so.
    outline_length: over which the last outline's form gives way to the mean form of the ring.
    shortest_cap: the cavity's tip lies at least this share of its last radius beyond the ring.
    adult_radius, widening: disease widens a ventricle more than it lengthens it. Past this outer radius in mm, and up
        to this multiple of it, what is added grows only with the radius's square root.
    right_tip: the level at which the right cavity ends, from 0 at the apex to 1 at the base.
    """

    slope_length: float = 6.0
    outline_length: float = 15.0
    shortest_cap: float = 0.5
    adult_radius: float = 33.0
    widening: float = 1.5
    right_tip: float = 0.2


COMPLETION = CompletionPriors()

_ANGLES = 2 * np.pi * (np.arange(SECTORS) + 0.5) / SECTORS
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_INWARD = (2, 6)  # planes inside a ring's end, between which its slope is taken; at the rim the surfaces only repeat


@dataclass(frozen=True, eq=False)
class Ends:
    """The epicardial `apex` and the middle of the `base` of a whole ventricle, each (3,) in RAS mm."""

    apex: np.ndarray
    base: np.ndarray


@dataclass(frozen=True, eq=False)
class Outline:
    """A surface's section in one plane of the grid: its `centre` (2,), and its `radii` (SECTORS,) about that."""

    centre: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, distance: np.ndarray) -> "Outline":
        """Trace the zero line of a signed distance (i, j)."""
        centre, step = centre_of(distance), 0.25
        points = centre + np.arange(0, max(distance.shape), step)[:, None, None] * _RAYS
        values = sample(distance, points.reshape(-1, 2)).reshape(-1, SECTORS)
        values[0] = np.minimum(values[0], -step)
        last = np.minimum(len(values) - 1 - np.argmax(values[::-1] < 0, axis=0), len(values) - 2)
        inside, outside = (values[last + k, range(SECTORS)] for k in (0, 1))
        return cls(centre, np.maximum(step * (last + inside / np.minimum(inside - outside, -1e-6)), 1))

    @property
    def radius(self) -> float:
        return float(self.radii.mean())


def is_partial(ventricle: Ventricle) -> bool:
    """Whether the wall stops short of the apex, or of the base."""
    return not ventricle.closed_apex or (ventricle.tissues is not None and ventricle.tissues.open_ends[1])


def usual_ends(ring: Ventricle, *, exact_levels: bool = False) -> Ends:
    """Place the ends on the ring's long axis: by its `levels` if it has any, else by its shape.

    exact_levels: the user gave those levels, so they hold whatever length they imply.
    """
    surfaces, marks = _surfaces_of(ring), ring.landmarks
    low, high = _span(ring)
    if ring.levels is None:
        planes = np.linspace(low + min(4, (high - low) / 3), high - min(4, (high - low) / 3), 5).round().astype(int)
        planes = planes[1:] if ring.closed_apex else planes
        radii = np.array([mean_radius(surfaces.solid[:, :, plane]) for plane in planes])
        profile = fit_profile(planes.astype(float), radii, None, None)
        tip, length = profile.tip, profile.length
    else:
        length = (high - low) / (ring.levels[1] - ring.levels[0])
        tip = low - ring.levels[0] * length
    beyond = np.array([tip - low, tip + length - high])
    if not exact_levels:
        widest = mean_radius(surfaces.solid[:, :, int(high)]) * surfaces.grid.spacing
        beyond /= np.sqrt(np.clip(widest / COMPLETION.adult_radius, 1, COMPLETION.widening))
    start, end = surfaces.grid.indices(np.array([marks.apex, marks.base]))
    shares = (beyond + np.array([low, high]) - start[2]) / (end[2] - start[2])
    apex, base = marks.apex + shares[:, None] * (marks.base - marks.apex)
    return Ends(apex, base)


def completed_ventricle(ring: Ventricle, ends: Ends, mesh_size: float | None = None) -> Ventricle:
    """Mesh the ring together with the wall that leads on to the `ends`, which its `added` marks.

    The AHA levels part where the ring's own do. The result has no regions of interest.
    """
    surfaces, ends = _continued(ring, ends)
    if ring.built_right_wall:
        surfaces = with_right_wall(replace(surfaces, whole=None), ring.built_right_wall)
    wall = mesh_wall(surfaces, both=surfaces.whole is not None, mesh_size=mesh_size, progress=silent)
    whole = with_coordinates(wall, surfaces, replace(ring.landmarks, apex=ends.apex, base=ends.base), None, None)
    own = _surfaces_of(ring)
    indices = own.grid.indices(whole.points)
    added = (sample(own.ends, indices) > 0.1) | (np.abs(indices[:, 2] / (own.grid.shape[2] - 1) - 0.5) > 0.5)
    segments = _segments(whole, ring, unit(own.grid.affine[:3, 2]))
    return replace(whole, aha_segment=segments, added=added, notes=ring.notes, outline_sd=ring.outline_sd)


def _surfaces_of(ring: Ventricle) -> WallSurfaces:
    if ring.surfaces is None:
        raise InputError("A saved result holds no surfaces to complete. Give the segmentation or mesh as the anatomy.")
    return ring.surfaces


def _span(ring: Ventricle) -> tuple[float, float]:
    """Return the heights in the surfaces' grid at which the left wall starts and ends."""
    heights = _surfaces_of(ring).grid.indices(ring.points[ring.region == LEFT_WALL])[:, 2]
    return float(heights.min()), float(heights.max())


@dataclass(frozen=True, eq=False)
class _Sections:
    """A surface's sections at the heights beyond one end of a ring.

    centres: (heights, 2). squares: (heights,) of the mean radius, negative past a tip. forms: (heights, SECTORS) the
    radii over their mean.
    """

    centres: np.ndarray
    squares: np.ndarray
    forms: np.ndarray

    @property
    def radii(self) -> np.ndarray:
        """(heights, SECTORS), and 0 past a tip."""
        return np.sqrt(np.maximum(self.squares, 0))[:, None] * self.forms

    def polar(self, row: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances from a section's centre of pixels (2, i, j), and their angles in sectors."""
        x, y = pixels - self.centres[row, :, None, None]
        return np.hypot(x, y), np.arctan2(y, x) / (2 * np.pi) * SECTORS

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """Return the signed distance (i, j, heights) to the surface."""
        field = np.empty((*pixels.shape[1:], len(self.squares)), np.float32)
        for row, (square, form) in enumerate(zip(self.squares, self.forms, strict=True)):
            radius, angle = self.polar(row, pixels)
            field[:, :, row] = (radius / around(form, angle)) ** 2 - square
        return np.clip(field / (gradient_norm(field) + 1e-4), -REACH, REACH)


@dataclass(frozen=True, eq=False)
class _End:
    """One end of a ring: its last `plane`, the ring's other `planes` from there inwards, and the way out, 1 or -1."""

    surfaces: WallSurfaces
    plane: int
    planes: np.ndarray
    outward: int

    def outline(self, distance: np.ndarray) -> Outline:
        return Outline.of(distance[:, :, self.plane])

    def forms(self, distance: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Return the last outline's form, as it turns into the ring's mean form. Returns (heights, SECTORS)."""
        outlines = [Outline.of(distance[:, :, plane]) for plane in self.planes[:: 1 + len(self.planes) // 8]]
        mean = np.sum([one.radii for one in outlines], axis=0) / sum(one.radius for one in outlines)
        last = self.outline(distance)
        kept = np.exp(-(((heights - self.plane) / COMPLETION.outline_length) ** 2))[:, None]
        return kept * last.radii / last.radius + (1 - kept) * mean

    def squares(self, distance: np.ndarray, profile: Profile, heights: np.ndarray) -> np.ndarray:
        """Scale the profile's squared radii (heights,) to leave the surface with its own radius and slope."""
        planes = self.planes[np.minimum(_INWARD, len(self.planes) - 1)]
        radii = np.array([Outline.of(distance[:, :, plane]).radius for plane in planes])
        excess = np.log(radii**2 / np.maximum(profile.squared_radius(planes), 1e-2))
        slope = (excess[0] - excess[1]) / max(np.ptp(planes), 1)
        away, length = self.outward * (heights - self.plane), COMPLETION.slope_length
        gain = self.outline(distance).radius ** 2 / profile.squared_radius(np.array(self.plane))
        return gain * np.exp(slope * length * (1 - np.exp(-away / length))) * profile.squared_radius(heights)

    def epicardium(self, profile: Profile, end: np.ndarray, heights: np.ndarray) -> _Sections:
        """Continue the epicardium, with its centres on a straight line to the point `end` (3,)."""
        solid = self.surfaces.solid
        start = self.outline(solid).centre
        shares = np.minimum(np.abs(heights - self.plane) / max(abs(end[2] - self.plane), COMPLETION.outline_length), 1)
        centres = start + shares[:, None] * (end[:2] - start)
        return _Sections(centres, self.squares(solid, profile, heights), self.forms(solid, heights))

    def right_ventricle(
        self, outer: _Sections, widths: np.ndarray, thickness: float, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lay the right ventricle's last section against each section of the left epicardium, `outer`.

        widths: (heights,) the right cavity's width, as a share of its last. thickness: the right wall's.
        Returns the distances (i, j, heights) to that cavity and to the epicardium of both ventricles.
        """
        own, last = self.surfaces, self.outline(self.surfaces.solid)
        assert own.right_cavity is not None and own.whole is not None
        cavity, whole = np.full((2, *pixels.shape[1:], len(widths)), REACH, np.float32)
        for row in np.flatnonzero(widths > 0).tolist():
            radius, angle = outer.polar(row, pixels)
            beyond = radius - around(outer.radii[row], angle)
            turn = 2 * np.pi * angle / SECTORS
            rays = np.stack([np.cos(turn), np.sin(turn)], axis=-1)
            for target, source, wall in ((cavity, own.right_cavity, 0), (whole, own.whole, thickness)):
                # Only the blood narrows; the wall around it keeps its thickness.
                reach = around(last.radii, angle) + beyond + np.maximum(beyond - wall, 0) * (1 / widths[row] - 1)
                places = last.centre + np.maximum(reach, 0)[..., None] * rays
                target[:, :, row] = sample(source[:, :, self.plane], places.reshape(-1, 2)).reshape(radius.shape)
        return cavity, whole

    def cavity_offset(self) -> np.ndarray:
        """Return the way (2,) from the epicardium's centre to the cavity's."""
        return self.outline(self.surfaces.cavity).centre - self.outline(self.surfaces.solid).centre


def _continued(ring: Ventricle, ends: Ends) -> tuple[WallSurfaces, Ends]:
    """Return the whole ventricle's surfaces, and its ends, which are moved out if they leave the ring no room."""
    own = _surfaces_of(ring)
    low, high = _span(ring)
    first, last = int(np.ceil(low)), int(high)
    apex, base = own.grid.indices(np.array([ends.apex, ends.base]))
    base[2] = max(base[2], high)
    if ring.closed_apex:
        apex = own.grid.indices(ring.landmarks.apex)
    # A closed wall's form is taken from its basal half.
    planes = np.arange((first + last) // 2 if ring.closed_apex else first, last + 1)
    apical, basal = _End(own, first, planes, -1), _End(own, last, planes[::-1], 1)

    below: tuple[_Sections, _Sections] | None = None
    start = 0
    if not ring.closed_apex:
        cap = max(ENDS.cap_thickness * _thickness(ring, LEFT_WALL), ENDS.min_cap_thickness)
        apex[2] = min(apex[2], low - cap - max(COMPLETION.shortest_cap * apical.outline(own.cavity).radius, 2))
        start = int(apex[2]) - MARGIN
        below = _apical_sections(apical, apex, cap, base[2] - apex[2], np.arange(start, first + 1))
    stop = int(base[2]) + MARGIN
    above = _basal_sections(basal, base, base[2] - apex[2], np.arange(last, stop))

    # The base may be wider than the ring, and both ends may lie to one side of it.
    reaches = [outer.centres[:, None] + outer.radii[..., None] * _RAYS for outer, _ in filter(None, (below, above))]
    corners = np.concatenate(reaches).reshape(-1, 2)
    overhang = np.maximum(-corners.min(axis=0), corners.max(axis=0) - own.grid.shape[:2]) + MARGIN
    growth = above[0].radii.max() - above[0].radii[0].min() if RIGHT_WALL in ring.region else 0
    margin = int(np.ceil(max(*overhang, growth, 0)))
    shape = (own.grid.shape[0] + 2 * margin, own.grid.shape[1] + 2 * margin, stop - start)
    grid = own.grid.part(np.array([-margin, -margin, start]), shape)
    pixels = np.indices(shape[:2]) - margin

    def joined(distance: np.ndarray, under: np.ndarray | None, over: np.ndarray) -> np.ndarray:
        middle = np.pad(distance, ((margin, margin), (margin, margin), (0, 0)), constant_values=REACH)
        parts = [middle[:, :, : last + 1]] if under is None else [under[:, :, :-1], middle[:, :, first : last + 1]]
        return np.concatenate([*parts, over[:, :, 1:]], axis=2, dtype=np.float32)

    solid, cavity = (
        joined(distance, below and below[side].distances(pixels), above[side].distances(pixels))
        for side, distance in enumerate((own.solid, own.cavity))
    )
    surfaces = WallSurfaces(
        grid,
        cavity,
        with_min_thickness(cavity, solid),
        top=distance_above(np.full(shape[:2], base[2] - start), shape[2]),
    )
    if RIGHT_WALL in ring.region:
        assert own.right_cavity is not None and own.whole is not None
        thickness = _thickness(ring, RIGHT_WALL)
        over = basal.right_ventricle(above[0], np.ones(stop - last), thickness, pixels)
        under = None
        if below is not None:
            tip = min(apex[2] + COMPLETION.right_tip * (base[2] - apex[2]), first - 2 * thickness)
            heights = np.arange(start, first + 1)
            widths = np.sqrt(np.maximum(heights - tip, 0) / (first - tip))
            under = _closed(*apical.right_ventricle(below[0], widths, thickness, pixels), thickness)
        right_cavity, whole = (
            joined(distance, under and under[side], over[side])
            for side, distance in enumerate((own.right_cavity, own.whole))
        )
        surfaces = replace(surfaces, right_cavity=right_cavity, whole=np.minimum(whole, surfaces.solid))
    if own.slices is not None:
        rows = np.clip(np.arange(start, stop), first, last)
        slices = replace(own.slices, centres=own.slices.centres[rows] + margin, shifts=own.slices.shifts[rows])
        surfaces = replace(surfaces, slices=slices)
    return surfaces, Ends(*own.grid.world(np.array([apex, base])))


def _thickness(ring: Ventricle, region: int) -> float:
    """Return the median thickness of one wall."""
    slopes = np.linalg.norm(ring.depth_gradient[ring.region == region], axis=1)
    return float(1 / np.median(slopes) / _surfaces_of(ring).grid.spacing)


def _closed(cavity: np.ndarray, whole: np.ndarray, thickness: float) -> tuple[np.ndarray, np.ndarray]:
    """Smooth the right cavity's tip below a ring, and lay a wall of this thickness around it.

    The distances (i, j, heights) pass into the given ones at the last height, which is the ring's.
    """
    near = np.exp(-((np.arange(cavity.shape[2], dtype=np.float32)[::-1] / COMPLETION.slope_length) ** 2))
    around_cavity = ndimage.distance_transform_edt(cavity >= 0) < thickness + 0.5 if np.any(cavity < 0) else cavity < 0
    own = (smooth_distance(mask.astype(np.float32), 1.0) for mask in (cavity < 0, around_cavity))
    right, outer = (near * given + (1 - near) * new for given, new in zip((cavity, whole), own, strict=True))
    return right, outer


def _apical_sections(
    end: _End, apex: np.ndarray, cap: float, length: float, heights: np.ndarray
) -> tuple[_Sections, _Sections]:
    """Return the epicardium and the endocardium below a ring. Each closes as a spheroid, `cap` apart at the tip."""
    outer = end.epicardium(Profile(apex[2], length, 1.0), apex, heights)
    cavity = end.surfaces.cavity
    squares = end.squares(cavity, Profile(apex[2] + cap, length - cap / PROFILE.widest_level, 1.0), heights)
    narrowing = np.sqrt(np.clip(outer.squares / outer.squares[-1], 0, 1))[:, None]
    return outer, _Sections(outer.centres + narrowing * end.cavity_offset(), squares, end.forms(cavity, heights))


def _basal_sections(end: _End, base: np.ndarray, length: float, heights: np.ndarray) -> tuple[_Sections, _Sections]:
    """Return the epicardium and the endocardium above a ring. The wall keeps its thickness."""
    profile = Profile(base[2] - length, length, 1.0)
    outer, cavity = end.epicardium(profile, base, heights), end.surfaces.cavity
    radii = np.sqrt(outer.squares)
    slant = np.hypot(1, np.gradient(radii))
    inner = np.maximum(radii - (radii[0] - end.outline(cavity).radius) * slant / slant[0], SLICES.narrowest_cavity)
    return outer, _Sections(outer.centres + end.cavity_offset(), inner**2, end.forms(cavity, heights))


def _segments(whole: Ventricle, ring: Ventricle, up: np.ndarray) -> np.ndarray:
    """Return the whole wall's AHA segments (nodes,), with its thirds along `up` parted where the ring's are."""
    left = whole.region == LEFT_WALL
    heights, own = whole.points @ up, ring.points @ up
    tip, top = heights[left & (whole.depth == 0)].min(), heights[left].max()
    levels = np.digitize(ring.aha_segment, [1, 7, 13, 17])  # 1 is basal, 2 mid, 3 apical and 4 the apex
    borders = tip + (top - tip) * np.array([1 / 3, 2 / 3])
    for place, upper in enumerate((2, 1)):
        above, below = own[(levels > 0) & (levels <= upper)], own[levels > upper]
        if len(above) and len(below):
            borders[place] = (above.min() + below.max()) / 2
        else:
            borders[place] = np.clip(borders[place], below.max(initial=-np.inf), above.min(initial=np.inf))
    # Every level keeps some of the wall, even if the ring's own levels leave it none.
    least = 0.05 * (top - tip)
    borders[1] = np.clip(borders[1], tip + 2 * least, top - least)
    borders[0] = np.clip(borders[0], tip + least, borders[1] - least)
    level = np.interp(heights, [tip, *borders, top], np.linspace(0, 1, 4), left=-1)
    return np.where(left, aha.segments(whole.circumferential, level), 0)
