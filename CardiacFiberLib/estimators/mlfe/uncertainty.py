"""How far the true fiber may lie from the estimate.

The two posteriors know the noise, and how little the images say far from the slices. They are blind to what no smooth
field can represent, and to errors in the anatomy, so further terms stand for those. The constants were set so
that cones cover about 93 % of the wall on phantoms and on two measured hearts, scanned with one to ten slices.
"""

import numpy as np

from ...forward.chart import axis_distances
from ...forward.signal_model import SignalModel
from .correction import Correction
from .node_profiles import NodeProfiles

_DEPTH_DOUBT = (0.04, 0.12)
"""mm of a human-sized heart by which a node's depth is off: within the wall, and further at its surfaces."""
_AXIS_DOUBT = 0.3
"""mm by which the pole of the wall's frame misses the fibers' own, which turns the frame most near the apex."""
_FRAME_DOUBT = (0.5, 0.1)
"""Degrees by which the wall's frame is off, and more for each mm between the slices that the anatomy was drawn on."""
_TAPER_DOUBT = 4.0
"""Degrees more for a wall that shows no taper, since the heart has one."""
_WARP_DOUBT = 1.0
"""Degrees for each mm by which the slices were deformed to match the anatomy."""


def angle_variances(
    signal: SignalModel, profiles: NodeProfiles, patches: np.ndarray, correction: Correction, gaps: np.ndarray
) -> np.ndarray:
    """(nodes, 2) of the helix and the transverse angle, in rad².

    `patches` is `SmoothPatches.covariances`, and `gaps` (nodes,) each tensor's first eigenvalue above the other two.
    """
    wall, ventricle = signal.samples.geometry.wall, signal.samples.geometry.wall.ventricle
    usual_gap = max(1.5**0.5 * float(signal.myocardium.tensor[1]), 0.01)
    # Fibers that scatter within a voxel weaken the axial component, so its variation measures the unseen roughness.
    roughness = 1.5 * float(np.sqrt((correction.sizes[1] ** 2 + np.median(correction.sizes[1:] ** 2)) / 2))
    surface = (2 * ventricle.depth[wall.nodes] - 1) ** 4

    posterior = profiles.variances(patches) * (0.8 + 3 * roughness / usual_gap)
    posterior += profiles.variances(correction.covariances[:, 4:]) / (2 * usual_gap**2)
    unresolved = 1.3 * (1 + 2 * surface) * (roughness / np.maximum(gaps, usual_gap / 2)) ** 2
    depth_variance = (_DEPTH_DOUBT[0] ** 2 + _DEPTH_DOUBT[1] ** 2 * surface) * (
        wall.scale / wall.thickness(wall.nodes)
    ) ** 2
    misplaced = np.sum(profiles.slopes(signal.myocardium.angles) ** 2, axis=1) * depth_variance
    radius = axis_distances(ventricle)[wall.nodes] / wall.scale
    pole = _AXIS_DOUBT**2 / (radius**2 + 9) * (ventricle.longitudinal[wall.nodes] < 0.4)
    drawn = ventricle.tissues.slice_step / wall.scale if ventricle.tissues else 0.0
    frame = (
        np.radians(_FRAME_DOUBT[0] + _FRAME_DOUBT[1] * drawn + _TAPER_DOUBT * (not signal.samples.geometry.shows_level))
        ** 2
    )
    return posterior + (unresolved + misplaced + pole + frame)[:, None]


def warp_variance(mismatch: float) -> float:
    """What a mismatch, in mm of a human-sized heart, adds to each angle's variance in rad²."""
    return float(np.radians(_WARP_DOUBT * mismatch) ** 2)


def cone(variances: np.ndarray) -> np.ndarray:
    """(nodes,) degrees: the 95 % radius of a normal error with `variances` (nodes, 2) in rad² along its axes."""
    return np.minimum(np.degrees(np.sqrt(3.84 * variances.max(axis=1) + 2.15 * variances.min(axis=1))), 90)
