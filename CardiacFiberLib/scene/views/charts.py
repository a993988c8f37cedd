"""Slicer's own plots and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkTable

from ..nodes import NodeGroup
from .layout import View
from .models import Colour, spelled

_TABLE_FONT = 0.85  # of Slicer's own, so that more of the 17 segments fit


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    values: np.ndarray
    colour: Colour
    dashed: bool = False


def show_chart(
    group: NodeGroup,
    role: str,
    view: View,
    axes: tuple[str, str],
    x: np.ndarray,
    curves: Sequence[Curve],
    *,
    title: str = "",
    legend: bool = True,
    min_span: float = 0.0,
) -> Any:
    """Plot curves over shared positions `x`, with the titles of the two `axes`. Returns the chart node.

    min_span: the least range of values that the vertical axis shows.
    """
    table = _fill_table(group, f"{role} values", {axes[0]: x} | {curve.name: curve.values for curve in curves})
    chart = group.node(role, "vtkMRMLPlotChartNode")
    chart.RemoveAllPlotSeriesNodeIDs()
    for number, curve in enumerate(curves):
        series = group.node(f"{role} curve {number}", "vtkMRMLPlotSeriesNode")
        with slicer.util.NodeModify(series):
            series.SetName(curve.name)
            series.SetPlotType(series.PlotTypeScatter)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName(axes[0])
            series.SetYColumnName(curve.name)
            series.SetMarkerStyle(series.MarkerStyleNone)
            series.SetLineStyle(series.LineStyleDash if curve.dashed else series.LineStyleSolid)
            series.SetLineWidth(1.5 if curve.dashed else 3)
            series.SetColor(curve.colour)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    with slicer.util.NodeModify(chart):
        chart.SetTitle(spelled(title))
        chart.SetTitleVisibility(bool(title))
        chart.SetXAxisTitle(spelled(axes[0]))
        chart.SetYAxisTitle(spelled(axes[1]))
        chart.SetLegendVisibility(legend)
        values = np.concatenate([curve.values for curve in curves])
        is_flat = bool(len(values) and np.ptp(values) < min_span)
        chart.SetYAxisRangeAuto(not is_flat)
        if is_flat:
            step = 10 ** np.floor(np.log10(min_span))  # gives round ends
            middle = (values.min() + values.max()) / 2 / step
            half = min_span / 2 / step
            chart.SetYAxisRange(step * np.floor(middle - half), step * np.ceil(middle + half))
        chart.SetTitleFontSize(13)
        chart.SetAxisTitleFontSize(13)
        chart.SetAxisLabelFontSize(12)
        chart.SetLegendFontSize(12)
    view.node.SetDoPropagatePlotChartSelection(False)
    view.node.SetPlotChartNodeID(chart.GetID())
    return chart


def show_table(
    group: NodeGroup, role: str, view: View, columns: Mapping[str, Sequence[str]], marked: int | None = None
) -> None:
    """Show a table of text that cannot be edited, in close rows. marked: the index of a row to select and scroll to."""
    table = _fill_table(group, role, columns)
    table.SetLocked(True)
    table.SetUseColumnTitleAsColumnHeader(True)
    view.node.SetDoPropagateTableSelection(False)
    view.node.SetTableNodeID(table.GetID())
    widget = view.widget.tableView()
    widget.styleSheet = f"font-size: {_TABLE_FONT * view.widget.font.pointSizeF():.1f}pt"
    widget.ensurePolished()
    rows, height = widget.verticalHeader(), widget.fontMetrics().height() + 1
    rows.visible = False
    rows.minimumSectionSize = rows.defaultSectionSize = height
    widget.resizeColumnsToContents()  # it would keep the widths of the table before
    widget.clearSelection()
    if marked is not None:
        widget.selectRow(marked)
        widget.scrollTo(widget.model().index(marked, 0))


def _fill_table(group: NodeGroup, role: str, columns: Mapping[str, Any]) -> Any:
    table = vtkTable()
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            column = numpy_to_vtk(values.astype(float), deep=True)
        else:
            column = vtkStringArray()
            for text in values:
                column.InsertNextValue(text)
        column.SetName(name)
        table.AddColumn(column)
    node = group.node(role, "vtkMRMLTableNode")
    node.SetAndObserveTable(table)
    return node
