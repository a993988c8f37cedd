"""The right ventricle's free wall, fitted on the left wall's registration.

Its prior is the rule, with the left wall's handedness, so where the images say little the fibers fall back on it.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...forward.attenuation import COMPONENTS, Myocardium, fiber_frames
from ...forward.chart import DEGREES, depth_basis
from ...forward.signal_model import SignalModel
from ...forward.wall_lookup import WallLookup
from ...motion.alternation import improve_fibers
from ...motion.registration import Registration
from .smooth_patches import SmoothPatches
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
    registration: Registration, wall: WallLookup, left: WallFit, level: int, phi_max: float
) -> tuple[WallFit, np.ndarray]:
    """The fit at patch level `level`, and (nodes,) bool: where the images rather than the rule set the fiber."""
    model = registration.model
    rule = np.zeros((2, DEGREES))
    rule[0, 1] = np.copysign(_RULE_SLOPE, model.myocardium.angles[:, 0, 1].mean())
    # The sheetlets of one wall say nothing of the other's.
    tensor = model.myocardium.tensor * [1, 1, 0, 0]
    pixels = registration.pixels_near(wall)
    if len(pixels) < 200:
        return _ruled(wall, rule, tensor, left.has_diffusivity), np.zeros(len(wall.nodes), bool)

    signal = SignalModel(model.scan, wall)
    signal.trusted = model.trusted
    signal.watch(pixels)
    signal.set_blur(model.blur)
    signal.myocardium = Myocardium(np.tile(rule, (len(signal.chart), 1, 1)), tensor)
    signal.place(registration.points_of(pixels), registration.directions())
    patches = SmoothPatches(signal.chart, (level, level), rule, _RULE_DOUBT)
    signal.fit_nuisance()
    for _ in range(5):
        signal.fit_nuisance()
        improve_fibers(signal, patches)
        # A thin wall's own anisotropy is too weak a measurement to set the step's length.
        signal.set_myocardium(replace(signal.myocardium, tensor=tensor))
    fit = finish_wall(signal, patches, phi_max, None)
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
