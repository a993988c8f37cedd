"""The anatomy that a module is to fit on, with its landmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...anatomy.building import propose_landmarks
from ...errors import InputError
from ..packing import scratch_folder
from ..parameters import Parameters
from .anatomy_nodes import ANATOMY_CLASSES, load_anatomy, write_anatomy
from .markups import Landmark

_ROLE = "Anatomy"
_READING = ("myocardium", "right_wall", "slice_thickness", "anatomy_unit", "anatomy_space")
_BLUE, _GREEN, _ORANGE = (0.1, 0.4, 0.85), (0.05, 0.55, 0.3), (0.9, 0.45, 0.05)


class AnatomyInput:
    """A segmentation, label map or model node. `axis` and `insertion` lie on it; their twins lie on the scan."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.axis = Landmark(parameters, "Long axis", {"base": "Base", "apex": "Apex"}, _BLUE)
        self.insertion = Landmark(parameters, "RV insertion", {"rv_insertion": "RV insertion"}, _GREEN)
        self.scan_axis = Landmark(
            parameters, "Long axis in the scan", {"scan_base": "Base in scan", "scan_apex": "Apex in scan"}, _ORANGE
        )
        self.scan_insertion = Landmark(
            parameters, "RV insertion in the scan", {"scan_rv_insertion": "RV insertion in scan"}, _ORANGE
        )
        self.landmarks = (self.axis, self.insertion, self.scan_axis, self.scan_insertion)

    @property
    def node(self) -> Any:
        return self._parameters.reference(_ROLE)

    def choose(self, source: Any) -> None:
        """Take a node, a file or None. What was said about the previous anatomy is forgotten."""
        node, notes = load_anatomy(Path(source)) if isinstance(source, str | Path) else (source, ())
        if node is not None and not any(map(node.IsA, ANATOMY_CLASSES)):
            raise InputError(f"'{node.GetName()}' is no anatomy. Choose a segmentation, a label map or a model.")
        if node is self.node and node is not None:
            return
        if self.node is not None and self.node.GetDisplayNode():
            self.node.GetDisplayNode().SetVisibility(False)
        for landmark in (self.axis, self.insertion):
            landmark.remove()
        self._parameters.set(myocardium=None, right_wall=None, levels=None, rv_source=None, anatomy_notes=notes)
        self._parameters.set(anatomy_unit=None, anatomy_space=None)
        self._parameters.refer(_ROLE, node)

    def propose(self, *, again: bool = False) -> None:
        """Find the landmarks that the user has not placed; with `again`, all of them."""
        wanted = [mark for mark in (self.axis, self.insertion) if again or mark.state != "placed"]
        options = {name: self._parameters.get(name) for name in _READING}
        for landmark in wanted:
            landmark.remove()
        with scratch_folder() as folder:
            path = self.write(folder)
            try:
                found = propose_landmarks(path, **options, **self.axis.values(), **self.insertion.values())
            except InputError as error:
                error.args = (str(error).replace(str(path), f"'{self.node.GetName()}'"),)
                raise
        for landmark in wanted:
            landmark.set([getattr(found, name) for name in landmark.settings], proposed=True, follows=self.node)
        self._parameters.set(rv_source=found.rv_source)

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
