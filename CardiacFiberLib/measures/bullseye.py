"""A value for each of the 17 AHA segments, in their order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .coverage import PARTS, covered_parts
from .samples import WallSamples

SEGMENTS = range(1, 18)


def bullseye_values(wall: WallSamples, name: str, layer: str | None = None) -> np.ndarray:
    """(17,) a measure's average in one layer or in all; NaN where the wall has no such segment or measure.

    Segments between the slices have the field's value there: show them marked, by `covered_segments`.
    """
    wall = wall.only("helix_angle" if name == "helix_slope" else name).layer(layer)
    if name != "coverage":
        wall = wall.favouring_measured()
    return wall.grouped(wall.segment, PARTS).average(name)[SEGMENTS]


def column_values(rows: Sequence[Mapping[str, Any]], column: str) -> np.ndarray:
    """(17,) a column of segments.csv, from its rows as numbers or as text; NaN where it is blank or missing."""
    cells = {int(row["segment"]): row.get(column) for row in rows}
    return np.array([np.nan if cells.get(segment) in (None, "") else cells[segment] for segment in SEGMENTS], float)


def covered_segments(wall: WallSamples) -> np.ndarray:
    """(17,) True where slices pass through the segment."""
    return covered_parts(wall)[SEGMENTS] & ("crossing" in wall.values)
