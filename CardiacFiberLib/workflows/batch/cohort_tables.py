"""A study's tables: every case's rows under one another, in a form that a spreadsheet cannot take for formulas."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..results.folder import read_description
from ..staging import whole_file
from .cohort import Case

CASES_FILE = "cases.csv"
SEGMENTS_FILE = "segments.csv"
SLICES_FILE = "slices.csv"

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Outcome:
    """status: "fitted" now, "kept" from an earlier run, or "failed", for the reason in `message`."""

    case: Case
    folder: Path
    status: str
    message: str = ""


def write_tables(outcomes: Sequence[Outcome], out: Path) -> None:
    """Write cases.csv, segments.csv and slices.csv, together or not at all."""
    tables: dict[str, list[dict[str, Any]]] = {CASES_FILE: [], SEGMENTS_FILE: [], SLICES_FILE: []}
    for outcome in outcomes:
        rows = {CASES_FILE: [_case_row(outcome)]}
        for name in (SEGMENTS_FILE, SLICES_FILE):
            if outcome.status != "failed" and (outcome.folder / name).is_file():
                with (outcome.folder / name).open(encoding="utf-8", newline="") as file:
                    rows[name] = list(csv.DictReader(file))
        for name, own in rows.items():
            tables[name] += [_labelled(outcome.case, row) for row in own]
    with whole_file(out / CASES_FILE, overwrite=True) as partial:
        for name, table in tables.items():
            _write(partial.with_name(name), table)


def _labelled(case: Case, row: Mapping[str, Any]) -> dict[str, Any]:
    labels = {f"cohort_{name}" if name in (*row, "case") else name: cell for name, cell in case.labels.items()}
    return {"case": case.name, **labels, **row}


def _case_row(outcome: Outcome) -> dict[str, Any]:
    row: dict[str, Any] = {"status": "failed", "problem": _without_paths(outcome.message, outcome.case)}
    if outcome.status == "failed":
        return row
    description = read_description(outcome.folder)
    images, settings = description["images"] or {}, description["settings"]
    return {
        **row,
        "status": "done",
        "folder": outcome.folder.name,
        "warnings": " ".join(description["warnings"]),
        "program_version": description["program_version"],
        "method": "atlas" if settings["atlas"] else settings["method"],
        "phase": settings["phase"],
        "images": images.get("count"),
        "images_used": images.get("used"),
        **{name: value for name, value in description["summary"].items() if name not in ("segment", "name")},
    }


def _without_paths(message: str, case: Case) -> str:
    """Files are often named after the patient, and these tables are handed on."""
    names = {str(path.parent): "[folder]" for path in case.files if path.parent != path.parent.parent}
    for path in case.files:
        role = "[scan]" if path in case.scans else "[anatomy]" if path == case.anatomy else "[file]"
        names[str(path)] = role
        for file in [path, *path.rglob("*")] if os.path.isdir(path) else [path]:  # noqa: PTH112 - any name may be given
            # The stem also stands for the file's companions, such as its .bval.
            stem = Path(file.name.removesuffix(".gz")).stem
            names |= {str(file): role, f"{file.parent / stem}.": f"{role}.", f"{stem}.": f"{role}.", file.name: role}
    # These identify nobody, and can be a word or a number of the message itself.
    found = [
        name
        for name in names
        if name in message
        and not re.fullmatch(r"(scans?|dicom|anatomy|labels|images|dwi|mesh|data)?\.?|\d{1,4}\.?", name)
    ]
    pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{pattern})", lambda match: names[match[0]], message) if found else message


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(["case", *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    # Excel only reads accents rightly after a byte-order mark, which plain tables are spared.
    path.write_bytes(text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig"))


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return round(value, 4) if isinstance(value, float) else value
    if _NUMBER.fullmatch(value):
        return value
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""", r"\1'", value)
