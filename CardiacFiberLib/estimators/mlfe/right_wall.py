"""The right ventricle's free wall, fitted at the poses that the left wall gave.

Its prior is the rule, with the left wall's handedness, so where the images say little the fibers fall back on it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ...anatomy.ventricle import RIGHT_WALL, Ventricle
from ...registration.registered_scan import RegisteredScan
from ...signal.appearance import first_model
from ...signal.attenuation import COMPONENTS, Myocardium, fiber_frames
from ...signal.wall import DEGREES, WallLookup, depth_basis
from ..fiber_fit import improve_appearance, improve_fibers
from .smooth_patches import SmoothPatches
from .wall_fit import PatchLevels, WallFit, finish_wall


@dataclass(frozen=True)
class RightWallConstants:
    """The right wall's prior, which is the rule. The spreads are those of the measured dog about it."""

    helix_degrees: float = 60.0  # of the rule at the endocardium, and its negative at the epicardium
    coefficient_sd_degrees: float = 20.0  # of each Legendre coefficient of the wall's mean profile
    angle_sd_degrees: tuple[float, float] = (28.0, 12.0)  # of the helix and the transverse angle at one place
    unresolved_sd_degrees: tuple[float, float] = (10.0, 3.0)  # of the same, since a voxel holds the whole thin wall
    thickness_sd: float = 0.5  # of a built wall's, as a share; true ones are 2 to 7 mm, by the heart and the phase
    junction_mm: float = 3.5  # over which the fibers turn from one wall's to the other's; by judgement
    min_voxels: float = 20.0  # full of wall, over all images; fewer cannot give a brightness, and the rule is used


RIGHT = RightWallConstants()


_RULE_VARIANCES = np.radians(RIGHT.angle_sd_degrees) ** 2


def fit_right_wall(
    registered: RegisteredScan, wall: WallLookup, left: Myocardium, level: int, phi_max: float
) -> tuple[WallFit, np.ndarray]:
    """Fit at patch level `level`. Also returns (nodes,) bool: where the images rather than the rule set the fiber."""
    rule, tensor = _prior(left)
    samples = registered.samples_of(wall)
    if not len(samples.pixels) or np.sum(samples.contents.fractions[:, 0] * samples.is_main) < RIGHT.min_voxels:
        return ruled_right_wall(wall.ventricle, left), np.zeros(len(wall.nodes), bool)

    grid = samples.geometry.surface_grid
    signal = first_model(samples, Myocardium(np.tile(rule, (len(grid), 1, 1)), tensor), registered.model.trusted)
    patches = SmoothPatches(grid, rule, RIGHT.coefficient_sd_degrees)
    for step in range(5):
        if step < 3:
            signal = improve_appearance(signal)
        signal = improve_fibers(signal, patches)[0]
    fitted = PatchLevels(signal, patches)
    fit = finish_wall(fitted, fitted.at_levels((level, level))[0], phi_max, registered.slices)
    variances = fit.variances + np.radians(RIGHT.unresolved_sd_degrees) ** 2
    return replace(fit, variances=variances), fit.variances[:, 0] < _RULE_VARIANCES[0] / 2


def joined(tensor: np.ndarray, points: np.ndarray, left_tensor: np.ndarray, left_wall: WallLookup) -> np.ndarray:
    """Turn the right wall's tensors (nodes, 3, 3) at its points (nodes, 3) into the left wall's where the two meet."""
    reach = RIGHT.junction_mm * left_wall.scale
    distance, nearest = KDTree(left_wall.points).query(points, 4, distance_upper_bound=3 * reach)
    share = np.exp(-((distance / reach) ** 2)) / 4
    beside = np.einsum("nk,nkij->nij", share, left_tensor[np.minimum(nearest, len(left_tensor) - 1)])
    return (1 - share.sum(axis=1))[:, None, None] * tensor + beside


def ruled_right_wall(ventricle: Ventricle, left: Myocardium) -> WallFit:
    """Give the right wall its prior alone."""
    (rule, tensor), nodes = _prior(left), ventricle.region == RIGHT_WALL
    frames = fiber_frames(ventricle.frame[nodes], *rule @ depth_basis(ventricle.depth[nodes]).T)
    tensors = frames.transpose(0, 2, 1) @ np.tensordot(tensor, COMPONENTS[:4], 1) @ frames
    variances = np.tile(_RULE_VARIANCES, (len(frames), 1))
    if ventricle.built_right_wall:
        # The true wall has another thickness, so the helix turns through it faster or slower.
        variances[:, 0] += np.radians(2 * RIGHT.helix_degrees * RIGHT.thickness_sd * ventricle.depth[nodes]) ** 2
    return WallFit(tensors, variances, {})


def _prior(left: Myocardium) -> tuple[np.ndarray, np.ndarray]:
    """Return the rule's Legendre coefficients (2, `DEGREES`), and the tensor's components (4,)."""
    rule = np.zeros((2, DEGREES))
    rule[0, 1] = np.copysign(np.radians(RIGHT.helix_degrees) / 3**0.5, left.angles[:, 0, 1].mean())
    # The sheetlets of one wall say nothing of the other's, and a thin wall's own anisotropy is too weak a measurement.
    return rule, left.tensor * [1, 1, 0, 0]
