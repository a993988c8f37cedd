"""Cardiac diffusion series in Slicer's DICOM database: recognising them, a plugin for its browser, and a list."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin

from ..errors import InputError
from .panel import Panel, Section

STUDY, _MODALITY = "0020,000D", "0008,0060"
_NAMES = ("0018,0015", "0008,103E", "0018,1030", "0008,1030")  # body part, series, protocol and study
_SCAN_OPTIONS, _SYNCHRONISATION, _INTERVAL = "0018,0022", "0018,9037", "0018,1062"

_CARDIAC_WORDS = re.compile(r"heart|cardi|myoc|herz|c[oœ]e?ur|\bcmr|cdti|cdwi|\bsax?\b|short.?axis", re.IGNORECASE)
_FILES_SAMPLED = 5

_MODULE = "CardiacFiberMLFE"
# The browser loads a series with the most confident plugin. Volume sequences claim up to 1.05, and plain volumes 0.5.
_PREFERRED, _ON_REQUEST = 1.1, 0.15


def is_diffusion(files: Sequence[str]) -> bool:
    """Whether a series has original diffusion-weighted images, as against maps or another sequence."""
    from ..scan.formats.dicom_header import read_frames

    if not files or slicer.dicomDatabase.fileValue(files[0], _MODALITY) != "MR":
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom warns of every small breach of the standard
        for file in files[:: max(len(files) // _FILES_SAMPLED, 1)]:
            try:
                frames = read_frames(Path(file))
            except (InputError, OSError):
                continue  # reading the scan will name a damaged file
            if any(frame.kind == "magnitude" and (frame.b or frame.named_diffusion) for frame in frames):
                return True
    return False


def is_cardiac(files: Sequence[str]) -> bool:
    """Whether a series is named as one of the heart, or was triggered by the heartbeat."""

    def value(tag: str) -> str:
        return slicer.dicomDatabase.fileValue(files[0], tag).strip()

    if _CARDIAC_WORDS.search(" ".join(map(value, _NAMES)).replace("_", " ")):
        return True
    is_gated = bool({"CG", "CT", "PPG"} & set(value(_SCAN_OPTIONS).split("\\")))
    return is_gated or value(_SYNCHRONISATION) not in ("", "NONE") or value(_INTERVAL).strip("0.") != ""


def diffusion_series(study: str) -> list[list[str]]:
    """Return the files of each diffusion series of a study; only the cardiac ones, if it has any."""
    database = slicer.dicomDatabase
    found = [list(database.filesForSeries(series)) for series in database.seriesForStudy(study)]
    found = [files for files in found if is_diffusion(files)]
    return [files for files in found if is_cardiac(files)] or found


class CardiacDiffusionPlugin(DICOMPlugin):
    """A scan is often one series for each slice, so the selected series of a study are loaded together.

    Each still has a loadable of its own, since the browser would give the others to another plugin.
    """

    def __init__(self) -> None:
        super().__init__()
        self.loadType = "Cardiac diffusion scan"

    def examineForImport(self, fileLists: Sequence[Sequence[str]]) -> list[Any]:
        loadables: list[Any] = []
        batches: dict[str, list[Any]] = {}
        first_cardiac_study = None
        for files in filter(is_diffusion, fileLists):
            study, loadable = slicer.dicomDatabase.fileValue(files[0], STUDY), DICOMLoadable()
            loadable.files = list(files)
            loadable.name = self.defaultSeriesNodeName(slicer.dicomDatabase.seriesForFile(files[0]))
            loadable.tooltip = "Read it with its gradient directions, as the scan of Cardiac Fiber MLFE."
            if is_cardiac(files):
                first_cardiac_study = first_cardiac_study or study
                if study != first_cardiac_study:
                    loadable.warning = "Cardiac Fiber MLFE takes one study at a time."
            else:
                loadable.warning = "Nothing in this diffusion series says that it is of a heart."
            loadable.selected = not loadable.warning
            loadable.confidence = _PREFERRED if loadable.selected else _ON_REQUEST
            loadable.batch = batches.setdefault(study, [])
            loadable.batch.append(loadable)
            loadables.append(loadable)
        return loadables

    def load(self, loadable: Any) -> bool:
        """Start reading. The panel shows the progress, and any question about the scan."""
        selected = [one for one in loadable.batch if one.selected or one is loadable]
        if loadable is selected[0]:
            slicer.util.selectModule(_MODULE)
            panel = slicer.util.getModuleWidget(_MODULE)
            panel.scan.choose([file for one in selected for file in one.files])
            panel.refresh()
        return True


def register_plugin() -> None:
    """Call this from a module's `__init__`, which may run before that of Slicer's DICOM module."""
    if not hasattr(slicer.modules, "dicomPlugins"):
        slicer.modules.dicomPlugins = {}
    slicer.modules.dicomPlugins["CardiacDiffusionPlugin"] = CardiacDiffusionPlugin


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
