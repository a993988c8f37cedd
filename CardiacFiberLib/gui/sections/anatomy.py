"""Choosing the anatomy: a segmentation or mesh, or the outlines on the scan, which can be corrected or drawn."""

from collections.abc import Callable
from typing import Any

import slicer

from ...scene.inputs.anatomy_nodes import segment_names
from ...scene.inputs.drawing import SURFACES
from ...scene.inputs.markups import stop_placing
from ...scene.nodes import title_of
from .. import dialogs
from ..jobs import Job
from ..panel import Panel, Section
from ..status import Status, bind, set_items, show_text, show_warnings
from .scan import ScanSection

# The entries that stand before an anatomy's own segments, and the settings that they mean.
_SPECIAL: dict[str, dict[str, str | None]] = {
    "myocardium": {"Find it": None},
    "right_wall": {"Leave it out": None, "Find or build it": "auto"},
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
        bind(self.status, right_wall_thickness=ui.rightThicknessBox)
        bind(self.status, whole_ventricle=ui.wholeCheck)
        bind(self.status, self._show, anatomy_unit=ui.unitBox, anatomy_space=ui.spaceBox, frame=ui.frameBox)

    def summary(self) -> str:
        node = self.logic.anatomy.node
        source = title_of(node) if node is not None else self.outlines.summary()
        return ", ".join(filter(None, [source, self.logic.setting("whole_ventricle") and "whole ventricle"]))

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
        builds = self.logic.setting("right_wall") == "auto" or self.logic.setting("right_wall_thickness") is not None
        ui.rightThicknessBox.visible = ui.rightThicknessBoxTitle.visible = builds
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
