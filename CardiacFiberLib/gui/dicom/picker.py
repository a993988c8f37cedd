"""A window that lists the studies in Slicer's DICOM database that have a diffusion series."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from ...errors import InputError
from ..widgets.panel import Panel, Section
from .series import diffusion_series


class StudyPicker(Section):
    """Lists studies one at a time, the newest first, so that a large database does not block the window.

    choose: called with the files of the study that the user takes.
    """

    def __init__(self, panel: Panel, choose: Callable[[list[str]], Any]) -> None:
        self.window = qt.QDialog(panel.parent)
        self.window.windowTitle = "Diffusion studies in the DICOM database"
        self.window.resize(640, 360)
        super().__init__(panel, self.window, "Studies")
        self._choose = choose
        self._waiting: list[str] = []
        self._files: list[list[str]] = []
        self._timer = qt.QTimer(self.window)
        self._timer.connect("timeout()", self._examine_next)
        self.on_click(self.ui.loadButton, self._load)
        self.on_click(self.ui.cancelButton, lambda: self.window.hide())
        panel.on(self.ui.studyList, "itemDoubleClicked(QListWidgetItem*)", self._load)

    def open(self) -> None:
        database = getattr(slicer, "dicomDatabase", None)
        if database is None or not database.isOpen:
            raise InputError("Slicer has no DICOM database yet. Import the files in the module “Add DICOM Data” first.")
        studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
        self._waiting = sorted(studies, key=lambda study: database.fieldForStudy("StudyDate", study))
        self._files = []
        self.ui.studyList.clear()
        self.ui.loadButton.enabled = False
        self.window.show()
        self._timer.start(0)

    def _examine_next(self) -> None:
        if self._waiting and self.window.visible:
            self._add(self._waiting.pop())
            self.ui.stateLabel.text = f"Studies left to examine: {len(self._waiting)}"
            return
        self._timer.stop()
        none = "No study in the database has a diffusion series. Import one in the module “Add DICOM Data”."
        self.ui.stateLabel.text = "Choose a study. Its patient's name reaches no result." if self._files else none

    def _add(self, study: str) -> None:
        database = slicer.dicomDatabase
        if series := diffusion_series(study):
            self._files.append([file for files in series for file in files])
            words = [database.nameForPatient(database.patientForStudy(study)).replace("^", " ")]
            words += [database.fieldForStudy("StudyDate", study), database.descriptionForStudy(study)]
            self.ui.studyList.addItem(", ".join([*filter(None, words), f"{len(series)} diffusion series"]))
            if len(self._files) == 1:
                self.ui.studyList.setCurrentRow(0)
                self.ui.loadButton.enabled = True

    def _load(self) -> None:
        self.window.hide()
        self._choose(self._files[self.ui.studyList.currentRow])
