"""The rows of subjects.csv and groups.csv. A cell that is None is left blank."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..anatomy.aha import NAMES
from ..measures.bullseye import SEGMENTS
from ..measures.columns import COLUMNS, SUMMARY_COLUMNS
from ..measures.tables.segments import WHOLE_WALL
from .cases import COLUMN_INDEX, WALL
from .groups import Comparisons, GroupResult
from .statistics import STUDENT, WELCH
from .subjects import MOBILITY, Condition, Study

Row = dict[str, Any]

GROUP_COLUMNS = (
    *("group", "phase", "measure", "segment", "name", "n", "mean", "sd", "median", "q1", "q3"),
    *("reference", "difference", "ci95_low", "ci95_high", "test", "p", "p_corrected"),
)

# The wall has every measure by layer. That would be too many columns for the segments.
_WALL_CELLS = [(WALL, column) for column in COLUMNS]
_SEGMENT_CELLS = [(segment, column) for column in SUMMARY_COLUMNS for segment in SEGMENTS]


def subject_rows(study: Study, *, named: bool = False) -> Iterator[Row]:
    """Give a row for each subject, with a column for each measure that any has. `named` adds the subject's name."""
    known = {condition: np.zeros((18, len(COLUMNS)), bool) for condition in study.conditions}
    for subject in study.subjects:
        for condition, values in subject.values.items():
            known[condition] |= np.isfinite(values)
    # The mobility comes first, and is there also if no subject has it.
    columns = {"e2a_mobility": (MOBILITY, WALL, COLUMN_INDEX["e2a"])}
    for cells in (_WALL_CELLS, _SEGMENT_CELLS):
        for column in dict.fromkeys(column for _, column in cells):
            for condition in study.conditions:
                for segment in (segment for segment, own in cells if own == column):
                    if known[condition][segment, COLUMN_INDEX[column]]:
                        columns[_column_name(condition, column, segment)] = condition, segment, COLUMN_INDEX[column]
    for subject in study.subjects:
        row: Row = {"subject": subject.cases[0].subject} if named else {}
        phases = [one.phase for one in study.conditions if one.baseline is None and one in subject.values]
        row |= {"cases": subject.label, "group": subject.group, "phase": " + ".join(filter(None, phases))}
        for name, (condition, segment, place) in columns.items():
            row[name] = _number(subject.values[condition][segment, place]) if condition in subject.values else None
        reasons = (f"{case.name}: {study.left_out[case.name]}" for case in subject.cases if case.name in study.left_out)
        yield row | {"left_out": " ".join(reasons)}


def group_rows(study: Study, comparisons: Comparisons) -> Iterator[Row]:
    """Give a row for each group, condition and measure: first those of the whole wall, then those of the segments."""
    for cells in (_WALL_CELLS, _SEGMENT_CELLS):
        for condition, results in comparisons.items():
            for segment, column in cells:
                place = segment, COLUMN_INDEX[column]
                head = {"phase": condition.name, "measure": condition.measure_name(column), "segment": segment}
                head["name"] = NAMES[segment - 1] if segment else WHOLE_WALL
                for result in results:
                    if result.description.n[place]:
                        yield {"group": result.group, **head, **_statistics(result, place, study.groups[0])}


def _column_name(condition: Condition, column: str, segment: int) -> str:
    if condition.measure_name(column) == "e2a_mobility":
        name = "e2a_mobility"
    else:
        name = "_".join([column, *condition.name.split()])
    return f"{name}_segment_{segment}" if segment else name


def _statistics(result: GroupResult, place: tuple[int, int], reference: str) -> Row:
    row: Row = {"n": int(result.description.n[place])}
    row |= {name: _number(getattr(result.description, name)[place]) for name in ("mean", "sd", "median", "q1", "q3")}
    contrast = result.contrast
    if contrast is None or np.isnan(contrast.difference[place]):
        return row
    row |= {"reference": reference, "difference": _number(contrast.difference[place])}
    if result.p_corrected is None or np.isnan(contrast.p[place]):
        return row
    row |= {"ci95_low": _number(contrast.low[place]), "ci95_high": _number(contrast.high[place])}
    row["test"] = STUDENT if contrast.pooled[place] else WELCH
    # As text, since rounding to a table's decimals would make a small p zero.
    return row | {"p": f"{contrast.p[place]:.4g}", "p_corrected": f"{result.p_corrected[place]:.4g}"}


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
