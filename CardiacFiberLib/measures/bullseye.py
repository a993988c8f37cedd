"""A value for each of the 17 AHA segments, in their order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .coverage import PARTS, covered_parts
from .samples import WallSamples

SEGMENTS = range(1, 18)


def bullseye_values(wall: WallSamples, name: str, layer: str | None = None) -> np.ndarray:
    """Average a measure by segment, in one layer or in all. Returns (17,), NaN where the wall has no such value.

    Segments between the slices have the field's value there: show them marked, by `covered_segments`.
    """
    wall = wall.only("helix_angle" if name == "helix_slope" else name).layer(layer)
    if name != "coverage":
        wall = wall.favouring_measured()
    return wall.grouped(wall.segment, PARTS).average(name)[SEGMENTS]


def column_values(rows: Sequence[Mapping[str, Any]], column: str) -> np.ndarray:
    """Read a column (17,) from the rows of segments.csv, as numbers or as text. A blank cell gives NaN."""
    cells = {int(row["segment"]): row.get(column) for row in rows}
    return np.array([np.nan if cells.get(segment) in (None, "") else cells[segment] for segment in SEGMENTS], float)


def covered_segments(wall: WallSamples) -> np.ndarray:
    """Find the segments that slices pass through. Returns (17,) bool."""
    return covered_parts(wall)[SEGMENTS] & ("crossing" in wall.values)
