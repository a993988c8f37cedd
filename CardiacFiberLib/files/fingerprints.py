"""Digests of files, and the list by which a folder tells the program's own files from the user's."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .json_types import write_json

PROGRAM = "CardiacFiber"
LIST_FILE = "cardiacfiber-files.json"

_LIST_VERSION = 2
_COPY_SECONDS = 2.0  # by which the times of two files that were written together can differ in a copy
_RELATIVE_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")


def digest(path: Path) -> str:
    """Compute the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(paths: Iterable[Path]) -> str:
    """Digest the contents of several files in their order, whatever their names."""
    return hashlib.sha256("".join(map(digest, paths)).encode()).hexdigest()


def is_system_file(path: Path) -> bool:
    """Tell whether macOS or Windows puts a file of this name into folders unasked."""
    return path.name.startswith("._") or path.name.lower() in (".ds_store", ".localized", "thumbs.db", "desktop.ini")


def written_files(folder: Path, unlisted: str) -> dict[str, str | None]:
    """Find the files that this program wrote in a folder, whether or not they have been edited since.

    unlisted: a regular expression for those of a folder without a list, as earlier versions wrote.
    Returns each file's digest as it was written, or None if none was kept, by its relative path with forward slashes.
    """
    try:
        content = json.loads((folder / LIST_FILE).read_text(encoding="utf-8-sig"))
        digests = content.get("sha256", {})
        files = {name: digests.get(name) for name in content["files"] if _RELATIVE_NAME.fullmatch(name)}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        found = (path.relative_to(folder).as_posix() for place in ("*", "*/*", "*/*/*") for path in folder.glob(place))
        files = {name: None for name in found if re.fullmatch(unlisted, name)}
    return {name: written for name, written in files.items() if (folder / name).is_file()}


def is_edited(folder: Path, name: str, written: str | None) -> bool:
    """Tell whether one of the `written_files` has changed. Without a digest, it has if it is newer than the list."""
    if written is not None:
        return digest(folder / name) != written
    listing = folder / LIST_FILE
    return listing.is_file() and (folder / name).stat().st_mtime > listing.stat().st_mtime + _COPY_SECONDS


def write_list(folder: Path, digests: Mapping[str, str | None]) -> None:
    """Write the list that `written_files` reads."""
    content = {"program": PROGRAM, "format_version": _LIST_VERSION, "files": sorted(digests)}
    write_json(folder / LIST_FILE, content | {"sha256": dict(sorted(digests.items()))})
