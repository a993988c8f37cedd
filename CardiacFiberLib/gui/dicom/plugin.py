"""Lets Slicer's DICOM browser load cardiac diffusion series as the scan of Cardiac Fiber MLFE."""

from collections.abc import Sequence
from typing import Any

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin

from .series import STUDY, is_cardiac, is_diffusion

_MODULE = "CardiacFiberMLFE"
# The browser loads a series with the most confident plugin. Volume sequences claim up to 1.05, and plain volumes 0.5.
_PREFERRED, _ON_REQUEST = 1.1, 0.15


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


def register() -> None:
    """Call this from a module's `__init__`, which may run before that of Slicer's DICOM module."""
    if not hasattr(slicer.modules, "dicomPlugins"):
        slicer.modules.dicomPlugins = {}
    slicer.modules.dicomPlugins["CardiacDiffusionPlugin"] = CardiacDiffusionPlugin
