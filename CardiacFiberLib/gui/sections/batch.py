"""Fitting a cohort."""

from typing import Any

from .. import dialogs
from ..binding import value_of
from ..packages import ensure_package
from ..panel import Panel, Section
from ..status import Status
from ..worker import Job

# The others describe the scan and the anatomy in the scene, and would be wrong for another patient's.
_METHOD = ("method", "atlas", "phi_max", "patches", "fixed_patches", "threshold", "endo_angle", "epi_angle")


class BatchSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Batch")
        ui, self.status = self.ui, Status(panel, self.ui.batchStatus)
        self.on_click(ui.cohortButton, self._choose_cohort)
        self.on_click(ui.outButton, self._choose_folder)
        self.on_click(ui.batchButton, self._run)
        for edit in (ui.cohortEdit, ui.outEdit):
            panel.on(edit, "textChanged(QString)", self.status.clear)

    def refresh(self) -> None:
        ui = self.ui
        edits = {"a cohort": ui.cohortEdit, "a study folder": ui.outEdit}
        wanted = " and ".join(name for name, edit in edits.items() if not value_of(edit))
        ui.batchButton.enabled = not (wanted or self.logic.worker.busy)
        ui.batchButton.text = f"Choose {wanted}" if wanted else "Fit all cases"

    def _choose_cohort(self) -> None:
        if path := dialogs.open_file("The cohort", "Tables (*.csv *.tsv *.txt)"):
            self.ui.cohortEdit.text = str(path)

    def _choose_folder(self) -> None:
        if folder := dialogs.choose_folder("The study's folder"):
            self.ui.outEdit.text = str(folder)

    def _run(self) -> None:
        ui = self.ui
        if ui.reportCheck.checked and not ensure_package("matplotlib"):
            return
        options = {name: self.logic.setting(name) for name in (*_METHOD, "check_slices")}
        options |= {"jobs": value_of(ui.jobsBox), "overwrite": ui.overwriteCheck.checked}
        options["no_report"] = not ui.reportCheck.checked
        cohort, out = value_of(ui.cohortEdit), value_of(ui.outEdit)
        self.status.run(lambda: self.logic.start_batch(cohort, out, **options), self._describe)

    def _describe(self, job: Job) -> None:
        text = "{fitted} fitted, {kept} done before, {failed} failed. The table is {table}"
        self.status.say(text.format(**job.value), job.warnings)
