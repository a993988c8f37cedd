"""The default estimator."""

import numpy as np

from ..field.field import FiberField
from ..motion.alternation import fit_with_motion
from ..motion.registration import Registration
from ..progress import Progress, silent, within
from .smooth_patches import SmoothPatches
from .uncertainty import cone
from .wall_fit import finish_wall


def fit_mlfe(
    registration: Registration,
    *,
    patches: int = 9,
    phi_max: float = 20.0,
    fixed_patches: tuple[int, int] | None = None,
    progress: Progress = silent,
) -> FiberField:
    signal = registration.model
    model = SmoothPatches(signal.chart, fixed_patches or (patches, patches))
    fit_with_motion(registration, model, within(progress, 0, 0.6))
    fit = finish_wall(signal, model, phi_max, None if fixed_patches else patches)
    values, vectors = np.linalg.eigh(fit.tensor)
    return FiberField(
        signal.wall.ventricle, vectors[:, :, 2], fit.tensor, cone(fit.variances), parameters=fit.parameters
    )
