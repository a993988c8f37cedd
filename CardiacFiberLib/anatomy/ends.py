"""The ends of a wall: the surface of its rim, which end is the base, and how far off the apex is.

Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult and scale with the heart.
Other numbers without a unit are shares from 0 to 1.
The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import sample
from ..messages import Note

SECTORS = 48
"""The directions around the long axis in which a rim or an outline is sampled."""

TO_BASE = np.array([0.62, -0.55, 0.56])
"""The usual direction from apex to base in a patient, in RAS: to the right, back and up."""

TO_RIGHT_VENTRICLE = np.array([0.7, 0.7, 0.0])
"""The usual direction from the left ventricle to the right one: to the right and forward."""


@dataclass(frozen=True)
class EndThresholds:
    """Which end is the base, and how the wall ends."""

    clear_taper: float = 0.8  # a ratio of the ends' radii below which the wider end is surely the base
    pose_odds: float = 5.0  # the log odds that the base lies in the usual direction, for an axis that points there
    sure_odds: float = 3.0  # the log odds above which the base counts as known, if the shape agrees
    apical_radius: float = 0.75  # of the widest radius; from a narrower end, the apex's height is extrapolated
    apical_hole: float = 0.04  # of the length; an opening this near the apex is a hole, and makes no ring
    ring_opening: float = 0.012  # of the rays from the cavity, which leave a ring through its narrower end
    cine_cap: float = 6.0  # voxels by which a cine stack may end further from the apex than the longest cap
    cap_thickness: float = 0.6  # of the first slice's wall, which an added cap has at least
    min_cap_thickness: float = 3.0  # voxels, likewise
    flat_relief: float = 1.2  # drawn voxels; a base that keeps this near a plane was cut flat
    flat_share: float = 0.85  # of its circumference, which must keep so near
    deepest_notch: float = 2.5  # drawn voxels; a flat base has no deeper notch
    basal_radius: float = 0.93  # a ring reaches the base if it has this share of its last radius a quarter below it
    min_length: float = 1.7  # and ends this many outer radii above the apex
    highest_start: float = 0.3  # and starts below this level


ENDS = EndThresholds()


@dataclass(frozen=True)
class ProfilePriors:
    """A usual left ventricle, as a truncated spheroid. Levels run from 0 at the apex to 1 at the base.

    widest_level, length, length_sd: where it is widest, and its length in its largest outer radius, with the SD of
        that length's logarithm. An adult's is about 90 mm long and 66 mm wide.
    radius_sd: the relative error of a slice's outer radius from this shape.
    middle_level, middle_sd: where the middle of a set of slices lies. Protocols centre them on the mid ventricle.
    named_sd: the level of a slice that is called apical, mid or basal, about the middle of that third.
    right_start, right_sd: the right cavity's width grows evenly from this level to the base, with this error in outer
        radii of the left ventricle. The error is large since the cavity may collapse in systole.
    apical_cap: the share of the length that lies below the cavity's tip.
    """

    widest_level: float = 0.85
    length: float = 2.7
    length_sd: float = 0.15
    radius_sd: float = 0.04
    middle_level: float = 0.56
    middle_sd: float = 0.1
    named_sd: float = 0.1
    right_start: float = 0.1
    right_sd: float = 0.25
    apical_cap: float = 0.06


PROFILE = ProfilePriors()


def polar(shape: tuple[int, ...], centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance from a centre, and its angle in sectors, from 0 to `SECTORS`."""
    x, y = np.indices(shape[:2]) - centre[:2, None, None]
    return np.hypot(x, y), (np.arctan2(y, x) / (2 * np.pi) + 1) % 1 * SECTORS


def around(values: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Interpolate values (SECTORS,) from the sectors' middles to any angles. NaNs are bridged."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(angle, known + 0.5, values[known], period=SECTORS)


def rim_surface(wall: np.ndarray, centre: np.ndarray, voxel: float) -> np.ndarray:
    """Return the height (i, j) at which a wall ends along the last axis.

    wall: its share of each voxel. centre: an index on the long axis. voxel: the size it was drawn at, in voxels.
    """
    drawn = wall >= 0.5
    present = drawn.any(axis=2)
    columns = np.argwhere(present)
    last = wall.shape[2] - 1 - np.argmax(drawn[present][:, ::-1], axis=1)
    below, above = (wall[*columns.T, np.minimum(last + k, wall.shape[2] - 1)] for k in (0, 1))
    tops = last + (below - 0.5) / np.maximum(below - above, 1e-3)
    radius, angle = polar(wall.shape, centre)
    sector = angle[present].astype(int) % SECTORS
    design = np.column_stack([columns - centre[:2], np.ones(len(columns))])
    # A plane is fitted robustly to each sector's highest column, and then to the highest above that plane.
    plane = np.zeros(3)
    for _ in range(2):
        order = np.lexsort((tops - design @ plane, sector))
        peaks = order[np.diff(sector[order], append=SECTORS) > 0]
        weights = np.ones(len(peaks))
        for _ in range(12):
            plane = np.linalg.lstsq(design[peaks] * weights[:, None], tops[peaks] * weights)[0]
            weights = 1 / np.hypot(1, (tops[peaks] - design[peaks] @ plane) / voxel)
    relief = np.full(SECTORS, np.nan)
    relief[sector[peaks]] = tops[peaks] - design[peaks] @ plane
    level = np.mean(np.abs(relief) < ENDS.flat_relief * voxel) > ENDS.flat_share
    flat = level and np.nanmin(relief) > -ENDS.deepest_notch * voxel
    if flat:
        # The highest columns overshoot by the steps of the voxels; all columns of the cut face together do not.
        for _ in range(3):
            face = np.abs(tops - design @ plane) < voxel
            plane = np.linalg.lstsq(design[face], tops[face])[0]
    height = np.tensordot(plane[:2], np.indices(present.shape) - centre[:2, None, None], 1) + plane[2]
    if not flat:
        relief = around(relief, np.arange(SECTORS) + 0.5)
        relief = ndimage.gaussian_filter1d(ndimage.minimum_filter1d(relief, 3, mode="wrap"), 1.2, mode="wrap")
        height += (around(relief, angle) - 0.5 * voxel) * np.minimum(radius / (0.6 * radius[present][peaks].mean()), 1)
    return height


def distance_above(height: np.ndarray, count: int) -> np.ndarray:
    """Return the signed distance (i, j, count) in voxels from a surface at these heights."""
    slope = np.sqrt(1 + sum(along**2 for along in np.gradient(height)))
    distance = np.arange(count, dtype=np.float32) - height[..., None].astype(np.float32)
    distance /= slope[..., None].astype(np.float32)
    return distance


def continued(values: np.ndarray, low: np.ndarray | None, high: np.ndarray) -> np.ndarray:
    """Repeat a volume's values at two heights (i, j) beyond those heights."""
    levels = np.arange(values.shape[2])
    for height, beyond in ((high, np.greater), (low, np.less)):
        if height is not None:
            where = np.column_stack([np.indices(height.shape).reshape(2, -1).T, height.ravel()])
            last = sample(values, where).astype(np.float32).reshape(*height.shape, 1)
            values = np.where(beyond(levels, height[..., None]), last, values)
    return values


_UNUSUAL_POSE = Note(
    "unusual_pose",
    "The given apex lies where a patient's base usually does. If the heart is not excised, swap the base and the apex, "
    "or reverse the slice levels.",
)


class UpsideDownError(InputError):
    """The user's long axis points from the base to the apex."""


@dataclass(frozen=True)
class Profile:
    """A usual ventricle laid along a wall's axis: the height of its apex, its length and its largest outer radius."""

    tip: float
    length: float
    radius: float

    def level(self, heights: np.ndarray) -> np.ndarray:
        """Return the levels of heights, from 0 at the apex to 1 at the base."""
        return (heights - self.tip) / self.length

    def squared_radius(self, heights: np.ndarray) -> np.ndarray:
        """Return the outer radius's square at heights. It is negative below the apex."""
        return self.radius**2 * _squared_radius(self.level(heights))


@dataclass(frozen=True, eq=False)
class Taper:
    """What a ring's shape shows of which end is its base.

    axis: (3,) a unit vector along the ring.
    first, last: the ring's outer radius at its two ends, in the axis's order.
    right_growth: by how much the right cavity widens from the first end to the last, in outer radii.
    right_side: the cosine between the direction of the right cavity and its usual one; 0 if none is shown.
    """

    axis: np.ndarray
    first: float
    last: float
    right_growth: float = 0.0
    right_side: float = 0.0

    def base_odds(self, hint: np.ndarray | None) -> tuple[float, tuple[str, ...]]:
        """Return the log odds that the axis points to the base, and a note if that is an assumption.

        hint: the user's direction from apex to base, if any. It enters the surfaces in no other way.
        """
        axis, first, last = self.axis, self.first, self.last
        clear = min(first, last) < ENDS.clear_taper * max(first, last)
        shape = np.log(last / first) / PROFILE.radius_sd + self.right_growth / PROFILE.right_sd
        # A patient's long axis lies within about 30° of the usual one. An axis further off, as that of an excised
        # heart, says little.
        pose = ENDS.pose_odds * float(axis @ TO_BASE) ** 5
        odds = float(np.copysign(np.inf, last - first) if clear else shape + pose)
        # The orientation alone could be chance, unless the right ventricle lies where a patient's does too.
        is_sure = abs(odds) > ENDS.sure_odds and (clear or shape * np.sign(odds) > 1 or self.right_side > 0.5)
        opposed = hint is not None and np.sign(odds) * hint @ axis < -0.5 * np.linalg.norm(hint)
        if is_sure and opposed:
            raise UpsideDownError
        if is_sure:
            return float(np.copysign(np.inf, odds)), ()
        if hint is not None:
            notes = (_UNUSUAL_POSE,) if opposed and abs(odds) > ENDS.sure_odds else ()
            return float(np.copysign(np.inf, hint @ axis)), notes
        if abs(shape) > abs(pose):
            code = "base_from_shape"
            note = "The wall has no apex and narrows little; its wider end was taken as the base."
        else:
            code = "base_from_orientation"
            note = "The wall's shape does not show which end is the base, so the patient's orientation was used."
        return odds, (Note(code, f"{note} Give `base=` and `apex=` if the heart lies otherwise."),)


def fit_profile(
    heights: np.ndarray, radii: np.ndarray, right_widths: np.ndarray | None, named: np.ndarray | None
) -> Profile:
    """Return the posterior mean of a usual ventricle's place and length, given slices of it.

    heights, radii: (slices,) rising heights, and the outer radii there.
    right_widths: (slices,) the radii of circles with the right cavity's areas, if the labels show that cavity.
    named: (slices,) the levels that the user gave, if any.
    """
    middle = heights[[0, -1]].mean()
    # Candidates (middle level, length, slice) on a grid.
    middles, lengths = np.linspace(0.1, 0.95, 69)[:, None, None], np.geomspace(1.5, 6, 57)[:, None] * radii.max()
    levels = middles + (heights - middle) / lengths
    shape = np.sqrt(np.maximum(_squared_radius(levels), 1e-4))
    widest = np.sum(shape * radii, axis=-1, keepdims=True) / np.sum(shape**2, axis=-1, keepdims=True)
    # The errors of neighbouring slices are alike, so many slices count no more than three.
    share = np.sqrt(min(3 / len(heights), 1))
    errors = [
        share * (shape * widest - radii) / (PROFILE.radius_sd * radii.max()),
        np.log(lengths / widest / PROFILE.length) / PROFILE.length_sd,
        # No slice lies beyond the ventricle's ends.
        (levels - np.clip(levels, 0.03, 0.96)) / 0.02,
    ]
    if named is None:
        errors.append((middles - PROFILE.middle_level) / PROFILE.middle_sd)
    else:
        errors.append((levels - named) / PROFILE.named_sd)
    if right_widths is not None:
        growth = np.maximum(levels - PROFILE.right_start, 1e-3)
        gain = np.sum(growth * right_widths, axis=-1, keepdims=True) / np.sum(growth**2, axis=-1, keepdims=True)
        errors.append(share * (gain * growth - right_widths) / (PROFILE.right_sd * radii.max()))
    cost = sum(np.sum(error**2, axis=-1, keepdims=True) for error in errors) / 2
    weights = np.exp(np.min(cost) - cost)
    level, length, radius = (float(np.sum(weights * value) / weights.sum()) for value in (middles, lengths, widest))
    return Profile(float(middle - level * length), length, radius)


def tip_height(heights: np.ndarray, radii: np.ndarray) -> float | None:
    """Return the height at which a surface with these radii would close; None if they narrow too little to tell.

    The square of a spheroid's radius is a parabola in height; it is fitted to the narrowing part.
    """
    widest = int(np.argmax(radii >= 0.97 * radii.max()))
    if len(radii) < 3 or radii[0] > ENDS.apical_radius * radii.max():
        return None
    near = slice(0, max(widest + 1, 3))
    above = heights[near] - heights[0]
    curve, slope, _ = np.polyfit(above, radii[near] ** 2, 2, w=1 / (1 + (3 * above / above[-1]) ** 2))
    if curve > 0:
        curve, slope = 0.0, (radii[near][-1] ** 2 - radii[0] ** 2) / above[-1]
    if slope <= 0:
        return None
    return float(heights[0] - 2 * radii[0] ** 2 / (slope + np.sqrt(slope**2 - 4 * curve * radii[0] ** 2)))


def ring_levels(heights: np.ndarray, radii: np.ndarray, low: float, high: float) -> tuple[float, float] | None:
    """Return the levels of a ring's ends, at heights `low` and `high`, if it runs from near the apex to the base."""
    tip = tip_height(heights, radii)
    if tip is None or len(radii) < 4:
        return None
    length = high - tip
    still_widens = np.interp(high - length / 4, heights, radii) < ENDS.basal_radius * radii[-1]
    if still_widens or length < ENDS.min_length * radii.max() or low - tip > ENDS.highest_start * length:
        return None
    return max(0.0, (low - tip) / length), 1.0


def _squared_radius(levels: np.ndarray) -> np.ndarray:
    """Return the square of a usual ventricle's outer radius at these levels, as a share of the largest."""
    return 1 - (1 - levels / PROFILE.widest_level) ** 2
