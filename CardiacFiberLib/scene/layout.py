"""The extension's layouts, their views and their cameras."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from .models import LEGEND_WIDTH, view_size


@dataclass(frozen=True)
class View:
    """kind: the MRML class of the view's node. label: the letters on its title bar."""

    tag: str
    kind: str
    label: str

    @property
    def node(self) -> Any:
        """None until a layout with this view has been shown."""
        return slicer.mrmlScene.GetSingletonNode(self.tag, self.kind)

    def __str__(self) -> str:
        # In a group of their own, the views do not follow the crosshair or the linked controls of the usual ones.
        properties = {"viewlabel": self.label, "viewcolor": "#C9D3DE", "viewgroup": "74"}
        if self.kind == "vtkMRMLSliceNode":
            properties["orientation"] = "Axial"
        settings = "".join(f'<property name="{k}" action="default">{v}</property>' for k, v in properties.items())
        return f'<view class="{self.kind}" singletontag="{self.tag}">{settings}</view>'


def split(direction: str, parts: Mapping[View | str, int]) -> str:
    """Layout XML for views or further splits, "horizontal" or "vertical", each with its share of about 1000."""
    items = "".join(f'<item splitSize="{size}">{part}</item>' for part, size in parts.items())
    return f'<layout type="{direction}" split="true">{items}</layout>'


@dataclass(frozen=True)
class Layout:
    """number: Slicer's id for it, which saved scenes keep."""

    number: int
    description: str

    def register(self) -> None:
        """Call this at start-up: a saved scene names its layout, but does not describe it."""
        if has_views():
            node = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
            if not node.IsLayoutDescription(self.number):
                node.AddLayoutDescription(self.number, self.description)

    def show(self) -> None:
        self.register()
        if slicer.app.layoutManager().layout != self.number:
            slicer.app.layoutManager().setLayout(self.number)
            slicer.app.processEvents()  # lets the views take their size, to which the cameras are fitted


FIBERS = View("CardiacFiber3D", "vtkMRMLViewNode", "3D")
IMAGE = View("CardiacFiberImage", "vtkMRMLSliceNode", "DWI")
BULLSEYES = View("CardiacFiberBullseyes", "vtkMRMLViewNode", "AHA")
AICC = View("CardiacFiberAICc", "vtkMRMLViewNode", "AICc")
PLOT = View("CardiacFiberPlot", "vtkMRMLPlotViewNode", "P")
TABLE = View("CardiacFiberTable", "vtkMRMLTableViewNode", "T")
SCAN = View("CardiacFiberScan", "vtkMRMLSliceNode", "Scan")
ANATOMY = View("CardiacFiberAnatomy", "vtkMRMLViewNode", "3D")

_TOP = split("horizontal", {FIBERS: 620, IMAGE: 380})
_BOTTOM = split("horizontal", {PLOT: 380, TABLE: 620})
PATCH_RESULT = Layout(
    7401, split("vertical", {_TOP: 460, split("horizontal", {BULLSEYES: 680, AICC: 320}): 300, _BOTTOM: 240})
)
RESULT = Layout(7402, split("vertical", {_TOP: 460, BULLSEYES: 300, _BOTTOM: 240}))
RESULT_WITHOUT_SCAN = Layout(7403, split("vertical", {FIBERS: 460, BULLSEYES: 300, _BOTTOM: 240}))
INPUTS = Layout(7404, split("horizontal", {SCAN: 550, ANATOMY: 450}))
LAYOUTS = (PATCH_RESULT, RESULT, RESULT_WITHOUT_SCAN, INPUTS)


def has_views() -> bool:
    """False when Slicer runs without its main window."""
    return slicer.app.layoutManager() is not None


def is_result_layout() -> bool:
    numbers = [layout.number for layout in (PATCH_RESULT, RESULT, RESULT_WITHOUT_SCAN)]
    return has_views() and slicer.app.layoutManager().layout in numbers


def keep_out_of_results(node: Any, views: Iterable[View] = (FIBERS, IMAGE, BULLSEYES, AICC)) -> None:
    """Confine an input's node to the other views, where it hides no fiber."""
    taken = [view.node for view in views]
    others = [view for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if view not in taken]
    for display in map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes())):
        shown = [view.GetID() for view in others if display.IsDisplayableInView(view.GetID())]
        if shown:
            display.SetViewNodeIDs(shown)


def clear_view(view: View) -> Any:
    """Make a 3D view as blank as a page. Returns its node."""
    node = view.node
    with slicer.util.NodeModify(node):
        node.SetBackgroundColor(1, 1, 1)
        node.SetBackgroundColor2(1, 1, 1)
        node.SetBoxVisible(False)
        node.SetAxisLabelsVisible(False)
        node.SetOrientationMarkerType(node.OrientationMarkerTypeNone)
        node.SetRulerType(node.RulerTypeNone)
        node.SetRenderMode(node.Orthographic)
    return node


def frame_points(view: View, points: np.ndarray, towards: np.ndarray, up: np.ndarray, *, legend: bool = True) -> None:
    """Aim a 3D view so that points (n, 3) fill it, beside the legend. `towards` points at the viewer."""
    right = np.cross(up, towards)
    axes = np.array([right, np.cross(towards, right), towards], float)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    width, height = view_size(view.node)
    aspect, kept = width / height, legend * LEGEND_WIDTH / width
    scale = 0.53 * max(high[1] - low[1], (high[0] - low[0]) / (aspect * (1 - kept)))
    focus = (low + high) / 2 @ axes + kept * aspect * scale * axes[0]
    view.node.SetFieldOfView(scale)
    camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(view.node)
    with slicer.util.NodeModify(camera):
        camera.SetFocalPoint(focus)
        camera.SetPosition(focus + 8 * scale * axes[2])
        camera.SetViewUp(axes[1])
        camera.SetParallelScale(scale)
    camera.ResetClippingRange()


def composite_of(view: View) -> Any:
    """The node that says which volumes a slice view shows."""
    return slicer.app.layoutManager().sliceWidget(view.tag).sliceLogic().GetSliceCompositeNode()


def show_volume(view: View, volume: Any, axes: np.ndarray, centre: np.ndarray, span: float | None) -> None:
    """Put a volume in a slice view, on the plane through `centre` with these rows: right, up, towards the viewer.

    span: mm to fit in the view, or None to keep the user's zoom.
    """
    composite = composite_of(view)
    with slicer.util.NodeModify(composite):
        composite.SetDoPropagateVolumeSelection(False)
        composite.SetBackgroundVolumeID(volume.GetID())
        composite.SetForegroundVolumeID(None)
    node = view.node
    pose = np.eye(4)
    pose[:3] = np.column_stack([*axes, centre])
    slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), pose)
    if span is not None:
        size = np.maximum(node.GetDimensions()[:2], 1)
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(*(span * size / size.min()), node.GetFieldOfView()[2])
    node.UpdateMatrices()
