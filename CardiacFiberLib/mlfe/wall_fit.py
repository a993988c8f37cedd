"""One wall's fibers at its nodes, from fitted patches and the local correction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..forward.attenuation import COMPONENTS, fiber_frames
from ..forward.chart import depth_basis
from ..forward.signal_model import SignalModel
from ..motion.alternation import improve_fibers
from .correction import fit_correction
from .smooth_patches import SmoothPatches
from .uncertainty import angle_variances


@dataclass(frozen=True, eq=False)
class WallFit:
    """tensor: (nodes, 3, 3) in RAS and 10⁻³ mm²/s. variances: (nodes, 2) of helix and transverse angle, in rad²."""

    tensor: np.ndarray
    variances: np.ndarray
    parameters: dict[str, Any]
    has_diffusivity: bool


def finish_wall(signal: SignalModel, patches: SmoothPatches, phi_max: float, finest: int | None) -> WallFit:
    """Choose the patches' levels up to `finest` by AICc, unless it is None, then bound them and correct them.

    `patches` is a converged fit to `signal`, and `phi_max` is in degrees.
    """
    parameters: dict[str, Any] = {}
    improve_fibers(signal, patches)
    covariances = patches.covariances()
    if finest is not None:
        equations = signal.angle_equations()
        values = patches.aicc_map(signal.myocardium.angles, equations, finest)
        helix, transverse = np.unravel_index(np.argmin(values), values.shape)
        patches.levels = (int(helix) + 1, int(transverse) + 1)
        parameters["aicc_map"] = [[float(value) if np.isfinite(value) else None for value in row] for row in values]
        angles = patches.update(signal.myocardium.angles, equations)
        signal.set_myocardium(replace(signal.myocardium, angles=angles))
    signal.set_myocardium(replace(signal.myocardium, phi_max=np.radians(phi_max)))
    has_diffusivity = signal.fit_diffusivity(tie=True)
    correction = fit_correction(signal, has_diffusivity)

    ventricle, nodes, myocardium = signal.wall.ventricle, signal.wall.nodes, signal.myocardium
    to_nodes = signal.chart.interpolation(ventricle.circumferential[nodes], ventricle.longitudinal[nodes])
    basis = depth_basis(ventricle.depth[nodes].astype(float))

    def at_nodes(table: np.ndarray) -> np.ndarray:
        profiles = (to_nodes @ table.reshape(len(table), -1)).reshape(len(nodes), *table.shape[1:])
        return np.einsum("naj,nj->an", profiles, basis[:, : table.shape[-1]])

    helix, transverse = at_nodes(myocardium.angles)
    frames = fiber_frames(ventricle.frame[nodes], helix, np.clip(transverse, -myocardium.phi_max, myocardium.phi_max))
    components = at_nodes(correction.coefficients).T + np.r_[myocardium.tensor, 0, 0]
    tensor = frames.transpose(0, 2, 1) @ np.tensordot(components, COMPONENTS, 1) @ frames

    mean, axial = myocardium.tensor[:2]
    parameters |= {
        "patches": list(patches.levels),
        "effective_parameters": patches.effective_parameters,
        "diffusivities": [mean + 2 * axial / 6**0.5, mean - axial / 6**0.5] if has_diffusivity else None,
        "noise": signal.sigma,
        "resolution_pixels": signal.blur,
        "correction": {
            "components": ["md", "axial", "flat", "tilt", "helix", "transverse"],
            "strengths": correction.strengths.tolist(),
            "bandwidths_mm": (correction.bandwidths * signal.wall.scale).tolist(),
        },
    }
    variances = angle_variances(signal, covariances, correction, to_nodes)
    return WallFit(tensor, variances, parameters, has_diffusivity)
