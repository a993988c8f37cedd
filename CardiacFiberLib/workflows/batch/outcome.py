"""How a case ended, and what the study reads from its result folder."""

import csv
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...result.folder import PROFILE_DEPTHS, REPORT_FILE, THUMBNAIL_FILE, read_description, read_summary, saved_warnings
from ...study.cases import CaseResult, StudyCase, measure_array
from .cohort import Case

SEGMENTS_FILE = "segments.csv"
SLICES_FILE = "slices.csv"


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
        return StudyCase(case.name, case.group, case.subject, case.phase, self.result, problem, case.excluded, scan)


def read_result(folder: Path) -> tuple[CaseResult, dict[str, Any]]:
    """Read a result's small files, and none of its meshes or images. Returns `Outcome.result` and `.summary`."""
    description, summary = read_description(folder), read_summary(folder)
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
        )
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(
            "A table or results.json in its folder was changed after the fit, perhaps by a spreadsheet. Remove the "
            "case's segments.csv, and run the batch with --overwrite."
        ) from error
    return result, description["summary"]


def read_table(path: Path) -> tuple[list[str], list[list[str]]]:
    """Read a result's segments.csv or slices.csv as it was written. Returns its header and rows; none if absent."""
    if not path.is_file():
        return [], []
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    if "segment" not in header or any(len(row) != len(header) for row in rows):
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
