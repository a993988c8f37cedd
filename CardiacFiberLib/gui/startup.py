"""What a module sets up as Slicer starts, before its panel is ever opened."""

from collections.abc import Callable, Iterable
from typing import Any

import slicer

from ..scene.flat import restore_labels
from ..scene.layout import LAYOUTS, Layout


def on_startup(sample: str, load_sample: Callable[[], Any], icon: str, layouts: Iterable[Layout] = ()) -> None:
    """Let saved scenes find their layouts and labels, and offer an example in Sample Data. Call it in `__init__`."""

    def start() -> None:
        import SampleData

        for layout in (*LAYOUTS, *layouts):
            layout.register()
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, lambda *_: restore_labels())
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
