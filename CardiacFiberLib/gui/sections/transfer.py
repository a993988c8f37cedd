"""Putting a result, or the rule, on a simulator's mesh."""

from pathlib import Path
from typing import Any

from ...errors import InputError
from ...transfer.settings import CHOICES, SUFFIXES
from ..jobs.worker import Job
from ..widgets import dialogs
from ..widgets.binding import set_value, value_of
from ..widgets.panel import Panel, Section
from ..widgets.status import Status

_MOST_NAMES = 8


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
        names = ", ".join(file.name for file in files[:_MOST_NAMES])
        if len(files) > _MOST_NAMES:
            names += f" and {len(files) - _MOST_NAMES} more files"
        lines = [f"{info['at'].capitalize()}: {counts}.", f"Wrote {names} in {files[0].parent}"]
        if info.get("input_lines"):
            lines += ["Add these lines to the solver's input file:", *info["input_lines"]]
        self.status.say("\n".join(lines), job.warnings)
