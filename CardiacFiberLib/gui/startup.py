"""What a module sets up as Slicer starts, before its panel is ever opened."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from ..scene.migration import migrate_scene
from ..scene.views.layout import LAYOUTS, Layout
from .logic import FitLogic

_HOMEPAGE = "https://example.org/SlicerCardiacFiber"  # as in CMakeLists.txt
_RESULT_VIEW = f"{__name__.partition('.')[0]}.scene.results.result_view"


def manual_link(page: str) -> str:
    """Return a sentence for a module's help that links to a page of the manual; in a checkout, to its own copy."""
    path = Path(__file__).resolve().parents[2] / "docs" / page
    url = path.as_uri() if path.is_file() else f"{_HOMEPAGE}/blob/main/docs/{page}"
    return f'See the <a href="{url}">manual</a>.'


def on_startup(
    logic: type[FitLogic], sample: str, load_sample: Callable[[], Any], icon: str, layouts: Iterable[Layout] = ()
) -> None:
    """Let saved scenes find their layouts and views, and offer an example in Sample Data. Call it in `__init__`."""

    def opened(*_: Any) -> None:
        # Nodes must not be removed while Slicer's own observers still answer the end of the import.
        qt.QTimer.singleShot(0, lambda: _restore_views(logic))

    def closed(*_: Any) -> None:
        if _RESULT_VIEW in sys.modules:  # importing it would load SciPy for users who never open the module
            sys.modules[_RESULT_VIEW].ResultView.release()

    def start() -> None:
        import SampleData

        for layout in (*LAYOUTS, *layouts):
            layout.register()
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, opened)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndCloseEvent, closed)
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


def _restore_views(logic: type[FitLogic]) -> None:
    """Draw what a scene showed anew from its archives. That proves them, and lets the views answer the mouse."""
    module = logic.__name__.removesuffix("Logic")
    if slicer.mrmlScene.GetSingletonNode(module, "vtkMRMLScriptedModuleNode") is not None:
        migrate_scene()
        logic().restore_views()
