"""Folders kept inside the scene, so that a saved scene needs no other file and no file outlives the scene."""

import base64
import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import slicer

from ..errors import InputError

_HEADING = "CardiacFiber archive 1: a zip file in base64. Do not edit."
_MOST_BYTES = 8 * 2**30


def new_scratch_folder() -> Path:
    """An empty folder in Slicer's temporary one, for the caller to remove."""
    return Path(tempfile.mkdtemp(prefix="CardiacFiber-", dir=slicer.app.temporaryPath))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="CardiacFiber-", dir=slicer.app.temporaryPath) as folder:
        yield Path(folder)


def pack(node: Any, folder: Path, files: list[Path]) -> None:
    """Put these files of a folder in a text node."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in files:
            archive.write(path, path.relative_to(folder))
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetText(f"{_HEADING}\n{base64.encodebytes(buffer.getvalue()).decode()}")


def unpack(node: Any, folder: Path) -> Path:
    """Write a text node's files into a folder, and return that."""
    heading, _, text = (node.GetText() or "").partition("\n")
    try:
        if heading.strip() != _HEADING:
            raise ValueError
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(text))) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise ValueError
            archive.extractall(folder)
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The node '{node.GetName()}' is damaged, or from a newer CardiacFiber. Open the original files again."
        ) from error
    return folder
