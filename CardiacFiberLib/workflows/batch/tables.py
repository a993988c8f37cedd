"""A study's CSV files, in a form that a spreadsheet cannot take for formulas."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...study.groups import Comparisons
from ...study.subjects import Study
from ...study.tables import GROUP_COLUMNS, group_rows, subject_rows
from .cohort import Case
from .listing import CASES_FILE
from .outcome import SEGMENTS_FILE, SLICES_FILE, Outcome, read_table

SUBJECTS_FILE = "subjects.csv"
GROUPS_FILE = "groups.csv"
TABLES = (CASES_FILE, SEGMENTS_FILE, SLICES_FILE, SUBJECTS_FILE, GROUPS_FILE)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""")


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
