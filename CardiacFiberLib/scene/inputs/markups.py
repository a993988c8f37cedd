"""The long axis and the RV insertion as markups that the user can drag or place."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from ...errors import InputError
from ..nodes import remove_node, unique_name
from ..parameters import Parameters
from ..views.layout import line_of_sight
from ..views.models import Colour
from .anatomy_nodes import to_world

_PROPOSED = "CardiacFiber.Proposed"


def start_placing(markups: Any) -> None:
    """Empty a markups node, and let the next clicks in a view fill it."""
    markups.RemoveAllControlPoints()
    markups.GetDisplayNode().SetVisibility(True)
    slicer.modules.markups.logic().SetActiveList(markups)
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    interaction.SetPlaceModePersistence(0)
    interaction.SetCurrentInteractionMode(interaction.Place)


def stop_placing() -> None:
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    interaction.SetCurrentInteractionMode(interaction.ViewTransform)


def placed_points(markups: Any, *, world: bool = True) -> np.ndarray:
    """Return the control points (n, 3) in RAS mm, without a point that still follows the mouse."""
    count = markups.GetNumberOfControlPoints() if markups else 0
    placed = [n for n in range(count) if markups.GetNthControlPointPositionStatus(n) == markups.PositionDefined]
    return slicer.util.arrayFromMarkupsControlPoints(markups, world)[placed] if placed else np.empty((0, 3))


def is_being_placed(markups: Any) -> bool:
    """Whether the next click in a view adds a point to this node."""
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    is_active = markups is not None and slicer.modules.markups.logic().GetActiveListID() == markups.GetID()
    return is_active and interaction.GetCurrentInteractionMode() == interaction.Place


def record_proposal(markups: Any, proposed: bool = True) -> None:
    """Remember a node's points as found by the program, or that they were not."""
    markups.SetAttribute(_PROPOSED, json.dumps(placed_points(markups, world=False).tolist() if proposed else None))


def is_as_proposed(markups: Any) -> bool:
    """Whether the user has left the points where the program found them."""
    points, proposed = placed_points(markups, world=False), json.loads(markups.GetAttribute(_PROPOSED) or "null")
    return bool(proposed) and len(points) == len(proposed) and np.allclose(points, proposed, rtol=0, atol=1e-3)


class Landmark:
    """One markups node, whose points are the `FitSettings` fields `settings`, shown with these `labels`."""

    def __init__(self, parameters: Parameters, name: str, settings: dict[str, str], colour: Colour) -> None:
        self._parameters, self.name, self._colour = parameters, name, colour
        self.settings, self._labels = list(settings), list(settings.values())
        self._role = name.title().replace(" ", "")
        self._before = np.empty((0, 3))  # its points before it was last placed anew
        self._observer: tuple[Any, int] | None = None

    @property
    def node(self) -> Any:
        return self._parameters.reference(self._role)

    @property
    def state(self) -> str:
        """One of "absent", "placing", "unfinished", "proposed" and "placed"."""
        points = placed_points(self.node, world=False)
        if len(points) != len(self.settings):
            if len(points):
                return "unfinished"
            return "placing" if is_being_placed(self.node) else "absent"
        return "proposed" if is_as_proposed(self.node) else "placed"

    def values(self) -> dict[str, Any]:
        """Return the settings that the user has fixed. A proposal is left to the fit, which then knows its source."""
        if self.state == "unfinished":
            raise InputError(f"{self.name} has the wrong number of points. Place it anew.")
        points = placed_points(self.node).tolist()
        return dict(zip(self.settings, points, strict=True)) if self.state == "placed" else {}

    def set(self, points: Sequence[Any], *, proposed: bool = False, follows: Any = None) -> None:
        """Place the points, in world RAS mm. From now on they move with the node `follows`."""
        node = self._made()
        node.SetAndObserveTransformNodeID(follows and follows.GetTransformNodeID())
        with slicer.util.NodeModify(node):
            node.RemoveAllControlPoints()
            for point in points:
                node.AddControlPointWorld([float(part) for part in point])
        record_proposal(node, proposed)
        self.label()

    @property
    def proposal(self) -> np.ndarray:
        """(n, 3) the points that the program proposed, in world RAS mm, even if they were moved since. n may be 0."""
        points = json.loads((self.node and self.node.GetAttribute(_PROPOSED)) or "null") or []
        return np.reshape([to_world(self.node).TransformPoint(point) for point in points], (-1, 3))

    def place(self) -> None:
        """Let the user click the points."""
        node = self._made()
        self._before = self.proposal if len(self.proposal) else placed_points(node)
        if self._observer is None or self._observer[0] is not node:
            self._observer = node, node.AddObserver(node.PointPositionDefinedEvent, lambda *_: self._give_depth())
        start_placing(node)

    def _give_depth(self) -> None:
        """Slide an end that was clicked in a 3D view along the line of sight, to the depth that it had before.

        A click says nothing of depth. Slicer puts it on the camera's focal plane, which would tilt the axis unseen.
        """
        points = placed_points(self.node)
        if len(self._before) == 2 and len(points) and (sight := line_of_sight(points[-1])) is not None:
            step = (self._before[len(points) - 1] - points[-1]) @ sight
            self.node.SetNthControlPointPositionWorld(len(points) - 1, (points[-1] + step * sight).tolist())

    def label(self) -> None:
        """Name the points, which Slicer numbers as they are placed."""
        for number, text in enumerate(self._labels[: self.node.GetNumberOfControlPoints() if self.node else 0]):
            if self.node.GetNthControlPointLabel(number) != text:
                self.node.SetNthControlPointLabel(number, text)

    def remove(self) -> None:
        if self.node:
            remove_node(self.node)

    def _made(self) -> Any:
        if self.node is None:
            kind = "vtkMRMLMarkupsLineNode" if len(self.settings) == 2 else "vtkMRMLMarkupsFiducialNode"
            node = slicer.mrmlScene.AddNewNodeByClass(kind, unique_name(self.name))
            node.CreateDefaultDisplayNodes()
            display = node.GetDisplayNode()
            display.SetSelectedColor(self._colour)
            display.SetPointLabelsVisibility(True)
            display.SetPropertiesLabelVisibility(False)
            display.SetOccludedVisibility(True)
            display.SetOccludedOpacity(0.8)
            # A long axis would be projected to one point on a short-axis slice, with its labels on top of each other.
            display.SetSliceProjection(len(self.settings) == 1)
            display.GetTextProperty().ShadowOff()
            self._parameters.refer(self._role, node)
        if len(self.settings) == 2:  # an end lies in the cavity, and must not jump to the surface in front of it
            self.node.GetDisplayNode().SetSnapMode(slicer.vtkMRMLMarkupsDisplayNode.SnapModeUnconstrained)
        return self.node
