"""Folders kept inside the scene, so that a saved scene needs no other file and no file outlives the scene."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..errors import InputError
from . import polydata
from .nodes import NodeGroup, remove_node

FORMAT_VERSION = 1
"""Of what a saved scene holds."""

_ROLE, _ARRAY, _VERSION = "Stored files", "zip", "CardiacFiber.Format"
_MOST_BYTES = 8 * 2**30


def new_scratch_folder() -> Path:
    """An empty folder in Slicer's temporary one, for the caller to remove."""
    return Path(tempfile.mkdtemp(prefix="CardiacFiber-", dir=slicer.app.temporaryPath))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="CardiacFiber-", dir=slicer.app.temporaryPath) as folder:
        yield Path(folder)


def pack(owner: Any, folder: Path, files: list[Path]) -> None:
    """Keep these files of a folder with a group's owner, in place of any earlier ones."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in files:
            archive.write(path, path.relative_to(folder))
    # The bytes ride on a model of one point. A text node would not do: Slicer shows all its text as a tooltip.
    array = numpy_to_vtk(np.frombuffer(buffer.getbuffer(), np.uint8), deep=True)
    array.SetName(_ARRAY)
    carrier = polydata.polygons(np.zeros((1, 3)), np.zeros((1, 3), int))
    carrier.GetFieldData().AddArray(array)
    node = NodeGroup(owner).node(_ROLE, "vtkMRMLModelNode")
    node.SetAttribute(_VERSION, str(FORMAT_VERSION))
    node.SetAndObserveMesh(carrier)


def is_packed(owner: Any) -> bool:
    return NodeGroup(owner).find(_ROLE) is not None


def discard(owner: Any) -> None:
    """Forget the files that were packed, if any."""
    if is_packed(owner):
        remove_node(NodeGroup(owner).find(_ROLE))


def unpack(owner: Any, folder: Path) -> Path:
    """Write the packed files into a folder, and return that."""
    node, name = NodeGroup(owner).find(_ROLE), f"'{owner.GetName()}'"
    if node and node.GetAttribute(_VERSION) != str(FORMAT_VERSION):
        raise InputError(f"{name} was saved by a newer CardiacFiber. Update the extension to open it.")
    array = node and node.GetMesh() and node.GetMesh().GetFieldData().GetArray(_ARRAY)
    try:
        with zipfile.ZipFile(io.BytesIO(vtk_to_numpy(array).tobytes() if array else b"")) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise zipfile.BadZipFile
            archive.extractall(folder)
    except zipfile.BadZipFile as error:
        raise InputError(f"The node '{_ROLE}' of {name} is missing or damaged. Open its files again.") from error
    return folder
