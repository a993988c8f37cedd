"""The extension's layouts, their views and their cameras."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand

LEGEND_WIDTH = 104
"""The pixels at a view's right that are kept free for a legend."""

_PREFIX = "CardiacFiber"
_followed: dict[str, list[tuple[Any, int]]] = {}


@dataclass(frozen=True)
class View:
    """One view of a layout. kind: the MRML class of its node. label: the letters on its title bar."""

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
    """Write the XML of views or further splits, "horizontal" or "vertical", each with its share of about 1000."""
    items = "".join(f'<item splitSize="{size}">{part}</item>' for part, size in parts.items())
    return f'<layout type="{direction}" split="true">{items}</layout>'


@dataclass(frozen=True)
class Layout:
    """An arrangement of views. number: Slicer's id for it, which saved scenes keep."""

    number: int
    description: str

    def register(self) -> None:
        """Call this at start-up: a saved scene names its layout, but does not describe it."""
        if has_views():
            node = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
            if not node.IsLayoutDescription(self.number):
                node.AddLayoutDescription(self.number, self.description)

    @property
    def is_shown(self) -> bool:
        return has_views() and slicer.app.layoutManager().layout == self.number

    def show(self) -> None:
        self.register()
        if not self.is_shown:
            slicer.app.layoutManager().setLayout(self.number)
            slicer.app.processEvents()  # lets the views take their size, to which the cameras are fitted


FIBERS = View("CardiacFiber3D", "vtkMRMLViewNode", "3D")
IMAGE = View("CardiacFiberImage", "vtkMRMLSliceNode", "DWI")
BULLSEYES = View("CardiacFiberSegments", "vtkMRMLSliceNode", "AHA")
AICC = View("CardiacFiberPatches", "vtkMRMLSliceNode", "AICc")
MAPS = tuple(View(f"CardiacFiber{label}", "vtkMRMLSliceNode", label) for label in ("MD", "FA", "HA", "E2A"))
PLOT = View("CardiacFiberPlot", "vtkMRMLPlotViewNode", "P")
TABLE = View("CardiacFiberTable", "vtkMRMLTableViewNode", "T")
SCAN = View("CardiacFiberScan", "vtkMRMLSliceNode", "Scan")
ANATOMY = View("CardiacFiberAnatomy", "vtkMRMLViewNode", "3D")
RESULT_VIEWS = (FIBERS, IMAGE, BULLSEYES, AICC, *MAPS, PLOT, TABLE)

_TOP = split("horizontal", {FIBERS: 620, IMAGE: 380})
_BOTTOM = split("horizontal", {PLOT: 340, TABLE: 660})
_MAPS = split("horizontal", dict.fromkeys(MAPS, 250))
PATCH_RESULT = Layout(
    7401, split("vertical", {_TOP: 460, split("horizontal", {BULLSEYES: 680, AICC: 320}): 300, _BOTTOM: 240})
)
RESULT = Layout(7402, split("vertical", {_TOP: 460, BULLSEYES: 300, _BOTTOM: 240}))
RESULT_WITHOUT_SCAN = Layout(7403, split("vertical", {FIBERS: 460, BULLSEYES: 300, _BOTTOM: 240}))
INPUTS = Layout(7404, split("horizontal", {SCAN: 600, ANATOMY: 400}))
MAP_RESULT = Layout(
    7405, split("vertical", {_MAPS: 340, split("horizontal", {FIBERS: 340, BULLSEYES: 660}): 400, _BOTTOM: 260})
)
RESULT_LAYOUTS = (MAP_RESULT, PATCH_RESULT, RESULT, RESULT_WITHOUT_SCAN)
LAYOUTS = (*RESULT_LAYOUTS, INPUTS)


def has_views() -> bool:
    """Whether Slicer runs with its main window."""
    return slicer.app.layoutManager() is not None


def is_result_layout() -> bool:
    return any(layout.is_shown for layout in RESULT_LAYOUTS)


def standard_3d_views() -> list[Any]:
    """Return the nodes of the 3D views in Slicer's own layouts."""
    views = slicer.util.getNodesByClass("vtkMRMLViewNode")
    return [view for view in views if not (view.GetSingletonTag() or "").startswith(_PREFIX)]


def centre_standard_views(points: np.ndarray) -> None:
    """Move the camera of each standard 3D view that does not look at points (n, 3) yet. It keeps its direction."""
    low, high = points.min(axis=0), points.max(axis=0)
    for view in standard_3d_views():
        camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(view)
        if camera is not None and not np.all((low < camera.GetFocalPoint()) & (high > camera.GetFocalPoint())):
            with slicer.util.NodeModify(camera):
                camera.SetPosition((low + high) / 2 + np.subtract(camera.GetPosition(), camera.GetFocalPoint()))
                camera.SetFocalPoint((low + high) / 2)
            camera.ResetClippingRange()


def view_size(view: Any) -> tuple[int, int]:
    """Return the width and height in pixels of a 3D view's or a slice view's node."""
    if view.IsA("vtkMRMLSliceNode"):
        width, height = view.GetDimensions()[:2]
    else:
        widget = slicer.app.layoutManager().viewWidget(view).threeDView()
        width, height = widget.width, widget.height
    return max(width, 2 * LEGEND_WIDTH), max(height, LEGEND_WIDTH)


def follow(view: View, changed: Callable[[], Any] | None = None, clicked: Callable[[Any], Any] | None = None) -> None:
    """Watch a slice view, in place of whatever watched it before.

    changed: called when the view is moved, zoomed or resized, but not by `changed` itself.
    clicked: called with the view's interactor on a left click.
    """
    for subject, tag in _followed.pop(view.tag, []):
        subject.RemoveObserver(tag)
    observers, is_busy = _followed.setdefault(view.tag, []), [False]

    def modified(*_: Any) -> None:
        if changed and not is_busy[0] and not slicer.mrmlScene.IsBatchProcessing():
            is_busy[0] = True
            try:
                changed()
            finally:
                is_busy[0] = False

    if changed:
        observers.append((view.node, view.node.AddObserver(vtkCommand.ModifiedEvent, modified)))
    if clicked:
        interactor = slicer.app.layoutManager().sliceWidget(view.tag).sliceView().interactor()
        # Ahead of Slicer's own observer, which lets no later one see the click.
        tag = interactor.AddObserver(vtkCommand.LeftButtonPressEvent, lambda *_: clicked(interactor), 1.0)
        observers.append((interactor, tag))


def empty_views(views: Iterable[View]) -> None:
    """Take the images, plots and tables out of these views."""
    for view in views:
        if not has_views() or view.node is None:
            continue
        if view.kind == "vtkMRMLSliceNode":
            follow(view)
            composite_of(view).SetBackgroundVolumeID(None)
            composite_of(view).SetForegroundVolumeID(None)
        elif view.kind == "vtkMRMLPlotViewNode":
            view.node.SetPlotChartNodeID(None)
        elif view.kind == "vtkMRMLTableViewNode":
            view.node.SetTableNodeID(None)


def keep_out_of_results(node: Any, views: Iterable[View] = RESULT_VIEWS) -> None:
    """Confine an input's node to the other views, where it hides no fiber."""
    taken = [view.node for view in views]
    others = [view for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if view not in taken]
    for display in map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes())):
        shown = [view.GetID() for view in others if display.IsDisplayableInView(view.GetID())]
        if shown:
            display.SetViewNodeIDs(shown)


def show_also_in(node: Any, views: Iterable[View]) -> None:
    """Add views to those of a node that `keep_out_of_results` has confined."""
    for view in views:
        if view.node is not None:
            node.GetDisplayNode().AddViewNodeID(view.node.GetID())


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
    aspect, kept = width / height, LEGEND_WIDTH / width if legend else 0.0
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
    """Return the node that says which volumes a slice view shows."""
    return slicer.app.layoutManager().sliceWidget(view.tag).sliceLogic().GetSliceCompositeNode()


def show_volume(
    view: View, volume: Any, axes: np.ndarray, centre: np.ndarray, span: float | None, overlay: Any = None
) -> None:
    """Put a volume in a slice view, on the plane through `centre` with these rows: right, up, towards the viewer.

    span: mm to fit in the view, or None to keep the user's zoom. overlay: a volume to show over it.
    """
    composite = composite_of(view)
    with slicer.util.NodeModify(composite):
        composite.SetDoPropagateVolumeSelection(False)
        composite.SetBackgroundVolumeID(volume.GetID())
        composite.SetForegroundVolumeID(overlay and overlay.GetID())
        composite.SetForegroundOpacity(1.0)
    node = view.node
    pose = np.eye(4)
    pose[:3] = np.column_stack([*axes, centre])
    slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), pose)
    if span is not None:
        size = np.maximum(node.GetDimensions()[:2], 1)
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(*(span * size / size.min()), node.GetFieldOfView()[2])
    node.UpdateMatrices()
