"""What the narrowing of a wall without an apex shows: which end is the base, and how far off the apex is."""

import numpy as np

from ...errors import InputError

TO_BASE = np.array([0.62, -0.55, 0.56])
"""The usual direction from apex to base in a patient, in RAS: to the right, back and up."""


class UpsideDownError(InputError):
    """The user's long axis points from the base to the apex."""


def points_to_base(
    axis: np.ndarray, first: float, last: float, hint: np.ndarray | None
) -> tuple[bool, tuple[str, ...]]:
    """Whether a unit `axis` points to the base of a ring, and a note if that is an assumption.

    first, last: the ring's outer radius at its two ends, in the axis's order. hint: the user's direction, if any.
    """
    clear = min(first, last) < 0.8 * max(first, last)
    if hint is not None:
        if clear and (hint @ axis > 0) != (last > first) and abs(hint @ axis) > 0.5 * np.linalg.norm(hint):
            raise UpsideDownError
        return bool(last > first if clear else hint @ axis > 0), ()
    if clear:
        return last > first, ()
    remedy = "Give the base and the apex if the heart lies otherwise."
    if abs(axis @ TO_BASE) < 0.3 and abs(last - first) > 0.03 * last:
        return last > first, (
            f"The wall has no apex and narrows little; its wider end was taken as the base. {remedy}",
        )
    note = "The wall's shape does not show which end is the base, so the patient's orientation was used."
    return bool(axis @ TO_BASE > 0), (f"{note} {remedy}",)


def tip_height(heights: np.ndarray, radii: np.ndarray) -> float | None:
    """Where a surface with these radii at rising heights would close below them, if they narrow enough to tell.

    The square of a spheroid's radius is a parabola in height; it is fitted to the narrowing part.
    """
    widest = int(np.argmax(radii >= 0.97 * radii.max()))
    if len(radii) < 3 or radii[0] > 0.75 * radii.max():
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
    """The levels of a ring's ends, at heights `low` and `high`, if it runs from near the apex to the base."""
    tip = tip_height(heights, radii)
    if tip is None or len(radii) < 4:
        return None
    upper = np.interp(high - 0.25 * (high - tip), heights, radii)
    if upper < 0.93 * radii[-1] or high - tip < 1.7 * radii.max() or low - tip > 0.3 * (high - tip):
        return None
    return max(0.0, (low - tip) / (high - tip)), 1.0
