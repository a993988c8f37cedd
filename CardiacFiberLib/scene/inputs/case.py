"""The case: the name and the identity that tie a module's inputs to their results."""

import json
import re
import uuid
from collections.abc import Mapping
from typing import Any

from ..nodes import groups_in_scene
from ..parameters import Parameters

_CASE, _INPUTS = "CardiacFiber.Case", "CardiacFiber.Inputs"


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
