"""How far the true fiber may lie from the estimate.

The two posteriors know the noise, and how little the images say far from the slices. They are blind to what no smooth
field can represent, and to errors in the anatomy and in the slices' places, so further terms stand for those.
"""

from typing import Any

import numpy as np

from ...forward.signal_model import SignalModel
from ...forward.surface_grid import axis_distances
from ...forward.wall_lookup import WallLookup
from ...placement.placed_scan import PlacedScan
from .constants import CONES
from .correction import Correction
from .node_profiles import NodeProfiles


def position_sd(placed: PlacedScan) -> float:
    """Sum the doubts about a pixel's place across the wall. Returns an SD in mm."""
    slices, texture = placed.slices, placed.model.appearance.texture_sd[0]
    # Where the texture is below the noise, the flat tissues have placed the slices far better than their edges did.
    placement = CONES.placement_error * slices.position_sd * texture / np.hypot(texture, placed.model.sigma)
    parts = placement, CONES.warp_error * slices.mismatch, CONES.outline_error * placed.surface_sd
    return float(np.linalg.norm(parts))


def error_variances(
    signal: SignalModel,
    profiles: NodeProfiles,
    patches: np.ndarray,
    correction: Correction,
    gaps: np.ndarray,
    shift_sd: float,
) -> dict[str, np.ndarray]:
    """Compute the variances (nodes, 2) of the helix and the transverse angle in rad², for each source of error.

    patches: `SmoothPatches.covariances`. gaps: (nodes,) each tensor's first eigenvalue above the mean of the others.
    shift_sd: mm across the wall by which the slices or the wall's surfaces may be off.
    """
    wall = signal.samples.geometry.wall
    ventricle = wall.ventricle
    usual_gap = max(1.5**0.5 * float(signal.myocardium.tensor[1]), 0.01)
    # Fibers that scatter within a voxel weaken the axial component, so its variation measures the unseen roughness.
    roughness = 1.5 * float(np.sqrt((correction.sizes[1] ** 2 + np.median(correction.sizes[1:] ** 2)) / 2))
    surface = (2 * ventricle.depth[wall.nodes] - 1) ** 4

    posterior = profiles.variances(patches) + profiles.variances(correction.covariances[:, 4:]) / (2 * usual_gap**2)
    unresolved = CONES.unresolved_factor * (1 + 2 * surface) * (roughness / np.maximum(gaps, usual_gap / 2)) ** 2

    drift = CONES.drift_between_slices * _distances_from_drawn_slices(wall)
    shift = shift_sd**2 + (CONES.surface_sd_mm * wall.scale) ** 2 * surface + drift**2
    misplaced = profiles.slopes(signal.myocardium.angles) ** 2 * (shift / wall.thickness(wall.nodes) ** 2)[:, None]
    radius = axis_distances(ventricle)[wall.nodes] / wall.scale
    pole = CONES.pole_sd_mm**2 / (radius**2 + 9) * (ventricle.longitudinal[wall.nodes] < 0.4)
    step = ventricle.tissues.slice_step / wall.scale if ventricle.tissues else 0.0
    frame = np.radians(CONES.frame_sd_degrees + CONES.frame_sd_per_slice_step * step) ** 2
    return {
        "posterior": posterior,
        "anatomy": misplaced + (pole + frame)[:, None],
        "unresolved": np.tile(unresolved[:, None], 2),
    }


def error_correlation(variances: dict[str, np.ndarray], scale: float) -> list[dict[str, Any]]:
    """Describe how far each source of error reaches in the wall, for drawing samples of the field."""
    shares = {name: float(np.median(values.sum(axis=1))) for name, values in variances.items()}
    return [
        {"share": shares[name] / sum(shares.values()), "length_mm": length * scale, "depth_length": depth}
        for name, length, depth in CONES.correlation_lengths
    ]


def _distances_from_drawn_slices(wall: WallLookup) -> np.ndarray:
    """Measure each node's mm (nodes,) from the nearest drawn slice. They are zero for a volume or a mesh."""
    ventricle = wall.ventricle
    if ventricle.grid is None or ventricle.tissues is None or not ventricle.tissues.slice_step:
        return np.zeros(len(wall.nodes))
    affine = ventricle.grid[1]
    spacings = np.linalg.norm(affine[:3, :3], axis=0)
    index = (wall.points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3])[np.argmax(spacings)]
    return np.abs(index - np.rint(index)) * spacings.max()


def cone(variances: np.ndarray) -> np.ndarray:
    """Compute the 95 % radius (nodes,) in degrees of a normal error with `variances` (nodes, 2) in rad²."""
    return np.minimum(np.degrees(np.sqrt(3.84 * variances.max(axis=1) + 2.15 * variances.min(axis=1))), 90)
