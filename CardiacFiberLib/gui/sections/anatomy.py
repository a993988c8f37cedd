"""Choosing the anatomy: the outlines on the scan, or a segmentation or mesh."""

from collections.abc import Callable
from typing import Any

import slicer

from ...scene.inputs.anatomy_nodes import segment_names
from ...scene.nodes import title_of
from ..jobs.worker import Job
from ..widgets import dialogs
from ..widgets.binding import bind, set_items
from ..widgets.panel import Panel, Section
from ..widgets.status import Status
from .outlines import OutlinesSection
from .scan import ScanSection

# The entries that stand before an anatomy's own segments, and the settings that they mean.
_SPECIAL: dict[str, dict[str, str | None]] = {
    "myocardium": {"Find it": None},
    "right_wall": {"Leave it out": None, "Find it": "auto"},
}


class AnatomySection(Section):
    def __init__(self, panel: Panel, placeholder: Any, scan: ScanSection) -> None:
        super().__init__(panel, placeholder, "Anatomy")
        ui, self.status = self.ui, Status(panel, self.ui.anatomyStatus)
        self._boxes = {"myocardium": ui.wallBox, "right_wall": ui.rightWallBox}
        self._names: tuple[Any, list[str]] = (None, [])
        self.outlines = OutlinesSection(panel, ui.outlinesSection, scan)
        panel.pick(ui.anatomySelector, lambda: self.logic.anatomy.node, self._choose)
        self.on_click(ui.loadButton, self._load)
        self.on_click(ui.sameButton, lambda: self._run(self.logic.start_same_anatomy))
        for name in self._boxes:
            self._connect_box(name)
        bind(self.status, levels=(ui.levelsCheck, ui.lowLevelBox, ui.highLevelBox), mesh_size=ui.meshSizeBox)
        bind(self.status, self._show, anatomy_unit=ui.unitBox, anatomy_space=ui.spaceBox, frame=ui.frameBox)

    def summary(self) -> str:
        node = self.logic.anatomy.node
        return title_of(node) if node is not None else self.outlines.summary()

    def needs_user(self) -> bool:
        statuses = (self.status, self.outlines.status)
        if any(status.has_error or status.is_running for status in statuses):
            return True
        return bool(self.logic.scan.summary) and self.logic.anatomy.node is None and not self.logic.case.results()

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
        ui.frameBox.enabled = self.logic.setting("frame") is not None and self.logic.anatomy.file is not None
        ui.labelRows.visible = node is not None
        before = self.logic.anatomy.set_aside_node
        ui.sameButton.visible = before is not None
        if before is not None:
            ui.sameButton.text = f"Same heart? Use “{title_of(before)}” again".replace("&", "&&")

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
                self.status.run(
                    lambda: self.logic.start_configuring(**{name: value}), lambda _: self._show(), self._show
                )

        self.panel.on(box, "activated(int)", store)
        self.panel.on(box.lineEdit(), "editingFinished()", store)

    def _load(self) -> None:
        kinds = f"Segmentations and meshes (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.npz {dialogs.MESHES})"
        if path := dialogs.open_file("The heart's segmentation or mesh", kinds):
            self._choose(path)

    def _choose(self, source: Any) -> None:
        self._run(lambda: self.logic.start_anatomy(source))

    def _run(self, start: Callable[[], Job]) -> None:
        self.panel.clear_messages()
        # An anatomy whose landmarks were not found is worth seeing too.
        self.status.run(start, lambda _: self._show(), self._show, failed=self.logic.inputs_view.show)

    def _show(self) -> None:
        if self.status.attempt(self.logic.inputs_view.show):
            self.outlines.find_if_needed()
