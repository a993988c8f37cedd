"""The extension's layouts, their views and their cameras."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

LEGEND_WIDTH = 104
"""The logical pixels at a view's right that are kept free for a legend."""

_PREFIX = "CardiacFiber"
_NUMBERS = range(7400, 7500)  # of the layouts
_users_layout = [slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView]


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

    @property
    def widget(self) -> Any:
        return slicer.app.layoutManager().viewWidget(self.node)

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
        return current() == self.number

    @property
    def views(self) -> list[View]:
        found = re.findall(r'class="(\w+)" singletontag="(\w+)"><property[^>]*>([^<]*)', self.description)
        return [View(tag, kind, label) for kind, tag, label in found]

    def show(self) -> None:
        """Give the window to this layout, and take all models, segmentations and markups out of its views.

        A node shows in every view unless it is told otherwise, and so would another patient's on this one's images.
        """
        self.register()
        if not self.is_shown:
            _users_layout[0] = users_layout()
            slicer.app.layoutManager().setLayout(self.number)
            slicer.app.processEvents()  # lets the views take their size, to which the cameras are fitted
        for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
            if not (node.IsA("vtkMRMLVolumeNode") or node.GetHideFromEditors()) and node.GetDisplayVisibility():
                keep_out(node, [view.node for view in self.views])


FIBERS = View("CardiacFiber3D", "vtkMRMLViewNode", "3D")
IMAGE = View("CardiacFiberImage", "vtkMRMLSliceNode", "DWI")
BULLSEYES = View("CardiacFiberSegments", "vtkMRMLSliceNode", "AHA")
AICC = View("CardiacFiberPatches", "vtkMRMLSliceNode", "AICc")
MAPS = tuple(View(f"CardiacFiber{label}", "vtkMRMLSliceNode", label) for label in ("MD", "FA", "HA", "E2A"))
PLOT = View("CardiacFiberPlot", "vtkMRMLPlotViewNode", "P")
TABLE = View("CardiacFiberTable", "vtkMRMLTableViewNode", "T")
SCAN = View("CardiacFiberScan", "vtkMRMLSliceNode", "Scan")
ANATOMY = View("CardiacFiberAnatomy", "vtkMRMLViewNode", "3D")
LONG_AXIS = tuple(View(f"CardiacFiberLongAxis{number}", "vtkMRMLSliceNode", f"LA{number}") for number in (1, 2))
RESULT_VIEWS = (FIBERS, IMAGE, BULLSEYES, AICC, *MAPS, PLOT, TABLE)

_TOP = split("horizontal", {FIBERS: 620, IMAGE: 380})
_BOTTOM = split("horizontal", {PLOT: 280, TABLE: 720})
_MAPS = split("horizontal", dict.fromkeys(MAPS, 250))
PATCH_RESULT = Layout(
    7401, split("vertical", {_TOP: 460, split("horizontal", {BULLSEYES: 680, AICC: 320}): 300, _BOTTOM: 240})
)
RESULT = Layout(7402, split("vertical", {_TOP: 460, BULLSEYES: 300, _BOTTOM: 240}))
RESULT_WITHOUT_SCAN = Layout(7403, split("vertical", {FIBERS: 460, BULLSEYES: 300, _BOTTOM: 240}))
_BESIDE_SCAN = split("vertical", {ANATOMY: 500, split("horizontal", dict.fromkeys(LONG_AXIS, 500)): 500})
INPUTS = Layout(7404, split("horizontal", {SCAN: 500, _BESIDE_SCAN: 500}))
MAP_RESULT = Layout(
    7405, split("vertical", {_MAPS: 300, split("horizontal", {FIBERS: 320, BULLSEYES: 680}): 350, _BOTTOM: 350})
)
PAINTING = Layout(7406, split("horizontal", {SCAN: 1000}))
RESULT_LAYOUTS = (MAP_RESULT, PATCH_RESULT, RESULT, RESULT_WITHOUT_SCAN)
LAYOUTS = (*RESULT_LAYOUTS, INPUTS, PAINTING)


def tidy_slice_view(widget: Any) -> None:
    """If a slice view is ours, hide its offset in millimetres and Slicer's corner text, which names nodes.

    Call it as the view is made: four views with their offsets push the main window beyond a laptop's screen.
    """
    if widget.mrmlSliceNode() not in _standard_views():
        slider = widget.sliceController().sliceOffsetSlider()
        slider.spinBoxVisible, slider.minimumWidth = False, 30
        widget.sliceView().cornerAnnotation().SetVisibility(False)


def has_views() -> bool:
    """Whether Slicer runs with its main window."""
    return slicer.app.layoutManager() is not None


def current() -> int:
    """Return the number of the layout that is shown; 0 without a main window."""
    return slicer.app.layoutManager().layout if has_views() else 0


def is_ours(number: int) -> bool:
    return number in _NUMBERS


def users_layout() -> int:
    """Return the number of the last layout that was not the extension's."""
    return _users_layout[0] if is_ours(current()) else current()


def restore_users_layout() -> None:
    if is_ours(current()):
        slicer.app.layoutManager().setLayout(users_layout())


def standard_3d_views() -> list[Any]:
    """Return the nodes of the 3D views in Slicer's own layouts."""
    return [view for view in _standard_views() if view.IsA("vtkMRMLViewNode")]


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


def canvas_of(view: Any) -> Any:
    """Return the widget in which the node of a 3D view or a slice view is drawn."""
    widget = slicer.app.layoutManager().viewWidget(view)
    return widget.sliceView() if view.IsA("vtkMRMLSliceNode") else widget.threeDView()


def view_size(view: Any) -> tuple[int, int]:
    """Return the width and height in logical pixels of a 3D view's or a slice view's node."""
    canvas = canvas_of(view)
    return max(canvas.width, LEGEND_WIDTH + 20), max(canvas.height, LEGEND_WIDTH)


def pixel_ratio(view: Any) -> float:
    """Return the screen's pixels per logical pixel, such as 2 at a scaling of 200 %. VTK counts the screen's."""
    return canvas_of(view).devicePixelRatioF()


def line_of_sight(point: np.ndarray) -> np.ndarray | None:
    """Return the unit direction (3,) in which a 3D view looks at a point under its mouse; None if no view does."""
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode") if has_views() else ():
        if not view.IsMappedInLayout():
            continue
        interactor = canvas_of(view).interactor()
        renderer = interactor.GetRenderWindow().GetRenderers().GetFirstRenderer()
        renderer.SetWorldPoint(*point, 1)
        renderer.WorldToDisplay()
        if np.allclose(renderer.GetDisplayPoint()[:2], interactor.GetEventPosition(), rtol=0, atol=1.5):
            camera = renderer.GetActiveCamera()
            sight = np.subtract(
                camera.GetFocalPoint() if camera.GetParallelProjection() else point, camera.GetPosition()
            )
            return sight / np.linalg.norm(sight)
    return None


def keep_out(node: Any, views: Iterable[Any]) -> None:
    """Confine a node to the views other than those of these view nodes."""
    taken = list(views)
    others = [view for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if view not in taken]
    for display in filter(None, map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))):
        if any(display.IsDisplayableInView(view.GetID()) for view in taken):
            if shown := [view.GetID() for view in others if display.IsDisplayableInView(view.GetID())]:
                display.SetViewNodeIDs(shown)
            else:
                display.SetVisibility(False)


def show_in(node: Any, views: Iterable[Any]) -> None:
    """Show a node in the views of these view nodes, in Slicer's own where it was, and in no other of ours."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    standard = [view for view in _standard_views() if display.IsDisplayableInView(view.GetID())]
    with slicer.util.NodeModify(display):
        display.SetViewNodeIDs([view.GetID() for view in dict.fromkeys([*standard, *views]) if view is not None])
        display.SetVisibility(True)


def _standard_views() -> list[Any]:
    views = slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")
    return [view for view in views if not (view.GetSingletonTag() or "").startswith(_PREFIX)]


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
