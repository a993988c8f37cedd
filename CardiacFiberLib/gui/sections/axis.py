"""The long axis and the RV insertion."""

from typing import Any

import numpy as np

from ...anatomy.landmarks import LANDMARKS
from ...errors import InputError
from ...meshes.grid import unit
from ...scene.inputs.markups import Landmark, placed_points
from ...scene.views import layout
from ..panel import Panel, Section
from ..status import Status, show_warnings

_STATES = {
    "absent": "Left to the fit",
    "placing": "Click it in a view",
    "unfinished": "Click the apex",
    "proposed": "Proposed",
    "placed": "Placed by you",
}


class AxisSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Axis")
        ui, anatomy = self.ui, self.logic.anatomy
        self.status, self._view = Status(panel, ui.axisStatus), self.logic.inputs_view
        self.on_click(ui.showButton, lambda: self.status.attempt(self._view.show))
        self.on_click(ui.proposeButton, self._propose)
        self.on_click(ui.axisButton, lambda: self._place(anatomy.axis))
        self.on_click(ui.insertionButton, lambda: self._place(anatomy.insertion))
        self.on_click(ui.scanAxisButton, lambda: self._place(anatomy.scan_axis))
        self.on_click(ui.scanInsertionButton, lambda: self._place(anatomy.scan_insertion))
        self.on_click(ui.sameFrameButton, self._forget_scan_landmarks)

    def summary(self) -> str:
        states = [mark.state for mark in (self.logic.anatomy.axis, self.logic.anatomy.insertion)]
        if self._doubts():
            return "check the axis"
        if self._is_guessed():
            return "check the RV insertion"
        if "placed" in states:
            return "placed by you"
        return "proposed" if "proposed" in states else ""

    def needs_user(self) -> bool:
        is_placing = any(mark.state in ("placing", "unfinished") for mark in self.logic.anatomy.landmarks)
        is_doubtful = bool(self._doubts()) or (self._is_guessed() and not self.logic.case.results())
        return self.status.has_error or is_placing or is_doubtful

    def refresh(self) -> None:
        ui, anatomy = self.ui, self.logic.anatomy
        anatomy.follow_transform()
        for landmark in anatomy.landmarks:
            landmark.label()
            self.panel.watch_points(landmark.node)
        if anatomy.node is not None:
            self.panel.watch(anatomy.node, anatomy.node.TransformModifiedEvent)
        if not self.panel.is_dragging:  # following each move of a drag would make it stutter
            self._follow_insertion()
            self._view.follow_edits()
            show_warnings(ui.doubtLabel, self._doubts())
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

    def _doubts(self) -> list[str]:
        """Question an axis that the user has put far from the proposed one."""
        ends, own = placed_points(self.logic.anatomy.axis.node), self.logic.anatomy.axis.proposal
        if len(ends) != 2 or len(own) != 2 or not np.any(ends[0] - ends[1]):
            return []
        axis, own_axis = (unit(points[0] - points[1]) for points in (ends, own))
        tilt = np.degrees(np.arccos(np.clip(axis @ own_axis, -1, 1)))
        if tilt <= LANDMARKS.usual_tilt:
            return []
        return [
            f"This axis is {tilt:.0f}° from the wall's own, which changes the helix angles. "
            "Check both ends in the two long-axis views, or press “Propose again”."
        ]

    def _follow_insertion(self) -> None:
        if self.logic.anatomy.insertion.node is None:
            return
        try:
            self.logic.follow_insertion()
        except InputError as error:
            self.status.fail(error)
        else:
            if self.status.has_error and self.logic.result is not None:
                self.status.clear()

    def _propose(self) -> None:
        self.status.run(self.logic.start_landmarks, lambda _: self.status.attempt(self._view.show))

    def _place(self, landmark: Landmark) -> None:
        # The insertion shows in a result's views too, and can be placed there.
        if landmark is self.logic.anatomy.insertion and self.logic.result and self.logic.result.is_shown:
            landmark.place()
            layout.show_in(landmark.node, [view.node for view in (*layout.MAPS, layout.IMAGE)])
        elif self._view.is_shown or self.status.attempt(self._view.show):
            landmark.place()

    def _forget_scan_landmarks(self) -> None:
        self.logic.configure(scan_base=None, scan_apex=None, scan_rv_insertion=None)


def _describe(landmark: Landmark) -> str:
    if landmark.state == "placing" and len(landmark.settings) == 2:
        return "Click the base in a view"
    return _STATES[landmark.state]
