"""A cohort's CSV file: a row for each case, with its files and any settings of its own."""

import difflib
import glob
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...scan.tables.delimited import Row, read_rows
from ...scan.tables.text import parse_number
from ..fit.settings import FitSettings
from ..setting_types import setting_types

MAX_CASES = 100_000

# In a study's table, "group" means patients or controls. The setting of that name has another column.
SETTING_COLUMNS = {"scan_group" if name == "group" else name: name for name in setting_types(FitSettings)}

_NAME_COLUMNS = ("case", "case_id", "subject", "subject_id", "id", "name")
_SCAN_COLUMN = re.compile(r"scans?_?\d*")
_UNIT = re.compile(r"_?([(\[](mm|°|deg|degrees)[)\]]|_mm|_deg)$")
_BLANK = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TRUTH = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


@dataclass(frozen=True)
class Case:
    """One row.

    folder: its name as a folder can have it.
    labels: its cells that are copied into the study's tables, by column.
    typed: its files as the row spells them.
    problem: why the row cannot be fitted, if that shows already.
    """

    name: str
    folder: str
    labels: Mapping[str, str]
    typed: tuple[str, ...]
    scans: tuple[Path, ...] = ()
    anatomy: Path = Path()
    settings: FitSettings = field(default_factory=FitSettings)
    problem: str = ""

    @property
    def files(self) -> list[Path]:
        paths = (*self.scans, self.anatomy, self.settings.images, self.settings.atlas)
        # A faulty row has no anatomy, and the empty path would stand for all of the working folder.
        return [path for path in paths if path and path != Path()]


def read_cohort(path: Path, settings: FitSettings, keep: Sequence[str] = ()) -> tuple[list[Case], list[str]]:
    """The cases, whose empty cells take `settings`, and notes on how the columns were read.

    keep: columns to copy beside `group`. The others may identify a patient, and go no further.
    """
    rows = read_rows(path, ("anatomy",))
    if not 0 < len(rows) <= MAX_CASES:
        raise InputError(f"{path} has {len(rows)} cases under its header. Give from 1 to {MAX_CASES:,}, one a row.")
    columns = list(rows[0].cells)
    name_column = next((name for name in _NAME_COLUMNS if name in columns), None)
    kept = [re.sub(r"[\s_-]+", "_", name.strip().lower()) for name in keep]
    if absent := [name for name in kept if name not in columns]:
        raise InputError(f"{path} has no column {absent[0]} to keep. It has: {', '.join(columns)}.")
    kept = [name for name in columns if name in ("group", *kept) and name != name_column]
    unused = [name for name in columns if name not in (name_column, *kept) and not _is_input(name)]
    for name in unused:
        if meant := difflib.get_close_matches(name, ["scan", *SETTING_COLUMNS], 1, 0.85):
            raise InputError(
                f"{path} has a column {name}. Rename it to {meant[0]} if that is meant, or else --keep it."
            )
    needs_scan = settings.method != "rule" and not settings.atlas and not {"method", "atlas"} & set(columns)
    if needs_scan and not any(map(_SCAN_COLUMN.fullmatch, columns)):
        raise InputError(f"{path} has no column scan. Name it so in the header, which has: {', '.join(columns)}.")

    cases: dict[str, Case] = {}
    for number, row in enumerate(rows, 1):
        case = _case(row, row.cells[name_column] if name_column else f"case-{number:03}", kept, settings)
        # Windows and macOS take names that differ in letter case for one folder.
        if (other := cases.setdefault(case.folder.casefold(), case)) is not case:
            raise row.error(f"'{case.name}' would share a folder with the earlier '{other.name}'. Rename one of them.")
    notes = [f"These columns were not used: {', '.join(unused)}. --keep copies them to the tables."] * bool(unused)
    notes += ["There is no column case, so the cases are numbered in the order of their rows."] * (not name_column)
    return list(cases.values()), notes


def _is_input(column: str) -> bool:
    return column == "anatomy" or bool(_SCAN_COLUMN.fullmatch(column)) or _UNIT.sub("", column) in SETTING_COLUMNS


def _case(row: Row, name: str, kept: list[str], settings: FitSettings) -> Case:
    given = {column: cell for column, cell in row.cells.items() if _is_input(column) and cell.lower() not in _BLANK}
    labels = {column: row.cells[column] for column in kept}
    if any("\ufffd" in cell for cell in (name, *given.values(), *labels.values())):
        raise row.error("a letter with an accent is not stored as UTF-8. Save the table as 'CSV UTF-8'.")
    scans = [cell for column, cell in given.items() if _SCAN_COLUMN.fullmatch(column)]
    folder = _folder_name(name or f"line-{row.line}")
    case = Case(name or folder, folder, labels, (*scans, given.get("anatomy", "")))
    try:
        if not name or "anatomy" not in given:
            raise InputError(f"the {'anatomy' if name else 'name of the case'} is missing. Fill it in.")
        changes = {
            setting: _setting(setting, column, cell, row.path.parent)
            for column, cell in given.items()
            if (setting := SETTING_COLUMNS.get(_UNIT.sub("", column)))
        }
        return replace(
            case,
            scans=tuple(path for cell in scans for path in _paths(cell, row.path.parent)),
            anatomy=_path(given["anatomy"], row.path.parent),
            settings=replace(settings, **changes),
        )
    except InputError as error:
        return replace(case, problem=f"Line {row.line} of the cohort: {error}")


def _folder_name(name: str) -> str:
    safe = re.sub(r"[^\w .+-]", "_", unicodedata.normalize("NFC", name))[:60].strip(" .") or "_"
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|json|partial)", safe, re.IGNORECASE)
    return f"_{safe}_" if reserved else safe


def _setting(name: str, column: str, cell: str, folder: Path) -> Any:
    kind, count = setting_types(FitSettings)[name]
    if kind is Path:
        return _path(cell, folder)
    if kind is str:
        # A spreadsheet needs an apostrophe before -x,y,z, and some save it.
        return cell.removeprefix("'")
    try:
        if kind is bool:
            return _TRUTH[cell.lower()]
        if count is None:
            return parse_number(cell)
        parts = re.split(r",?[\s;]+", cell.strip("'()[] "))
        return [parse_number(part) for part in (parts[0].split(",") if len(parts) == 1 else parts)]
    except (KeyError, ValueError):
        wanted = "yes or no" if kind is bool else f"{count} numbers with spaces between them" if count else "a number"
        raise InputError(f"{column} must be {wanted}, not '{cell}'.") from None


def _path(text: str, folder: Path) -> Path:
    """Relative paths start at the cohort's file, so that a study can be moved whole."""
    text = text.strip().strip('"')
    text = str(Path.home()) + text[1:] if text.startswith(("~/", "~\\")) else text
    return (folder / text.replace("\\", "/")).absolute()


def _paths(cell: str, folder: Path) -> list[Path]:
    if os.path.lexists(_path(cell, folder)):
        return [_path(cell, folder)]
    paths = []
    for path in (_path(part, folder) for part in re.split(r"[;|\n]", cell) if part.strip()):
        pattern = glob.escape(str(path.relative_to(path.anchor))).replace("[*]", "*")
        paths += ("*" in pattern and sorted(Path(path.anchor).glob(pattern))) or [path]
    return paths
