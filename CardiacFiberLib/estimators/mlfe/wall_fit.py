"""One wall's fibers at its nodes, from fitted patches and the local correction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...forward.attenuation import COMPONENTS, fiber_frames
from ...forward.surface_grid import depth_quadrature
from ...placement.slices.pose_fit import SliceFit
from .correction import QUANTITIES
from .node_profiles import NodeProfiles
from .patch_levels import PatchLevels
from .uncertainty import error_correlation, error_variances


@dataclass(frozen=True, eq=False)
class WallFit:
    """Arrays have a row per node of the wall.

    tensor: (nodes, 3, 3) in RAS and 10⁻³ mm²/s, only traceless if the scan has a single shell.
    variances: (nodes, 2) of the helix and the transverse angle, in rad².
    """

    tensor: np.ndarray
    variances: np.ndarray
    parameters: dict[str, Any]


def finish_wall(patches: PatchLevels, angles: np.ndarray, phi_max: float, slices: SliceFit) -> WallFit:
    """Bound the `angles` of one of the patches' levels by `phi_max` degrees, and correct them."""
    signal, geometry = patches.signal, patches.signal.samples.geometry
    myocardium, profiles = signal.myocardium, NodeProfiles(geometry.wall, geometry.surface_grid)
    table = patches.correction.beside(_bounded(angles, np.radians(phi_max)) - myocardium.angles)
    helix, transverse, axial, flat, tilt, md = profiles.values(table[:, :6]).T

    wall_frames = geometry.wall.ventricle.frame[geometry.wall.nodes]
    frames = fiber_frames(wall_frames, *profiles.values(myocardium.angles).T)
    components = myocardium.tensor + np.column_stack([md, axial, flat, tilt])
    # The signal is linear in the tensor, so the turn is added to first order. Where the anisotropy is weak, the same
    # change of the signal then turns the fiber further.
    axis = helix[:, None] * np.einsum("nij,nj->ni", frames, wall_frames[:, 2]) - np.outer(transverse, [0, 1, 0])
    turn = np.cross(axis[:, None], np.tensordot(profiles.values(myocardium.anisotropy[..., None]), COMPONENTS[1:4], 1))
    own = np.tensordot(components, COMPONENTS[:4], 1) + turn + turn.swapaxes(1, 2)

    sources = error_variances(patches, profiles, myocardium.angles + table[:, :2], slices)
    mean, axial = myocardium.tensor[:2]
    parameters = {
        "diffusivities": [mean + 2 * axial / 6**0.5, mean - axial / 6**0.5] if myocardium.has_diffusivity else None,
        "noise": signal.sigma,
        "resolution_mm": geometry.pixel_sizes(0).tolist(),
        "noise_floor": signal.sigma * signal.samples.pixels.noise.floor_ratio,
        "correction": {
            "components": list(QUANTITIES),
            "strengths": np.linalg.norm(patches.correction.deviations(), axis=0).tolist(),
        },
        "error_correlation": error_correlation(sources, geometry.wall.scale),
    }
    return WallFit(frames.swapaxes(1, 2) @ own @ frames, np.sum(list(sources.values()), axis=0), parameters)


def _bounded(angles: np.ndarray, phi_max: float) -> np.ndarray:
    """Cut the transverse profiles of `angles` (cells, 2, DEGREES) off at `phi_max` radians."""
    _, basis, to_profile = depth_quadrature()
    transverse = np.clip(angles[:, 1] @ basis.T, -phi_max, phi_max) @ to_profile.T
    return np.stack([angles[:, 0], transverse], axis=1)
