"""A scan in words."""

from collections.abc import Iterable

import numpy as np

from .scan import Scan
from .sufficiency import distinct_directions


def summarise(scan: Scan) -> str:
    """Describe a scan in one line, such as "5 slices, 15 directions, b = 50 and 450 s/mm², 8 mm thick"."""
    thicknesses = [image.thickness for image in scan.images]
    return ", ".join(
        [
            counted(len(np.unique(scan.slices)), "slice"),
            counted(len(distinct_directions(scan)), "direction"),
            f"b = {b_values(scan)} s/mm²{'' if scan.exact_b else ' (nominal)'}",
            "thickness unknown" if np.isnan(thicknesses).any() else f"{span(thicknesses)} mm thick",
            counted(len(scan.images), "image"),
        ]
    )


def b_values(scan: Scan) -> str:
    """List each shell's b-value, or its range where the heart rate spreads it."""
    *others, last = (span(np.round(scan.b[scan.shells == shell]), "–") for shell in np.unique(scan.shells))
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    """Write a number with its noun in the singular or the plural."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def span(values: Iterable[float], between: str = " to ") -> str:
    """Write the one value, or the lowest and the highest, to two decimals at most."""
    ordered = sorted(values)
    return between.join(dict.fromkeys(f"{round(value, 2):g}" for value in (ordered[0], ordered[-1])))
