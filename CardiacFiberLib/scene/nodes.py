"""Groups of nodes that belong together, and that a saved scene gives back."""

from typing import Any

import slicer

_ROLE = "CardiacFiber."


class NodeGroup:
    """Nodes that an owner refers to by role, and that share the owner's subject hierarchy folder."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    @classmethod
    def create(cls, name: str) -> "NodeGroup":
        """A new folder, whose owner is a text node of the same name."""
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

    def node(self, role: str, kind: str, name: str = "") -> Any:
        """The node with this role, which is made if it is missing. `kind` is its MRML class."""
        node = self.find(role)
        if node is None:
            node = slicer.mrmlScene.AddNewNodeByClass(kind, name or role)
            node.SetHideFromEditors(False)
            hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.owner)), node)
            self.owner.SetNodeReferenceID(_ROLE + role, node.GetID())
        return node

    def members(self) -> dict[str, Any]:
        """The nodes by role."""
        roles = map(self.owner.GetNthNodeReferenceRole, range(self.owner.GetNumberOfNodeReferenceRoles()))
        nodes = {role: self.owner.GetNodeReference(role) for role in roles if role.startswith(_ROLE)}
        return {role.removeprefix(_ROLE): node for role, node in nodes.items() if node is not None}

    def hide(self) -> None:
        """Take the models, labels and legends out of every view."""
        for node in self.members().values():
            if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode"):
                for index in range(node.GetNumberOfDisplayNodes()):
                    node.GetNthDisplayNode(index).SetVisibility(False)

    def remove(self) -> None:
        """Delete the nodes and the owner, and the folder if nothing else is in it."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.owner))
        for node in [*self.members().values(), self.owner]:
            remove_node(node)
        if folder != hierarchy.GetSceneItemID() and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)


def remove_node(node: Any) -> None:
    """Delete a node with its display nodes and its place in the subject hierarchy."""
    scene = slicer.mrmlScene
    displays = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
    for display in [node.GetNthDisplayNode(index) for index in range(displays)]:
        scene.RemoveNode(display)
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False, False)
    scene.RemoveNode(node)
