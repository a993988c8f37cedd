"""Choosing the anatomy, or drawing it on the scan."""

from typing import Any

import slicer

from ...scene.inputs.anatomy_nodes import segment_names
from ...scene.inputs.drawing import SURFACES
from .. import dialogs
from ..binding import bind, set_items
from ..panel import Panel, Section
from ..status import Status, show_warnings
from .scan import ScanSection

# The entries that stand before an anatomy's own segments, and the settings that they mean.
_SPECIAL: dict[str, dict[str, str | None]] = {
    "myocardium": {"Find it": None},
    "right_wall": {"Leave it out": None, "Find it": "auto"},
}


class AnatomySection(Section):
    def __init__(self, panel: Panel, placeholder: Any, scan: ScanSection) -> None:
        super().__init__(panel, placeholder, "Anatomy")
        ui, self.status, self._scan = self.ui, Status(panel, self.ui.anatomyStatus), scan
        self._boxes = {"myocardium": ui.wallBox, "right_wall": ui.rightWallBox}
        self._names: tuple[Any, list[str]] = (None, [])
        panel.pick(ui.anatomySelector, lambda: self.logic.anatomy.node, lambda node: self._choose(lambda: node))
        self.on_click(ui.loadButton, self._load)
        for name in self._boxes:
            self._connect_box(name)
        self.on_click(ui.endocardiumButton, lambda: self._draw("Endocardium"))
        self.on_click(ui.epicardiumButton, lambda: self._draw("Epicardium"))
        self.on_click(ui.nextSliceButton, self._next_slice)
        self.on_click(ui.segmentButton, lambda: self._choose(self.logic.drawing.make_segmentation))
        bind(self.status, levels=(ui.levelsCheck, ui.lowLevelBox, ui.highLevelBox), mesh_size=ui.meshSizeBox)
        bind(self.status, anatomy_unit=ui.unitBox, anatomy_space=ui.spaceBox)

    def refresh(self) -> None:
        ui, node = self.ui, self.logic.anatomy.node
        for name, box in self._boxes.items():
            box.enabled = node is not None
            if not (box.focus and box.lineEdit().modified):
                set_items(box, [*_SPECIAL[name], *self._segments(node)])
                value = self.logic.setting(name)
                text = {meaning: entry for entry, meaning in _SPECIAL[name].items()}.get(value, value)
                box.currentIndex = box.findText(text)
                box.setEditText(text)
        if node is not None and node.IsA("vtkMRMLSegmentationNode"):
            events = slicer.vtkSegmentation
            self.panel.watch(node, events.SegmentAdded, events.SegmentRemoved, events.SegmentModified)
        ui.unitBox.enabled = ui.spaceBox.enabled = node is not None and bool(node.IsA("vtkMRMLModelNode"))
        show_warnings(ui.notesLabel, self.logic.parameters.get("anatomy_notes", ()) if node else ())

        ready, drawn, number = bool(self.logic.scan.summary), self.logic.drawing.drawn(), self._scan.slice
        for button in (ui.endocardiumButton, ui.epicardiumButton, ui.nextSliceButton):
            button.enabled = ready
        whole = [str(done) for done, curves in drawn.items() if len(curves) == len(SURFACES)]
        ui.segmentButton.enabled = bool(whole)
        progress = f"You are on slice {number}. Slices with both curves: {', '.join(whole) or 'none yet'}."
        ui.drawingLabel.text = progress if ready else "Choose a scan first."
        for curve in self.logic.drawing.curves():
            self.panel.watch(curve, curve.PointPositionDefinedEvent, curve.PointRemovedEvent)

    def _segments(self, node: Any) -> list[str]:
        if node is None or not node.IsA("vtkMRMLLabelMapVolumeNode"):
            return segment_names(node) if node else []
        version = node, node.GetImageData() and node.GetImageData().GetMTime()
        if self._names[0] != version:  # listing a label map's values reads every voxel
            self._names = version, segment_names(node)
        return self._names[1]

    def _connect_box(self, name: str) -> None:
        box = self._boxes[name]

        def store() -> None:
            text = box.currentText.strip()
            value = _SPECIAL[name].get(text, text or None)
            box.lineEdit().modified = False
            if value != self.logic.setting(name):
                self.status.attempt(lambda: self.logic.configure(**{name: value}))

        self.panel.on(box, "activated(int)", store)
        self.panel.on(box.lineEdit(), "editingFinished()", store)

    def _load(self) -> None:
        kinds = f"Segmentations and meshes (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd {dialogs.MESHES})"
        if path := dialogs.open_file("The heart's segmentation or mesh", kinds):
            self._choose(lambda: path)

    def _choose(self, source: Any) -> None:
        def choose() -> None:
            before = self.logic.anatomy.node
            try:
                self.logic.set_anatomy(source())
            finally:  # an anatomy whose landmarks were not found is worth seeing
                if self.logic.anatomy.node is not before:
                    self._scan.show_inputs()

        self.panel.clear_messages()
        self.status.attempt(choose, self._scan.show_inputs)

    def _draw(self, surface: str) -> None:
        if self.status.attempt(lambda: self._scan.show_slice(zoom=False)):
            self.logic.drawing.place(self._scan.slice, surface)

    def _next_slice(self) -> None:
        slider = self._scan.ui.sliceSlider
        slider.value = (self._scan.slice + 1) % (slider.maximum + 1)
