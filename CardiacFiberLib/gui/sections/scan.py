"""Choosing the scan."""

from typing import Any

from ...scene import layout
from ...scene.inputs import inputs_view
from .. import dialogs
from ..binding import bind
from ..panel import Panel, Section
from ..status import Status, show_text, show_warnings
from .contact_sheet import ContactSheet


class ScanSection(Section):
    """With `example` False, the button that loads the phantom is left out."""

    def __init__(self, panel: Panel, placeholder: Any, *, example: bool = True) -> None:
        super().__init__(panel, placeholder, "Scan")
        ui, self.status = self.ui, Status(panel, self.ui.scanStatus)
        self.sheet: ContactSheet | None = None
        ui.exampleButton.visible = example
        self.on_click(ui.filesButton, self._choose_files)
        self.on_click(ui.dicomButton, lambda: self._choose(dialogs.choose_folder("The scan's DICOM folder")))
        self.on_click(ui.exampleButton, self.load_example)
        self.on_click(ui.imagesButton, lambda: self.status.attempt(self._open_sheet))
        panel.pick(ui.scanSelector, lambda: (self.logic.scan.nodes or [None])[-1], self._choose_node)
        panel.on(ui.sliceSlider, "valueChanged(double)", lambda: self.status.attempt(lambda: self.show_slice(False)))
        bind(
            self.status,
            slice_thickness=ui.sliceThicknessBox,
            group=ui.groupBox,
            gradients=ui.gradientsEdit,
            accept_mirrored_helix=ui.mirroredCheck,
            phase=ui.phaseEdit,
        )

    @property
    def slice(self) -> int:
        """The number of the slice whose mean image is shown."""
        return round(self.ui.sliceSlider.value)

    def show_slice(self, zoom: bool = True) -> None:
        if self.logic.scan.summary and layout.has_views():
            inputs_view.show_slice(self.logic.scan, self.slice, zoom=zoom)

    def show_inputs(self) -> None:
        """Give the views to the scan and the anatomy."""
        self.show_slice()
        if layout.has_views():
            inputs_view.show_anatomy(self.logic.anatomy)

    def load_example(self) -> None:
        self.status.run(self.logic.start_example, lambda _: self._show_new_scan())

    def refresh(self) -> None:
        ui, scan = self.ui, self.logic.scan
        dropped = list(scan.choices.values()).count(False)
        summary = scan.summary + (f", {dropped} dropped" if dropped else "")
        show_text(ui.summaryLabel, summary if scan.summary else "")
        show_warnings(ui.notesLabel, self.logic.parameters.get("scan_notes", ()) if scan.summary else ())
        ui.browseRow.visible = bool(scan.summary)
        ui.sliceSlider.maximum = max(self.logic.parameters.get("slice_count", 1) - 1, 0)
        ui.exampleButton.enabled = not self.logic.worker.busy
        ui.addCheck.enabled = scan.copy is not None

    def _choose_files(self) -> None:
        kinds = "Diffusion scans (*.nii *.nii.gz *.nrrd *.nhdr *.dcm *.ima)"
        self._choose(dialogs.open_files("The scan's files", kinds))

    def _choose_node(self, node: Any) -> None:
        if node is None:
            self.logic.scan.clear()
        self._choose(node)

    def _choose(self, sources: Any) -> None:
        if sources is not None:
            # Adding is asked for each time, so that the next patient's scan is never pooled with this one.
            add, self.ui.addCheck.checked = self.ui.addCheck.checked, False
            self.panel.clear_messages()
            if self.status.attempt(lambda: self.logic.set_scan(sources, add=add), self._show_new_scan):
                self._show_new_scan()

    def _show_new_scan(self) -> None:
        self.panel.refresh()
        with self.panel.silenced():
            self.ui.sliceSlider.value = self.ui.sliceSlider.maximum // 2
        self.status.attempt(self.show_inputs)

    def _open_sheet(self) -> None:
        self.sheet = self.sheet or ContactSheet(self.panel)
        self.sheet.open()
