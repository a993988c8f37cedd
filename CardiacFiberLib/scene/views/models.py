"""Model nodes that show in chosen views only, plain or coloured by a quantity, and legends."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkFiltersCore import vtkAssignAttribute

from ...measures.quantities import Quantity
from ..nodes import NodeGroup, display_of
from .layout import canvas_of, view_size

Colour = tuple[float, float, float]

INK: Colour = (0.13, 0.14, 0.16)

_FONT, _ROOMY_HEIGHT = 13, 200  # logical pixels; a lower view has room for three labels only
_resize_observers: dict[str, tuple[Any, int]] = {}

# VTK's own font has Latin-1 only, and its text renderer takes "|" for the edge of a table's column.
_SPELLED = {"−": "-", "10⁻³ mm²/s": "µm²/ms", " φ": "", "|E2A|": "Absolute E2A", "Δ": "delta "}


def spelled(text: str) -> str:
    """Respell text in the characters that a view can draw."""
    for symbol, letters in _SPELLED.items():
        text = text.replace(symbol, letters)
    return text


def colours_of(quantity: Quantity, values: np.ndarray) -> np.ndarray:
    """Map values (n,) to (n, 3) red, green and blue from 0 to 1."""
    channels = _channels(quantity.colours)
    places = np.linspace(*quantity.range, len(quantity.colours))
    return np.array([np.interp(values, places, channel) for channel in channels]).T


@cache
def _channels(colours: tuple[str, ...]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).T / 255


def show_model(group: NodeGroup, role: str, data: Any, views: Sequence[Any], colour: Colour = INK) -> Any:
    """Show geometry in these views only, which are all 3D views or all slice views. Returns its display node."""
    model = group.node(role, "vtkMRMLModelNode")
    display = display_of(model)
    in_slice = bool(views[0].IsA("vtkMRMLSliceNode"))
    display.SetScalarVisibility(False)
    model.SetAndObserveMesh(data)
    model.SetSelectable(False)
    with slicer.util.NodeModify(display):
        display.SetViewNodeIDs([view.GetID() for view in views])
        display.SetVisibility(True)
        display.SetVisibility2D(in_slice)
        display.SetVisibility3D(not in_slice)
        # Lines are mere dots where a slice cuts them.
        display.SetSliceDisplayModeToProjection()
        display.SetSliceIntersectionThickness(2)
        display.SetColor(colour)
        display.SetBackfaceCulling(False)
        display.SetBackfaceColorHSVOffset(0, 0, 0)
        display.SetAmbient(0.3)
        display.SetDiffuse(0.75)
        display.SetSpecular(0.12)
        display.SetPower(25)
    return display


def palette_of(group: NodeGroup, role: str, quantity: Quantity) -> Any:
    """Return the colour node of a role, set to a quantity's colours."""
    palette = group.node(f"{role} colours", "vtkMRMLProceduralColorNode")
    function = palette.GetColorTransferFunction()
    with slicer.util.NodeModify(palette):
        palette.SetType(slicer.vtkMRMLColorNode.User)
        function.RemoveAllPoints()
        places = np.linspace(*quantity.range, len(quantity.colours))
        for place, colour in zip(places, colours_of(quantity, places), strict=True):
            function.AddRGBPoint(place, *colour)
    return palette


def show_coloured(group: NodeGroup, role: str, data: Any, views: Sequence[Any], quantity: Quantity) -> None:
    """Show geometry coloured by its active point or cell scalars, which must hold no NaN."""
    display, palette = show_model(group, role, data, views), palette_of(group, role, quantity)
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


def legend_ticks(quantity: Quantity) -> int:
    """Return how many labels divide a quantity's range at round numbers."""
    span = quantity.range[1] - quantity.range[0]
    if span % 3 == 0:
        return 7
    return 4 if span % 1.5 == 0 else 5


def show_legend(node: Any, view: Any, quantity: Quantity, ink: Colour = INK) -> None:
    """Show the colours of a model or a volume at the right of a view, and keep their size when it is resized."""
    legend = _legend_in(view, node)
    title = textwrap.wrap(
        spelled(quantity.label), 12 if ink == INK else 7, break_long_words=False, break_on_hyphens=False
    )
    padding = 0 if ink == INK else 4  # of the dark ground that light text needs on bright fat
    letters = max(len(quantity.text(end)) for end in quantity.range)

    def fit_view(*_: Any) -> None:
        if not legend.GetScene():
            return
        width, height = view_size(view)
        with slicer.util.NodeModify(legend):
            # Slicer scales the text until the labels fill the legend's width, so that width sets the font.
            legend.SetSize((0.5 * _FONT * letters + padding - 3) / 0.8 / width, min(0.72, 320 / height))
            legend.SetPosition(1 - 8 / width, 0.25)  # low, since the title may rise past the legend's top
            legend.SetNumberOfLabels(legend_ticks(quantity) if height > _ROOMY_HEIGHT else 3)
            legend.Modified()  # a legend does not notice that code has given its slice view another volume

    with slicer.util.NodeModify(legend):
        legend.SetVisibility(True)
        legend.SetTitleText("\n".join([*title, " "]))
        legend.SetLabelFormat(f"%.{quantity.decimals}f")
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetColor(ink)
            text.SetBackgroundOpacity(0.6 if padding else 0.0)
            text.SetFontFamilyToArial()
            text.BoldOff()
            text.ItalicOff()
            text.ShadowOff()
        if padding:  # the title can reach the wall, whose colours a dark ground would falsify
            legend.GetTitleTextProperty().SetBackgroundOpacity(0.0)
            legend.GetTitleTextProperty().ShadowOn()
        fit_view()
    if before := _resize_observers.get(view.GetID()):
        before[0].RemoveObserver(before[1])
    window = canvas_of(view).interactor().GetRenderWindow()
    _resize_observers[view.GetID()] = window, window.AddObserver(vtkCommand.WindowResizeEvent, fit_view)


def _legend_in(view: Any, node: Any) -> Any:
    """Return a node's legend for one view. A view only draws a legend that was added to the scene after it."""
    for display in map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes())):
        if display.IsA("vtkMRMLColorLegendDisplayNode") and display.IsViewNodeIDPresent(view.GetID()):
            return display
    legend = slicer.vtkMRMLColorLegendDisplayNode()
    legend.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(legend)
    legend.SetViewNodeIDs([view.GetID()])
    legend.SetAndObservePrimaryDisplayNode(node.GetDisplayNode())
    node.AddAndObserveDisplayNodeID(legend.GetID())
    return legend
