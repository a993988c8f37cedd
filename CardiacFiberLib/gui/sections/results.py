"""Reading, showing, saving and comparing results, and putting them on a simulator's mesh."""

import html
import re
from pathlib import Path
from typing import Any

import qt
from vtkmodules.vtkCommonCore import vtkCommand

from ...anatomy.ventricle import RIGHT_WALL
from ...errors import InputError
from ...result.export import EXPORT
from ...result.folder import RESULT
from ...scene.results.fibers import SHAPES, VIEWS
from ...scene.results.images import describe_image
from ...scene.results.result_view import RESULT_MARK, ResultView
from ...transfer.settings import CHOICES, SUFFIXES
from .. import dialogs
from ..input_logic import TRUTH_MARK
from ..jobs import Job
from ..packages import require
from ..panel import Panel, Section
from ..status import Status, set_items, set_value, show_text, show_warnings, value_of
from .reference import ReferenceSection
from .rois import RoiSection

_MAX_WARNING_HEIGHT = 100  # pixels; more warnings scroll

_MAX_NAMES = 8


class ResultsSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Results")
        ui = self.ui
        self.status, self.compare_status = Status(panel, ui.resultStatus), Status(panel, ui.compareStatus)
        self.transfer = TransferSection(panel, ui.transferSection)
        self.reference = ReferenceSection(panel, ui.referenceSection)
        self._colours: list[str] = []
        self.rois = RoiSection(panel, ui.roiSection)
        self._described: Any = None
        for selector in (ui.resultSelector, ui.otherSelector):
            selector.addAttribute("vtkMRMLTextNode", RESULT_MARK)
        ui.otherSelector.addAttribute("vtkMRMLModelNode", TRUTH_MARK)
        panel.pick(ui.resultSelector, lambda: self.logic.result and self.logic.result.node, self._choose)
        panel.pick(ui.otherSelector, lambda: self.logic.parameters.reference("Other"), self._compare)
        panel.on(ui.colourBox, "currentIndexChanged(int)", lambda index: self._restyle(colour=self._colours[index]))
        panel.on(ui.shapeBox, "currentIndexChanged(int)", lambda index: self._restyle(shape=SHAPES[index]))
        panel.on(ui.cutawayCheck, "toggled(bool)", lambda checked: self._restyle(cutaway=checked))
        panel.on(ui.depthRange, "valuesChanged(double,double)", lambda a, b: self._restyle(depth=(a / 100, b / 100)))
        panel.on(ui.densitySlider, "valueChanged(double)", lambda percent: self._restyle(density=percent / 100))
        panel.on(
            ui.imageSlider, "valueChanged(double)", lambda index: self._restyle(image=round(index), views="details")
        )
        panel.on(ui.viewsBox, "currentIndexChanged(int)", lambda index: self._restyle(views=VIEWS[index]))
        self.on_click(ui.viewsButton, lambda: self.status.attempt(self.logic.show_result))
        self.on_click(ui.openButton, lambda: self.open(dialogs.choose_folder("A result folder")))
        self.on_click(ui.saveButton, self._save)
        self.on_click(ui.reportButton, self._report)
        self.on_click(ui.exportButton, self._export)
        self.on_click(ui.otherFolderButton, lambda: self._compare(dialogs.choose_folder("The other result's folder")))
        self.on_click(ui.otherMeshButton, self._compare_with_mesh)

    def open(self, folder: Path | None) -> None:
        """Bring a result folder into the scene, and show it."""
        if folder is not None:
            self.status.attempt(lambda: self.logic.open_result(folder))

    def refresh(self) -> None:
        view = self.logic.result
        self.ui.details.visible = self.ui.tools.visible = view is not None
        self.ui.reportButton.enabled = self.ui.saveButton.enabled = not self.status.is_running
        if (view and view.node) is not self._described:
            self._described = view and view.node
            self.status.clear()
            self.rois.status.clear()
            self.compare_status.clear()
            self.transfer.status.clear()
            self.reference.forget_result()
            self.logic.parameters.refer("Other")
        if view is not None:
            self.panel.watch(view.node, vtkCommand.ModifiedEvent)
            try:
                self._describe(view)
            except InputError as error:
                self.ui.details.visible = self.ui.tools.visible = False
                self.status.fail(error)

    def _describe(self, view: ResultView) -> None:
        ui, style, result = self.ui, view.style, view.result
        facts = {"Case": view.stored.case or "Not named"}
        if added := result.field.ventricle.added_share:
            facts["Added wall"] = f"{100 * added:.0f} %, inferred"
        right, measured = result.field.ventricle.region == RIGHT_WALL, result.field.measured
        if measured is not None and right.any() and not measured[right].any():
            facts["Right wall"] = "a rule, not measured"
        rows = (map(html.escape, row) for row in (facts | view.key_figures).items())
        cells = "".join(f"<tr><td>{label}&nbsp;&nbsp;</td><td><b>{value}</b></td></tr>" for label, value in rows)
        ui.figuresLabel.text = f"<table>{cells}</table>"
        self._show_warnings([*self._remarks(view), *view.stored.warnings])
        ui.viewsBox.currentIndex, ui.viewsBox.enabled = VIEWS.index(style.views), view.image is not None
        self._colours = list(view.arrays)
        set_items(ui.colourBox, [view.quantity(name).title for name in self._colours])
        ui.colourBox.currentIndex = self._colours.index(style.colour)
        ui.shapeBox.currentIndex = SHAPES.index(style.shape)
        ui.cutawayCheck.checked = style.cutaway
        ui.depthRange.setValues(100.0 * style.depth[0], 100.0 * style.depth[1])
        ui.densitySlider.value = 100.0 * style.density
        ui.densitySlider.enabled = style.shape != "surface"
        ui.imageSlider.enabled = view.image is not None
        ui.exportButton.enabled = view.image is not None and not self.status.is_running
        caption = ""
        if result.scan and result.alignment and view.image is not None:
            ui.imageSlider.maximum = len(result.scan.images) - 1
            ui.imageSlider.value = view.image
            reason = result.alignment.rejected[view.image]
            caption = describe_image(result.scan.images[view.image]) + (f". Not used: {reason}" if reason else "")
        show_text(ui.imageLabel, caption)

    def _remarks(self, view: ResultView) -> list[str]:
        """Say if the result is not of the inputs that the panel shows above it."""
        if self.logic.is_outdated():
            return ["The inputs or settings have changed since this fit."]
        if self.logic.scan.summary and self.logic.case.is_known and not self.logic.case.owns(view.node):
            return [f"This result was not fitted from the scan of “{self.logic.case.name}” above."]
        return []

    def _show_warnings(self, warnings: list[str]) -> None:
        label, area = self.ui.warningsLabel, self.ui.warningsArea
        show_warnings(label, warnings)
        area.visible = bool(warnings)
        area.setFixedHeight(
            min(max(label.heightForWidth(max(self.panel.parent.width - 60, 200)), 0), _MAX_WARNING_HEIGHT)
        )

    def _choose(self, node: Any) -> None:
        if node is not None:
            self.status.attempt(lambda: self.logic.show_result(node))

    def _restyle(self, **changes: Any) -> None:
        if view := self.logic.result:
            self.status.attempt(lambda: view.restyle(**changes))

    def _save(self) -> None:
        view = self.logic.result
        if view and (folder := dialogs.save_folder("result", _file_name(view), RESULT.marks)):
            self.status.run(
                lambda: self.logic.start_saving(folder, overwrite=True), lambda _: self.status.say(f"Saved in {folder}")
            )

    def _export(self) -> None:
        view = self.logic.result
        if view and (folder := dialogs.save_folder("export", f"{_file_name(view)}-images", EXPORT.marks)):
            self.status.run(
                lambda: self.logic.start_export(folder, overwrite=True),
                lambda _: self.status.say(f"The images are in {folder}"),
            )

    def _report(self) -> None:
        view = self.logic.result
        if view is None or not self.status.attempt(lambda: require("matplotlib")):
            return
        if path := dialogs.save_file("Save the report", f"{_file_name(view)}.html", "Web pages (*.html)"):
            self.status.run(
                lambda: self.logic.start_report(path, overwrite=True, **self.reference.options),
                lambda _: self._show_report(path),
            )

    def _show_report(self, path: Path) -> None:
        self.status.say(f"The report is in {path}")
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))

    def _compare_with_mesh(self) -> None:
        self._compare(dialogs.open_file("A mesh with a fiber array", f"Meshes ({dialogs.MESHES})"))

    def _compare(self, other: Any) -> None:
        def compare(view: ResultView) -> None:
            difference = view.compare(other)
            self.logic.parameters.refer("Other", None if isinstance(other, Path) else other)
            self.compare_status.say(
                f"The fibers differ by {difference.mean:.1f}° on average, "
                f"over the {100 * difference.overlap[0]:.0f} % of this wall that both cover.",
                difference.notes,
            )

        if other is not None and (shown := self.logic.result):
            self.compare_status.attempt(lambda: compare(shown))


def _file_name(view: ResultView) -> str:
    return "-".join(re.findall(r"\w+", view.node.GetName())) or "result"


class TransferSection(Section):
    """Runs `transfer`. The form lists the formats in the order of `CHOICES`."""

    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Transfer")
        ui = self.ui
        self.status = Status(panel, ui.transferStatus, self._repair)
        self._of_the_mesh = {
            "mapping": ui.mappingBox,
            "unit": ui.unitBox,
            "tags": ui.tagsEdit,
            "myocardium": ui.myocardiumEdit,
            "right_wall": ui.rightWallEdit,
        }
        self._widgets = self._of_the_mesh | {
            "at": ui.atBox,
            "endo_angle": ui.endoAngleBox,
            "epi_angle": ui.epiAngleBox,
            "sheet_angle": ui.sheetAngleBox,
            "sheets": ui.sheetsBox,
            "samples": ui.samplesBox,
            "seed": ui.seedBox,
            "replace_fibers": ui.replaceCheck,
        }
        self.on_click(ui.meshButton, self._choose_mesh)
        self.on_click(ui.transferButton, self._transfer)
        panel.on(ui.meshEdit, "textChanged(QString)", self._forget_mesh)

    def refresh(self) -> None:
        self.ui.transferButton.enabled = not self.status.is_running

    def _choose_mesh(self) -> None:
        if path := dialogs.open_file("The simulator's mesh", f"Meshes ({dialogs.MESHES})"):
            self.ui.meshEdit.text = str(path)

    def _forget_mesh(self) -> None:
        """Reset the unit and the tags, since those of one mesh would misread the next."""
        self.status.clear()
        for widget in self._of_the_mesh.values():
            set_value(widget, None)

    def _repair(self, **settings: Any) -> None:
        for name, value in settings.items():
            if name not in self._widgets:
                raise InputError(f"This needs the option --{name.replace('_', '-')} of the command `transfer`.")
            set_value(self._widgets[name], value)

    def _transfer(self) -> None:
        form = CHOICES["format"][self.ui.formatBox.currentIndex]
        kinds = f"{self.ui.formatBox.currentText} ({' '.join(f'*{suffix}' for suffix in SUFFIXES[form])})"
        if out := dialogs.save_file("Write the mesh with fibers", f"fibers{SUFFIXES[form][0]}", kinds):
            self.status.run(lambda: self._start(form, out), self._describe)

    def _start(self, form: str, out: Path) -> Job:
        options = {name: value_of(widget) for name, widget in self._widgets.items()}
        options |= {"format": form, "rule": self.ui.sourceBox.currentIndex == 1}
        # The dialog has asked about this one file only. If it is new, the files beside it are not to be replaced.
        return self.logic.start_transfer(value_of(self.ui.meshEdit), out, overwrite=out.exists(), **options)

    def _describe(self, job: Job) -> None:
        info, files = job.value["info"], [Path(file) for file in job.value["files"]]
        counts = ", ".join(f"{count:,} {name}" for name, count in info["counts"].items() if count)
        names = ", ".join(file.name for file in files[:_MAX_NAMES])
        if len(files) > _MAX_NAMES:
            names += f" and {len(files) - _MAX_NAMES} more files"
        lines = [f"{info['at'].capitalize()}: {counts}.", f"Wrote {names} in {files[0].parent}"]
        if "surfaces" in info:
            tags = ", ".join(f"{name} {tag}" for name, tag in info["surfaces"].items())
            angles = "{min_dihedral_angle}° to {max_dihedral_angle}°".format_map(info["elements"])
            lines.insert(1, f"Surfaces: {tags}. Dihedral angles: {angles}.")
        if info.get("input_lines"):
            lines += ["Add these lines to the solver's input file:", *info["input_lines"]]
        self.status.say("\n".join(lines), job.warnings)
