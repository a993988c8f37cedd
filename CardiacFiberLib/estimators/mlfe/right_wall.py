"""The right ventricle's free wall, fitted at the poses that the left wall gave.

Its prior is the rule, with the left wall's handedness, so where the images say little the fibers fall back on it.
"""

import numpy as np
from scipy.spatial import KDTree

from ...forward.attenuation import COMPONENTS, Myocardium, fiber_frames
from ...forward.brightness import first_model
from ...forward.surface_grid import DEGREES, depth_basis
from ...forward.wall_lookup import WallLookup
from ...placement.placed_scan import PlacedScan
from ..fiber_fit import improve_appearance, improve_fibers
from .smooth_patches import SmoothPatches
from .uncertainty import position_sd
from .wall_fit import WallFit, finish_wall

_RULE_SLOPE = np.radians(60) / 3**0.5
"""The first Legendre coefficient of a helix from 60° to -60°."""
_RULE_DOUBT = 20.0
"""Degrees by which each coefficient of a real right wall may differ from the rule's."""
_JUNCTION = 3.5
"""mm of a human-sized heart over which the fibers turn from one wall's to the other's."""
_RULE_VARIANCES = np.radians([28.0, 12.0]) ** 2
"""Of a real right wall's helix and transverse angle about the rule."""


def fit_right_wall(
    placed: PlacedScan, wall: WallLookup, left: Myocardium, has_diffusivity: bool, level: int, phi_max: float
) -> tuple[WallFit, np.ndarray]:
    """Fit at patch level `level`. Also returns (nodes,) bool: where the images rather than the rule set the fiber."""
    rule = np.zeros((2, DEGREES))
    rule[0, 1] = np.copysign(_RULE_SLOPE, left.angles[:, 0, 1].mean())
    # The sheetlets of one wall say nothing of the other's, and a thin wall's own anisotropy is too weak a measurement.
    tensor = left.tensor * [1, 1, 0, 0]
    samples = placed.samples_of(wall)
    if len(samples.pixels) < 200 or np.sum(samples.contents.fractions[:, 0] * samples.is_main) < 20:
        return _ruled(wall, rule, tensor, has_diffusivity), np.zeros(len(wall.nodes), bool)

    grid = samples.geometry.surface_grid
    signal = first_model(samples, Myocardium(np.tile(rule, (len(grid), 1, 1)), tensor), placed.model.trusted)
    patches = SmoothPatches(grid, (level, level), rule, _RULE_DOUBT)
    for step in range(5):
        if step < 3:
            signal = improve_appearance(signal)
        signal = improve_fibers(signal, patches)[0]
    fit = finish_wall(signal, patches, phi_max, None, position_sd(placed))
    return fit, fit.variances[:, 0] < _RULE_VARIANCES[0] / 2


def joined(tensor: np.ndarray, wall: WallLookup, left_tensor: np.ndarray, left_wall: WallLookup) -> np.ndarray:
    """The right wall's tensors (nodes, 3, 3), turning into the left wall's where the two walls meet."""
    reach = _JUNCTION * wall.scale
    distance, nearest = KDTree(left_wall.points).query(wall.points, 4, distance_upper_bound=3 * reach)
    share = np.exp(-((distance / reach) ** 2)) / 4
    beside = np.einsum("nk,nkij->nij", share, left_tensor[np.minimum(nearest, len(left_tensor) - 1)])
    return (1 - share.sum(axis=1))[:, None, None] * tensor + beside


def _ruled(wall: WallLookup, rule: np.ndarray, tensor: np.ndarray, has_diffusivity: bool) -> WallFit:
    ventricle = wall.ventricle
    frames = fiber_frames(ventricle.frame[wall.nodes], *rule @ depth_basis(ventricle.depth[wall.nodes]).T)
    tensors = frames.transpose(0, 2, 1) @ np.tensordot(tensor, COMPONENTS[:4], 1) @ frames
    return WallFit(frames[:, 0], tensors, np.tile(_RULE_VARIANCES, (len(frames), 1)), {}, has_diffusivity)
