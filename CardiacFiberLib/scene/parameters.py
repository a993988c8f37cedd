"""A module's settings and chosen nodes, kept in its parameter node and so saved with the scene."""

import json
from collections.abc import Callable
from typing import Any

import slicer

from ..files.text import plain


def chosen_nodes() -> list[Any]:
    """Return the segmentations, models and markups that either module has as its inputs."""
    nodes: list[Any] = []
    for holder in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode"):
        if (holder.GetSingletonTag() or "").startswith("CardiacFiber"):
            roles = map(holder.GetNthNodeReferenceRole, range(holder.GetNumberOfNodeReferenceRoles()))
            nodes += map(holder.GetNodeReference, roles)
    return [node for node in nodes if node and node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode")]


class Parameters:
    """Values in JSON's types, and references to nodes. `find_node` gives the parameter node of the present scene."""

    def __init__(self, find_node: Callable[[], Any]) -> None:
        self._find_node = find_node

    @property
    def node(self) -> Any:
        return self._find_node()

    def get(self, name: str, default: Any = None) -> Any:
        text = self.node.GetParameter(name)
        return json.loads(text) if text else default

    def set(self, **values: Any) -> None:
        """Change parameters. None restores a default."""
        for name, value in values.items():
            if value is None:
                self.node.UnsetParameter(name)
            else:
                # The scene file separates parameters with semicolons.
                self.node.SetParameter(name, json.dumps(plain(value)).replace(";", r"\u003b"))

    def reference(self, role: str) -> Any:
        return self.node.GetNodeReference(role)

    def references(self, role: str) -> list[Any]:
        nodes = (self.node.GetNthNodeReference(role, n) for n in range(self.node.GetNumberOfNodeReferences(role)))
        return [node for node in nodes if node is not None]

    def refer(self, role: str, *nodes: Any) -> None:
        """Replace the nodes that have this role."""
        self.node.RemoveNodeReferenceIDs(role)
        for node in nodes:
            if node is not None:
                self.node.AddNodeReferenceID(role, node.GetID())
        self.node.Modified()
