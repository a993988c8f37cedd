"""A record of the files and settings of each case's fit. A resumed batch uses it to notice a changed case."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..fit.settings import FitSettings
from .cohort import Case

RECORD_FILE = "case.json"

_FORMAT_VERSION = 1
_READ_IN_FOLDERS = (".bval", ".bvals", ".bvec", ".bvecs", ".json", ".csv", ".nhdr")
_BESIDE = (*_READ_IN_FOLDERS, ".raw", ".img", ".hdr", ".zraw", ".pts", ".elem")


def make_record(case: Case) -> dict[str, Any]:
    """Describe a case's settings and files. Paths can name a patient, so only digests are kept.

    `files` is None if one of them is missing. The case's name is left out, as it changes no result.
    """
    defaults = FitSettings(case=case.settings.case).recorded()
    present = all(os.path.exists(path) for path in case.files)  # noqa: PTH110 - a name that is too long is just absent
    return {
        "format_version": _FORMAT_VERSION,
        "settings": {name: value for name, value in case.settings.recorded().items() if value != defaults[name]},
        "paths": _digest(case.typed),
        "files": _digest([sorted(_contents(path)) for path in case.files]) if present else None,
    }


def what_changed(record: dict[str, Any], folder: Path) -> str | None:
    """Say how the result in `folder` differs from the one that `record` asks for. Returns None if it does not."""
    try:
        stored = json.loads((folder / RECORD_FILE).read_text(encoding="utf-8"))
        if stored["settings"] != record["settings"]:
            return "was made with other settings"
        # Files that were archived after the fit are taken to be the same, as long as the row names the same.
        key = "files" if record["files"] else "paths"
        return None if stored[key] == record[key] else "was made from other files"
    except (OSError, ValueError, KeyError, TypeError):
        return "was not made by this batch"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _contents(path: Path) -> Iterator[str]:
    """Digest a file and its companions. A folder can hold gigabytes, so its images count by size and start."""
    if path.is_dir():
        for file in path.rglob("*"):
            if file.is_file() and not file.name.startswith(".") and file.name not in ("Thumbs.db", "desktop.ini"):
                yield _content(file, whole=file.suffix.lower() in _READ_IN_FOLDERS)
        return
    stem = Path(path.name.removesuffix(".gz")).stem
    beside = path.parent.glob(f"{glob.escape(stem)}.*")
    yield _content(path)
    yield from (_content(file) for file in beside if file.name[len(stem) :].removesuffix(".gz").lower() in _BESIDE)


def _content(path: Path, *, whole: bool = True) -> str:
    with path.open("rb") as file:
        if whole:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # Two patients' series can agree in size, but not in their first bytes, which hold the identifiers.
        return f"{path.stat().st_size} {hashlib.sha256(file.read(4096)).hexdigest()}"
