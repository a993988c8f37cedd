"""Naming the case, and choosing its scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...errors import InputError
from ...scene.packing import is_packed
from ...scene.views import layout
from .. import dialogs
from ..dicom import StudyPicker
from ..panel import Panel, Section
from ..status import Status, bind, set_value, show_text, value_of
from .contact_sheet import ContactSheet


class CaseSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Case")
        self.status = Status(panel, self.ui.caseStatus)
        panel.on(self.ui.nameEdit, "editingFinished()", self._rename)
        self.on_click(self.ui.newButton, self._begin)

    def refresh(self) -> None:
        set_value(self.ui.nameEdit, self.logic.case.name)
        self.ui.newButton.enabled = bool(self.logic.scan.copy or self.logic.anatomy.node)

    def _rename(self) -> None:
        old, new = self.logic.case.name, value_of(self.ui.nameEdit)
        self.ui.nameEdit.modified = False
        if (
            new
            and new != old
            and self.status.attempt(lambda: self.logic.configure(case=new))
            and self.logic.case.results()
        ):
            # Someone who types the next case's name first must not be left with it on the last case's results.
            undo = (f"No, keep “{old}”, and start “{new}” as a new case", partial(self._begin, old, new))
            self.status.say(f"The results of “{old}” are now named “{new}”.", offers=[undo])

    def _begin(self, old: str | None = None, new: str | None = None) -> None:
        self.panel.clear_messages()
        self.logic.configure(case=old)
        self.logic.new_case(new)
        if layout.is_ours(layout.current()):
            self.logic.inputs_view.show()


class ScanSection(Section):
    """Lets the user choose the scan and go through its slices.

    With `example` False, the button that loads the example is left out. `on_read` are called for each new scan.
    """

    def __init__(self, panel: Panel, placeholder: Any, *, example: bool = True) -> None:
        super().__init__(panel, placeholder, "Scan")
        ui, self.status = self.ui, Status(panel, self.ui.scanStatus)
        self.sheet: ContactSheet | None = None
        self.picker: StudyPicker | None = None
        self.on_read: list[Callable[[], Any]] = []
        self._checked: Any = None
        ui.exampleButton.visible = example
        self.on_click(ui.filesButton, self._choose_files)
        self.on_click(ui.dicomButton, lambda: self.choose(dialogs.choose_folder("The scan's DICOM folder")))
        self.on_click(ui.databaseButton, lambda: self.status.attempt(self._open_picker))
        self.on_click(ui.exampleButton, self.load_example)
        self.on_click(ui.imagesButton, lambda: self.status.attempt(self._open_sheet))
        panel.pick(ui.scanSelector, lambda: (self.logic.scan.nodes or [None])[-1], self._choose_node)
        panel.on(ui.sliceSlider, "valueChanged(double)", self._go_to)
        bind(
            self.status,
            self._show_new_scan,
            slice_thickness=ui.sliceThicknessBox,
            group=ui.groupBox,
            sequence=ui.sequenceBox,
            phase=ui.phaseEdit,
        )
        bind(
            self.status,
            gradients=ui.gradientsEdit,
            accept_mirrored_helix=ui.mirroredCheck,
            slice_levels=ui.levelsEdit,
        )

    def summary(self) -> str:
        return self.logic.scan.summary

    def needs_user(self) -> bool:
        return self.status.has_error or self.status.is_running or not (self.summary() or self.logic.result)

    def choose(self, sources: Any) -> None:
        """Read files, folders or nodes as the scan, and show it."""
        if sources is not None:
            # Adding is asked for each time, so that the next patient's scan is never pooled with this one.
            add = self.ui.addCheck.checked
            self.ui.addCheck.checked = False
            self.panel.clear_messages()
            self.status.run(
                lambda: self.logic.start_scan(sources, add=add, keep_anatomy=False),
                lambda _: self._show_new_scan(),
                self._show_new_scan,
            )

    def load_example(self) -> None:
        self.panel.clear_messages()
        self.status.run(self.logic.start_example, lambda _: self._show_new_scan())

    def refresh(self) -> None:
        ui, scan = self.ui, self.logic.scan
        if scan.copy is not self._checked and (scan.summary or (scan.copy and is_packed(scan.copy))):
            self._check_stored_scan()
        dropped = list(scan.choices.values()).count(False)
        show_text(ui.summaryLabel, f"{scan.summary}, {dropped} dropped" if scan.summary and dropped else scan.summary)
        ui.browseRow.visible = bool(scan.summary)
        ui.sliceSlider.maximum = max(self.logic.parameters.get("slice_count", 1) - 1, 0)
        ui.sliceSlider.value = self.logic.inputs_view.slice
        ui.addCheck.enabled = scan.copy is not None

    def _check_stored_scan(self) -> None:
        """Read the scan of a scene that was just opened, so that a lost one is named at once."""
        self._checked = self.logic.scan.copy
        try:
            self.logic.scan.read()
        except InputError as error:
            self.status.fail(error)

    def _go_to(self, number: float) -> None:
        self.status.attempt(lambda: self.logic.inputs_view.go_to(round(number)))

    def _choose_files(self) -> None:
        kinds = "Diffusion scans (*.nii *.nii.gz *.nrrd *.nhdr *.dcm *.ima *.par *.PAR)"
        self.choose(dialogs.open_files("The scan's files", kinds))

    def _choose_node(self, node: Any) -> None:
        if node is None:
            self.logic.new_case()
        self.choose(node)

    def _show_new_scan(self) -> None:
        if not self.logic.scan.summary:
            return
        self._checked = self.logic.scan.copy
        if self.status.attempt(self.logic.inputs_view.show):
            for listener in self.on_read:
                listener()

    def _open_picker(self) -> None:
        self.picker = self.picker or StudyPicker(self.panel, self.choose)
        self.picker.open()

    def _open_sheet(self) -> None:
        self.sheet = self.sheet or ContactSheet(self.panel)
        self.sheet.open()
