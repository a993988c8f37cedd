"""A segmentation from two closed curves on each slice, for users who have none."""

from typing import Any

import numpy as np
import slicer

from ...anatomy.labels.contours import labels_from_contours
from ...errors import InputError
from .. import layout
from ..nodes import NodeGroup
from .anatomy_nodes import add_segmentation
from .markups import placed_points, start_placing, stop_placing
from .scan_input import ScanInput

SURFACES = {"Endocardium": (0.95, 0.3, 0.25), "Epicardium": (0.2, 0.8, 0.4)}


class Drawing:
    """The curves belong to the scan, and go when another scan is chosen."""

    def __init__(self, scan_input: ScanInput) -> None:
        self._scan = scan_input

    def curve(self, number: int, surface: str) -> Any:
        """The closed curve of a slice and one of `SURFACES`, which is made if it is missing."""
        curve = NodeGroup(self._scan.copy).node(f"{surface} {number}", "vtkMRMLMarkupsClosedCurveNode")
        curve.CreateDefaultDisplayNodes()
        display = curve.GetDisplayNode()
        display.SetSelectedColor(SURFACES[surface])
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphScale(1.5)
        display.SetFillVisibility(False)
        display.SetViewNodeIDs([view.node.GetID() for view in (layout.SCAN, layout.ANATOMY) if view.node])
        return curve

    def place(self, number: int, surface: str) -> None:
        """Let the user click this curve anew."""
        stop_placing()
        start_placing(self.curve(number, surface))

    def curves(self) -> list[Any]:
        nodes = NodeGroup(self._scan.copy).members().values() if self._scan.copy else ()
        return [node for node in nodes if node.IsA("vtkMRMLMarkupsClosedCurveNode")]

    def drawn(self) -> dict[int, dict[str, Any]]:
        """The curves with at least three points, by slice and surface."""
        curves: dict[int, dict[str, Any]] = {}
        for role, node in NodeGroup(self._scan.copy).members().items() if self._scan.copy else ():
            surface, _, number = role.partition(" ")
            if surface in SURFACES and len(placed_points(node)) >= 3:
                curves.setdefault(int(number), {})[surface] = node
        return dict(sorted(curves.items()))

    def make_segmentation(self) -> Any:
        """A new segmentation node, of the wall and the blood on the slices that have both curves."""
        stop_placing()
        scan, curves = self._scan.read(), self.drawn()
        if not curves:
            raise InputError("Nothing is drawn yet. Draw the endocardium and the epicardium on at least one slice.")
        for number, own in curves.items():
            for surface in SURFACES.keys() - own.keys():
                raise InputError(
                    f"Slice {number} has no {surface.lower()}. Draw it, or delete the slice's other curve."
                )
        outlines = [(_points(own["Endocardium"]), _points(own["Epicardium"])) for own in curves.values()]
        thickness = float(np.median([image.thickness for image in scan.images]))
        labels, affine = labels_from_contours(outlines, thickness)
        for own in curves.values():
            for curve in own.values():
                curve.GetDisplayNode().SetVisibility(False)
        return add_segmentation(labels[None], affine, {(0, 1): "Left wall", (0, 2): "Left blood"}, "Drawn wall")


def _points(curve: Any) -> np.ndarray:
    return slicer.util.arrayFromMarkupsCurvePoints(curve, True).astype(float)
