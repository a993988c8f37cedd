"""The default estimator: smooth patches, then a local tensor correction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...anatomy.ventricle import RIGHT_WALL, Ventricle
from ...field.angles import angle_between, cone
from ...field.field import FiberField
from ...messages import Note
from ...progress import Progress, silent
from ...registration.registered_scan import RegisteredScan
from ...signal.appearance import fit_diffusivity, fit_levels
from ...signal.model import SignalModel
from ...signal.wall import WallLookup
from ..fiber_fit import fit_fibers, improve_appearance
from .detail import add_detail
from .right_wall import fit_right_wall, joined, ruled_right_wall
from .smooth_patches import SmoothPatches
from .wall_fit import PatchLevels, finish_wall

_MIN_DIFFUSIVITY = 0.01
"""In 10⁻³ mm²/s. A linearised correction can overshoot to below zero."""
_ONE_SHELL = Note(
    "single_b_value",
    "The scan has a single b-value, which gives fibers but no diffusivity, so MD, FA and sheetlets are not measured. "
    "Add images at a lower b-value to get them.",
)


@dataclass(frozen=True, eq=False)
class FittedScan:
    """A registered scan whose `signal` model was fitted with the left wall's `patches`. It depends on no setting."""

    registered: RegisteredScan
    signal: SignalModel
    patches: SmoothPatches

    @cached_property
    def levels(self) -> PatchLevels:
        return PatchLevels(self.signal, self.patches)


def fit_patches(registered: RegisteredScan, progress: Progress = silent) -> FittedScan:
    """Fit the signal model with the patches of the left wall."""
    patches = SmoothPatches(registered.poses.geometry.surface_grid)
    signal = fit_fibers(registered.model, patches, progress)
    # A uniform wall would explain a scar's weak anisotropy by a steeper helix, and its sheetlets as noise.
    signal = fit_diffusivity(signal) or signal
    signal = signal.with_myocardium(PatchLevels(signal, patches).myocardium())
    signal = fit_levels(improve_appearance(signal))
    return FittedScan(registered, fit_diffusivity(signal) or signal, patches)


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
    registered, ventricle, myocardium = fitted.registered, fitted.registered.wall.ventricle, fitted.signal.myocardium
    progress("Choosing the patches and correcting them", 0)
    angles, chosen = fitted.levels.at_levels(fixed_patches) if fixed_patches else fitted.levels.by_aicc(patches)
    left = finish_wall(fitted.levels, angles, phi_max, registered.slices)

    count = len(ventricle.points)
    tensor, variances, measured = np.empty((count, 3, 3)), np.empty((count, 2)), np.ones(count, bool)
    walls = [registered.wall]
    tensor[registered.wall.nodes], variances[registered.wall.nodes] = left.tensor, left.variances
    if np.any(nodes := ventricle.region == RIGHT_WALL):
        if ventricle.built_right_wall:
            right, measured[nodes] = ruled_right_wall(ventricle, myocardium), False
        else:
            progress("Fitting the right wall", 0.3)
            walls.append(wall := WallLookup(ventricle, RIGHT_WALL))
            right, measured[nodes] = fit_right_wall(registered, wall, myocardium, patches, phi_max)
        tensor[nodes] = joined(right.tensor, ventricle.points[nodes], left.tensor, registered.wall)
        variances[nodes] = right.variances
    if registered.coarse.is_volume:
        progress("Adding the volume's detail", 0.6)
        if detail := add_detail(registered.source, registered.alignment(), walls, tensor, variances):
            tensor, variances, measured = detail.tensor, detail.variances, measured | (detail.voxels > 1)

    values, vectors = np.linalg.eigh(tensor)
    tensor = vectors * np.maximum(values, _MIN_DIFFUSIVITY)[:, None] @ vectors.transpose(0, 2, 1)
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
    if not measured.all() and not ventricle.built_right_wall:
        ruled = np.average(~measured, weights=ventricle.node_volumes() * (ventricle.region == RIGHT_WALL))
        if ruled > 0.05:
            text = f"The images say too little about {ruled:.0%} of the right wall, which follows a rule there."
            notes.append(Note("right_wall_ruled", text))
    return tuple(notes)


_MAX_SLICES = 12


def held_out_slices(
    registered: RegisteredScan, field: FiberField, phi_max: float, progress: Progress
) -> list[dict[str, Any]]:
    """Say for each slice how a fit without it differs there from `field`, the fit with all. Empty for one slice.

    The images keep their registered positions. Of a dense volume, a dozen evenly spread slices are tried.
    """
    geometry, signal, wall = registered.poses.geometry, registered.model, registered.wall
    groups = np.unique(geometry.layout.slice_groups[signal.trusted])
    volumes = field.ventricle.node_volumes()[wall.nodes]
    tried = groups[:: (len(groups) - 1) // _MAX_SLICES + 1] if len(groups) > 1 else groups[:0]
    rows = []
    for done, group in enumerate(tried):
        progress("Leaving out each slice in turn", done / len(tried))
        members = (geometry.layout.slice_groups == group) & signal.trusted
        index = np.flatnonzero(members)[0]
        image = geometry.scan.images[index]
        middle = signal.samples.points[members[signal.samples.pixels.image]].mean(axis=0)
        away = np.abs((wall.points - middle) @ (image.normal @ registered.poses.rotation))
        weights = volumes * (away <= max(image.thickness / 2, 2 * wall.scale))
        if not weights.any():
            continue
        others = fit_patches(replace(registered, model=replace(signal, trusted=signal.trusted & ~members))).levels
        fit = finish_wall(others, others.at_levels(field.parameters["patches"])[0], phi_max, registered.slices)
        difference = angle_between(np.linalg.eigh(fit.tensor)[1][:, :, 2], field.fiber[wall.nodes])
        width = cone(fit.variances)
        figures = np.average([difference, width, difference <= width], axis=1, weights=weights)
        number = int(registered.source.slices[registered.coarse.first_members()[index]])
        rows.append({"slice": number} | dict(zip(("difference", "uncertainty", "within_cone"), figures, strict=True)))
    return sorted(rows, key=lambda row: row["slice"])
