"""Outputs that appear whole or not at all, and never replace anything unasked."""

import glob
import os
import shutil
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

RESULTS_FILE = "results.json"
PROGRAM = "CardiacFiber"

_PARTIAL = ".partial"
_unfinished: set[Path] = set()
_publishing = threading.Lock()


def is_result_folder(path: Path) -> bool:
    """Whether this program wrote the folder. Many others also write a results.json."""
    if not (path / RESULTS_FILE).is_file():
        return False
    with (path / RESULTS_FILE).open("rb") as file:
        return f'"{PROGRAM}"'.encode() in file.read(2**20)


def check_folder(path: Path | str, overwrite: bool = False, marker: str = RESULTS_FILE) -> None:
    """Refuse an output folder that `whole_folder` would refuse, so that no work is done in vain."""
    path = Path(path)
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} exists and is not a folder. Choose another --out.")
    if path.is_dir() and any(entry.suffix != _PARTIAL for entry in path.iterdir()):
        if not (is_result_folder(path) if marker == RESULTS_FILE else (path / marker).is_file()):
            raise InputError(f"{path} holds other files, and no earlier output to replace. Choose a new folder.")
        if not overwrite:
            raise InputError(f"{path} already holds a result. Choose another --out, or replace it with --overwrite.")
    _check_writable(path, path)


def check_file(path: Path | str, overwrite: bool = False) -> None:
    """Refuse an output file that `whole_file` would refuse."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of the file to write.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or replace it with --overwrite.")
    _check_writable(path, path.parent)


@contextmanager
def whole_folder(
    path: Path | str, overwrite: bool = False, marker: str = RESULTS_FILE, stale: Collection[str] = ()
) -> Iterator[Path]:
    """Give a hidden folder to write in, whose content appears at `path` if the block ends without an error.

    marker: the file by which an earlier output of the same kind is known. Only such a folder is overwritten.
    stale: names that an earlier output may hold and that must not outlive it. The user's own files there stay.
    """
    path = Path(path).absolute()
    check_folder(path, overwrite, marker)
    with _partial(path, path) as folder:
        yield folder
        with _publishing:
            check_folder(path, overwrite, marker)
            if path.is_dir():
                names = {entry.name for entry in folder.iterdir()} | set(stale)
                _move_into(path, folder, sorted(names, key=lambda name: name == marker))
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                folder.rename(path)


@contextmanager
def whole_file(path: Path | str, overwrite: bool = False) -> Iterator[Path]:
    """Give a hidden path to write to. That file, and any written beside it, appear if the block ends well."""
    path = Path(path).absolute()
    check_file(path, overwrite)
    with _partial(path, path.parent) as folder:
        yield folder / path.name
        with _publishing:
            names = [entry.name for entry in folder.iterdir()]
            for name in names:
                check_file(path.with_name(name), overwrite)
            path.parent.mkdir(parents=True, exist_ok=True)
            _move_into(path.parent, folder, names)


def remove_partial(path: Path | str) -> None:
    """Remove what a killed process left of its output at `path`."""
    path = Path(path).absolute()
    for folder in (path, *path.parents):
        for partial in folder.glob(f".{glob.escape(path.name[:50])}.{'[0-9a-f]' * 12}{_PARTIAL}"):
            shutil.rmtree(partial, ignore_errors=True)


def abandon_outputs() -> None:
    """From another thread, just before the process ends: remove the unfinished outputs, and let none appear."""
    _publishing.acquire()
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)


def _existing(folder: Path) -> Path:
    folder = folder.absolute()
    return next(place for place in (folder, *folder.parents) if os.path.lexists(place))


def _check_writable(path: Path, folder: Path) -> None:
    place = _existing(folder)
    if not place.is_dir():
        raise InputError(f"{path} cannot be made, because {place} is not a folder. Choose another place.")
    if not os.access(place, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be made, because you may not write in {place}. Choose another place.")


@contextmanager
def _partial(path: Path, destination: Path) -> Iterator[Path]:
    # Only a move within one file system is instant, so the work happens as near the destination as there is.
    folder = _existing(destination) / f".{path.name[:50]}.{uuid.uuid4().hex[:12]}{_PARTIAL}"
    _unfinished.add(folder)
    try:
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _unfinished.discard(folder)


def _move_into(destination: Path, folder: Path, names: list[str]) -> None:
    """Replace these entries of `destination` by those of `folder`, the last name last, or leave all as it was."""
    replaced = folder / f"replaced{_PARTIAL}"
    replaced.mkdir()
    moves = [(destination / name, replaced / name) for name in reversed(names) if os.path.lexists(destination / name)]
    moves += [(folder / name, destination / name) for name in names if (folder / name).exists()]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
