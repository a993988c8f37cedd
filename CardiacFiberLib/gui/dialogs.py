"""Asking for files and folders. Each function returns None if the user cancels."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer

from ..files.staging import is_system_file
from ..meshes.files import MESH_SUFFIXES

MESHES = " ".join(f"*{suffix}" for suffix in MESH_SUFFIXES)

_recent = [""]  # kept for this session only, since a path can name a patient


def open_file(title: str, kinds: str) -> Path | None:
    """Ask for a file. `kinds` is Qt's filter, such as "Tables (*.csv)"."""
    return _remember(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, _recent[0], _or_any(kinds)))


def open_files(title: str, kinds: str) -> list[Path] | None:
    names = qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), title, _recent[0], _or_any(kinds))
    return [Path(name) for name in names] if names and _remember(names[0]) else None


def choose_folder(title: str) -> Path | None:
    return _remember(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, _recent[0]))


def save_folder(what: str, name: str, holds_one: Callable[[Path], bool]) -> Path | None:
    """Ask for a folder that is empty, or whose `what` the user agrees to replace. Any other gets a subfolder `name`."""
    folder = choose_folder(f"Where to save the {what}")
    if folder is None:
        return None
    if folder.is_dir() and not all(map(is_system_file, folder.iterdir())) and not holds_one(folder):
        folder /= name
    return folder if not holds_one(folder) or confirm(f"{folder} already holds a saved {what}. Replace it?") else None


def save_file(title: str, name: str, kinds: str) -> Path | None:
    """Ask for a file that is new, or that the user agrees to replace. Without a suffix it gets that of `name`."""
    start = str(Path(_recent[0]) / name)
    path = _remember(qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, start, kinds))
    if path is None or path.suffix:
        return path
    path = path.with_suffix(Path(name).suffix)
    return path if not path.exists() or confirm(f"{path} already exists. Replace it?") else None


def confirm(question: str) -> bool:
    return bool(slicer.util.confirmYesNoDisplay(question, textFormat=qt.Qt.PlainText))


def _or_any(kinds: str) -> str:
    return f"{kinds};;All files (*)"


def _remember(name: str) -> Path | None:
    if name:
        _recent[0] = str(Path(name).parent)
    return Path(name) if name else None
