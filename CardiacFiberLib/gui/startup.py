"""What a module sets up as Slicer starts, before its panel is ever opened, and the files dropped on the window."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from ..scene.nodes import groups_in_scene
from ..scene.packing import migrate_scene
from ..scene.views import layout
from ..scene.views.slices import empty_views
from .logic import FitLogic

_HOMEPAGE = "https://example.org/SlicerCardiacFiber"  # as in CMakeLists.txt
_RESULT_VIEW = f"{__name__.partition('.')[0]}.scene.results.result_view"
_logics: dict[str, type[FitLogic]] = {}  # by the module's name

_MODULE = "CardiacFiberMLFE"


def manual_link(page: str) -> str:
    """Return a sentence for a module's help that links to a page of the manual; in a checkout, to its own copy."""
    path = Path(__file__).resolve().parents[2] / "docs" / page
    url = path.as_uri() if path.is_file() else f"{_HOMEPAGE}/blob/main/docs/{page}"
    return f'See the <a href="{url}">manual</a>.'


def on_startup(
    logic: type[FitLogic], sample: str, load_sample: Callable[[], Any], icon: str, layouts: Iterable[layout.Layout] = ()
) -> None:
    """Let saved scenes find their layouts and views, and offer an example in Sample Data. Call it in `__init__`."""

    def start() -> None:
        import SampleData

        for one in (*layout.LAYOUTS, *layouts):
            one.register()
        if not _logics:
            _watch_scene()
        _logics[logic.__name__.removesuffix("Logic")] = logic
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="CardiacFiber",
            sampleName=sample,
            uris=[],
            fileNames=[],
            thumbnailFileName=icon,
            customDownloader=lambda _: load_sample(),
        )

    # A module that is dropped on a running Slicer comes after the start.
    if slicer.app.layoutManager() is not None:
        start()
    else:
        slicer.app.connect("startupCompleted()", start)


def _watch_scene() -> None:
    scene = slicer.mrmlScene
    imports: list[bool] = []

    def settled(*_: Any) -> None:
        # Slicer makes an opened scene's views at the end of the batch, and its event loop may run before that.
        # Nodes must not be removed while its observers still answer.
        if imports:
            imports.clear()
            qt.QTimer.singleShot(0, _restore_views)

    def closed(*_: Any) -> None:
        if _RESULT_VIEW in sys.modules:  # importing it would load SciPy for users who never open the module
            sys.modules[_RESULT_VIEW].ResultView.release()
        empty_views([layout.SCAN, *layout.RESULT_VIEWS])

    def quitting() -> None:
        # Slicer has stored the present layout for its next start, when it will not know ours yet.
        if layout.is_ours(layout.current()):
            qt.QSettings().setValue("MainWindow/layout", layout.users_layout())

    if layout.has_views():
        slicer.app.connect("aboutToQuit()", quitting)
        factory = slicer.app.layoutManager().mrmlViewFactory("vtkMRMLSliceNode")
        factory.connect("viewCreated(QWidget*)", layout.tidy_slice_view)
    scene.AddObserver(scene.EndImportEvent, lambda *_: imports.append(True))
    scene.AddObserver(scene.EndBatchProcessEvent, settled, -100.0)
    # Ahead of Slicer's layout manager, which puts back after closing whatever it showed before.
    scene.AddObserver(scene.StartCloseEvent, lambda *_: layout.restore_users_layout(), 100.0)
    scene.AddObserver(scene.EndCloseEvent, closed)


def _restore_views() -> None:
    """Draw what a scene showed from its archives, which also proves them. The open module has the first claim."""
    names = [name for name in _logics if slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode")]
    if not names:
        return
    migrate_scene()
    for group in groups_in_scene():
        group.prune()
    if not layout.has_views():
        return
    number = layout.current()
    logics = [_logics[name]() for name in sorted(names, key=lambda name: name != slicer.util.selectedModule())]
    if layout.is_ours(number):
        if not any(logic.restore_views(number) for logic in logics):
            empty_views([layout.SCAN, *layout.RESULT_VIEWS])
    else:  # Slicer's own 3D views show the fibers too
        undrawn = [logic for logic in logics if logic.result and not logic.result.group.find("Fibers")]
        if any(logic.restore_views(layout.MAP_RESULT.number) for logic in undrawn):
            layout.restore_users_layout()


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
