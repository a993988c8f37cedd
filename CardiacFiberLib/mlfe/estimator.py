"""The default estimator: smooth patches fitted along with the motion, then a local tensor correction."""

import numpy as np

from ..anatomy.ventricle import RIGHT_WALL
from ..field.field import FiberField
from ..motion.alternation import fit_with_motion
from ..motion.registration import Registration
from ..progress import Progress, silent, within
from .right_wall import fit_right_wall
from .smooth_patches import SmoothPatches
from .wall_fit import finish_wall

_ONE_SHELL = (
    "The scan has a single b-value, which gives fibers but no diffusivity, so MD, FA and sheetlets are not measured. "
    "Add images at a lower b-value to get them."
)


def fit_mlfe(
    registration: Registration,
    *,
    patches: int = 9,
    phi_max: float = 20.0,
    fixed_patches: tuple[int, int] | None = None,
    progress: Progress = silent,
) -> FiberField:
    """Fit the registered scan, and refine `registration` on the way.

    `patches` is Π, the finest level that AICc may choose, unless `fixed_patches` gives (k_h, k_t). `phi_max` bounds
    the patches' transverse angle in degrees; the correction is free of it.
    """
    signal = registration.model
    ventricle = signal.wall.ventricle
    model = SmoothPatches(signal.chart, fixed_patches or (patches, patches))
    fit_with_motion(registration, model, within(progress, 0, 0.6))
    progress("Choosing the patches and correcting them", 0.6)
    left = finish_wall(signal, model, phi_max, None if fixed_patches else patches)

    count = len(ventricle.points)
    fiber, tensor, cone, measured = np.empty((count, 3)), np.empty((count, 3, 3)), np.empty(count), np.ones(count, bool)
    walls = [(signal.wall.nodes, left)]
    notes = [] if left.has_diffusivity else [_ONE_SHELL]
    if (right_nodes := np.flatnonzero(ventricle.region == RIGHT_WALL)).size:
        progress("Fitting the right wall", 0.8)
        right, measured[right_nodes] = fit_right_wall(registration, left, patches, phi_max)
        walls.append((right_nodes, right))
        ruled = np.average(~measured[right_nodes], weights=ventricle.node_volumes()[right_nodes])
        if ruled > 0.05:
            notes.append(f"The images say too little about {ruled:.0%} of the right wall, which follows a rule there.")
    for nodes, wall in walls:
        fiber[nodes], tensor[nodes], cone[nodes] = wall.fiber, wall.tensor, wall.uncertainty
    return FiberField(
        ventricle,
        fiber,
        tensor if left.has_diffusivity else None,
        cone,
        None if measured.all() else measured,
        parameters=left.parameters,
        notes=tuple(notes),
    )
