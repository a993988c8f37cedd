"""A result's regions of interest: taking them from labels, drawing them on the maps, and their main numbers."""

import html
from typing import Any

import slicer

from ...anatomy.label_files import IMAGE_SUFFIXES
from ...anatomy.rois import roi_colours
from ...measures.quantities import COLUMNS
from ...scene.inputs.markups import is_being_placed, placed_points, start_placing, stop_placing
from ...scene.nodes import display_of, remove_node
from ...scene.results.result_view import ResultView
from ...scene.views import layout
from .. import dialogs
from ..panel import Panel, Section
from ..status import Status

_SHOWN = ("md", "fa", "e2a", "right_handed_share")


class RoiSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Rois")
        ui = self.ui
        self.status = Status(panel, ui.roiStatus)
        self._drawing: tuple[ResultView, Any] | None = None  # the result, and the curve that is being placed on it
        panel.pick(ui.labelsSelector, lambda: None, self._add)
        self.on_click(ui.fileButton, self._choose_file)
        self.on_click(ui.drawButton, lambda: self.status.attempt(self._begin_curve))
        self.on_click(ui.removeButton, self._remove)

    def refresh(self) -> None:
        if self._drawing is not None and not is_being_placed(self._drawing[1]):
            self._end_curve()
        view, ui = self.logic.result, self.ui
        # A result whose data were overwritten has been reported, and its tools are hidden.
        rois = view.result.field.ventricle.rois if view is not None and view.stored.is_read else ()
        ui.drawButton.enabled = view is not None and view.stored.is_read and view.image is not None
        ui.removeButton.enabled = ui.tableLabel.visible = bool(rois)
        if view is None or not rois:
            return
        columns = [COLUMNS[name] for name in _SHOWN]
        lines = [["", "ml", *(html.escape(column.heading) for column in columns)]]
        for roi, colour, row in zip(rois, roi_colours(rois), view.stored.roi_rows, strict=True):
            values = ["–" if (v := row.get(one.name)) is None else one.measure.text(float(v)) for one in columns]
            name = f'<font color="{colour}">■</font> {html.escape(roi.title)}'
            lines.append([name, f"{row['volume_ml']:.3g}", *(f"<b>{value}</b>" for value in values)])
        cells = "".join(f"<tr>{''.join(f'<td>{cell}&nbsp;&nbsp;</td>' for cell in line)}</tr>" for line in lines)
        ui.tableLabel.text = f"<table>{cells}</table>"

    def _add(self, source: Any) -> None:
        if source is not None:
            self.status.attempt(lambda: self.logic.add_rois(source))

    def _choose_file(self) -> None:
        kinds = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
        self._add(dialogs.open_file("The regions' labels", f"Label images ({kinds})"))

    def _remove(self) -> None:
        if (view := self.logic.result) and (rois := view.result.field.ventricle.rois):
            # The name in the box chooses one region; any other text, the last in the list.
            gone = next((roi for roi in rois if roi.name == self.ui.nameEdit.text.strip()), rois[-1])
            if dialogs.confirm(f"Remove the region “{gone.title}” from this result?"):
                self.status.attempt(lambda: view.set_rois([roi for roi in rois if roi is not gone]))

    def _begin_curve(self) -> None:
        stop_placing()
        if self._drawing is not None:
            self._end_curve()
        if (view := self.logic.result) is None:
            return
        if view.style.views != "maps" or not view.is_shown:
            view.show(views="maps")
        curve = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsClosedCurveNode", "Region being drawn")
        curve.SetSaveWithScene(False)
        display = display_of(curve)
        display.SetPropertiesLabelVisibility(False)
        display.SetViewNodeIDs([one.node.GetID() for one in layout.MAPS])
        curve.SetCurveTypeToLinear()
        start_placing(curve)
        self._drawing = view, curve
        self.status.say("Click around the region on any map, then click the right button.")

    def _end_curve(self) -> None:
        """Measure what the user has drawn, and delete the curve."""
        assert self._drawing is not None
        (view, curve), self._drawing = self._drawing, None
        self.status.clear()
        if curve.GetScene() is None:
            return
        points = placed_points(curve)
        remove_node(curve)
        if len(points) >= 3 and view is self.logic.result:
            self.status.attempt(lambda: view.draw_roi(self.ui.nameEdit.text, points))
