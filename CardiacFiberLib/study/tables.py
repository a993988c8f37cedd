"""A study's CSV files, in a form that a spreadsheet cannot take for formulas. A cell that is None is left blank."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.aha import NAMES
from ..errors import InputError
from ..measures.quantities import COLUMNS, SUMMARY_COLUMNS
from ..measures.tables import WHOLE_WALL
from ..measures.wall import SEGMENTS
from .cases import COLUMN_INDEX, SEGMENTS_FILE, SLICES_FILE, WALL, Outcome, read_table
from .cohort import Case
from .statistics import STUDENT, WELCH
from .subjects import MOBILITY, Comparisons, Condition, GroupResult, Study

STUDY_PAGE = "study.html"
CASES_FILE = "cases.csv"
SUBJECTS_FILE = "subjects.csv"
GROUPS_FILE = "groups.csv"
TABLES = (CASES_FILE, SEGMENTS_FILE, SLICES_FILE, SUBJECTS_FILE, GROUPS_FILE)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""")


Row = dict[str, Any]

GROUP_COLUMNS = (
    *("group", "phase", "measure", "segment", "name", "n", "mean", "sd", "median", "q1", "q3"),
    *("reference", "difference", "ci95_low", "ci95_high", "test", "p", "p_corrected"),
)

# The wall has every measure by layer. That would be too many columns for the segments.
_WALL_CELLS = [(WALL, column) for column in COLUMNS]
_SEGMENT_CELLS = [(segment, column) for column in SUMMARY_COLUMNS for segment in SEGMENTS]


def write_tables(outcomes: Sequence[Outcome], study: Study, comparisons: Comparisons, folder: Path) -> None:
    """Write all `TABLES` into a folder that exists. The study's cases are those of `outcomes`, in their order."""
    rows = [_case_row(outcome, own.problem, study) for outcome, own in zip(outcomes, study.cases, strict=True)]
    _write(folder / CASES_FILE, rows)
    done = [outcome for outcome in outcomes if outcome.result]
    for name in (SEGMENTS_FILE, SLICES_FILE):
        _stack(done, folder / name)
    _write(folder / SUBJECTS_FILE, list(subject_rows(study, named=outcomes[0].case.shows_subject)))
    _write(folder / GROUPS_FILE, list(group_rows(study, comparisons)), GROUP_COLUMNS)


def _labels(case: Case, taken: Iterable[str]) -> dict[str, str]:
    """Give the cells that start each of a case's rows. A kept column gets a prefix if its name is `taken`."""
    taken = {*taken, "case"}
    kept = {f"cohort_{name}" if name in taken else name: cell for name, cell in case.labels.items()}
    return {"case": case.name, **kept, "phase": case.phase}


def _case_row(outcome: Outcome, problem: str, study: Study) -> dict[str, Any]:
    row: dict[str, Any] = {"status": "done" if outcome.result else "failed", "problem": problem}
    if result := outcome.result:
        row |= {
            "folder": outcome.folder.name,
            "warnings": " ".join(result.warnings),
            "left_out": study.left_out.get(outcome.case.name),
            "program_version": result.program_version,
            "method": result.method,
            "outlines": "automatic" if result.automatic_outlines else "given",
            "images": result.images,
            "images_used": result.images_used,
            **{name: value for name, value in outcome.summary.items() if name not in ("segment", "name")},
        }
    else:
        row["left_out"] = "The fit failed."
    return _labels(outcome.case, row) | row


def _stack(outcomes: Sequence[Outcome], path: Path) -> None:
    """Put the cases' tables of this name under one another. Only one case's is in memory at a time."""
    columns = dict.fromkeys(name for one in outcomes for name in read_table(one.folder / path.name)[0])
    labels = [_labels(outcome.case, columns) for outcome in outcomes]
    first = list(labels[0]) if labels else ["case", "phase"]
    text = "".join([*first, *(cell for own in labels for cell in own.values())])
    with path.open("w", encoding=_encoding(text), newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, [*first, *columns]))
        for outcome, own in zip(outcomes, labels, strict=True):
            header, rows = read_table(outcome.folder / path.name)
            start = [_cell(cell) for cell in own.values()]
            places = [header.index(name) if name in header else None for name in columns]
            writer.writerows([*start, *("" if place is None else row[place] for place in places)] for row in rows)


def _write(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    path.write_bytes(text.getvalue().encode(_encoding(text.getvalue())))


def _encoding(text: str) -> str:
    # Excel only reads accents rightly after a byte-order mark, which plain tables are spared.
    return "utf-8" if text.isascii() else "utf-8-sig"


def _cell(value: Any) -> Any:
    """Round a number, or put an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(value, float):
        return round(value, 4) + 0.0  # never -0.0
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return _FORMULA_START.sub(r"\1'", value)
    return value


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


@dataclass(frozen=True)
class ListedCase:
    """A row of cases.csv. `folder` is None if the case failed, for the reason in `problem`."""

    name: str
    group: str
    phase: str
    folder: Path | None
    problem: str


def list_cases(study: Path | str) -> list[ListedCase]:
    """Read a study's cases.csv. The cases are in the order of the cohort's rows."""
    study = Path(study)
    try:
        with (study / CASES_FILE).open(encoding="utf-8-sig", newline="") as file:
            return [_listed(study, row) for row in csv.DictReader(file, restval="")]
    except (OSError, KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{study} has no {CASES_FILE} as a batch writes it. Run the batch to its end.") from error


def _listed(study: Path, row: dict[str, str]) -> ListedCase:
    # The table has an apostrophe before text that a spreadsheet would take for a formula.
    name, group, phase, own = (row.get(key, "").removeprefix("'") for key in ("case", "group", "phase", "folder"))
    folder = study / Path(own).name if row["status"] == "done" else None
    return ListedCase(name, group, phase, folder, row["problem"])
