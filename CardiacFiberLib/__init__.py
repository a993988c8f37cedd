"""CardiacFiber: the 3D fiber field of a heart from cardiac diffusion MRI.

    import CardiacFiberLib as cf

    result = cf.fit("dwi.nii.gz", anatomy="labels.nii.gz", out="result")
    result.plot_bullseye("md")
    cf.transfer(result, to="heart.vtu", out="heart-with-fibers.vtu")

Each name is imported when it is first used, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import InputError, RepairableError
from .messages import Note
from .version import __version__

_PUBLIC = {
    "Scan": "scan.scan.Scan",
    "Ventricle": "anatomy.ventricle.Ventricle",
    "FiberField": "field.field.FiberField",
    "Result": "result.result.Result",
    "read_scan": "scan.reading.read_scan",
    "load_ventricle": "api.load_ventricle",
    "demo": "api.demo",
    "fit": "api.fit",
    "report": "result.folder.redraw_report",
    "export": "result.export.export",
    "inspect": "scan.inspection.inspect_scan",
    "segment": "segmentation.api.segment",
    "simulate": "simulation.api.simulate",
    "compare": "result.comparison.compare",
    "z_scores": "result.reference.z_scores",
    "transfer": "transfer.api.transfer",
    "build_atlas": "atlas.api.build_atlas",
    "fit_atlas": "atlas.api.fit_atlas",
    "evaluate_atlas": "atlas.api.evaluate_atlas",
    "batch": "study.batch.batch",
    "load_atlas": "estimators.lowrank.atlas.load_atlas",
    "HeartFile": "atlas.hearts.HeartFile",
    "load_result": "result.folder.load_result",
    "FitSettings": "settings.FitSettings",
}
__all__ = ["InputError", "Note", "RepairableError", "__version__"]
__all__ += _PUBLIC

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from .anatomy.ventricle import Ventricle as Ventricle
    from .api import demo as demo
    from .api import fit as fit
    from .api import load_ventricle as load_ventricle
    from .atlas.api import build_atlas as build_atlas
    from .atlas.api import evaluate_atlas as evaluate_atlas
    from .atlas.api import fit_atlas as fit_atlas
    from .atlas.hearts import HeartFile as HeartFile
    from .estimators.lowrank.atlas import load_atlas as load_atlas
    from .field.field import FiberField as FiberField
    from .result.comparison import compare as compare
    from .result.export import export as export
    from .result.folder import load_result as load_result
    from .result.folder import redraw_report as report  # noqa: F401
    from .result.reference import z_scores as z_scores
    from .result.result import Result as Result
    from .scan.inspection import inspect_scan as inspect  # noqa: F401
    from .scan.reading import read_scan as read_scan
    from .scan.scan import Scan as Scan
    from .segmentation.api import segment as segment
    from .settings import FitSettings as FitSettings
    from .simulation.api import simulate as simulate
    from .study.batch import batch as batch
    from .transfer.api import transfer as transfer
else:
    # Python binds a subpackage's name here when it is first imported. That would hide the function of that name later.
    for _name in ("report", "transfer"):
        import_module(f".{_name}", __name__)
        del globals()[_name]

    def __getattr__(name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, _, function = _PUBLIC[name].rpartition(".")
        return getattr(import_module(f".{module}", __name__), function)


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})
