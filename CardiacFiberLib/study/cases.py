"""How each case ended, and the summary of it that a study uses. That is small, so that thousands fit in memory."""

import csv
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.text import name_key
from ..measures.quantities import COLUMNS
from ..measures.wall import column_values
from ..measures.writing import ROIS_FILE, SEGMENTS_FILE
from ..result.comparison import comparable
from ..result.folder import (
    IMAGES_FILE,
    PROFILE_DEPTHS,
    REPORT_FILE,
    THUMBNAIL_FILE,
    read_description,
    read_images,
    read_summary,
    saved_warnings,
)
from ..scan.protocol import Protocol, protocol_of
from ..version import __version__
from .cohort import Case
from .covariates import Covariates

WALL = 0
"""The row of the whole left wall in an array of measures. Row n is AHA segment n."""

COLUMN_INDEX = {name: place for place, name in enumerate(COLUMNS)}
IS_AXIAL = np.array([column.measure.average == "axial" for column in COLUMNS.values()])
"""(columns,) True for the angle of a line, for which 90° and -90° are the same."""

SLICES_FILE = "slices.csv"


@dataclass(frozen=True, eq=False)
class CaseResult:
    """A finished case.

    values: (18, columns) its averages in the order of `COLUMNS`, for the wall and each segment; NaN where unknown.
    profile: the helix angle in degrees at `PROFILE_DEPTHS`; NaN if the result does not record it.
    images, images_used: None for a method that reads no scan, whose fibers are assumed.
    report: its report's path from the study's folder, or "".
    thumbnail: a JPEG file of its outlines.
    regions: like `values`, with a region's averages in the wall's row, by its name in lower case.
    protocol: None if the folder holds no images.
    warped: its slices were deformed to match the anatomy.
    scan_digest: is the same for one scan in any file format; empty if the result does not record it.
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
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)
    protocol: Protocol | None = None
    warped: bool = False
    scan_digest: str = ""

    @property
    def images_rejected(self) -> int:
        return (self.images or 0) - (self.images_used or 0)

    def wall(self, column: str) -> float:
        """Look up the whole wall's value in one of `COLUMNS`."""
        return float(self.values[WALL, COLUMN_INDEX[column]])


@dataclass(frozen=True, eq=False)
class StudyCase:
    """A row of the cohort. `group`, `subject`, `phase` and `visit` are as typed, and may be empty.

    subject: only pairs the cases. It may identify a person, so no output shows it unasked.
    result: None if the fit failed, for the reason in `problem`.
    excluded: the user has taken the case out of the statistics.
    scan: is the same for cases that were fitted to the same images; empty if that is unknown.
    labels: its cells in the columns that the user keeps.
    """

    name: str
    group: str = ""
    subject: str = ""
    phase: str = ""
    result: CaseResult | None = None
    problem: str = ""
    excluded: bool = False
    scan: str = ""
    visit: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    covariates: Covariates = field(default_factory=dict)


def measure_array(wall_row: Mapping[str, Any], segment_rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Gather a result's summary and its rows of segments.csv. Returns `CaseResult.values`."""
    wall_row, *segment_rows = map(comparable, (wall_row, *segment_rows))
    wall = np.array([wall_row.get(name) for name in COLUMNS], float)
    return np.vstack([wall, np.transpose([column_values(segment_rows, name) for name in COLUMNS])])


@dataclass(frozen=True)
class Outcome:
    """How one case ended.

    status: "fitted" now, "kept" from an earlier run, or "failed", for the reason in `message`.
    result: what the study needs of it, once `read_result` has read that.
    summary: its whole wall's row of measures.
    scan: is the same for cases that were fitted to the same images.
    """

    case: Case
    folder: Path
    status: str
    message: str = ""
    result: CaseResult | None = field(default=None, repr=False)
    summary: dict[str, Any] = field(default_factory=dict, repr=False)
    scan: str = field(default="", repr=False)

    def for_study(self) -> StudyCase:
        """Convert to the study's form of a case, whose message names no file."""
        case, scan = self.case, self.scan
        problem = _without_paths(self.message, case) if self.message else ""
        return StudyCase(
            case.name,
            case.group,
            case.subject,
            case.phase,
            self.result,
            problem,
            case.excluded,
            scan,
            case.visit,
            case.labels,
            case.covariates,
        )


def read_result(folder: Path) -> tuple[CaseResult, dict[str, Any]]:
    """Read a result's tables and cropped images, but no mesh. Returns `Outcome.result` and `.summary`."""
    description, summary = read_description(folder), read_summary(folder)
    scan = alignment = None
    with suppress(InputError):  # they only describe the acquisition, and may have been archived
        scan, alignment = read_images(folder / IMAGES_FILE)
    try:
        read_table(folder / SLICES_FILE)
        header, rows = read_table(folder / SEGMENTS_FILE)
        images, settings = description["images"] or {}, description["settings"]
        result = CaseResult(
            values=measure_array(description["summary"], [dict(zip(header, row, strict=True)) for row in rows]),
            profile=np.array(summary.get("helix_profile") or [None] * len(PROFILE_DEPTHS), float),
            images=images.get("count"),
            images_used=images.get("used"),
            warnings=saved_warnings(folder, description),
            method="atlas" if settings["atlas"] else settings["method"],
            program_version=description["program_version"],
            automatic_outlines="outlines" in description["checks"],
            synthetic=summary.get("synthetic", False),
            report=f"{folder.name}/{REPORT_FILE}" if (folder / REPORT_FILE).is_file() else "",
            thumbnail=folder / THUMBNAIL_FILE if (folder / THUMBNAIL_FILE).is_file() else None,
            regions=_read_regions(folder / ROIS_FILE),
            protocol=None if scan is None else protocol_of(scan),
            warped=alignment is not None and bool(alignment.warps),
            scan_digest=description["checks"].get("scan_digest", ""),
        )
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(
            "A table or results.json in its folder was changed after the fit, perhaps by a spreadsheet. Remove the "
            "case's segments.csv, and run the batch with `overwrite=True`."
        ) from error
    return result, description["summary"]


def _read_regions(path: Path) -> dict[str, np.ndarray]:
    header, lines = read_table(path)
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    names = [name_key(row["name"].removeprefix("'")) for row in rows]
    return {
        name if names.count(name) == 1 else f"{name} {row['roi']}": measure_array(
            {column: cell or None for column, cell in row.items()}, []
        )
        for name, row in zip(names, rows, strict=True)
    }


def read_table(path: Path) -> tuple[list[str], list[list[str]]]:
    """Read one of a result's tables as it was written. Returns its header and rows; none if absent."""
    if not path.is_file():
        return [], []
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    if {"segment", "roi"}.isdisjoint(header) or any(len(row) != len(header) for row in rows):
        raise ValueError(f"{path.name} is not as it was written")
    return header, rows


def _without_paths(message: str, case: Case) -> str:
    """Take the files' names out of a message. They often name the patient, and the tables are handed on."""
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
