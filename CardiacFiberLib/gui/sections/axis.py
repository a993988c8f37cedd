"""The long axis and the RV insertion."""

from typing import Any

import numpy as np

from ...scene.inputs.markups import Landmark, placed_points
from ..panel import Panel, Section
from ..status import Status
from .scan import ScanSection

_STATES = {"absent": "Left to the fit", "unfinished": "Click the next point", "placed": "Placed by you"}


class AxisSection(Section):
    def __init__(self, panel: Panel, placeholder: Any, scan: ScanSection) -> None:
        super().__init__(panel, placeholder, "Axis")
        ui, anatomy = self.ui, self.logic.anatomy
        self.status, self._scan = Status(panel, ui.axisStatus), scan
        self.on_click(ui.showButton, lambda: self.status.attempt(scan.show_inputs))
        self.on_click(ui.proposeButton, lambda: self.status.attempt(self._propose))
        self.on_click(ui.axisButton, lambda: self._place(anatomy.axis))
        self.on_click(ui.insertionButton, lambda: self._place(anatomy.insertion))
        self.on_click(ui.scanAxisButton, lambda: self._place(anatomy.scan_axis))
        self.on_click(ui.scanInsertionButton, lambda: self._place(anatomy.scan_insertion))
        self.on_click(ui.sameFrameButton, self._forget_scan_landmarks)

    def refresh(self) -> None:
        ui, anatomy = self.ui, self.logic.anatomy
        anatomy.follow_transform()
        for landmark in anatomy.landmarks:
            landmark.label()
            if node := landmark.node:
                self.panel.watch(node, node.PointPositionDefinedEvent, node.PointModifiedEvent, node.PointRemovedEvent)
        if anatomy.node is not None:
            self.panel.watch(anatomy.node, anatomy.node.TransformModifiedEvent)
        ends = placed_points(anatomy.axis.node)
        length = f", {np.linalg.norm(ends[1] - ends[0]):.0f} mm" if len(ends) == 2 else ""
        ui.axisLabel.text = _STATES.get(anatomy.axis.state, "Proposed") + length
        guessed = self.logic.parameters.get("rv_source") == "orientation"
        ui.insertionLabel.text = _STATES.get(anatomy.insertion.state, "Guessed: check it" if guessed else "Proposed")
        for label, landmark in ((ui.scanAxisLabel, anatomy.scan_axis), (ui.scanInsertionLabel, anatomy.scan_insertion)):
            label.text = "Not placed" if landmark.state == "absent" else _STATES[landmark.state]
        for button in (ui.showButton, ui.proposeButton, ui.axisButton, ui.insertionButton):
            button.enabled = anatomy.node is not None
        ui.scanAxisButton.enabled = ui.scanInsertionButton.enabled = bool(self.logic.scan.summary)
        ui.sameFrameButton.enabled = bool(anatomy.scan_axis.node or anatomy.scan_insertion.node)

    def _propose(self) -> None:
        self.logic.anatomy.propose(again=True)
        self._scan.show_inputs()

    def _place(self, landmark: Landmark) -> None:
        if self.status.attempt(self._scan.show_inputs):
            landmark.place()

    def _forget_scan_landmarks(self) -> None:
        self.logic.configure(scan_base=None, scan_apex=None, scan_rv_insertion=None)
