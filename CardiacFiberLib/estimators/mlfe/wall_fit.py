"""One wall's fibers at its nodes, from fitted patches and the local correction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...forward.attenuation import COMPONENTS, fiber_frames
from ...forward.brightness import fit_diffusivity
from ...forward.equations import angle_equations
from ...forward.signal_model import SignalModel
from .correction import fit_correction
from .node_profiles import NodeProfiles
from .smooth_patches import SmoothPatches
from .uncertainty import cone, error_correlation, error_variances


@dataclass(frozen=True, eq=False)
class WallFit:
    """Arrays have a row per node of the wall.

    fiber: (nodes, 3) in RAS. tensor: (nodes, 3, 3) in RAS and 10⁻³ mm²/s, only traceless without `has_diffusivity`.
    variances: (nodes, 2) of the helix and the transverse angle, in rad².
    """

    fiber: np.ndarray
    tensor: np.ndarray
    variances: np.ndarray
    parameters: dict[str, Any]
    has_diffusivity: bool

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """(nodes,) the 95 % cone's half-angle in degrees."""
        return cone(self.variances)


def finish_wall(
    signal: SignalModel, patches: SmoothPatches, phi_max: float, finest: int | None, shift_sd: float
) -> WallFit:
    """Choose the patches' levels up to `finest` by AICc, unless it is None, then bound them and correct them.

    `patches` is a converged fit to `signal`, and `phi_max` is in degrees. `shift_sd` is `position_sd`.
    """
    geometry = signal.samples.geometry
    # Coarser patches have less freedom, but the heart has not, so the finest ones give the uncertainty.
    covariances = patches.covariances()
    parameters: dict[str, Any] = {}
    angles = signal.myocardium.angles
    if finest is not None:
        equations = angle_equations(signal)
        aicc = patches.aicc_map(angles, equations, finest)
        angles = patches.choose_levels(angles, equations, aicc)
        parameters["aicc_map"] = [[float(value) if np.isfinite(value) else None for value in row] for row in aicc]
    signal = signal.with_myocardium(replace(signal.myocardium, angles=angles, phi_max=np.radians(phi_max)))
    tied = fit_diffusivity(signal, tie=True)
    signal, has_diffusivity = tied or signal, tied is not None
    correction = fit_correction(signal, has_diffusivity)

    myocardium, profiles = signal.myocardium, NodeProfiles(geometry.wall, geometry.surface_grid)
    helix, transverse = profiles.values(myocardium.angles).T
    transverse = np.clip(transverse, -myocardium.phi_max, myocardium.phi_max)
    frames = fiber_frames(geometry.wall.ventricle.frame[geometry.wall.nodes], helix, transverse)
    components = profiles.values(correction.coefficients) + np.r_[myocardium.tensor, 0, 0]
    values, vectors = np.linalg.eigh(np.tensordot(components, COMPONENTS, 1))
    vectors = frames.transpose(0, 2, 1) @ vectors
    gaps = values[:, 2] - values[:, :2].mean(axis=1)

    mean, axial = myocardium.tensor[:2]
    parameters |= {
        "patches": list(patches.levels),
        "effective_parameters": patches.effective_parameters,
        "diffusivities": [mean + 2 * axial / 6**0.5, mean - axial / 6**0.5] if has_diffusivity else None,
        "noise": signal.sigma,
        "resolution_pixels": signal.samples.blur,
        "correction": {
            "components": ["md", "axial", "flat", "tilt", "helix", "transverse"],
            "strengths": correction.strengths.tolist(),
            "bandwidths_mm": (correction.bandwidths * geometry.wall.scale).tolist(),
        },
    }
    sources = error_variances(signal, covariances, correction, gaps, shift_sd)
    variances = np.sum(list(sources.values()), axis=0)
    parameters["error_correlation"] = error_correlation(sources, geometry.wall.scale)
    tensor = vectors * values[:, None] @ vectors.transpose(0, 2, 1)
    return WallFit(vectors[:, :, 2], tensor, variances, parameters, has_diffusivity)
