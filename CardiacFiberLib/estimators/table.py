"""The table of estimators, from which the command line, the panel and the fit follow.

Each entry imports its estimator only when it runs, since those imports cost start-up time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..progress import Progress

if TYPE_CHECKING:
    from ..anatomy.ventricle import Ventricle
    from ..field.field import FiberField
    from ..registration.registered_scan import RegisteredScan
    from .mlfe.estimator import FittedScan


@dataclass(frozen=True)
class Estimator:
    """label, summary: what users read. settings: the fields of `FitSettings` that `fit` takes as keywords.

    fit: a function of a `RegisteredScan`, or of the `Ventricle` unless it `needs_scan`, and of a progress callback.
    prepare: the work on a `RegisteredScan` that depends on no setting, which refits reuse. `fit` then gets its result.
    """

    label: str
    summary: str
    fit: Callable[..., "FiberField"]
    settings: tuple[str, ...] = ()
    needs_scan: bool = True
    prepare: Callable[["RegisteredScan", Progress], Any] | None = None


def _patches(registered: "RegisteredScan", progress: Progress) -> "FittedScan":
    from .mlfe.estimator import fit_patches

    return fit_patches(registered, progress)


def _mlfe(fitted: "FittedScan", progress: Progress, **settings: Any) -> "FiberField":
    from .mlfe.estimator import fit_mlfe

    return fit_mlfe(fitted, progress=progress, **settings)


def _published(registered: "RegisteredScan", progress: Progress, **settings: Any) -> "FiberField":
    from .published.estimator import fit_published

    return fit_published(
        registered.source, registered.wall.ventricle, registered.alignment(), progress=progress, **settings
    )


def _clti(registered: "RegisteredScan", progress: Progress) -> "FiberField":
    from .baselines.clti import fit_clti

    return fit_clti(registered.source, registered.wall.ventricle, registered.alignment(), progress)


def _voxelwise(registered: "RegisteredScan", progress: Progress) -> "FiberField":
    from .baselines.voxelwise import fit_voxelwise

    return fit_voxelwise(registered.source, registered.wall.ventricle, registered.alignment(), progress)


def _rule(ventricle: "Ventricle", progress: Progress, endo_angle: float, epi_angle: float) -> "FiberField":
    from .baselines.rule import fit_rule

    return fit_rule(ventricle, endo_angle, epi_angle)


_PATCHES = ("patches", "phi_max", "fixed_patches")

ESTIMATORS = {
    "mlfe": Estimator(
        "Default", "smooth patches and a local tensor correction, with uncertainty", _mlfe, _PATCHES, prepare=_patches
    ),
    "published": Estimator(
        "As published (Nagler 2017)", "the paper's maximum likelihood estimator", _published, (*_PATCHES, "threshold")
    ),
    "clti": Estimator("Tensor interpolation", "each voxel's tensor, interpolated in wall coordinates", _clti),
    "voxelwise": Estimator("Voxelwise", "each voxel's tensor, and the rule between the slices", _voxelwise),
    "rule": Estimator(
        "Rule, without a scan", "a helix that is linear in depth", _rule, ("endo_angle", "epi_angle"), needs_scan=False
    ),
}
"""By the name that `method=` takes. The first is the default."""
