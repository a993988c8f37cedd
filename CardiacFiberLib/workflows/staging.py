"""Atomic outputs: they are written in a hidden folder and then moved into place. Nothing is replaced unasked."""

import errno
import os
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .own_files import LIST_FILE, PROGRAM, RESULTS_FILE, keeps_list, own_files, write_list
from .partials import PARTIAL, partial_name, remove_abandoned

_unfinished: set[Path] = set()
_publishing = threading.Lock()


def is_result_folder(path: Path) -> bool:
    """Tell whether this program wrote the folder. Many others also write a results.json."""
    if not (path / RESULTS_FILE).is_file():
        return False
    with (path / RESULTS_FILE).open("rb") as file:
        return f'"{PROGRAM}"'.encode() in file.read(2**20)


def check_folder(path: Path | str, overwrite: bool = False, marker: str = RESULTS_FILE) -> None:
    """Refuse an output folder that `whole_folder` would refuse, so that no work is done in vain."""
    path = Path(path)
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} exists and is not a folder. Choose another --out.")
    if path.is_dir() and any(entry.suffix != PARTIAL for entry in path.iterdir()):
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


def check_free(path: Path, names: Collection[str], marker: str = RESULTS_FILE) -> None:
    """Refuse to write these files in a result's or a study's folder if the user has files of the same names."""
    own = own_files(path, marker)
    for name in sorted(names):
        if name not in own and os.path.lexists(path / name):
            raise InputError(
                f"{path / name} was not written by {PROGRAM} or has been edited since, and the new output has a file "
                "of that name. Move or rename it, or choose another --out."
            )


@contextmanager
def whole_folder(
    path: Path | str, overwrite: bool = False, marker: str = RESULTS_FILE, stale: Collection[str] = ()
) -> Iterator[Path]:
    """Give a hidden folder to write in, whose content appears at `path` if the block ends without an error.

    marker: the file by which an earlier output of the same kind is known. Only such a folder is overwritten.
    stale: files and subfolders that an earlier output may hold, and that must not outlive it.

    Files are replaced one by one, so the user's own files stay, also those in subfolders.
    """
    path = Path(path).absolute()
    check_folder(path, overwrite, marker)
    with _partial(path, path) as folder:
        yield folder
        with _publishing:
            check_folder(path, overwrite, marker)
            names = _names_to_replace(path, folder, marker, stale)
            if path.is_dir():
                _move_into(path, folder, sorted(names, key=lambda name: (name == marker, name != LIST_FILE)))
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
            names = _files_in(folder)
            for name in names:
                check_file(path.parent / name, overwrite)
            path.parent.mkdir(parents=True, exist_ok=True)
            _move_into(path.parent, folder, names)


def remove_partial(path: Path | str) -> None:
    """Remove what a killed process left of its output at `path`."""
    remove_abandoned(Path(path).absolute(), stopped=True)


def abandon_outputs() -> None:
    """Remove the unfinished outputs and block all others. Another thread calls this just before the process ends."""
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
    remove_abandoned(path)
    # Only a move within one file system is instant, so the work happens as near the destination as there is.
    folder = _existing(destination) / partial_name(path)
    _unfinished.add(folder)
    try:
        folder.mkdir()
        yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"{path} was not written, as the disk is full. Free some space, or write elsewhere."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _unfinished.discard(folder)


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()]


def _names_to_replace(path: Path, folder: Path, marker: str, stale: Collection[str]) -> set[str]:
    """Find the new files in `folder` and the outdated ones in `path`, and add the list of own files to the new."""
    new = set(_files_in(folder))
    if not keeps_list(marker):
        return new | {name for name in stale if (path / name).is_file()}
    check_free(path, new, marker)
    own = own_files(path, marker)
    outdated = {name for name in own if name.split("/")[0] in stale}
    write_list(folder, new | (own - outdated))
    return new | outdated | {LIST_FILE}


def _move_into(destination: Path, folder: Path, names: list[str]) -> None:
    """Replace these files of `destination` by those of `folder`, the last name last, or leave all as it was."""
    replaced = folder / f"replaced{PARTIAL}"
    replaced.mkdir()
    old = [destination / name for name in reversed(names) if os.path.lexists(destination / name)]
    for path in old:
        if path.is_dir():
            raise InputError(f"{path} is a folder, and the new output has a file of that name. Move or rename it.")
    moves = [(path, replaced / str(number)) for number, path in enumerate(old)]
    moves += [(folder / name, destination / name) for name in names if (folder / name).exists()]
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
    finally:
        for subfolder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # only an empty one goes
                (destination / subfolder).rmdir()
