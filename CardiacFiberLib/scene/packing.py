"""Folders kept inside the scene, so that a saved scene needs no other file and no file outlives the scene.

Earlier scenes are migrated. Format 2 gave each archive a checksum and each node a unique name. Format 3 stores no
drawings.
"""

import hashlib
import io
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..errors import InputError
from .nodes import NodeGroup, groups_in_scene, remove_node, unique_name
from .views import polydata

FORMAT_VERSION = 3
"""Of what a saved scene holds."""

ROLE = "Stored files"
VERSION, DIGEST = "CardiacFiber.Format", "CardiacFiber.Digest"
"""Attributes of the node with that role. They are saved in the scene's own file, and the archive in another."""

_ARRAY = "zip"
_MAX_BYTES = 8 * 2**30

# The file that tells what an archive holds, by the attribute that tells what its owner is. The first match counts.
_KINDS = {
    "CardiacFiber.Result": "results.json",
    "CardiacFiber.Atlas": "atlas.npz",
    "Summary": "scan.npz",
    "CardiacFiber.Field": "fibers.vtu",
}
_KEPT_CLASSES = ("vtkMRMLTextNode", "vtkMRMLMarkupsClosedCurveNode")  # an example's hearts, and outlines
_KEPT_ROLES = (ROLE, "Wall mesh")  # the mesh may hold a comparison


def new_scratch_folder() -> Path:
    """Make an empty folder in Slicer's temporary one, for the caller to remove."""
    return Path(tempfile.mkdtemp(prefix="CardiacFiber-", dir=slicer.app.temporaryPath))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="CardiacFiber-", dir=slicer.app.temporaryPath) as folder:
        yield Path(folder)


def pack(owner: Any, folder: Path, files: list[Path]) -> None:
    """Keep these files of a folder with a group's owner, in place of any earlier ones."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in files:
            archive.writestr(zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes())
    # The bytes ride on a model of one point. A text node would not do: Slicer shows all its text as a tooltip.
    array = numpy_to_vtk(np.frombuffer(buffer.getbuffer(), np.uint8), deep=True)
    array.SetName(_ARRAY)
    carrier = polydata.polygons(np.zeros((1, 3)), np.zeros((1, 3), int))
    carrier.GetFieldData().AddArray(array)
    node = NodeGroup(owner).node(ROLE, "vtkMRMLModelNode", saved=True)
    node.GetDisplayNode().SetVisibility(False)
    node.SetName(unique_name(ROLE))
    node.SetAndObserveMesh(carrier)
    seal(node, hashlib.sha256(buffer.getbuffer()).hexdigest())


def seal(node: Any, digest: str) -> None:
    """Record the SHA-256 digest by which a node's archive proves that it is the one that was packed."""
    node.SetAttribute(VERSION, str(FORMAT_VERSION))
    node.SetAttribute(DIGEST, digest)


def archive_of(node: Any) -> bytes:
    """Return the zip file that a node carries; empty if its file was not found."""
    array = node and node.GetMesh() and node.GetMesh().GetFieldData().GetArray(_ARRAY)
    return vtk_to_numpy(array).tobytes() if array else b""


def is_packed(owner: Any) -> bool:
    return NodeGroup(owner).find(ROLE) is not None


def discard(owner: Any) -> None:
    """Forget the files that were packed, if any."""
    if is_packed(owner):
        remove_node(NodeGroup(owner).find(ROLE))


def unpack(owner: Any, folder: Path) -> Path:
    """Write the packed files into a folder, and return that. Files that another node packed are refused."""
    node, name = NodeGroup(owner).find(ROLE), f"'{owner.GetName()}'"
    if node and node.GetAttribute(VERSION) in ("1", "2"):
        migrate_scene()
    if node and node.GetAttribute(VERSION) != str(FORMAT_VERSION):
        raise InputError(f"{name} was saved by a newer CardiacFiber. Update the extension to open it.")
    content = archive_of(node)
    if content and hashlib.sha256(content).hexdigest() != node.GetAttribute(DIGEST):
        raise InputError(
            f"The file that holds the data of {name} was overwritten when a scene was saved, and may now hold another "
            "case's. Load the original files again."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise zipfile.BadZipFile
            archive.extractall(folder)
    except zipfile.BadZipFile as error:
        raise InputError(f"The node '{ROLE}' of {name} is missing or damaged. Open its files again.") from error
    return folder


def migrate_scene() -> None:
    """Bring all groups with an archive of format 1 or 2 to the present format."""
    _migrate_format_1()
    for group in _groups_of_format("2"):
        _drop_drawings(group)
        seal(group.find(ROLE), group.find(ROLE).GetAttribute(DIGEST))


def _groups_of_format(version: str) -> list[NodeGroup]:
    return [one for one in groups_in_scene() if one.find(ROLE) and one.find(ROLE).GetAttribute(VERSION) == version]


def _migrate_format_1() -> None:
    """Give the nodes unique names, and seal each archive that can only be its owner's.

    Format 1 named all archives alike, so a scene that was saved as separate files kept only one of them, and gave it
    to every owner. Such archives are equal byte for byte. One of them is sealed only if no other owner is of its kind.
    """
    old = _groups_of_format("1")
    by_digest = defaultdict(list)
    for group in old:
        by_digest[hashlib.sha256(archive_of(group.find(ROLE))).hexdigest()].append(group)
    for digest, groups in by_digest.items():
        held = _kind_of_archive(archive_of(groups[0].find(ROLE)))
        claimants = [group for group in groups if _kind_of_owner(group.owner) == held]
        is_certain = len(claimants) == 1 or _are_copies(claimants)
        for group in groups:
            seal(group.find(ROLE), digest if is_certain and group in claimants else "overwritten")
    for group in old:
        _drop_drawings(group)
        for role, node in group.members().items():
            if not node.IsA("vtkMRMLTextNode"):
                node.SetName(unique_name(role))
    if old:
        for markups in slicer.util.getNodesByClass("vtkMRMLMarkupsNode"):
            if markups.GetAttribute("CardiacFiber.Proposed"):
                markups.SetName(unique_name(markups.GetName()))


def _kind_of_owner(owner: Any) -> str | None:
    return next((file for attribute, file in _KINDS.items() if owner.GetAttribute(attribute)), None)


def _kind_of_archive(content: bytes) -> str | None:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return next((file for file in _KINDS.values() if file in archive.namelist()), None)


def _are_copies(groups: list[NodeGroup]) -> bool:
    """Whether these are one result folder that was opened several times, and saved in separate files each time."""
    storages = [group.find(ROLE).GetStorageNode() for group in groups]
    files = {storage.GetFileName() for storage in storages if storage}
    were_opened = all(
        group.owner.GetAttribute("CardiacFiber.Result") and not group.owner.GetName().startswith("Fibers (")
        for group in groups
    )
    return were_opened and len(files) == len(groups)


def _drop_drawings(group: NodeGroup) -> None:
    for role, node in group.members().items():
        if role not in _KEPT_ROLES and not any(map(node.IsA, _KEPT_CLASSES)):
            remove_node(node)
