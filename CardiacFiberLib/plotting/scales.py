"""Colour scales. They never follow a case's values, so a colour means the same in every report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from ..measures.quantities import MEASURES, QUANTITIES, Quantity

Ranges = Mapping[str, Sequence[float]]
"""The values at the two ends of a colour scale, by the measure's name, where they are not the usual ones."""

Scales = Mapping[str, Quantity]


_DIVERGING = QUANTITIES["helix_difference"].colours
_MOBILITY = Quantity("E2A mobility", "°", (0, 60), QUANTITIES["md"].colours)
# A difference's scale reaches this share of the measure's to either side of zero; a quarter for the others.
_DIFFERENCE_SHARES = {"e2a": 4 / 9, "e2a_mobility": 0.5, "fa": 0.5, "md": 0.5}
# Normal MD and FA depend on the sequence, so a study's scales reach this share of its own normal value to either side.
_ABOUT_NORMAL = {"md": 0.28, "fa": 0.5}
_USUAL = {"md": 1.4, "fa": 0.4}

Z_SCORE = Quantity("z-score", "", (-4, 4), _DIVERGING, 1)
Z_LEVEL = 0.05
"""The p-value below which a z-score gets a star."""

Z_COLUMNS = {
    "MD, FA and |E2A|": ("md", "fa", "e2a"),
    "Helix angle by layer": ("helix_angle_endo", "helix_angle_mid", "helix_angle_epi"),
}
"""The rows of bullseyes in which z-scores are shown, by title."""

STUDY_RANGES = ("e2a_mobility", *(f"{name}_difference" for name in (*MEASURES, "e2a_mobility")))
"""The names that take a range in a study, beside the measures'."""


def checked_ranges(ranges: Mapping[str, Sequence[float | str]] | None, names: Sequence[str] = ()) -> Ranges:
    """Check the ranges that a user gave for measures, or for the further `names`. Returns them as lists of numbers."""
    checked = {}
    for given, ends in (ranges or {}).items():
        name = given.lower().replace("-", "_")
        if name not in (*MEASURES, *names):
            raise InputError(
                f"There is no measure '{given}' to give a colour range. Choose from {', '.join((*MEASURES, *names))}."
            )
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise InputError(f"The colour range of {given} takes two numbers, the lower one first, such as 1 and 2.")
        checked[name] = [low, high]
    return checked


def colour_scales(ranges: Ranges, usual: Scales = QUANTITIES) -> Scales:
    """Give each quantity with the user's range, if it has one."""
    return {name: _rescaled(one, *ranges[name]) if name in ranges else one for name, one in usual.items()}


def _rescaled(quantity: Quantity, low: float, high: float) -> Quantity:
    colours = quantity.colours
    if colours[0] == colours[-1] and (low, high) != quantity.range:
        colours = colours[1:-1]  # the ends of a cyclic scale are no longer the same direction
    return replace(quantity, range=(low, high), colours=colours)


def study_scales(ranges: Ranges, normal: Mapping[str, float]) -> Scales:
    """Give a scale for each measure and each of `STUDY_RANGES`, with the user's range where there is one.

    normal: the reference group's whole wall by column, on which the scales of MD and FA are centred.
    """
    centred = {}
    for name, share in _ABOUT_NORMAL.items():
        middle = normal[name] if normal.get(name, 0) > 0.1 else _USUAL[name]
        middle, reach = round(20 * middle) / 20, max(round(share * middle, 1), 0.1)
        centred[name] = middle - reach, middle + reach
    plain = colour_scales({**centred, **ranges}, {**MEASURES, "e2a_mobility": _MOBILITY})
    differences = {f"{name}_difference": _difference(quantity, name) for name, quantity in plain.items()}
    return {**plain, **colour_scales(ranges, differences)}


def _difference(quantity: Quantity, name: str) -> Quantity:
    low, high = quantity.range
    reach = (high - low) * _DIFFERENCE_SHARES.get(name, 0.25)
    return replace(quantity, title="Difference", range=(-reach, reach), colours=_DIVERGING)
