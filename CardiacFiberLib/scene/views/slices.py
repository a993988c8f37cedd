"""Slice views: their volumes, their plane and their caption, and watching what the user does in them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkRenderingCore import vtkTextActor

from .layout import View, has_views

_CAPTION_FONT = 13  # logical pixels

_followed: dict[str, list[tuple[Any, int]]] = {}
_is_answering = [False]
_captions: dict[str, Any] = {}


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
