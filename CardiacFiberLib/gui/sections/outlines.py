"""Looking at the wall's outlines, and correcting or drawing them."""

from typing import Any

import slicer

from ...scene.inputs.drawing import SURFACES
from ...scene.inputs.markups import stop_placing
from ..widgets import dialogs
from ..widgets.panel import Panel, Section
from ..widgets.status import Status, show_text, show_warnings
from .scan import ScanSection


class OutlinesSection(Section):
    """Offers the outlines' tools while there is a scan and no other anatomy."""

    def __init__(self, panel: Panel, placeholder: Any, scan: ScanSection) -> None:
        super().__init__(panel, placeholder, "Outlines")
        ui, self.status = self.ui, Status(panel, self.ui.outlinesStatus)
        self._view, self._placeholder = self.logic.inputs_view, placeholder
        self.on_click(ui.previousButton, lambda: self._go_to(self._neighbour(-1)))
        self.on_click(ui.nextButton, lambda: self._go_to(self._neighbour(1)))
        self.on_click(ui.copyButton, self._copy)
        self.on_click(ui.endocardiumButton, lambda: self._draw("Endocardium"))
        self.on_click(ui.epicardiumButton, lambda: self._draw("Epicardium"))
        self.on_click(ui.clearButton, lambda: self.logic.drawing.clear(self._view.slice))
        self.on_click(ui.editorButton, self._open_editor)
        self.on_click(ui.showButton, lambda: self.status.attempt(self._view.show))
        self.on_click(ui.findButton, self._find_again)
        scan.on_read.append(self.find_if_needed)
        panel.on_enter.append(self._take_painting)

    def find_if_needed(self) -> None:
        """Look for the wall in a scan that has no anatomy and no outlines yet."""
        logic = self.logic
        is_coming = logic.worker.is_running("anatomy", "outlines")
        if logic.scan.summary and not (
            logic.anatomy.node or logic.drawing.was_sought or logic.drawing.drawn() or is_coming
        ):
            self._find()

    def summary(self) -> str:
        count = sum(len(curves) == len(SURFACES) for curves in self.logic.drawing.drawn().values())
        total = self.logic.parameters.get("slice_count")
        if count == total:
            return "outlined"
        return f"outlined on {count} of {total} slices" if count else ""

    def refresh(self) -> None:
        ui, drawing, number = self.ui, self.logic.drawing, self._view.slice
        self._placeholder.visible = bool(self.logic.scan.summary) and self.logic.anatomy.node is None
        ui.showButton.visible = not self._view.is_shown
        ui.tools.enabled = not self.status.is_running and self.logic.painting.node is None
        if self.logic.painting.node is not None and not self.status.has_error:  # a scene was saved meanwhile
            self._offer_painting("The wall is being painted in the Segment Editor.")
        drawn = drawing.drawn()
        ui.copyButton.enabled = number in drawn and self._neighbour(1) != number
        ui.clearButton.enabled, ui.editorButton.enabled = number in drawn, bool(drawn)
        if drawing.is_being_drawn():
            state = "Click six to ten points around the border, then click the right button."
        elif number in drawn:
            state = "Drag a point where an outline is off."
        else:
            state = "Draw its outlines, or copy those of the slice before."
        show_text(ui.sliceLabel, "" if self.status.is_running else f"Slice {number}. {state}")
        left_out = drawing.left_out() if drawn and not self.logic.case.results() else {}
        numbers = {why: [str(own) for own in left_out if left_out[own] == why] for why in left_out.values()}
        show_warnings(ui.notesLabel, [f"Slice {', '.join(own)} is left out: {why}." for why, own in numbers.items()])
        for curve in drawing.curves():
            self.panel.watch_points(curve)

    def _find(self) -> None:
        def show() -> None:
            if self.logic.drawing.drawn():  # also if they give no wall, so that they can be corrected
                self._view.show()

        self.status.run(self.logic.start_outlines, lambda _: show(), failed=show)

    def _find_again(self) -> None:
        if not self.logic.drawing.is_edited() or dialogs.confirm(
            "Replace the outlines that you have drawn or changed?"
        ):
            self._find()

    def _neighbour(self, step: int) -> int:
        return (self._view.slice + step) % self.logic.parameters.get("slice_count", 1)

    def _go_to(self, number: int) -> None:
        stop_placing()
        self.status.attempt(lambda: self._view.go_to(number))

    def _copy(self) -> None:
        if self.status.attempt(lambda: self.logic.drawing.copy(self._view.slice, self._neighbour(1))):
            self._go_to(self._neighbour(1))

    def _draw(self, surface: str) -> None:
        if self.status.attempt(lambda: self._view.go_to(self._view.slice)):
            self.logic.drawing.place(self._view.slice, surface)

    def _open_editor(self) -> None:
        def edit() -> None:
            means = self.logic.painting.begin(self._view.slice)
            slicer.util.selectModule("SegmentEditor")
            editor = slicer.util.getModuleWidget("SegmentEditor").editor
            editor.setSegmentationNode(self.logic.painting.node)
            editor.setSourceVolumeNode(means)

        self.status.attempt(edit)

    def _take_painting(self) -> None:
        if self.logic.painting.node is not None and not self.status.attempt(self.logic.painting.finish):
            self._offer_painting()

    def _offer_painting(self, text: str = "") -> None:
        def discard() -> None:
            self.logic.painting.discard()
            self.status.clear()

        if text:
            self.status.say(text)
        self.status.offer([("Go on painting", self._open_editor), ("Discard what was painted", discard)])
