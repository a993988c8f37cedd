"""CardiacFiber: the 3D fiber field of a heart from cardiac diffusion MRI.

    import CardiacFiberLib as cf

    result = cf.fit("dwi.nii.gz", anatomy="labels.nii.gz", out="result")
    cf.transfer("result", to="heart.vtu", out="heart-with-fibers.vtu")

Each function is imported when it is first used, so that importing the package is instant.
"""

from importlib import import_module
from typing import Any

from .errors import InputError, RepairableError
from .version import __version__

_PUBLIC = {
    "demo": "workflows.demo.run_demo",
    "fit": "workflows.fit.api.fit",
    "report": "workflows.fit.api.report",
    "inspect": "workflows.inspection.inspect_scan",
    "segment": "workflows.segment.api.segment",
    "simulate": "workflows.simulate.simulate",
    "compare": "workflows.compare.compare",
    "transfer": "workflows.transfer.api.transfer",
    "batch": "workflows.batch.api.batch",
    "build_atlas": "workflows.atlas.api.build_atlas",
    "fit_atlas": "workflows.atlas.api.fit_atlas",
    "evaluate_atlas": "workflows.atlas.api.evaluate_atlas",
    "load_atlas": "estimators.lowrank.atlas.load_atlas",
    "HeartFile": "workflows.atlas.hearts.HeartFile",
    "load_result": "workflows.results.folder.load_result",
    "FitSettings": "workflows.fit.settings.FitSettings",
}
__all__ = ["InputError", "RepairableError", "__version__"]
__all__ += _PUBLIC

# Python binds a subpackage's name here when it is first imported. That would hide the function `report` later.
import_module(".report", __name__)
globals().pop("report", None)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, function = _PUBLIC[name].rpartition(".")
    return getattr(import_module(f".{module}", __name__), function)


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})
