"""How far the true fiber may lie from the estimate.

The posterior knows the noise, the heart's own variation, and how little the images say far from the slices. It is blind
to detail within a voxel, and to errors in the wall's position, so two further terms stand for those.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...registration.slices import SliceFit
from ...signal.attenuation import Myocardium
from ...signal.model import SignalModel
from ...signal.wall import NodeProfiles
from .correction import Correction


@dataclass(frozen=True)
class ConeConstants:
    """Fitted so that cones hold about 94 % of the wall on the phantoms, the dog, the rabbit and the tuning patients."""

    finer_share: float = 0.5  # of the finest field's variance, which lies below the voxels again
    scatter_factor: float = 4.0  # from the variance of the flat component to that of the fibers within a voxel
    registration_factor: float = 1.25  # on the slices' posterior SD
    flat_texture: float = 0.15  # SD of a texture, over that of the noise, below which tissues count as flat
    surface_share: float = 0.2  # of a surface's error that moves the fibers; in the slices, the fit follows the rest
    drift: float = 0.045  # mm by which interpolated surfaces are off, for each mm from a drawn slice
    # For each source of error, its Matérn length along the wall in mm, and through it as a share of the depth.
    correlation_lengths: tuple[tuple[str, float, float], ...] = (
        ("posterior", 18.0, 0.4),
        ("anatomy", 200.0, 1.0),
        ("unresolved", 4.0, 0.2),
    )


CONES = ConeConstants()


def error_variances(
    signal: SignalModel,
    slices: SliceFit,
    correction: Correction,
    profiles: NodeProfiles,
    angles: np.ndarray,
    covariances: np.ndarray,
) -> dict[str, np.ndarray]:
    """Compute the variances (nodes, 2) of the helix and the transverse angle in rad², for each source of error.

    `angles` are the corrected profiles (cells, 2, DEGREES), and `covariances` those of their posterior.
    """
    wall = signal.samples.geometry.wall
    turn_per_mm = profiles.slopes(angles) / wall.thickness(wall.nodes)[:, None]
    return {
        "posterior": profiles.variances(covariances),
        "anatomy": turn_per_mm**2 * _position_variance(signal, slices)[:, None],
        "unresolved": np.tile(_unresolved_variance(signal.myocardium, correction, profiles), 2),
    }


def error_correlation(variances: dict[str, np.ndarray], scale: float) -> list[dict[str, Any]]:
    """Describe how far each source of error reaches in the wall, for drawing samples of the field."""
    shares = {name: float(np.median(values.sum(axis=1))) for name, values in variances.items()}
    return [
        {"share": shares[name] / sum(shares.values()), "length_mm": length * scale, "depth_length": depth}
        for name, length, depth in CONES.correlation_lengths
    ]


def _unresolved_variance(myocardium: Myocardium, correction: Correction, profiles: NodeProfiles) -> np.ndarray:
    """Estimate the variance (nodes, 1) in rad² of the fibers within a voxel."""
    axial = max(myocardium.tensor[1], 0.1)
    # Variation at the finest length goes on below it, and turns the fibers further where their anisotropy is weak.
    weakness = axial / np.clip(profiles.values(myocardium.anisotropy[:, :1, None]), axial / 3, 2 * axial)
    finer = CONES.finer_share * np.mean(correction.deviations()[-1, :2] ** 2) * weakness**2
    return finer + CONES.scatter_factor * correction.scatter()


def _position_variance(signal: SignalModel, slices: SliceFit) -> np.ndarray:
    """Sum the variances (nodes,) in mm² of the position across the wall: of the registration, and of the surfaces."""
    wall, texture = signal.samples.geometry.wall, signal.appearance.texture_sd[0]
    # Tissues without texture, as a phantom's, have registered the slices far better than their edges did.
    textured = texture**2 / (texture**2 + (CONES.flat_texture * signal.sigma) ** 2)
    registration = (CONES.registration_factor * slices.position_sd) ** 2 * textured
    ventricle, outline_sd, gap = wall.ventricle, wall.ventricle.outline_sd, np.zeros(len(wall.nodes))
    if ventricle.grid is not None:
        affine = ventricle.grid[1]
        spacings = np.linalg.norm(affine[:3, :3], axis=0)
        # No outline is known to better than the rounding to its pixels.
        outline_sd = max(outline_sd, spacings.min() / 12**0.5)
        if ventricle.tissues is not None and ventricle.tissues.slice_step:
            index = (wall.points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3])[np.argmax(spacings)]
            gap = np.abs(index - np.rint(index)) * spacings.max()
    surfaces = CONES.surface_share**2 * (outline_sd**2 + slices.mismatch**2)
    return registration + surfaces + (CONES.drift * gap) ** 2
