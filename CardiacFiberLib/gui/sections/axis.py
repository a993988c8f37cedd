"""The long axis and the RV insertion."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...scene.inputs.markups import Landmark, placed_points
from ...scene.views import layout
from ..widgets.panel import Panel, Section
from ..widgets.status import Status
from .scan import ScanSection

_STATES = {
    "absent": "Left to the fit",
    "placing": "Click it in a view",
    "unfinished": "Click the apex",
    "proposed": "Proposed",
    "placed": "Placed by you",
}


class AxisSection(Section):
    def __init__(self, panel: Panel, placeholder: Any, scan: ScanSection) -> None:
        super().__init__(panel, placeholder, "Axis")
        ui, anatomy = self.ui, self.logic.anatomy
        self.status, self._scan = Status(panel, ui.axisStatus), scan
        self._is_dragging = False
        self.on_click(ui.showButton, lambda: self.status.attempt(scan.show_inputs))
        self.on_click(ui.proposeButton, self._propose)
        self.on_click(ui.axisButton, lambda: self._place(anatomy.axis))
        self.on_click(ui.insertionButton, lambda: self._place(anatomy.insertion))
        self.on_click(ui.scanAxisButton, lambda: self._place(anatomy.scan_axis))
        self.on_click(ui.scanInsertionButton, lambda: self._place(anatomy.scan_insertion))
        self.on_click(ui.sameFrameButton, self._forget_scan_landmarks)

    def summary(self) -> str:
        states = [mark.state for mark in (self.logic.anatomy.axis, self.logic.anatomy.insertion)]
        if self._is_guessed():
            return "check the RV insertion"
        if "placed" in states:
            return "placed by you"
        return "proposed" if "proposed" in states else ""

    def needs_user(self) -> bool:
        is_placing = any(mark.state in ("placing", "unfinished") for mark in self.logic.anatomy.landmarks)
        return self.status.has_error or is_placing or (self._is_guessed() and not self.logic.case.results())

    def refresh(self) -> None:
        ui, anatomy = self.ui, self.logic.anatomy
        anatomy.follow_transform()
        for landmark in anatomy.landmarks:
            landmark.label()
            if node := landmark.node:
                self.panel.watch(node, node.PointPositionDefinedEvent, node.PointModifiedEvent, node.PointRemovedEvent)
        if anatomy.node is not None:
            self.panel.watch(anatomy.node, anatomy.node.TransformModifiedEvent)
        self._follow_insertion(anatomy.insertion.node)
        ends = placed_points(anatomy.axis.node)
        length = f", {np.linalg.norm(ends[1] - ends[0]):.0f} mm" if len(ends) == 2 else ""
        ui.axisLabel.text = _describe(anatomy.axis) + length
        ui.insertionLabel.text = "Guessed: check it" if self._is_guessed() else _describe(anatomy.insertion)
        for label, landmark in ((ui.scanAxisLabel, anatomy.scan_axis), (ui.scanInsertionLabel, anatomy.scan_insertion)):
            label.text = "Not placed" if landmark.state == "absent" else _describe(landmark)
        for button in (ui.showButton, ui.axisButton, ui.insertionButton):
            button.enabled = anatomy.node is not None or bool(self.logic.scan.summary)
        ui.proposeButton.enabled = anatomy.node is not None or bool(self.logic.drawing.drawn())
        ui.scanAxisButton.enabled = ui.scanInsertionButton.enabled = bool(self.logic.scan.summary and anatomy.node)
        ui.sameFrameButton.enabled = bool(anatomy.scan_axis.node or anatomy.scan_insertion.node)

    def _is_guessed(self) -> bool:
        return (
            self.logic.anatomy.insertion.state == "proposed" and self.logic.parameters.get("rv_source") == "orientation"
        )

    def _follow_insertion(self, node: Any) -> None:
        """Update the segments when the point is let go. Doing so during the drag would make it stutter."""
        if node is None:
            self._is_dragging = False
            return
        self.panel.watch(node, node.PointStartInteractionEvent, action=lambda: setattr(self, "_is_dragging", True))
        self.panel.watch(node, node.PointEndInteractionEvent, action=lambda: setattr(self, "_is_dragging", False))
        if not self._is_dragging:
            try:
                self.logic.follow_insertion()
            except InputError as error:
                self.status.fail(error)
            else:
                if self.status.has_error and self.logic.result is not None:
                    self.status.clear()

    def _propose(self) -> None:
        self.status.run(self.logic.start_landmarks, lambda _: self.status.attempt(self._scan.show_inputs))

    def _place(self, landmark: Landmark) -> None:
        # The insertion shows in a result's views too, and can be placed there.
        if landmark is self.logic.anatomy.insertion and self.logic.result and self.logic.result.is_shown:
            landmark.place()
            if landmark.node.GetDisplayNode().GetNumberOfViewNodeIDs():
                layout.show_also_in(landmark.node, layout.MAPS)
        elif self.status.attempt(self._scan.show_inputs):
            landmark.place()

    def _forget_scan_landmarks(self) -> None:
        self.logic.configure(scan_base=None, scan_apex=None, scan_rv_insertion=None)


def _describe(landmark: Landmark) -> str:
    if landmark.state == "placing" and len(landmark.settings) == 2:
        return "Click the base in a view"
    return _STATES[landmark.state]
