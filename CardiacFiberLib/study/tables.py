"""A study's CSV files, in a form that a spreadsheet cannot take for formulas. A cell that is None is left blank."""

import csv
import io
import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.aha import NAMES
from ..errors import InputError
from ..files.tables import as_plain_text
from ..files.text import write_json
from ..measures.quantities import COLUMNS, SUMMARY_COLUMNS
from ..measures.tables import WHOLE_WALL
from ..measures.wall import SEGMENTS
from ..measures.writing import ROIS_FILE
from ..result.reference import REFERENCE_VERSION
from .cases import COLUMN_INDEX, SEGMENTS_FILE, SLICES_FILE, WALL, Outcome, StudyCase, read_table
from .cohort import Case
from .comparisons import Comparisons, GroupResult, corrected_p
from .conditions import Condition
from .statistics import LIMITS_OF_AGREEMENT, PAIRED, STUDENT, WELCH, Contrast
from .subjects import Study

STUDY_MARKER = "batch.json"
STUDY_PAGE = "study.html"
CASES_FILE = "cases.csv"
SUBJECTS_FILE = "subjects.csv"
GROUPS_FILE = "groups.csv"
LONG_FILE = "long.csv"
CHANGES_FILE = "changes.csv"
AGREEMENT_FILE = "agreement.csv"
TABLES = (
    *(CASES_FILE, SEGMENTS_FILE, SLICES_FILE, ROIS_FILE),
    *(SUBJECTS_FILE, LONG_FILE, GROUPS_FILE, CHANGES_FILE, AGREEMENT_FILE),
)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")

Row = dict[str, Any]

Place = tuple[int, int]
"""An index into `CaseResult.values`."""

_HEAD = ("group", "phase", "measure", "segment", "name")
_TAIL = ("visit", "region")
_TEST = ("ci95_low", "ci95_high", "test", "p", "p_corrected")
_DESCRIPTION = ("mean", "sd", "median", "q1", "q3")
GROUP_COLUMNS = (*_HEAD, "n", *_DESCRIPTION, "reference", "difference", *_TEST, *_TAIL)
_ADJUSTED_COLUMNS = tuple(f"adjusted_{name}" for name in ("for", "n", "difference", *_TEST))
_CHANGE_COLUMNS = (*_HEAD, *_TAIL, "between", "n", "difference", "sd", *_TEST)
_AGREEMENT_COLUMNS = (
    *(*_HEAD, *_TAIL, "n", "mean", "bias", "sd", "loa_low", "loa_high"),
    *("within_sd", "cov_percent", "icc", "icc_ci95_low", "icc_ci95_high"),
)

# The wall has every measure by layer. That would be too many columns for the segments.
_WALL_CELLS = [(WALL, column) for column in COLUMNS]
_SEGMENT_CELLS = [(segment, column) for column in SUMMARY_COLUMNS for segment in SEGMENTS]


def write_tables(outcomes: Sequence[Outcome], study: Study, comparisons: Comparisons, folder: Path) -> None:
    """Write the `TABLES` that apply into a folder that exists. The study's cases are those of `outcomes`, in order."""
    rows = [_case_row(outcome, own.problem, study) for outcome, own in zip(outcomes, study.cases, strict=True)]
    _write(folder / CASES_FILE, rows)
    done = [outcome for outcome in outcomes if outcome.result]
    for name in (SEGMENTS_FILE, SLICES_FILE):
        _stack(done, folder / name)
    if any(result.regions for outcome in done if (result := outcome.result)):
        _stack(done, folder / ROIS_FILE)
    named = outcomes[0].case.shows_subject
    _write(folder / SUBJECTS_FILE, list(subject_rows(study, named=named)))
    _write_long(study, folder / LONG_FILE, named)
    columns = (*GROUP_COLUMNS, *(_ADJUSTED_COLUMNS if study.adjusted_for else ()))
    _write(folder / GROUPS_FILE, list(group_rows(study, comparisons)), columns)
    if changes := list(change_rows(comparisons)):
        _write(folder / CHANGES_FILE, changes, _CHANGE_COLUMNS)
    if any(case.visit for case in study.cases):
        _write(folder / AGREEMENT_FILE, list(agreement_rows(comparisons)), _AGREEMENT_COLUMNS)


def write_reference(study: Study, comparisons: Comparisons, path: Path) -> None:
    """Store the reference group's values at its first visit in each phase, for a patient's z-scores."""
    phases: dict[str, Any] = {}
    for condition, (first, *_) in comparisons.items():
        if first.group == study.groups[0] and not (condition.factor or condition.region):
            results = [case.result for one in study.members(first.group, condition) for case in one.used[condition]]
            protocols = [one.protocol for one in results if one and one.protocol]
            highest_b = [one.b_values[-1] for one in protocols]
            content: dict[str, Any] = {
                "subjects": len(first.values),
                "sequences": sorted({one.sequence for one in protocols}),
                "highest_b": [min(highest_b, default=None), max(highest_b, default=None)],
                "methods": sorted({one.method for one in results if one}),
            }
            for name in ("n", "mean", "sd"):
                content[name] = dict(zip(COLUMNS, getattr(first.description, name).T.round(6), strict=True))
            phases.setdefault(condition.cells["phase"], content)
    write_json(path, {"format_version": REFERENCE_VERSION, "group": study.groups[0], "phases": phases})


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
            "read_as": result.protocol and result.protocol.sequence,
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
    text += "".join(name for one in outcomes if one.result and path.name == ROIS_FILE for name in one.result.regions)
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
        return as_plain_text(value)
    return value


def subject_rows(study: Study, *, named: bool = False) -> Iterator[Row]:
    """Give a row for each subject, with a column for each measure that any has. `named` adds the subject's name."""
    known = {condition: np.zeros((18, len(COLUMNS)), bool) for condition in study.conditions}
    for subject in study.subjects:
        for condition, values in subject.values.items():
            known[condition] |= np.isfinite(values)
    # The mobility comes first, and is there also if no subject has it.
    mobility = [one for one in study.conditions if one.is_mobility] or [Condition(("systole", "diastole"))]
    columns = {_column_name(one, "e2a", WALL): (one, WALL, COLUMN_INDEX["e2a"]) for one in mobility}
    for cells in (_WALL_CELLS, _SEGMENT_CELLS):
        for column in dict.fromkeys(column for _, column in cells):
            for condition in study.conditions:
                for segment in (segment for segment, own in cells if own == column):
                    if known[condition][segment, COLUMN_INDEX[column]]:
                        columns[_column_name(condition, column, segment)] = condition, segment, COLUMN_INDEX[column]
    for subject in study.subjects:
        row: Row = {"subject": subject.cases[0].subject} if named else {}
        row |= {"cases": subject.label, "group": subject.group}
        used = [one.cells for one in study.conditions if one in subject.used]
        for name in ("phase", "visit"):
            row[name] = " + ".join(filter(None, dict.fromkeys(cells[name] for cells in used)))
        first = next((subject.cases_for(one) for one in study.conditions if one in subject.used), subject.cases)
        row |= _kept(first, {*row, *columns, "left_out"})
        for name, (condition, segment, place) in columns.items():
            row[name] = _number(subject.values[condition][segment, place]) if condition in subject.values else None
        reasons = (f"{case.name}: {study.left_out[case.name]}" for case in subject.cases if case.name in study.left_out)
        yield row | {"left_out": " ".join(reasons)}


def _kept(cases: Sequence[StudyCase], taken: Container[str]) -> dict[str, str]:
    """Give the first filled cell of each kept column. The column gets a prefix if its name is `taken`."""
    return {
        f"cohort_{name}" if name in taken else name: next(filter(None, (case.labels[name] for case in cases)), "")
        for name in cases[0].labels
        if name not in ("group", "visit", "subject")
    }


def _write_long(study: Study, path: Path, named: bool) -> None:
    """Write a row for each value of each subject that is compared. Only one subject's rows are in memory at a time."""
    own_columns = ["cases", "group", "phase", "visit", "region", "segment", "name", "measure", "value"]
    first = [*(["subject"] if named else []), *_kept(study.cases[:1], own_columns)]
    texts = [*first, *study.groups, *(one.name for one in study.conditions)]
    texts += [text for case in study.cases for text in (case.name, *case.labels.values())]
    with path.open("w", encoding=_encoding("".join(texts)), newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, [*first, *own_columns]))
        for subject in (subject for subject in study.subjects if subject.group):
            for condition in (condition for condition in subject.values if not condition.factor):
                kept = _kept(subject.cases_for(condition), ())
                start = [*([subject.cases[0].subject] if named else []), *kept.values(), subject.label, subject.group]
                start = [_cell(cell) for cell in (*start, *condition.cells.values())]
                values = (subject.values[condition].round(4) + 0.0).tolist()
                places = [[_cell(cell) for cell in _place(condition, segment).values()] for segment in range(18)]
                writer.writerows(
                    [*start, *places[segment], column, value]
                    for segment, column in (*_WALL_CELLS, *_SEGMENT_CELLS)
                    if not math.isnan(value := values[segment][COLUMN_INDEX[column]])
                )


def group_rows(study: Study, comparisons: Comparisons) -> Iterator[Row]:
    """Give the rows of groups.csv."""
    corrected = cache(corrected_p)
    for row, _, result, place in _each_value(comparisons):
        row |= {name: _number(getattr(result.description, name)[place]) for name in _DESCRIPTION}
        if (contrast := result.contrast) and not np.isnan(contrast.difference[place]):
            test = STUDENT if contrast.pooled[place] else WELCH
            row |= {"reference": study.groups[0], **_test_cells(contrast, corrected(contrast), place, test)}
        if (adjusted := result.adjusted) and not np.isnan(adjusted.difference[place]):
            test = "ANCOVA" if adjusted.pooled[place] else "ANCOVA with HC3 errors"
            cells = {"for": " + ".join(study.adjusted_for), "n": int(adjusted.n[place])}
            cells |= _test_cells(adjusted, corrected(adjusted), place, test)
            row |= {f"adjusted_{name}": cell for name, cell in cells.items()}
        yield row


def change_rows(comparisons: Comparisons) -> Iterator[Row]:
    """Give the rows of changes.csv."""
    corrected = cache(corrected_p)
    for row, condition, result, place in _each_value(comparisons):
        if change := result.change:
            row |= {"between": f"{condition.factor}s", "sd": _number(result.description.sd[place])}
            yield row | _test_cells(change, corrected(change), place, PAIRED)


def agreement_rows(comparisons: Comparisons) -> Iterator[Row]:
    """Give the rows of agreement.csv."""
    for row, condition, result, place in _each_value(comparisons):
        if own := result.agreement:
            bias, sd = result.description.mean[place], result.description.sd[place]
            reach = LIMITS_OF_AGREEMENT * sd
            cells = {"mean": own.mean[place], "bias": bias, "sd": sd, "loa_low": bias - reach, "loa_high": bias + reach}
            cells |= {"within_sd": own.within_sd[place], "cov_percent": own.cov[place], "icc": own.icc[place]}
            cells |= {"icc_ci95_low": own.icc_low[place], "icc_ci95_high": own.icc_high[place]}
            row["measure"] = condition.terms[0].measure_name(list(COLUMNS)[place[1]])
            yield row | {name: _number(value) for name, value in cells.items()}


def _each_value(comparisons: Comparisons) -> Iterator[tuple[Row, Condition, GroupResult, Place]]:
    """Start a row for each group, condition and measure: first those of the whole wall, then those of the segments."""
    for cells in (_WALL_CELLS, _SEGMENT_CELLS):
        for condition, results in comparisons.items():
            names = condition.cells
            for segment, column in cells:
                place = segment, COLUMN_INDEX[column]
                head = {**names, "measure": condition.measure_name(column), **_place(condition, segment)}
                for result in results:
                    if count := int(result.description.n[place]):
                        yield {"group": result.group, **head, "n": count}, condition, result, place


def _place(condition: Condition, segment: int) -> Row:
    """A region has no segment's number, so that it is never taken for the whole wall."""
    if condition.region:
        return {"segment": None, "name": condition.cells["region"]}
    return {"segment": segment, "name": NAMES[segment - 1] if segment else WHOLE_WALL}


def _column_name(condition: Condition, column: str, segment: int) -> str:
    if condition.is_mobility and column == "e2a":
        column, condition = "e2a_mobility", replace(condition, phase=())
    name = "_".join([column, *condition.name.replace(", ", " ").split()])
    return f"{name}_segment_{segment}" if segment else name


def _test_cells(contrast: Contrast, corrected: np.ndarray, place: Place, test: str) -> Row:
    row: Row = {"difference": _number(contrast.difference[place])}
    if np.isnan(contrast.p[place]):
        return row
    row |= {"ci95_low": _number(contrast.low[place]), "ci95_high": _number(contrast.high[place]), "test": test}
    # As text, since rounding to a table's decimals would make a small p zero.
    return row | {"p": f"{contrast.p[place]:.4g}", "p_corrected": f"{corrected[place]:.4g}"}


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


@dataclass(frozen=True)
class ListedCase:
    """A row of cases.csv. `folder` is None if the case failed, for the reason in `problem`.

    left_out: why it does not count in the statistics; empty if it does.
    """

    name: str
    group: str
    phase: str
    folder: Path | None
    problem: str
    visit: str = ""
    left_out: str = ""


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
    name, group, phase, own, visit = (
        row.get(key, "").removeprefix("'") for key in ("case", "group", "phase", "folder", "visit")
    )
    folder = study / Path(own).name if row["status"] == "done" else None
    return ListedCase(name, group, phase, folder, row["problem"], visit, row.get("left_out", ""))


def list_subjects(study: Path) -> dict[str, tuple[str, str]]:
    """Read each case's subject, as `Subject.label` names it, and its group. Empty if the study has no subjects.csv."""
    if not (study / SUBJECTS_FILE).is_file():
        return {}
    try:
        with (study / SUBJECTS_FILE).open(encoding="utf-8-sig", newline="") as file:
            rows = [
                [row[key].removeprefix("'") for key in ("cases", "group")] for row in csv.DictReader(file, restval="")
            ]
    except (OSError, KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{study / SUBJECTS_FILE} is not as the batch wrote it. Run the batch again.") from error
    return {name: (label, group) for label, group in rows for name in label.split(" + ")}
