"""The default estimator: smooth patches, then a local tensor correction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...anatomy.ventricle import RIGHT_WALL, Ventricle
from ...field.field import FiberField
from ...forward.brightness import fit_diffusivity, fit_levels
from ...forward.signal_model import SignalModel
from ...forward.wall_lookup import WallLookup
from ...placement.placed_scan import PlacedScan
from ...progress import Progress, silent
from ..fiber_fit import fit_fibers, improve_appearance
from .detail import add_detail
from .patch_levels import PatchLevels
from .right_wall import fit_right_wall, joined
from .smooth_patches import SmoothPatches
from .uncertainty import cone
from .wall_fit import finish_wall

_LEAST_DIFFUSIVITY = 0.01
"""In 10⁻³ mm²/s. A linearised correction can overshoot to below zero."""
_ONE_SHELL = (
    "The scan has a single b-value, which gives fibers but no diffusivity, so MD, FA and sheetlets are not measured. "
    "Add images at a lower b-value to get them."
)


@dataclass(frozen=True, eq=False)
class FittedScan:
    """A placed scan whose `signal` model was fitted with the left wall's `patches`. No setting has a say so far."""

    placed: PlacedScan
    signal: SignalModel
    patches: SmoothPatches

    @cached_property
    def levels(self) -> PatchLevels:
        return PatchLevels(self.signal, self.patches)


def fit_patches(placed: PlacedScan, progress: Progress = silent) -> FittedScan:
    """Fit the signal model with the patches of the left wall."""
    patches = SmoothPatches(placed.poses.geometry.surface_grid)
    signal = fit_fibers(placed.model, patches, progress)
    # A uniform wall would explain a scar's weak anisotropy by a steeper helix, and its sheetlets as noise.
    signal = fit_diffusivity(signal) or signal
    signal = signal.with_myocardium(PatchLevels(signal, patches).myocardium())
    signal = fit_levels(improve_appearance(signal))
    return FittedScan(placed, fit_diffusivity(signal) or signal, patches)


def fit_mlfe(
    fitted: FittedScan,
    *,
    patches: int = 9,
    phi_max: float = 20.0,
    fixed_patches: tuple[int, int] | None = None,
    progress: Progress = silent,
) -> FiberField:
    """Choose the patches' levels, correct them, and add the right wall.

    `patches` is Π, the finest level that AICc may choose, unless `fixed_patches` gives (k_h, k_t). `phi_max` bounds
    the patches' transverse angle in degrees; the correction is free of it.
    """
    placed, ventricle, myocardium = fitted.placed, fitted.placed.wall.ventricle, fitted.signal.myocardium
    progress("Choosing the patches and correcting them", 0)
    angles, chosen = fitted.levels.at_levels(fixed_patches) if fixed_patches else fitted.levels.by_aicc(patches)
    left = finish_wall(fitted.levels, angles, phi_max, placed.slices)

    count = len(ventricle.points)
    tensor, variances, measured = np.empty((count, 3, 3)), np.empty((count, 2)), np.ones(count, bool)
    walls = [placed.wall]
    tensor[placed.wall.nodes], variances[placed.wall.nodes] = left.tensor, left.variances
    if np.any(ventricle.region == RIGHT_WALL):
        progress("Fitting the right wall", 0.3)
        walls.append(wall := WallLookup(ventricle, RIGHT_WALL))
        right, measured[wall.nodes] = fit_right_wall(placed, wall, myocardium, patches, phi_max)
        tensor[wall.nodes], variances[wall.nodes] = (
            joined(right.tensor, wall, left.tensor, placed.wall),
            right.variances,
        )
    if placed.coarse.is_volume:
        progress("Adding the volume's detail", 0.6)
        if detail := add_detail(placed.source, placed.alignment(), walls, tensor, variances):
            tensor, variances, measured = detail.tensor, detail.variances, measured | (detail.voxels > 1)

    values, vectors = np.linalg.eigh(tensor)
    tensor = vectors * np.maximum(values, _LEAST_DIFFUSIVITY)[:, None] @ vectors.transpose(0, 2, 1)
    return FiberField(
        ventricle,
        vectors[:, :, 2],
        tensor if myocardium.has_diffusivity else None,
        cone(variances),
        None if measured.all() else measured,
        parameters=chosen | left.parameters,
        notes=_notes(ventricle, measured, myocardium.has_diffusivity),
    )


def _notes(ventricle: Ventricle, measured: np.ndarray, has_diffusivity: bool) -> tuple[str, ...]:
    notes = [] if has_diffusivity else [_ONE_SHELL]
    if not measured.all():
        ruled = np.average(~measured, weights=ventricle.node_volumes() * (ventricle.region == RIGHT_WALL))
        if ruled > 0.05:
            notes.append(f"The images say too little about {ruled:.0%} of the right wall, which follows a rule there.")
    return tuple(notes)
