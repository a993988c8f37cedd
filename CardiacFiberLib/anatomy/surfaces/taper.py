"""What the narrowing of a wall without an apex shows: which end is the base, and how far off the apex is."""

from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ...messages import Note
from ..priors import PROFILE
from .thresholds import ENDS

TO_BASE = np.array([0.62, -0.55, 0.56])
"""The usual direction from apex to base in a patient, in RAS: to the right, back and up."""

TO_RIGHT_VENTRICLE = np.array([0.7, 0.7, 0.0])
"""The usual direction from the left ventricle to the right one: to the right and forward."""

_UNUSUAL_POSE = Note(
    "unusual_pose",
    "The given apex lies where a patient's base usually does. If the heart is not excised, swap the base and the apex, "
    "or reverse the slice levels.",
)


class UpsideDownError(InputError):
    """The user's long axis points from the base to the apex."""


@dataclass(frozen=True)
class Profile:
    """A usual ventricle placed along a wall's axis: the height of its apex, its length and its largest outer radius."""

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
            code, note = (
                "base_from_shape",
                "The wall has no apex and narrows little; its wider end was taken as the base.",
            )
        else:
            code, note = (
                "base_from_orientation",
                "The wall's shape does not show which end is the base, so the patient's orientation was used.",
            )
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
    if still_widens or length < ENDS.least_length * radii.max() or low - tip > ENDS.highest_start * length:
        return None
    return max(0.0, (low - tip) / length), 1.0


def _squared_radius(levels: np.ndarray) -> np.ndarray:
    """Return the square of a usual ventricle's outer radius at these levels, as a share of the largest."""
    return 1 - (1 - levels / PROFILE.widest_level) ** 2
