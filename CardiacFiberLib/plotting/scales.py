"""Colour scales. They never follow a case's values, so a colour means the same in every report and in the study."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from ..measures.quantities import MEASURES, QUANTITIES, Quantity

Ranges = Mapping[str, Sequence[float]]
"""The values at the two ends of a colour scale, by the measure's name, where they are not the usual ones."""

Scales = Mapping[str, Quantity]


def checked_ranges(ranges: Mapping[str, Sequence[float | str]] | None, names: Sequence[str] = ()) -> Ranges:
    """Check the ranges that a user gave for measures, or for the further `names`. Returns them as lists of numbers."""
    checked = {}
    for given, ends in (ranges or {}).items():
        name = given.lower().replace("-", "_")
        if name not in (*MEASURES, *names):
            raise InputError(f"--range knows no measure '{given}'. Choose from {', '.join((*MEASURES, *names))}.")
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise InputError(f"--range {given} takes two numbers, the lower one first, such as --range md 1 2.")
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
