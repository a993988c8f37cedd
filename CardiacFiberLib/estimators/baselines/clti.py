"""Curvilinear tensor interpolation (Toussaint et al. 2013, as in section 3.3 of Nagler 2017), in wall coordinates."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...field.field import FiberField
from ...messages import Note
from ...motion.alignment import Alignment
from ...progress import Progress, silent, within
from ...scan.scan import Scan
from ..wall_grid import AROUND, interpolation, knots, wall_coordinates
from .voxelwise import VOXELS, SliceTensors, fit_slices, tensor_field

SHAPE = (13, 64, 49)
"""Grid points in depth, around and along the wall."""

_MAX_HELD_OUT = 3000


@dataclass(frozen=True)
class Bandwidths:
    """The kernel widths of `clti`, each in depth, around and along the wall, in those coordinates' units."""

    # Cross-validation chooses among smallest · ratio^k for k < count, which spans a voxel to half the wall.
    smallest: tuple[float, float, float] = (0.04, 0.006, 0.008)
    ratios: tuple[float, float, float] = (1.5, 1.6, 1.6)
    counts: tuple[int, int, int] = (7, 10, 10)
    start: tuple[int, int, int] = (3, 5, 5)  # the k at which the search begins
    pilot: tuple[float, float, float] = (0.12, 0.05, 0.05)  # of the first fit, which only finds outliers
    folds: int = 5
    sectors: int = 18  # around a slice, each of which is held out whole
    slope_ridge: float = 0.01  # in depth; samples that spread less than this give hardly any slope


BANDWIDTHS = Bandwidths()


def gather(at: sparse.csr_array, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the samples' weights (n,) and their weighted values (n, k) on the grid. Returns (1 + k, *SHAPE).

    at: (n, grid points) the matrix that interpolates from the grid to the samples.
    """
    sums = at.T @ (weights[:, None] * np.column_stack([np.ones(len(values)), values]))
    return np.ascontiguousarray(sums.T).reshape(-1, *SHAPE)


def regress(sums: np.ndarray, bandwidths: tuple[float, ...]) -> np.ndarray:
    """Regress `gather`'s sums onto the grid (grid points, k), with bandwidths in depth, around and along the wall.

    The fit is locally constant on the surface and locally linear in depth. A plain mean would flatten the helix at both
    surfaces, where all samples lie to one side.
    """
    across, around, along = (np.subtract.outer(grid, grid) for grid in map(knots, range(3), SHAPE))
    around = np.sin(np.pi * around) / np.pi
    sums = (_kernel(around / bandwidths[1]) @ sums @ _kernel(along / bandwidths[2])).reshape(len(sums), SHAPE[0], -1)
    kernel = _kernel(across / bandwidths[0])
    zeroth, first = kernel @ sums, (kernel * across) @ sums
    centre = first[0] / zeroth[0]
    variance = (kernel * across**2) @ sums[0] / zeroth[0] - centre**2
    mean = zeroth[1:] / zeroth[0]
    slope = (first[1:] / zeroth[0] - centre * mean) / (variance + BANDWIDTHS.slope_ridge**2)
    return (mean - slope * centre).reshape(len(mean), -1).T


def _kernel(distance: np.ndarray) -> np.ndarray:
    """Return the weight (1 + d²/6)⁻⁴: like a Gaussian of unit width, but with tails that blend distant slices."""
    return (1 + distance**2 / 6) ** -4


def fit_clti(scan: Scan, ventricle: Ventricle, alignment: Alignment, progress: Progress = silent) -> FiberField:
    """Interpolate each wall's voxel tensors by their log-Euclidean kernel mean, each taken in its wall frame."""
    voxels = fit_slices(scan, ventricle, alignment, within(progress, 0, 0.6))
    logarithm, measured = np.zeros((len(ventricle.points), 6)), np.zeros(len(ventricle.points), dtype=bool)
    bandwidths, notes = {}, voxels.notes
    regions = np.unique(ventricle.region)
    for done, region in enumerate(regions):
        progress("Choosing the kernel", 0.6 + 0.4 * done / len(regions))
        name, chosen = "left" if region == LEFT_WALL else "right", np.flatnonzero(voxels.region == region)
        if len(chosen) < (1 if region == LEFT_WALL else min(VOXELS.min_right_voxels, len(voxels.region))):
            text = f"The slices show too little of the {name} wall, so its fibers come from the rule."
            notes += (Note("wall_ruled", text),)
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
        tested = held[:: 1 + len(held) // _MAX_HELD_OUT]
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
