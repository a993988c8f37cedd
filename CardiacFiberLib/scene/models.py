"""Model nodes in one view each, plain or coloured by a quantity, with a legend."""

import textwrap
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkFiltersCore import vtkAssignAttribute

from ..measures.quantities import Quantity
from .nodes import NodeGroup

Colour = tuple[float, float, float]

INK: Colour = (0.13, 0.14, 0.16)
LEGEND_WIDTH = 104
"""The pixels at a view's right that are kept free for a legend."""

_FONT = 13  # pixels

# VTK's own font has Latin-1 only, and its text renderer takes "|" for the edge of a table's column.
_SPELLED = {"−": "-", "⁻³": "^-3", " φ": "", "|E2A|": "Absolute E2A", "Δ": "delta "}


def spelled(text: str) -> str:
    """Text in the characters that a view can draw."""
    for symbol, letters in _SPELLED.items():
        text = text.replace(symbol, letters)
    return text


def colours_of(quantity: Quantity, values: np.ndarray) -> np.ndarray:
    """(n, 3) red, green and blue from 0 to 1."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in quantity.colours]) / 255
    places = np.linspace(*quantity.range, len(stops))
    return np.column_stack([np.interp(values, places, channel) for channel in stops.T])


def show_model(group: NodeGroup, role: str, data: Any, view: Any, colour: Colour = INK, *, lit: bool = True) -> Any:
    """Show geometry in one view only. Returns its display node."""
    model = group.node(role, "vtkMRMLModelNode")
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    in_slice = bool(view.IsA("vtkMRMLSliceNode"))
    display.SetScalarVisibility(False)
    model.SetAndObserveMesh(data)
    model.SetSelectable(False)
    with slicer.util.NodeModify(display):
        display.SetViewNodeIDs([view.GetID()])
        display.SetVisibility(True)
        display.SetVisibility2D(in_slice)
        display.SetVisibility3D(not in_slice)
        # Lines are mere dots where a slice cuts them.
        display.SetSliceDisplayModeToProjection()
        display.SetSliceIntersectionThickness(2)
        display.SetColor(colour)
        display.SetBackfaceCulling(False)
        display.SetBackfaceColorHSVOffset(0, 0, 0)
        display.SetLighting(lit)
        display.SetAmbient(0.3 if lit else 0.0)
        display.SetDiffuse(0.75 if lit else 1.0)
        display.SetSpecular(0.12 if lit else 0.0)
        display.SetPower(25)
    return display


def show_coloured(
    group: NodeGroup, role: str, data: Any, view: Any, quantity: Quantity, *, lit: bool = True, legend: bool = True
) -> None:
    """Show geometry coloured by its active point or cell scalars, which must hold no NaN."""
    display = show_model(group, role, data, view, lit=lit)
    palette = group.node(f"{role} colours", "vtkMRMLProceduralColorNode")
    function = palette.GetColorTransferFunction()
    with slicer.util.NodeModify(palette):
        palette.SetType(slicer.vtkMRMLColorNode.User)
        function.RemoveAllPoints()
        places = np.linspace(*quantity.range, len(quantity.colours))
        for place, colour in zip(places, colours_of(quantity, places), strict=True):
            function.AddRGBPoint(place, *colour)
    on_cells = data.GetCellData().GetScalars() is not None
    scalars = (data.GetCellData() if on_cells else data.GetPointData()).GetScalars()
    with slicer.util.NodeModify(display):
        display.SetAndObserveColorNodeID(palette.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(*quantity.range)
        if scalars is not None:
            place = vtkAssignAttribute.CELL_DATA if on_cells else vtkAssignAttribute.POINT_DATA
            display.SetActiveScalar(scalars.GetName(), place)
        display.SetScalarVisibility(scalars is not None)
    if legend:
        _show_legend(group.find(role), view, quantity)


def view_size(view: Any) -> tuple[int, int]:
    """The width and height in pixels of a 3D view's node."""
    widget = slicer.app.layoutManager().viewWidget(view).threeDView()
    return max(widget.width, 2 * LEGEND_WIDTH), max(widget.height, LEGEND_WIDTH)


def _show_legend(model: Any, view: Any, quantity: Quantity) -> None:
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
    span, (width, height) = quantity.range[1] - quantity.range[0], view_size(view)
    title = textwrap.wrap(spelled(quantity.label), 14, break_long_words=False, break_on_hyphens=False)
    # Slicer scales the text until the labels fill the legend's width, so that width sets the font.
    letters = max(len(quantity.text(end)) for end in quantity.range)
    with slicer.util.NodeModify(legend):
        legend.SetViewNodeIDs([view.GetID()])
        legend.SetVisibility(True)
        legend.SetTitleText("\n".join([*title, " "]))
        legend.SetLabelFormat(f"%.{quantity.decimals}f")
        legend.SetNumberOfLabels(7 if span % 3 == 0 else 4 if span % 1.5 == 0 else 5)
        legend.SetSize((0.6 * _FONT * letters + 2) / 0.8 / width, min(0.72, 320 / height))
        legend.SetPosition(1 - 8 / width, 0.25)  # low, since the title may rise past the legend's top
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetColor(INK)
            text.SetFontSize(_FONT)
            text.BoldOff()
            text.ItalicOff()
            text.ShadowOff()
