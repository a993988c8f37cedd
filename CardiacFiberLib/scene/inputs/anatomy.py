"""The anatomy that a module is to fit on, with its landmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..nodes import NodeGroup
from ..parameters import Parameters
from ..steps import Steps, task
from .anatomy_nodes import ANATOMY_CLASSES, label_images, labels_of, load_anatomy, to_world, write_anatomy
from .markups import Landmark

_ROLE, _SET_ASIDE, _PREVIEW = "Anatomy", "SetAsideAnatomy", "AnatomyPreview"
_OWN_SETTINGS = ("myocardium", "right_wall", "right_wall_thickness", "levels", "anatomy_unit", "anatomy_space")
"""What holds for one anatomy only, and must never carry over to the next."""

_READING = ("myocardium", "right_wall", "slice_thickness", "anatomy_unit", "anatomy_space")
_BLUE, _PINK, _ORANGE = (0.1, 0.4, 0.85), (0.85, 0.25, 0.75), (0.9, 0.45, 0.05)


class AnatomyInput:
    """A segmentation, label map or model node. `axis` and `insertion` lie on it; their twins lie on the scan."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.axis = Landmark(parameters, "Long axis", {"base": "Base", "apex": "Apex"}, _BLUE)
        self.insertion = Landmark(parameters, "RV insertion", {"rv_insertion": "RV insertion"}, _PINK)
        self.scan_axis = Landmark(
            parameters, "Long axis in the scan", {"scan_base": "Base in scan", "scan_apex": "Apex in scan"}, _ORANGE
        )
        self.scan_insertion = Landmark(
            parameters, "RV insertion in the scan", {"scan_rv_insertion": "RV insertion in scan"}, _ORANGE
        )
        self.landmarks = (self.axis, self.insertion, self.scan_axis, self.scan_insertion)
        self._label_sum: tuple[list[int], int] = ([], 0)
        self.file: Path | None = None  # the one that was chosen last, from which another frame can be read

    @property
    def node(self) -> Any:
        return self._parameters.reference(_ROLE)

    @property
    def identity(self) -> list[Any]:
        """Values that change when another anatomy is chosen or this one is moved or edited, and that survive saving."""
        if self.node is None:
            return []
        moved = [to_world(self.node).TransformPoint(point) for point in (100 * np.eye(3)).tolist()]
        images = label_images(self.node)
        if self._label_sum[0] != (version := [image.GetMTime() for image in images]):  # summing reads every voxel
            self._label_sum = version, sum(int(labels_of(image).sum(dtype=np.int64)) for image in images)
        return [self.node.GetName(), np.round(moved, 1).tolist(), self._label_sum[1]]

    @property
    def set_aside_node(self) -> Any:
        """The anatomy of the case before, until another is chosen."""
        return self._parameters.reference(_SET_ASIDE)

    def preview_group(self) -> NodeGroup:
        """Return the group for what stands in for the anatomy in the 3D view."""
        if self._parameters.reference(_PREVIEW) is None:
            self._parameters.refer(_PREVIEW, NodeGroup.create("Anatomy preview").owner)
        return NodeGroup(self._parameters.reference(_PREVIEW))

    def choose(self, node: Any) -> None:
        """Take a node or None. What was said about the previous anatomy is forgotten."""
        if node is not None:
            if not any(map(node.IsA, ANATOMY_CLASSES)):
                raise InputError(f"'{node.GetName()}' is no anatomy. Choose a segmentation, a label map or a model.")
            if node is self.node:
                return
        if self.node is not None and self.node.GetDisplayNode():
            self.node.GetDisplayNode().SetVisibility(False)
        if self._parameters.reference(_PREVIEW):
            self.preview_group().remove()
        for landmark in (self.axis, self.insertion):
            landmark.remove()
        self._parameters.set(**dict.fromkeys((*_OWN_SETTINGS, "frame", "rv_source", "anatomy_notes", "set_aside")))
        self._parameters.refer(_SET_ASIDE)
        self._parameters.refer(_ROLE, node)
        self.file = None

    def load(self, folder: Path, path: Path, frame: int | None) -> Steps:
        """Take a file. If it cannot be read there is no anatomy, rather than the one before."""
        self.choose(None)
        self.file = path
        node, notes = yield from load_anatomy(folder, path, frame)
        self.choose(node)
        self.file = path
        self._parameters.set(anatomy_notes=notes, frame=frame)

    def set_aside(self) -> None:
        """Leave the anatomy out of a new case, but remember it and its settings, in case it is the same heart."""
        node = self.node or self.set_aside_node
        settings = self._parameters.get("set_aside")
        if self.node is not None:
            settings = {name: self._parameters.get(name) for name in _OWN_SETTINGS}
            for landmark in (self.axis, self.insertion):
                settings |= landmark.values() if landmark.state == "placed" else {}
        self.choose(None)
        self._parameters.refer(_SET_ASIDE, node)
        self._parameters.set(set_aside=settings)

    def propose(self, folder: Path, *, again: bool = False) -> Steps:
        """Find the landmarks that the user has not placed; with `again`, all of them."""
        node, options = self.node, {name: self._parameters.get(name) for name in _READING}
        for landmark in (self.axis, self.insertion):
            if again or landmark.state != "placed":
                landmark.remove()
        path = self.write(folder)
        try:
            found = yield task(
                "find_landmarks", file=path, options=options | self.axis.values() | self.insertion.values()
            )
        except InputError as error:
            error.args = (str(error).replace(path.name, f"'{node.GetName()}'"),)
            raise
        if self.node is node:
            self.take_proposal(found)

    def take_proposal(self, found: Mapping[str, Any]) -> None:
        """Show the fields of `Landmarks` as proposals, but for those that the user has placed or is placing."""
        for landmark in (self.axis, self.insertion):
            if landmark.state in ("absent", "proposed"):
                landmark.set([found[name] for name in landmark.settings], proposed=True, follows=self.node)
        self._parameters.set(rv_source=found["rv_source"])

    def set_landmarks(self, settings: Mapping[str, Any]) -> None:
        """Place the landmarks that these `FitSettings` fields name. None removes one."""
        for landmark in self.landmarks:
            points = [settings[name] for name in landmark.settings if name in settings]
            if points and all(point is not None for point in points):
                landmark.set(points, follows=self.node if landmark in (self.axis, self.insertion) else None)
            elif points:
                landmark.remove()

    def landmark_settings(self) -> dict[str, Any]:
        self.follow_transform()
        return {name: point for landmark in self.landmarks for name, point in landmark.values().items()}

    def follow_transform(self) -> None:
        """Keep the landmarks on the anatomy when it is put under another transform, or that is hardened."""
        for markups in (self.axis.node, self.insertion.node):
            if markups and self.node and markups.GetTransformNodeID() != self.node.GetTransformNodeID():
                if (
                    self._local_bounds() != self._parameters.get("anatomy_bounds")
                    and not self.node.GetTransformNodeID()
                ):
                    markups.HardenTransform()
                markups.SetAndObserveTransformNodeID(self.node.GetTransformNodeID())
        if self.node and self._local_bounds() != self._parameters.get("anatomy_bounds"):
            self._parameters.set(anatomy_bounds=self._local_bounds())

    def write(self, folder: Path) -> Path:
        if self.node is None:
            raise InputError("There is no anatomy. Choose a segmentation, a label map or a mesh.")
        self.follow_transform()
        return write_anatomy(self.node, folder)

    def _local_bounds(self) -> list[float]:
        bounds = [0.0] * 6
        self.node.GetBounds(bounds)
        return [round(side, 2) for side in bounds]
