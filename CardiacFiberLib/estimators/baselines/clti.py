"""Curvilinear tensor interpolation (Toussaint et al. 2013, as in section 3.3 of Nagler 2017), in wall coordinates."""

from dataclasses import replace
from functools import cache

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...field.field import FiberField
from ...motion.alignment import Alignment
from ...progress import Progress, silent, within
from ...scan.scan import Scan
from ..wall_grid import AROUND, interpolation, wall_coordinates
from .constants import BANDWIDTHS, VOXELS
from .kernel import SHAPE, gather, regress
from .slice_tensors import SliceTensors, fit_slices, tensor_field

_MOST_HELD_OUT = 3000


def fit_clti(scan: Scan, ventricle: Ventricle, alignment: Alignment, progress: Progress = silent) -> FiberField:
    """Interpolate each wall's voxel tensors by their log-Euclidean kernel mean, each taken in its wall frame."""
    voxels = fit_slices(scan, ventricle, alignment, within(progress, 0, 0.6))
    logarithm, measured = np.zeros((len(ventricle.points), 6)), np.zeros(len(ventricle.points), dtype=bool)
    bandwidths, notes = {}, voxels.notes
    regions = np.unique(ventricle.region)
    for done, region in enumerate(regions):
        progress("Choosing the kernel", 0.6 + 0.4 * done / len(regions))
        name, chosen = "left" if region == LEFT_WALL else "right", np.flatnonzero(voxels.region == region)
        if len(chosen) < (1 if region == LEFT_WALL else min(VOXELS.least_right_voxels, len(voxels.region))):
            notes += (f"The slices show too little of the {name} wall, so its fibers come from the rule.",)
            continue
        table, widths = _interpolate(voxels, chosen)
        nodes = ventricle.region == region
        logarithm[nodes], measured[nodes] = interpolation(SHAPE, wall_coordinates(ventricle)[nodes]) @ table, True
        bandwidths[name] = dict(zip(("depth", "circumferential", "longitudinal"), widths, strict=True))
    return tensor_field(ventricle, replace(voxels, notes=notes), logarithm, measured, bandwidths=bandwidths)


def _interpolate(voxels: SliceTensors, chosen: np.ndarray) -> tuple[np.ndarray, tuple[float, ...]]:
    """Choose bandwidths by cross-validation. Returns the logarithms (grid points, 6) and those bandwidths."""
    at = interpolation(SHAPE, voxels.coordinates[chosen])
    values, weights = voxels.logarithm[chosen], voxels.weight[chosen] / voxels.weight[chosen].mean()
    # A pilot fit finds the voxels that motion has ruined, so that they neither count nor choose the bandwidths.
    pilot = regress(gather(at, values, weights), BANDWIDTHS.pilot)
    misfit = weights * np.sum(_anisotropic(values - at @ pilot) ** 2, axis=1)
    robust = weights / (1 + misfit / (3 * np.median(misfit) + 1e-12))

    shapes = _anisotropic(values)
    total, folds = gather(at, shapes, robust), []
    for held in _held_out(voxels.slice[chosen], voxels.coordinates[chosen, AROUND]):
        tested = held[:: 1 + len(held) // _MOST_HELD_OUT]
        sums = gather(at[held], shapes[held], robust[held])
        rest = np.where(total[0] - sums[0] > 1e-9 * total[0], total - sums, 0)
        folds.append((rest, at[tested], shapes[tested], weights[tested] * len(held) / len(tested)))

    def widths(steps: tuple[int, ...]) -> tuple[float, ...]:
        return tuple(np.multiply(BANDWIDTHS.smallest, np.power(BANDWIDTHS.ratios, steps)).tolist())

    @cache
    def loss(steps: tuple[int, ...]) -> float:
        return sum(
            float(np.sqrt(share) @ np.linalg.norm(place @ regress(rest, widths(steps)) - wanted, axis=1))
            for rest, place, wanted, share in folds
        )

    best: tuple[int, ...] = BANDWIDTHS.start
    while loss(better := min(_neighbours(best), key=loss, default=best)) < loss(best):
        best = better
    return regress(gather(at, values, robust), widths(best)), widths(best)


def _held_out(slices: np.ndarray, circumferential: np.ndarray) -> list[np.ndarray]:
    """List the cross-validation folds: whole slices, and whole sectors, as the wall lies both off and on the slices.

    Single voxels would not do, because motion gives neighbours the same error.
    """
    order = np.unique(slices, return_inverse=True)[1]
    sectors = (circumferential * BANDWIDTHS.sectors).astype(int) + 2 * order
    count = BANDWIDTHS.folds
    folds = [np.flatnonzero(groups % count == fold) for groups in (order, sectors) for fold in range(count)]
    return [fold for fold in folds if 0 < len(fold) < len(slices)]


def _neighbours(steps: tuple[int, ...]) -> list[tuple[int, ...]]:
    moved = [(axis, steps[axis] + change) for axis in range(3) for change in (-1, 1)]
    return [(*steps[:axis], step, *steps[axis + 1 :]) for axis, step in moved if 0 <= step < BANDWIDTHS.counts[axis]]


def _anisotropic(logarithm: np.ndarray) -> np.ndarray:
    """Remove the trace from (n, 6), which blood disturbs and which says nothing of the fiber."""
    return logarithm - logarithm[:, :3].mean(axis=1, keepdims=True) * np.array([1, 1, 1, 0, 0, 0])
