"""A cohort's table: a row for each case, with its files and any settings of its own."""

import difflib
import glob
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from ..files.staging import is_system_file
from ..files.tables import Row, parse_path, read_rows, yes_or_no
from ..messages import Note
from ..scan.phases import DIASTOLE, SYSTOLE, phase_named
from ..settings import MAX_CASE_LENGTH, FitSettings, parse_setting, setting_types
from .covariates import Covariates, read_covariates

MAX_CASES = 100_000

# In a study's table, "group" means patients or controls. The setting of that name has another column.
SETTING_COLUMNS = {
    "scan_group" if name == "group" else name: name for name in setting_types(FitSettings) if name != "case"
}

_NAME_COLUMNS = ("case", "case_id")  # one named name or id is likely to identify a person
_SUBJECT_COLUMNS = ("subject", "subject_id")
_STUDY_COLUMNS = ("group", "visit", "exclude", *_SUBJECT_COLUMNS)
# Ignoring a column with such a name would fit automatic outlines, although the user has drawn the wall.
_LIKE_ANATOMY = re.compile(r"(labels?|masks?|seg|segmentations?|mesh(es)?|contours?)(_?(file|path|image|map))?")
_LIKE_ROI = re.compile(r"(rois?|regions)(_?(file|path|image|map))?")
_DATE = re.compile(r"\d{1,4}([-./])\w{1,9}\1\d{1,4}([ T].*)?|(19|20)\d{6}")
_SCAN_COLUMN = re.compile(r"scans?_?\d*")
_UNIT = re.compile(r"_?([(\[](mm|°|deg|degrees)[)\]]|_mm|_deg)$")
_NO_LABEL = {"", "-", "na", "n/a", "#n/a", "nan", "null"}  # but "none" can be a group, such as that with no treatment
_BLANK = {*_NO_LABEL, "none"}


@dataclass(frozen=True)
class Case:
    """One row.

    folder: the name of its result folder.
    labels: its cells that are copied into the study's tables, by column.
    anatomy: None if the fit is to find the wall itself.
    subject: pairs it with other cases. It may identify a person.
    excluded: it is fitted, but stays out of the statistics.
    shares_scan: another row names the same files for the other cardiac phase, so the fit must find both in them.
    typed: its files as the row spells them.
    problem: why the row cannot be fitted, if that is known before the fit.
    """

    name: str
    folder: str
    labels: Mapping[str, str]
    typed: tuple[str, ...]
    scans: tuple[Path, ...] = ()
    anatomy: Path | None = None
    settings: FitSettings = field(default_factory=FitSettings)
    problem: str = ""
    subject: str = ""
    phase: str = ""
    excluded: bool = False
    shares_scan: bool = False
    visit: str = ""
    covariates: Covariates = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        settings = self.settings
        return [path for path in (*self.scans, self.anatomy, settings.images, settings.atlas, settings.roi) if path]

    @property
    def group(self) -> str:
        return _filled(self.labels.get("group", ""), _NO_LABEL)

    @property
    def shows_subject(self) -> bool:
        """Whether the user has asked for the subject's name in the tables."""
        return any(column in self.labels for column in _SUBJECT_COLUMNS)


def read_cohort(
    path: Path, settings: FitSettings, keep: Sequence[str] = (), adjust: Sequence[str] = ()
) -> tuple[list[Case], list[str]]:
    """Read the cases, whose empty cells take `settings`. Returns them, and notes on how the columns were read.

    keep: columns to copy beside `group` and `phase`. The others may identify a patient, and go no further.
    adjust: columns to read as covariates. They are copied too.
    """
    rows = read_rows(path, [("scan", "scans", "scan1", "scan_1", "anatomy")])
    if not 0 < len(rows) <= MAX_CASES:
        raise InputError(f"{path} has {len(rows)} cases under its header. Give from 1 to {MAX_CASES:,}, one a row.")
    columns = list(rows[0].cells)
    adjust = column_names(adjust)
    keep = [*column_names(keep), *adjust]
    if absent := [name for name in keep if name not in columns]:
        use = "adjust for" if absent[0] in adjust else "keep"
        raise InputError(f"{path} has no column {absent[0]} to {use}. It has: {', '.join(columns)}.")
    if fixed := [name for name in adjust if name in (*_NAME_COLUMNS, *_STUDY_COLUMNS, "phase")]:
        raise InputError(f"The column {fixed[0]} lays out the study, and is no covariate. Leave it out of `adjust=`.")
    name_column = next((name for name in _NAME_COLUMNS if name in columns), None)
    kept = [name for name in columns if name in ("group", "visit", *keep) and name not in (name_column, "phase")]
    unused = [name for name in columns if name not in (name_column, *kept, *_STUDY_COLUMNS) and not _is_input(name)]
    _check_columns(path, columns, unused, settings)

    cases: dict[str, Case] = {}
    for number, (row, covariates) in enumerate(zip(rows, read_covariates(rows, adjust), strict=True), 1):
        name = row.cells[name_column] if name_column else _made_up_name(row, number, kept)
        if not name_column and _folder_name(name).casefold() in cases:
            name = f"{name}-{row.cells.get('visit', '')}".removesuffix("-")
        case = replace(_case(row, name, kept, settings), covariates=covariates)
        # Windows and macOS take names that differ in letter case for one folder.
        if (other := cases.setdefault(case.folder.casefold(), case)) is not case:
            raise row.error(f"'{case.name}' would share a folder with the earlier '{other.name}'. Rename one of them.")
    if len(cases) > 1 and all(case.excluded for case in cases.values()):
        raise InputError(
            f"{path} excludes every case, as any text but no counts as a reason in the column exclude. "
            "Empty the cells of the cases that are to be compared."
        )
    notes: list[str] = []
    if unused:
        text = f"These columns were not used: {', '.join(unused)}. `keep=` copies them to the tables."
        notes.append(Note("columns_unused", text))
    if not name_column and not any(name in kept for name in _SUBJECT_COLUMNS):
        advice = "; with `keep='subject'`, their subjects name them" if set(_SUBJECT_COLUMNS) & set(columns) else ""
        text = (
            f"There is no column case, so the cases are numbered in the order of their rows{advice}. If a column "
            "holds pseudonyms, rename it to case."
        )
        notes.append(Note("cases_numbered", text))
    nameless = [case.name for case in cases.values() if not case.subject]
    if 0 < len(nameless) < len(cases):
        text = f"Each of these counts as a subject of its own: {', '.join(nameless)}. Fill in the column subject."
        notes.append(Note("subjects_missing", text))
    return _mark_shared_scans(list(cases.values())), notes


def column_names(typed: Sequence[str]) -> list[str]:
    """Spell one or several columns as a `Row` does."""
    names = [typed] if isinstance(typed, str) else typed
    return list(dict.fromkeys(re.sub(r"[\s_-]+", "_", name.strip().lower()) for name in names))


def _mark_shared_scans(cases: list[Case]) -> list[Case]:
    """Set `shares_scan` where only the column phase chooses between the systolic and diastolic images of a scan."""
    by_phase = [case for case in cases if case.scans and case.settings.group is None and not case.settings.images]
    phases = defaultdict(set)
    for case in by_phase:
        phases[case.scans].add(phase_named(case.phase))
    shared = {case.folder for case in by_phase if phases[case.scans] >= {SYSTOLE, DIASTOLE}}
    return [replace(case, shares_scan=case.folder in shared) for case in cases]


def _check_columns(path: Path, columns: list[str], unused: list[str], settings: FitSettings) -> None:
    """Refuse a table whose unused columns look like misspelt names, or that lacks the scans."""
    lacking = [name for name in ("anatomy", "group", "subject", "visit", "exclude") if name not in columns]
    for name in unused:
        meant = difflib.get_close_matches(name, ["scan", *lacking, *SETTING_COLUMNS], 1, 0.85)
        if "anatomy" in lacking and (_LIKE_ANATOMY.fullmatch(name) or name.startswith("anatom")):
            meant = ["anatomy"]
        if "roi" not in columns and _LIKE_ROI.fullmatch(name):
            meant = ["roi"]
        if meant:
            raise InputError(
                f"{path} has a column {name}. Rename it to {meant[0]} if that is meant, or else name it in `keep=`."
            )
    needs_scan = settings.method != "rule" and not settings.atlas and not {"method", "atlas"} & set(columns)
    if needs_scan and not any(map(_SCAN_COLUMN.fullmatch, columns)):
        raise InputError(f"{path} has no column scan. Name it so in the header, which has: {', '.join(columns)}.")


def _is_input(column: str) -> bool:
    return column == "anatomy" or bool(_SCAN_COLUMN.fullmatch(column)) or _UNIT.sub("", column) in SETTING_COLUMNS


def _filled(cell: str, blank: Collection[str] = _BLANK) -> str:
    return "" if cell.lower() in blank else cell


def _subject(row: Row) -> str:
    return next((_filled(row.cells[column]) for column in _SUBJECT_COLUMNS if column in row.cells), "")


def _made_up_name(row: Row, number: int, kept: list[str]) -> str:
    """Name a case whose table has no names: after its subject if the user allows that, or else by number."""
    if _subject(row) and any(column in kept for column in _SUBJECT_COLUMNS):
        return "-".join(filter(None, (_subject(row), _filled(row.cells.get("phase", "")))))
    return f"case-{number:03}"


def _case(row: Row, name: str, kept: list[str], settings: FitSettings) -> Case:
    given = {column: cell for column, cell in row.cells.items() if _is_input(column) and _filled(cell)}
    labels = {column: row.cells[column] for column in kept}
    if any("\ufffd" in cell for cell in (name, _subject(row), *given.values(), *labels.values())):
        raise row.error("a letter with an accent is not stored as UTF-8. Save the table as 'CSV UTF-8'.")
    visit = _filled(row.cells.get("visit", ""))
    if _DATE.fullmatch(visit):
        raise row.error(
            "the visit is a date, which may identify a patient and matches no other subject's. Name the visits, as "
            "in baseline and follow-up or 1 and 2, or give the column another name."
        )
    scans = [cell for column, cell in given.items() if _SCAN_COLUMN.fullmatch(column)]
    folder = _folder_name(name or f"line-{row.line}")
    case = Case(
        name or folder,
        folder,
        labels,
        (*scans, given.get("anatomy", "")),
        subject=_subject(row),
        visit=visit,
        phase=given.get("phase", settings.phase or "").removeprefix("'"),
        # Any other text is taken for the reason to exclude the case.
        excluded=yes_or_no(_filled(row.cells.get("exclude", "")) or "no") is not False,
    )
    try:
        if not name:
            raise InputError("the name of the case is missing. Fill it in.")
        if not scans and "anatomy" not in given:
            raise InputError("there is neither a scan nor an anatomy. Fill them in.")
        changes = {
            setting: parse_setting(FitSettings, setting, cell, row.path.parent, column)
            for column, cell in given.items()
            if (setting := SETTING_COLUMNS.get(_UNIT.sub("", column)))
        }
        return replace(
            case,
            scans=tuple(path for cell in scans for path in _paths(cell, row.path.parent)),
            anatomy=parse_path(given["anatomy"], row.path.parent) if "anatomy" in given else None,
            settings=replace(settings, case=name[:MAX_CASE_LENGTH], **changes),
        )
    except InputError as error:
        return replace(case, problem=f"Line {row.line} of the cohort: {error}")


def _folder_name(name: str) -> str:
    """Make a folder name that every system allows, and that none of the study's own files has."""
    safe = re.sub(r"[^\w .+-]", "_", unicodedata.normalize("NFC", name))[:60].strip(" .") or "_"
    reserved = re.fullmatch(
        r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|figures|.*\.(csv|json|html|partial)", safe, re.IGNORECASE
    )
    return f"_{safe}_" if reserved else safe


def _paths(cell: str, folder: Path) -> list[Path]:
    """List the files that a cell names: one, several between semicolons, or those that match a `*`."""
    if os.path.lexists(parse_path(cell, folder)):
        return [parse_path(cell, folder)]
    paths = []
    for path in (parse_path(part, folder) for part in re.split(r"[;|\n]", cell) if part.strip()):
        pattern = glob.escape(str(path.relative_to(path.anchor))).replace("[*]", "*")
        matches = sorted(Path(path.anchor).glob(pattern)) if "*" in pattern else []
        paths += [match for match in matches if not is_system_file(match)] or [path]
    return paths
