"""Bringing the nodes of a scene of format 1 up to the present format."""

import hashlib
import io
import zipfile
from collections import defaultdict
from typing import Any

import slicer

from .nodes import NodeGroup, groups_in_scene, remove_node, unique_name
from .packing import ROLE, VERSION, archive_of, seal

# The file that tells what an archive holds, by the attribute that tells what its owner is. The first match counts.
_KINDS = {
    "CardiacFiber.Result": "results.json",
    "CardiacFiber.Atlas": "atlas.npz",
    "Summary": "scan.npz",
    "CardiacFiber.Field": "fibers.vtu",
}
_FIGURES = ("Bullseyes", "AICc map", "Pattern")  # format 1 built these from models and markups


def migrate_scene() -> None:
    """Give the nodes of format 1 unique names, and seal each archive that can only be its owner's.

    Format 1 named all archives alike, so a scene that was saved as separate files kept only one of them, and gave it
    to every owner. Such archives are equal byte for byte. One of them is sealed only if no other owner is of its kind.
    """
    old = [group for group in groups_in_scene() if group.find(ROLE) and group.find(ROLE).GetAttribute(VERSION) == "1"]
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
        _rename_members(group)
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


def _rename_members(group: NodeGroup) -> None:
    for role, node in group.members().items():
        if role.startswith(_FIGURES):
            remove_node(node)
        elif not (node.IsA("vtkMRMLTextNode") or node.IsA("vtkMRMLPlotSeriesNode")):
            node.SetName(unique_name(role))
