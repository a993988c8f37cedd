"""Groups of nodes that belong together, and that a saved scene gives back."""

import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import slicer

_ROLE, _MEMBER = "CardiacFiber.", "CardiacFiber.Member"


def unique_name(text: str) -> str:
    """Return a name that no node has, in this scene or in any other.

    Slicer saves each node in a file of the node's name, and by default replaces a file that is already there.
    """
    return f"{text} {uuid.uuid4().hex[:6]}"


def title_of(node: Any) -> str:
    """Return a node's name without the part that `unique_name` has added."""
    return re.sub(r" [0-9a-f]{6}$", "", node.GetName())


def retitle(node: Any, text: str) -> None:
    """Change the words of a `unique_name`, and keep what makes it unique."""
    node.SetName(f"{text} {node.GetName().split()[-1]}")


def groups_in_scene() -> list["NodeGroup"]:
    """Return a group for each text node. Those that are not ours have no members."""
    return [NodeGroup(node) for node in slicer.util.getNodesByClass("vtkMRMLTextNode")]


class NodeGroup:
    """Nodes that an owner refers to by role, and that share the owner's subject hierarchy folder."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._spare: dict[str, tuple[NodeGroup, Any]] = {}

    @classmethod
    def create(cls, name: str) -> "NodeGroup":
        """Make a new folder, whose owner is a text node of the same name."""
        scene = slicer.mrmlScene
        hierarchy = scene.GetSubjectHierarchyNode()
        name = scene.GenerateUniqueName(name)
        folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
        owner = scene.AddNewNodeByClass("vtkMRMLTextNode", name)
        hierarchy.CreateItem(folder, owner)
        hierarchy.SetItemExpanded(folder, False)
        return cls(owner)

    def find(self, role: str) -> Any:
        return self.owner.GetNodeReference(_ROLE + role)

    def node(self, role: str, kind: str, *, saved: bool = False) -> Any:
        """Return the node with this role, and make it if it is missing. `kind` is its MRML class.

        saved: whether a saved scene holds it. It leaves out all that can be drawn again.
        """
        node = self.find(role)
        if node is None:
            hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
            if role in self._spare:
                donor, node = self._spare.pop(role)
                donor.owner.RemoveNodeReferenceIDs(_ROLE + role)
                hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), self._folder)
            else:
                node = slicer.mrmlScene.AddNewNodeByClass(kind, unique_name(role) if saved else role)
                node.SetSaveWithScene(saved)
                node.SetHideFromEditors(False)
                if node.IsA("vtkMRMLDisplayableNode"):
                    display_of(node)
                hierarchy.SetItemAttribute(hierarchy.CreateItem(self._folder, node), _MEMBER, "yes")
            self.owner.SetNodeReferenceID(_ROLE + role, node.GetID())
        return node

    @contextmanager
    def taking_over(self, others: Sequence["NodeGroup"], kept: Collection[str]) -> Iterator[None]:
        """Let `node` reuse the nodes of other groups, which is quicker than making them. Then delete the rest.

        kept: the roles that stay with the others.
        """
        self._spare = {role: (one, node) for one in others for role, node in one.members().items() if role not in kept}
        try:
            yield
        finally:
            self._spare = {}
            for other in others:
                other.keep_only(kept)

    def members(self) -> dict[str, Any]:
        """Return the nodes by role."""
        roles = map(self.owner.GetNthNodeReferenceRole, range(self.owner.GetNumberOfNodeReferenceRoles()))
        nodes = {role: self.owner.GetNodeReference(role) for role in roles if role.startswith(_ROLE)}
        return {role.removeprefix(_ROLE): node for role, node in nodes.items() if node is not None}

    def rename(self, name: str) -> None:
        """Rename the owner and its folder."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        self.owner.SetName(name)
        if self._folder != hierarchy.GetSceneItemID():
            hierarchy.SetItemName(self._folder, name)

    def hide(self) -> None:
        """Take the models, labels and legends out of every view."""
        for node in self.members().values():
            if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode"):
                for index in range(node.GetNumberOfDisplayNodes()):
                    node.GetNthDisplayNode(index).SetVisibility(False)

    def keep_only(self, roles: Collection[str]) -> None:
        """Delete the nodes of all other roles."""
        for role, node in self.members().items():
            if role not in roles:
                remove_node(node)

    def remove(self) -> None:
        """Delete the nodes and the owner, and the folder if nothing else is in it."""
        hierarchy, folder = slicer.mrmlScene.GetSubjectHierarchyNode(), self._folder
        for node in [*self.members().values(), self.owner]:
            remove_node(node)
        if folder != hierarchy.GetSceneItemID() and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)

    def prune(self) -> None:
        """Delete the empty entries that an opened scene's subject hierarchy has for the nodes that were not saved."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        items: list[int] = []
        if self._folder and self._folder != hierarchy.GetSceneItemID():
            hierarchy.GetItemChildren(self._folder, items)
        for item in items:
            if hierarchy.GetItemAttribute(item, _MEMBER) and hierarchy.GetItemDataNode(item) is None:
                hierarchy.RemoveItem(item)

    @property
    def _folder(self) -> int:
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.GetItemByDataNode(self.owner)
        return item and hierarchy.GetItemParent(item)


def display_of(node: Any) -> Any:
    """Return a node's display node, which is made if need be, and saved only if the node is."""
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(node.GetSaveWithScene())
    return node.GetDisplayNode()


def remove_node(node: Any) -> None:
    """Delete a node with its display nodes and its place in the subject hierarchy."""
    scene = slicer.mrmlScene
    count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
    displays = [node.GetNthDisplayNode(index) for index in range(count)]
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False, False)
    # A legend needs the first display node, and the subject hierarchy logs an error for a node that has none.
    for one in (*displays[1:], node, *displays[:1]):
        if one is not None and one.GetScene():
            scene.RemoveNode(one)
