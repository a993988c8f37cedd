"""The summary of one case that a study uses. It is small, so that thousands fit in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..measures.bullseye import column_values
from ..measures.columns import COLUMNS
from ..measures.quantities import TENSOR_MEASURES
from ..measures.tables.segments import FEW_PIXELS
from ..result.folder import PROFILE_DEPTHS
from ..version import __version__

WALL = 0
"""The row of the whole left wall in an array of measures. Row n is AHA segment n."""

COLUMN_INDEX = {name: place for place, name in enumerate(COLUMNS)}
IS_AXIAL = np.array([column.measure.average == "axial" for column in COLUMNS.values()])
"""(columns,) True for the angle of a line, for which 90° and -90° are the same."""

_TENSOR_COLUMNS = [name for name, column in COLUMNS.items() if column.measure_name in TENSOR_MEASURES]


@dataclass(frozen=True, eq=False)
class CaseResult:
    """A finished case.

    values: (18, columns) its averages in the order of `COLUMNS`, for the wall and each segment; NaN where unknown.
    profile: the helix angle in degrees at `PROFILE_DEPTHS`; NaN if the result does not record it.
    images, images_used: None for a method that reads no scan, whose fibers are assumed.
    report: its report's path from the study's folder, or "".
    thumbnail: a JPEG file of its outlines.
    """

    values: np.ndarray
    profile: np.ndarray = field(default_factory=lambda: np.full(len(PROFILE_DEPTHS), np.nan))
    images: int | None = None
    images_used: int | None = None
    warnings: tuple[str, ...] = ()
    method: str = "mlfe"
    program_version: str = __version__
    automatic_outlines: bool = False
    synthetic: bool = False
    report: str = ""
    thumbnail: Path | None = None

    def wall(self, column: str) -> float:
        """Look up the whole wall's value in one of `COLUMNS`."""
        return float(self.values[WALL, COLUMN_INDEX[column]])


@dataclass(frozen=True, eq=False)
class StudyCase:
    """A row of the cohort. `group`, `subject` and `phase` are as typed, and may be empty.

    subject: only pairs the cases. It may identify a person, so no output shows it unasked.
    result: None if the fit failed, for the reason in `problem`.
    excluded: the user has taken the case out of the statistics.
    scan: is the same for cases that were fitted to the same images; empty if that is unknown.
    """

    name: str
    group: str = ""
    subject: str = ""
    phase: str = ""
    result: CaseResult | None = None
    problem: str = ""
    excluded: bool = False
    scan: str = ""


def measure_array(wall_row: Mapping[str, Any], segment_rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Gather a result's summary and its rows of segments.csv. Returns `CaseResult.values`.

    Where pixels are few, a row has the smoothed field's tensor measures, which cannot be compared with the others.
    """
    wall_row, *segment_rows = (
        {**row, **dict.fromkeys(_TENSOR_COLUMNS)} if FEW_PIXELS in (row.get("caution") or "") else row
        for row in (wall_row, *segment_rows)
    )
    wall = np.array([wall_row.get(name) for name in COLUMNS], float)
    return np.vstack([wall, np.transpose([column_values(segment_rows, name) for name in COLUMNS])])
