"""Opening the diffusion NIfTI files and result folders that are dropped on Slicer's window."""

from pathlib import Path
from typing import Any

import slicer

_MODULE = "CardiacFiberMLFE"


class DropHandler:
    """Slicer offers it by its description, beside its own readers, for a drop that it accepts."""

    def __init__(self, dialog: Any) -> None:
        self._dialog = dialog
        self._results: list[Path] = []
        self._scans: list[Path] = []
        dialog.fileType = "Cardiac diffusion scan"
        dialog.description = "Open in Cardiac Fiber MLFE"
        dialog.action = slicer.qSlicerFileDialog.Read

    def execDialog(self) -> bool:
        """Slicer asks for this method. The panel has its own file dialogs."""
        return False

    def isMimeDataAccepted(self) -> None:
        from ..result.folder import RESULT
        from ..scan.formats.nifti import is_nifti, table_file

        paths = [Path(url.toLocalFile()) for url in self._dialog.mimeData().urls() if url.isLocalFile()]
        self._results = [path for path in paths if path.is_dir() and RESULT.marks(path)]
        self._scans = [path for path in paths if is_nifti(path) and table_file(path, "bval")]
        self._dialog.acceptMimeData(bool(self._results or self._scans))

    def dropEvent(self) -> None:
        slicer.util.selectModule(_MODULE)
        panel = slicer.util.getModuleWidget(_MODULE)
        panel.scan.choose(self._scans or None)
        for folder in self._results:
            panel.results.open(folder)
        panel.refresh()
