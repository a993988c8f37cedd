"""Slice views: their volumes, plane and caption, and going through a scan's slices with the wheel, keys and slider.

Slicer steps through the planes of one evenly spaced volume, but a cardiac scan's slices can have uneven gaps, and each
lies where its own breath put it. So the volume that is shown has a plane for each slice, of which only the present one
is filled and truly placed. When the user steps to another plane, that slice is drawn in its own place.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkRenderingCore import vtkTextActor

from ..nodes import NodeGroup, display_of
from .layout import View, has_views

_CAPTION_FONT = 13  # logical pixels

_followed: dict[str, list[tuple[Any, int]]] = {}
_is_answering = [False]
_captions: dict[str, Any] = {}

_WINDOW = "CardiacFiber.Window"
_ANTERIOR_SUPERIOR = np.array([0.0, 1.0, 1.0])
_TO_BASE = np.array([0.6, -0.6, 0.5])  # in a usual chest, so that a short axis is seen from the apex


def composite_of(view: View) -> Any:
    """Return the node that says which volumes a slice view shows."""
    return view.widget.sliceLogic().GetSliceCompositeNode()


def show_volumes(view: View, volume: Any, overlay: Any = None, labels: Any = None, *, slider: bool = False) -> None:
    """Give a slice view these layers; None leaves one empty. slider: whether it has slices to go through."""
    composite = composite_of(view)
    with slicer.util.NodeModify(composite):
        composite.SetDoPropagateVolumeSelection(False)
        composite.SetBackgroundVolumeID(volume and volume.GetID())
        composite.SetForegroundVolumeID(overlay and overlay.GetID())
        composite.SetLabelVolumeID(labels and labels.GetID())
        composite.SetForegroundOpacity(1.0)
    view.widget.sliceController().sliceOffsetSlider().visible = slider


def aim(view: View, axes: np.ndarray, centre: np.ndarray, span: float | None) -> None:
    """Put a slice view on the plane through `centre` with these rows: right, up, towards the viewer.

    span: mm to fit in the view, or None to keep the user's zoom.
    """
    node, pose = view.node, np.eye(4)
    pose[:3] = np.column_stack([*axes, centre])
    slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), pose)
    # Slicer logs an error for each view of an opened scene whose orientation has no name.
    node.AddSliceOrientationPreset("Heart", slicer.util.vtkMatrixFromArray(pose[:3, :3]))
    if span is not None:
        zoom(view, span, (0, 0, 0))
    node.UpdateMatrices()


def zoom(view: View, span: float, pan: Iterable[float]) -> None:
    """Fit `span` mm in a slice view, whose middle lies `pan` (3,) mm from the centre that it was aimed at."""
    node = view.node
    size = np.maximum(node.GetDimensions()[:2], 1)
    node.SetXYZOrigin(*pan)
    node.SetFieldOfView(*(span * size / size.min()), node.GetFieldOfView()[2])


def caption(view: View, text: str) -> None:
    """Write in the top left corner of a slice view."""
    if view.tag not in _captions:
        actor = _captions[view.tag] = vtkTextActor()
        actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
        actor.SetPosition(0.02, 0.98)
        actor.GetTextProperty().SetVerticalJustificationToTop()
        actor.GetTextProperty().SetFontSize(_CAPTION_FONT)
        actor.GetTextProperty().SetBackgroundOpacity(0.6)
    actor, canvas = _captions[view.tag], view.widget.sliceView()
    actor.SetInput(text)
    canvas.interactor().GetRenderWindow().GetRenderers().GetFirstRenderer().AddViewProp(actor)


def follow(view: View, changed: Callable[[], Any] | None = None, clicked: Callable[[Any], Any] | None = None) -> None:
    """Watch a slice view, in place of whatever watched it before.

    changed: called when the view is moved, zoomed or resized, but not for what a `changed` does.
    clicked: called with the view's interactor on a left click.
    """
    for subject, tag in _followed.pop(view.tag, []):
        subject.RemoveObserver(tag)
    observers = _followed.setdefault(view.tag, [])

    def modified(*_: Any) -> None:
        if changed and not _is_answering[0] and not slicer.mrmlScene.IsBatchProcessing():
            _is_answering[0] = True
            try:
                changed()
            finally:
                _is_answering[0] = False

    if changed:
        observers.append((view.node, view.node.AddObserver(vtkCommand.ModifiedEvent, modified)))
    if clicked:
        interactor = view.widget.sliceView().interactor()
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
            show_volumes(view, None)
            caption(view, "")
        elif view.kind == "vtkMRMLPlotViewNode":
            view.node.SetPlotChartNodeID(None)
        elif view.kind == "vtkMRMLTableViewNode":
            view.node.SetTableNodeID(None)


class SliceStack:
    """The order of slices along their normal.

    affines: by slice number, (4, 4) from (column, row, 0, 1) to RAS mm, with the unit normal as the third column.
    thickness: in mm, the step where the slices have no spacing.
    """

    def __init__(self, affines: Mapping[int, np.ndarray], thickness: float) -> None:
        self.normal = next(iter(affines.values()))[:3, 2]
        heights = {number: float(affine[:3, 3] @ self.normal) for number, affine in affines.items()}
        self.numbers = sorted(heights, key=heights.__getitem__)
        gaps = np.diff(sorted(heights.values()))
        self.step = max(float(np.median(gaps)) if len(gaps) else 0.0, thickness)

    def fill(
        self, group: NodeGroup, role: str, number: int, pixels: np.ndarray, affine: np.ndarray, blank: float = 0.0
    ) -> Any:
        """Return the group's volume of this role, with one slice's pixels (rows, columns), and `blank` elsewhere."""
        place, pose = self.numbers.index(number), affine.copy()
        pose[:3, 2] *= self.step if affine[:3, 2] @ self.normal >= 0 else -self.step
        pose[:3, 3] -= place * pose[:3, 2]
        voxels = np.full((len(self.numbers), *pixels.shape), blank, np.float32)
        voxels[place] = pixels
        volume = group.node(role, "vtkMRMLScalarVolumeNode")
        display_of(volume).SetAutoWindowLevel(False)
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(pose))
        slicer.util.updateVolumeFromArray(volume, voxels)
        return volume

    def browse(
        self,
        views: Sequence[View],
        volume: Any,
        number: int,
        show: Callable[[int], Any],
        resized: Callable[[], Any] = lambda: None,
    ) -> None:
        """Zoom and pan the views together, and call `show` with the number of a slice that the user scrolls to."""
        sizes = {view: view.node.GetDimensions() for view in views}

        def moved(view: View) -> None:
            node = view.node
            if not volume.GetScene() or composite_of(view).GetBackgroundVolumeID() != volume.GetID():
                return
            origin = slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())[:, 3]
            place = np.linalg.solve(matrix_of(volume.GetIJKToRASMatrix), origin)[2]
            if abs(place - self.numbers.index(number)) > 0.01:
                show(self.numbers[int(np.clip(round(place), 0, len(self.numbers) - 1))])
            elif node.GetDimensions() != sizes[view]:
                sizes[view] = node.GetDimensions()
                resized()
            else:
                for other in set(views) - {view}:
                    zoom(other, min(node.GetFieldOfView()[:2]), node.GetXYZOrigin())

        for view in views:
            follow(view, partial(moved, view))


def set_window(volume: Any, low: float, high: float, *, reset: bool) -> None:
    """Set a volume's range of brightness or colour. One that the user has set stays, unless `reset` is given."""
    display = volume.GetDisplayNode()

    def window() -> str:
        return f"{display.GetWindow():.6g} {display.GetLevel():.6g}"

    if reset or display.GetAttribute(_WINDOW) in (None, window()):
        display.SetWindowLevelMinMax(low, max(high, low + 1e-6))
        display.SetAttribute(_WINDOW, window())


def matrix_of(getter: Any) -> np.ndarray:
    """Return (4, 4) from a method that fills in a VTK matrix."""
    matrix = vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def upright_axes(scanned: np.ndarray, placed: np.ndarray | None = None) -> np.ndarray:
    """Return rows right, up and towards the viewer, along the axes of an image: anterior up, and seen from the apex.

    scanned: (4, 4) the image's affine in the scanner, which alone decides, so that all views of a slice agree.
    placed: its affine where it is shown, if it has been moved.
    """
    scanned, placed = (affine[:3, :3].T for affine in (scanned, scanned if placed is None else placed))
    upward = scanned[:2] @ _ANTERIOR_SUPERIOR / np.linalg.norm(scanned[:2], axis=1)
    side = int(np.argmax(np.abs(upward)))
    top = np.copysign(1, upward[side]) * placed[side] / np.linalg.norm(placed[side])
    towards = -placed[2] if scanned[2] @ _TO_BASE > 0 else placed[2]
    return np.array([np.cross(top, towards), top, towards])
