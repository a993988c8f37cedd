"""Bringing the nodes of an earlier scene up to the present format.

Format 2 gave each archive a checksum and each node a unique name. Format 3 stores no drawings.
"""

import hashlib
import io
import zipfile
from collections import defaultdict
from typing import Any

import slicer

from .nodes import NodeGroup, groups_in_scene, remove_node, unique_name
from .packing import DIGEST, ROLE, VERSION, archive_of, seal

# The file that tells what an archive holds, by the attribute that tells what its owner is. The first match counts.
_KINDS = {
    "CardiacFiber.Result": "results.json",
    "CardiacFiber.Atlas": "atlas.npz",
    "Summary": "scan.npz",
    "CardiacFiber.Field": "fibers.vtu",
}
_KEPT_CLASSES = ("vtkMRMLTextNode", "vtkMRMLMarkupsClosedCurveNode")  # an example's hearts, and outlines
_KEPT_ROLES = (ROLE, "Wall mesh")  # the mesh may hold a comparison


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
