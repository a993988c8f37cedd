"""Fitting a cohort."""

from pathlib import Path
from typing import Any

import qt

from ...errors import InputError
from ...settings import ESTIMATOR_SETTINGS
from ...study.tables import STUDY_PAGE, ListedCase, list_cases
from .. import dialogs
from ..jobs import Job
from ..packages import require
from ..panel import Panel, Section
from ..status import Status, set_items, value_of

# The others describe the scan and the anatomy in the scene, and would be wrong for another patient's.
_METHOD = ESTIMATOR_SETTINGS - {"case", "roi"}


class BatchSection(Section):
    def __init__(self, panel: Panel, placeholder: Any) -> None:
        super().__init__(panel, placeholder, "Batch")
        ui, self.status = self.ui, Status(panel, self.ui.batchStatus)
        self.on_click(ui.cohortButton, self._choose_cohort)
        self.on_click(ui.outButton, self._choose_folder)
        self.on_click(ui.batchButton, self._run)
        self.on_click(ui.pageButton, self._open_page)
        self.on_click(ui.caseButton, self._open_case)
        self._cases: list[ListedCase] = []
        panel.on(ui.cohortEdit, "textChanged(QString)", self.status.clear)
        panel.on(ui.outEdit, "textChanged(QString)", self._list_cases)

    def refresh(self) -> None:
        ui = self.ui
        edits = {"a cohort": ui.cohortEdit, "a study folder": ui.outEdit}
        wanted = " and ".join(name for name, edit in edits.items() if not value_of(edit))
        ui.batchButton.enabled = not (wanted or self.status.is_running)
        ui.batchButton.text = f"Choose {wanted}" if wanted else "Fit all cases"
        ui.studyRow.visible = bool(self._cases)
        set_items(
            ui.caseBox,
            [", ".join(filter(None, (case.name, case.group, case.phase, case.visit))) for case in self._cases],
        )

    @property
    def _folder(self) -> Path:
        return Path(value_of(self.ui.outEdit) or "")

    def _list_cases(self) -> None:
        """List the cases of the study folder, if it holds a finished study."""
        self.status.clear()
        try:
            self._cases = list(list_cases(self._folder)) if value_of(self.ui.outEdit) else []
        except (InputError, OSError):
            self._cases = []

    def _open_page(self) -> None:
        if (self._folder / STUDY_PAGE).is_file():
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str((self._folder / STUDY_PAGE).absolute())))
        elif self.status.attempt(lambda: require("matplotlib")):
            self.status.say("This study has no page yet. Press “Fit all cases” to write it. Finished cases are kept.")

    def _open_case(self) -> None:
        case = self._cases[self.ui.caseBox.currentIndex]
        if (folder := case.folder) is None:
            self.status.say("", [f"{case.name} has no result: {case.problem}"])
        else:
            self.status.attempt(lambda: self.logic.open_result(folder, case.name))

    def _choose_cohort(self) -> None:
        if path := dialogs.open_file("The cohort", "Tables (*.csv *.xlsx *.tsv *.txt)"):
            self.ui.cohortEdit.text = str(path)

    def _choose_folder(self) -> None:
        if folder := dialogs.choose_folder("The study's folder"):
            self.ui.outEdit.text = str(folder)

    def _run(self) -> None:
        ui = self.ui
        if ui.reportCheck.checked and not self.status.attempt(lambda: require("matplotlib")):
            return
        options = {name: self.logic.setting(name) for name in sorted(_METHOD)}
        options |= {"jobs": value_of(ui.jobsBox), "overwrite": ui.overwriteCheck.checked}
        options["reference_group"] = value_of(ui.referenceEdit)
        options["adjust"] = [name for name in (value_of(ui.adjustEdit) or "").split(",") if name.strip()] or None
        options["no_report"] = not ui.reportCheck.checked
        cohort, out = value_of(ui.cohortEdit), value_of(ui.outEdit)
        self.status.run(lambda: self.logic.start_batch(cohort, out, **options), self._describe)

    def _describe(self, job: Job) -> None:
        self._list_cases()
        text = "{fitted} fitted, {kept} done before, {failed} failed. The table is {table}"
        self.status.say(text.format(**job.value), job.warnings)
