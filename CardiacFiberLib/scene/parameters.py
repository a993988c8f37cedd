"""A module's settings, chosen nodes and case, kept in its parameter node and so saved with the scene."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import slicer

from ..files.text import plain
from .nodes import groups_in_scene

_CASE, _INPUTS = "CardiacFiber.Case", "CardiacFiber.Inputs"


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


class Case:
    """Names and identifies the present case.

    Its name is the setting `case`. It starts as "Case 1", since the scan's own names can identify a patient.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    @property
    def name(self) -> str:
        return self._parameters.get("case", "")

    @property
    def is_known(self) -> bool:
        """False before the first inputs, and in a scene of format 1."""
        return self._parameters.get("case_id") is not None

    def begin(self, name: str | None = None) -> None:
        """Start the next case, by default with the next number."""
        names = [self.name, *(group.owner.GetName() for group in groups_in_scene())]
        numbers = [int(match[1]) for text in names if (match := re.match(r"Case (\d+)(:|$)", text))]
        self._parameters.set(case=name or f"Case {max(numbers, default=0) + 1}", case_id=uuid.uuid4().hex)

    def ensure(self) -> None:
        """Start a case if there is none yet, with any name that the user has already typed."""
        if not self.is_known:
            self.begin(self.name)

    def claim(self, node: Any, inputs: Mapping[str, Any]) -> None:
        """Mark a result's node as fitted from this case, with a description of the inputs in JSON's types."""
        node.SetAttribute(_CASE, self._parameters.get("case_id"))
        node.SetAttribute(_INPUTS, json.dumps(inputs))

    def inputs_of(self, node: Any) -> dict[str, Any]:
        """Return what `claim` was given; empty for another case's result."""
        return json.loads(node.GetAttribute(_INPUTS)) if self.owns(node) else {}

    def owns(self, node: Any) -> bool:
        return node.GetAttribute(_CASE) is not None and node.GetAttribute(_CASE) == self._parameters.get("case_id")

    def results(self) -> list[Any]:
        """Return the nodes of the results that were fitted from this case."""
        return [group.owner for group in groups_in_scene() if self.owns(group.owner)]
