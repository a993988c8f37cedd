"""One wall's fibers at its nodes: the choice of the patches' levels by AICc, and their correction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...registration.slices import SliceFit
from ...signal.attenuation import COMPONENTS, Myocardium, fiber_frames
from ...signal.model import SignalModel
from ...signal.wall import NodeProfiles, depth_quadrature
from .correction import QUANTITIES, Correction
from .patches import aicc
from .smooth_patches import SmoothPatches
from .uncertainty import error_correlation, error_variances

_OTHER_PARAMETERS = 5
"""The tensor's four components and the noise."""


class PatchLevels:
    """The patches at any level, from `patches` that were fitted to a `signal` model.

    The likelihood is taken as quadratic about that fit, so no level needs the pixels again. The `correction` is
    integrated out of it, since patches that followed finer variation would be wrong between the slices. The images tell
    the two angles apart well, so each is fitted with the other one held.

    covariances: (cells, 2, DEGREES, DEGREES) of the patches and the correction together, in rad². Coarser patches have
        less freedom, but the heart has not, so these hold for every level.
    """

    def __init__(self, signal: SignalModel, patches: SmoothPatches) -> None:
        self.signal, self.correction = signal, Correction(signal)
        fitted, equations = signal.myocardium.angles, self.correction.angle_equations()
        patches = patches.with_lesion(self.correction.lesion())
        angles = patches.update(fitted, equations)
        self.covariances = patches.covariances(self.correction.remainder) + self.correction.angle_covariances()
        self._patches, self._angles = patches, angles
        self._equations = equations.after((angles - fitted).reshape(len(angles), -1))

    def myocardium(self) -> Myocardium:
        """Return the signal model's wall with these patches, and with the correction's local anisotropy."""
        myocardium = self.signal.myocardium
        local = self.correction.beside(self._angles - myocardium.angles)[:, 2:5, 0]
        return replace(myocardium, angles=self._angles, local=local)

    def at_levels(self, levels: tuple[int, int]) -> tuple[np.ndarray, dict[str, Any]]:
        """Fit at the `levels` (k_h, k_t). Returns `Myocardium.angles`, and what to record among the parameters."""
        fits = [self._patches.fit_level(self._angles, self._equations, *pair) for pair in enumerate(levels)]
        parameters = {"patches": list(levels), "effective_parameters": sum(fit.parameters for fit in fits)}
        return np.stack([fit.profiles for fit in fits], axis=1), parameters

    def by_aicc(self, finest: int) -> tuple[np.ndarray, dict[str, Any]]:
        """Fit at the levels up to `finest` that have the lowest AICc. Returns as `at_levels`."""
        helix, transverse = (
            [self._patches.fit_level(self._angles, self._equations, angle, level + 1) for level in range(finest)]
            for angle in range(2)
        )
        counts = np.add.outer([fit.parameters for fit in helix], [fit.parameters for fit in transverse])
        changes = np.add.outer([fit.deviance_change for fit in helix], [fit.deviance_change for fit in transverse])
        deviances = self._equations.deviance + changes
        values = np.vectorize(aicc)(deviances, counts + _OTHER_PARAMETERS, self._equations.samples)
        best = np.unravel_index(values.argmin(), values.shape)
        return np.stack([helix[best[0]].profiles, transverse[best[1]].profiles], axis=1), {
            "patches": [int(index) + 1 for index in best],
            "effective_parameters": float(counts[best]),
            "aicc_map": [[float(value) if np.isfinite(value) else None for value in row] for row in values],
        }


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

    sources = error_variances(
        signal, slices, patches.correction, profiles, myocardium.angles + table[:, :2], patches.covariances
    )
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
