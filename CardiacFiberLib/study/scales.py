"""The colour scales of a study: those of the reports, and those of differences."""

from dataclasses import replace

from ..measures.quantities import MEASURES, QUANTITIES, Quantity
from ..plotting.scales import Ranges, Scales, colour_scales

_DIVERGING = QUANTITIES["helix_difference"].colours
_MOBILITY = Quantity("E2A mobility", "°", (0, 60), QUANTITIES["md"].colours)
# A difference's scale reaches a quarter of the measure's to either side of zero. Sheetlets differ by more in disease.
_DIFFERENCE_SHARES = {"e2a": 4 / 9, "e2a_mobility": 0.5}

STUDY_RANGES = ("e2a_mobility", *(f"{name}_difference" for name in (*MEASURES, "e2a_mobility")))
"""The names that take a range in a study, beside the measures'."""


def study_scales(ranges: Ranges) -> Scales:
    """Give a scale for each measure and each of `STUDY_RANGES`, with the user's range where there is one."""
    plain = colour_scales(ranges, {**MEASURES, "e2a_mobility": _MOBILITY})
    differences = {f"{name}_difference": _difference(quantity, name) for name, quantity in plain.items()}
    return {**plain, **colour_scales(ranges, differences)}


def _difference(quantity: Quantity, name: str) -> Quantity:
    low, high = quantity.range
    reach = (high - low) * _DIFFERENCE_SHARES.get(name, 0.25)
    return replace(quantity, title="Difference", range=(-reach, reach), colours=_DIVERGING)
