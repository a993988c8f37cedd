"""One wall's fibers at its nodes, from fitted patches and the local correction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...forward.attenuation import COMPONENTS, fiber_frames
from ...forward.brightness import fit_diffusivity
from .correction import fit_correction
from .node_profiles import NodeProfiles
from .patch_levels import PatchLevels
from .uncertainty import error_correlation, error_variances


@dataclass(frozen=True, eq=False)
class WallFit:
    """Arrays have a row per node of the wall.

    tensor: (nodes, 3, 3) in RAS and 10⁻³ mm²/s, only traceless without `has_diffusivity`.
    variances: (nodes, 2) of the helix and the transverse angle, in rad².
    """

    tensor: np.ndarray
    variances: np.ndarray
    parameters: dict[str, Any]
    has_diffusivity: bool


def finish_wall(patches: PatchLevels, angles: np.ndarray, phi_max: float, shift_sd: float) -> WallFit:
    """Bound the `angles` of one of the patches' levels by `phi_max` degrees, and correct them.

    `shift_sd` is `position_sd`.
    """
    signal, geometry = patches.signal, patches.signal.samples.geometry
    signal = signal.with_myocardium(replace(signal.myocardium, angles=angles, phi_max=np.radians(phi_max)))
    tied = fit_diffusivity(signal, tie=True)
    signal, has_diffusivity = tied or signal, tied is not None
    correction = fit_correction(signal, has_diffusivity)

    myocardium, profiles = signal.myocardium, NodeProfiles(geometry.wall, geometry.surface_grid)
    helix, transverse = profiles.values(myocardium.angles).T
    transverse = np.clip(transverse, -myocardium.phi_max, myocardium.phi_max)
    frames = fiber_frames(geometry.wall.ventricle.frame[geometry.wall.nodes], helix, transverse)
    components = profiles.values(correction.coefficients) + np.r_[myocardium.tensor, 0, 0]
    tensor = frames.transpose(0, 2, 1) @ np.tensordot(components, COMPONENTS, 1) @ frames

    gaps = 1.5**0.5 * np.linalg.norm(components[:, [1, 4, 5]], axis=1)
    sources = error_variances(signal, profiles, patches.covariances, correction, gaps, shift_sd)
    mean, axial = myocardium.tensor[:2]
    parameters = {
        "diffusivities": [mean + 2 * axial / 6**0.5, mean - axial / 6**0.5] if has_diffusivity else None,
        "noise": signal.sigma,
        "resolution_mm": geometry.pixel_sizes(0).tolist(),
        "noise_floor": signal.sigma * signal.samples.pixels.noise.floor_ratio,
        "correction": {
            "components": ["md", "axial", "flat", "tilt", "helix", "transverse"],
            "strengths": correction.strengths.tolist(),
        },
        "error_correlation": error_correlation(sources, geometry.wall.scale),
    }
    return WallFit(tensor, np.sum(list(sources.values()), axis=0), parameters, has_diffusivity)
