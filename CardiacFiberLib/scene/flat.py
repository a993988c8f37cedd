"""Flat, labelled figures in a 3D view, since Slicer's plots have no heat map and no polar axes."""

from typing import Any

import numpy as np
import slicer

from ..measures.quantities import Quantity
from . import polydata
from .layout import View, clear_view, frame_points
from .models import INK, colours_of, show_coloured, show_model, spelled
from .nodes import NodeGroup

# A node without a list of views shows in all of them. Far from any patient, a figure stays clear of such nodes.
_ORIGIN = np.array([4000.0, 0.0, 0.0])
_MILLIMETRES = 40.0
_MARK = "CardiacFiber.Labels"
_WHITE = (1.0, 1.0, 1.0)
_GREY = (0.88, 0.89, 0.9)


class Figure:
    """Collects cells, lines and labels in its own units, x to the right and y up, and shows them in a view."""

    def __init__(self, quantity: Quantity) -> None:
        self.quantity = quantity
        self._quads: list[np.ndarray] = [np.empty((0, 4, 2))]
        self._values: list[np.ndarray] = [np.empty(0)]
        self._lines: dict[bool, list[Any]] = {False: [], True: []}
        self._labels: list[tuple[str, np.ndarray, bool]] = []

    def fill(self, quads: np.ndarray, values: np.ndarray | float) -> None:
        """Quadrilaterals (n, 4, 2), coloured by their values; grey where those are NaN."""
        self._quads.append(np.asarray(quads, float))
        self._values.append(np.broadcast_to(values, len(quads)))

    def draw(self, curves: np.ndarray, joined: np.ndarray | None = None, *, white: bool = False) -> None:
        """Curves (n, steps, 2), broken where `joined` (n, steps - 1) is False."""
        self._lines[white].append(polydata.polylines(_placed(curves, 1 if white else 2), joined)[0])

    def write(self, text: str, x: float, y: float, over: float = np.nan) -> None:
        """A centred label, legible on the colour of the value `over`."""
        dark = np.isfinite(over) and colours_of(self.quantity, np.array([over]))[0] @ (0.3, 0.59, 0.11) < 0.5
        self._labels.append((spelled(text), np.array([x, y]), bool(dark)))

    def show(self, group: NodeGroup, role: str, view: View, bounds: tuple[float, float, float, float]) -> None:
        """bounds: left, right, bottom and top of what the view must hold."""
        node = clear_view(view)
        corners = _placed(np.reshape(bounds, (2, 2)).T, 0)
        # A label's point is drawn as a dot, which would spoil a digit. The points lie behind a page, and show through.
        node.SetMarkupsOcclusionEnabled(False)
        page = np.reshape(bounds, (2, 2))[(0, 1), [(0, 0), (1, 0), (1, 1), (0, 1)]]
        show_model(group, f"{role} page", _faces(page[None], -1), node, _WHITE, lit=False)
        quads, values = np.concatenate(self._quads), np.concatenate(self._values)
        known = np.isfinite(values)
        coloured = _faces(quads[known])
        polydata.set_scalars(coloured.GetCellData(), "value", values[known])
        show_coloured(group, role, coloured, node, self.quantity, lit=False)
        show_model(group, f"{role} blanks", _faces(quads[~known]), node, _GREY, lit=False)
        for white, name in ((True, "white lines"), (False, "lines")):
            lines = polydata.merged(*self._lines[white])
            display = show_model(group, f"{role} {name}", lines, node, _WHITE if white else INK, lit=False)
            display.SetLineWidth(1.5 if white else 2)
        self._show_labels(group.node(f"{role} labels", "vtkMRMLMarkupsFiducialNode"), node)
        frame_points(view, corners, np.array([0, 0, 1]), np.array([0, 1, 0]))

    def _show_labels(self, markups: Any, view: Any) -> None:
        markups.CreateDefaultDisplayNodes()
        display = markups.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetViewNodeIDs([view.GetID()])
            display.SetVisibility(True)
            display.SetGlyphType(display.Vertex2D)
            display.SetUseGlyphScale(False)
            display.SetGlyphSize(0.01)
            display.SetTextScale(2.4)
            display.SetPointLabelsVisibility(True)
            display.SetSelectedColor(INK)
            display.SetColor(_WHITE)
            _style_labels(display)
        with slicer.util.NodeModify(markups):
            markups.RemoveAllControlPoints()
            for text, place, light in self._labels:
                markups.SetNthControlPointSelected(markups.AddControlPoint(_placed(place, -20), text), not light)
            markups.SetLocked(True)
            markups.SetAttribute(_MARK, "yes")
            markups.SetSelectable(False)


def restore_labels() -> None:
    """Centre the figures' labels again, since a saved scene does not remember that."""
    for markups in slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"):
        if markups.GetAttribute(_MARK) and markups.GetDisplayNode():
            _style_labels(markups.GetDisplayNode())


def _style_labels(display: Any) -> None:
    text = display.GetTextProperty()
    text.SetJustificationToCentered()
    text.SetVerticalJustificationToCentered()
    text.BoldOff()
    text.ShadowOff()


def _placed(points: np.ndarray, layer: int) -> np.ndarray:
    points = np.asarray(points, float)
    return _ORIGIN + np.concatenate([_MILLIMETRES * points, np.full((*points.shape[:-1], 1), float(layer))], axis=-1)


def _faces(quads: np.ndarray, layer: int = 0) -> Any:
    return polydata.polygons(_placed(quads, layer).reshape(-1, 3), np.arange(4 * len(quads)).reshape(-1, 4))
