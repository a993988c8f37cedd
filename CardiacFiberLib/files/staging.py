"""Atomic outputs: they are written in a hidden folder and then moved into place. Nothing is replaced unasked.

A folder's list of digests tells the program's own files from the user's.
"""

import errno
import hashlib
import itertools
import json
import os
import platform
import re
import shutil
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import InputError
from .text import write_json

PROGRAM = "CardiacFiber"
LIST_FILE = "cardiacfiber-files.json"

_LIST_VERSION = 2
_COPY_SECONDS = 2.0  # by which the times of two files that were written together can differ in a copy
_RELATIVE_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")

_PARTIAL = ".partial"
# The name is short, as Windows allows a path 260 characters. Earlier versions' names end in twelve digits too.
_PARTIAL_NAME = re.compile(r"\.(?:(?P<pid>\d+)-\d+-|.*)(?P<computer>[0-9a-f]{6})(?P<output>[0-9a-f]{6})\.partial")
# Another computer's process cannot be asked whether it runs, but none writes one output for this long.
_ABANDONED_SECONDS = 24 * 3600
_NAMES_SHOWN = 6

_numbers = itertools.count()
_unfinished: set[Path] = set()
_publishing = threading.Lock()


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


@dataclass(frozen=True)
class FolderKind:
    """A kind of output folder. Patterns are regular expressions for relative paths with forward slashes.

    marker: the file by which an earlier output of this kind is known. Only such a folder is overwritten.
    names: other files of such an output, by which a clash with the user's files shows before the work.
    unlisted: the files that earlier versions wrote without a list; by default the marker and `names`.
    replaces: the files of an earlier output that a new one replaces or removes.
    signed: the marker must name this program, since others write a file of that name too.
    """

    marker: str
    names: tuple[str, ...] = ()
    unlisted: str = ""
    replaces: str = ".*"
    signed: bool = False

    def marks(self, folder: Path) -> bool:
        """Tell whether a folder holds an output of this kind."""
        if not (folder / self.marker).is_file():
            return False
        with (folder / self.marker).open("rb") as file:
            return not self.signed or f'"{PROGRAM}"'.encode() in file.read(2**20)

    def files_in(self, folder: Path) -> dict[str, str | None]:
        """Return the folder's `written_files`."""
        return written_files(folder, self.unlisted or "|".join(map(re.escape, (self.marker, *self.names))))


def check_folder(path: Path | str, kind: FolderKind, overwrite: bool = False, names: Collection[str] = ()) -> None:
    """Refuse an output folder that `whole_folder` would refuse, so that no work is done in vain.

    names: files of the new output, beside those that its `kind` names.
    """
    path = Path(path)
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} exists and is not a folder. Choose another `out=`.")
    if path.is_dir() and any(entry.suffix != _PARTIAL and not is_system_file(entry) for entry in path.iterdir()):
        if not kind.marks(path):
            raise InputError(f"{path} holds other files, and no earlier output to replace. Choose a new folder.")
        if not overwrite:
            raise InputError(
                f"{path} already holds a result. Choose another `out=`, or replace it with `overwrite=True`."
            )
        _check_users_files(path, kind, {*names, *kind.names})
    _check_writable(path, path)


def check_file(path: Path | str, overwrite: bool = False) -> None:
    """Refuse an output file that `whole_file` would refuse."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of the file to write.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or replace it with `overwrite=True`.")
    _check_writable(path, path.parent)


@contextmanager
def whole_folder(path: Path | str, kind: FolderKind, overwrite: bool = False) -> Iterator[Path]:
    """Give a hidden folder to write in, whose content appears at `path` if the block ends without an error.

    Files are replaced one by one, so the user's own files stay, also those in subfolders.
    """
    path = Path(path).absolute()
    check_folder(path, kind, overwrite)
    with _partial(path, path) as folder:
        yield folder
        new = {name: digest(folder / name) for name in _files_in(folder) if name != LIST_FILE}
        write_list(folder, new)
        with _publishing, _kept_if_blocked(folder, path):
            check_folder(path, kind, overwrite, new)
            if not path.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
                folder.rename(path)
                return
            old = kind.files_in(path)
            outdated = {name for name in old if re.fullmatch(kind.replaces, name)}
            for name in old.keys() - outdated:
                if old[name] or not is_edited(path, name, None):  # the new list would hide an edit from its time
                    new.setdefault(name, old[name] or digest(path / name))
            names = {*_files_in(folder), *outdated}
            write_list(folder, new)
            _move_into(path, folder, sorted(names, key=lambda name: (name == kind.marker, name != LIST_FILE)))


@contextmanager
def whole_file(path: Path | str, overwrite: bool = False) -> Iterator[Path]:
    """Give a hidden path to write to. That file, and any written beside it, appear if the block ends well."""
    path = Path(path).absolute()
    check_file(path, overwrite)
    with _partial(path, path.parent) as folder:
        yield folder / path.name
        with _publishing, _kept_if_blocked(folder, path):
            names = _files_in(folder)
            for name in names:
                check_file(path.parent / name, overwrite)
            path.parent.mkdir(parents=True, exist_ok=True)
            _move_into(path.parent, folder, names)


def remove_partial(path: Path | str, *, stopped: bool = True) -> None:
    """Remove the hidden folders in and above an output whose process has ended.

    stopped: the caller knows that nothing writes this output any more.
    """
    path = Path(path).absolute()
    for folder in (path, *path.parents):
        with suppress(OSError):  # such as a drive that is not ready
            for partial in folder.glob(f".*{_PARTIAL}"):
                if not (name := _PARTIAL_NAME.fullmatch(partial.name)):
                    continue
                if name["pid"] and name["computer"] == _computer():
                    abandoned = not is_running(int(name["pid"]))
                else:
                    abandoned = time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS
                if abandoned or (stopped and name["output"] == _short_digest(path.name)):
                    shutil.rmtree(partial, ignore_errors=True)


def abandon_outputs() -> None:
    """Remove the unfinished outputs and block all others. Another thread calls this just before the process ends."""
    _publishing.acquire()
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)


def is_running(pid: int) -> bool:
    """Tell whether this computer has a process with that number."""
    try:
        if sys.platform == "win32":
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
            running = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
            _winapi.CloseHandle(handle)
            return running
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True


def _check_users_files(path: Path, kind: FolderKind, names: set[str]) -> None:
    """Refuse to replace or remove a file that the user has made or edited."""
    old = kind.files_in(path)
    touched = sorted(names | {name for name in old if re.fullmatch(kind.replaces, name)})
    present = (name for name in touched if os.path.lexists(path / name))
    if users := [name for name in present if name not in old or is_edited(path, name, old[name])]:
        others = f" The same holds for {', '.join(users[1:_NAMES_SHOWN])}" if users[1:] else ""
        others += " and others." if users[_NAMES_SHOWN:] else "." if others else ""
        raise InputError(
            f"{path / users[0]} was not written by {PROGRAM} or has been edited since, and the new output would "
            f"replace it. Rename, move or delete it, or choose another `out=`.{others}"
        )


def _existing(folder: Path) -> Path:
    """Find the nearest of a folder and its parents that exists."""
    folder = folder.absolute()
    for place in (folder, *folder.parents):
        if os.path.lexists(place):
            return place
    raise InputError(f"Nothing can be written in {folder}, as there is no drive {folder.anchor}. Connect it.")


def _check_writable(path: Path, folder: Path) -> None:
    place = _existing(folder)
    if not place.is_dir():
        raise InputError(f"{path} cannot be made, because {place} is not a folder. Choose another place.")
    if not os.access(place, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be made, because you may not write in {place}. Choose another place.")


@contextmanager
def _partial(path: Path, destination: Path) -> Iterator[Path]:
    """Make the hidden folder of an output. Its name tells which process writes there."""
    remove_partial(path, stopped=False)
    name = f".{os.getpid()}-{next(_numbers)}-{_computer()}{_short_digest(path.name)}{_PARTIAL}"
    # Only a move within one file system is instant, so the work happens as near the destination as there is.
    folder = _existing(destination) / name
    shutil.rmtree(folder, ignore_errors=True)  # of a killed process with the same number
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


@contextmanager
def _kept_if_blocked(folder: Path, path: Path) -> Iterator[None]:
    """Give a finished output a visible name if it cannot be moved into place, so that the work is not lost."""
    try:
        yield
    except (InputError, PermissionError) as error:
        cause = str(error)
        if isinstance(error, PermissionError):  # Windows does not move a file that is open
            cause = f"{error.filename} cannot be replaced. If it is open in another program, such as Excel, close it."
        places = (folder.with_name(f"new-{number}") for number in itertools.count(1))
        kept = folder.rename(next(place for place in places if not os.path.lexists(place)))
        raise InputError(f"{cause} {path.name} is as it was, and the new output is kept in {kept}.") from error


def _files_in(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if not path.is_dir() and not is_system_file(path))
    return [path.relative_to(folder).as_posix() for path in files]


def _move_into(destination: Path, folder: Path, names: Sequence[str]) -> None:
    """Replace these files of `destination` by those of `folder`, the last name last, or leave all as it was."""
    replaced = folder / _PARTIAL
    replaced.mkdir()
    old = [destination / name for name in reversed(names) if os.path.lexists(destination / name)]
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
        replaced.rmdir()
        raise
    finally:
        for subfolder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # only an empty one goes
                (destination / subfolder).rmdir()


@cache
def _computer() -> str:
    """Identify where process numbers are valid. Containers can share a host's name, but not its numbers."""
    numbering = ""
    with suppress(OSError):
        numbering = str(Path("/proc/self/ns/pid").readlink())
    return _short_digest(f"{platform.node()} {numbering}")


def _short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]
