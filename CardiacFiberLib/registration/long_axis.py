"""The apex and the base of a completed ventricle, as the scan's long-axis slices show them.

Fat, liver and blood may be as bright as the wall, but are isotropic. So the completed field predicts the slices'
anisotropy, and its two added parts are stretched and bent until that prediction matches.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial import KDTree

from ..anatomy.completion import Ends
from ..field.field import FiberField
from ..meshes.grid import Grid, axes_about, sample
from ..motion.alignment import DROPPED_BY_USER, Alignment
from ..motion.layout import Layout
from ..motion.slices import align_slice
from ..scan.scan import Scan
from ..segmentation.network import ANISOTROPY_NORMS, anisotropy_terms
from ..segmentation.slice_maps import SliceMaps, slice_maps
from ..signal.wall import heart_scale


@dataclass(frozen=True)
class LongAxisPriors:
    """Round values, chosen by judgement. Lengths are mm in an adult, and scale with the heart.

    max_cosine: between a long-axis slice's normal and the axis: the slice lies within 30° of the axis.
    shift_sd: of the heart between the breaths of two slices.
    height_sd, side_sd: how far each end lies from its usual place, along the axis and across it.
    cell: pixels within this distance share their errors.
    min_score: the `_Slice.score` below which a slice does not show this wall. Searching pure noise gives about 3.
    """

    max_cosine: float = 0.5
    shift_sd: float = 2.5
    height_sd: float = 10.0
    side_sd: float = 3.0
    cell: float = 6.0
    min_score: float = 6.0


LONG_AXIS = LongAxisPriors()

_SLAB = np.array([-1, 0, 1]) / 3  # where a voxel is sampled, in slice thicknesses


@dataclass(frozen=True, eq=False)
class _Stretch:
    """Takes points to where they lie in the usual ventricle, if its ends have moved. All in mm about the long axis.

    anchors, ends: (2,) the heights from which the apical and the basal part stretch, and at which they end.
    """

    anchors: np.ndarray
    ends: np.ndarray

    def undone(self, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Undo the `moves` (2, 3) of the apex and the base at points (n, 3)."""
        shares = np.maximum((points[:, 2:] - self.anchors) / (self.ends + moves[:, 2] - self.anchors), 0)
        return points - shares @ moves


@dataclass(frozen=True, eq=False)
class _Slice:
    """The pixels of a long-axis slice around the heart, and what the usual ventricle predicts in its axes.

    points: (slab, pixels, 3) in mm about the long axis. anisotropy: (5, pixels) as measured.
    predicted: (5, *grid.shape). cell_pixels: how many pixels share their errors.
    """

    number: int
    points: np.ndarray
    anisotropy: np.ndarray
    grid: Grid
    predicted: np.ndarray
    cell_pixels: float

    def prediction(self, stretch: _Stretch, moves: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Return the predicted anisotropy (5 · pixels,), scaled to length 1."""
        indices = self.grid.indices(stretch.undone(self.points.reshape(-1, 3) + shift, moves))
        values = np.array([sample(part, indices) for part in self.predicted]).reshape(5, len(_SLAB), -1).sum(axis=1)
        return values.ravel() / max(float(np.linalg.norm(values)), 1e-12)

    def score(self, prediction: np.ndarray) -> float:
        """Measure by how many SDs the anisotropy follows the prediction."""
        return float(prediction @ self.anisotropy.ravel()) / self._sd

    def residuals(self, prediction: np.ndarray) -> np.ndarray:
        """Return what the best multiple of the prediction leaves, in SDs."""
        measured = self.anisotropy.ravel()
        return (measured - max(float(prediction @ measured), 0) * prediction) / self._sd

    @cached_property
    def _sd(self) -> float:
        """The SD that the pixels would have if they were independent, and all their anisotropy were noise."""
        return float(np.sqrt(np.mean(self.anisotropy**2) * self.cell_pixels)) + 1e-12


def long_axis_images(scan: Scan, alignment: Alignment, axis: np.ndarray) -> list[np.ndarray]:
    """List the images of each slice that runs along the `axis` (3,), unless the user has dropped them all."""
    groups = Layout.of(scan).slice_groups
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    return [
        images
        for images in members
        if abs(scan.images[images[0]].normal @ alignment.rotation @ axis) < LONG_AXIS.max_cosine
        and any(alignment.rejected[index] != DROPPED_BY_USER for index in images)
    ]


def fit_ends(usual: FiberField, scan: Scan, alignment: Alignment) -> tuple[Ends, list[int]]:
    """Move the ends of a field that was completed with the usual shape. Also returns the slices that showed them."""
    wall, marks = usual.ventricle, usual.ventricle.landmarks
    assert wall.added is not None
    axes, scale = axes_about(marks.axis), heart_scale(wall)
    kept, ends = wall.points[~wall.added] @ marks.axis, np.array([marks.apex, marks.base]) @ marks.axis
    least = LONG_AXIS.height_sd * scale
    stretch = _Stretch(np.array([max(kept.min(), ends[0] + least), min(kept.max(), ends[1] - least)]), ends)
    groups = long_axis_images(scan, alignment, marks.axis)
    slices = [one for images in groups if (one := _read_slice(usual, scan, alignment, images, axes, scale))]
    while slices:
        moves, scores = _fitted_moves(slices, stretch, scale)
        if min(scores) >= LONG_AXIS.min_score:
            apex, base = np.array([marks.apex, marks.base]) + moves @ axes.T
            return Ends(apex, base), [one.number for one in slices]
        del slices[int(np.argmin(scores))]
    return Ends(marks.apex, marks.base), []


def _fitted_moves(slices: list[_Slice], stretch: _Stretch, scale: float) -> tuple[np.ndarray, list[float]]:
    """Return the most probable moves (2, 3) of the apex and the base, and each slice's score with them."""
    end_sds = [LONG_AXIS.side_sd, LONG_AXIS.side_sd, LONG_AXIS.height_sd]
    sds = scale * np.array([end_sds, end_sds, *[[LONG_AXIS.shift_sd] * 3] * len(slices)])
    # The unknowns are in SDs: a row for each end, then a row for each slice's shift. No part may shrink to nothing.
    low, high = np.full(sds.shape, -4.0), np.full(sds.shape, 4.0)
    high[0, 2], low[1, 2] = np.clip(0.9 * (stretch.anchors - stretch.ends) / sds[:2, 2], -4, 4)

    def predictions(unknowns: np.ndarray) -> list[np.ndarray]:
        rows = unknowns.reshape(sds.shape) * sds
        return [one.prediction(stretch, rows[:2], shift) for one, shift in zip(slices, rows[2:], strict=True)]

    def residuals(unknowns: np.ndarray) -> np.ndarray:
        return np.concatenate([unknowns, *map(_Slice.residuals, slices, predictions(unknowns))])

    # The helix turns within millimetres, so each unknown is first searched on its own, from the shifts to the ends.
    unknowns = np.zeros(sds.size)
    for place in (*range(6, sds.size), 2, 5):
        trials = np.tile(unknowns, (25, 1))
        trials[:, place] = np.linspace(low.flat[place], high.flat[place], 27)[1:-1]
        unknowns = min(trials, key=lambda trial: np.sum(residuals(trial) ** 2))
    bounds = low.ravel(), high.ravel()
    unknowns = optimize.least_squares(residuals, unknowns, bounds=bounds, ftol=1e-5, max_nfev=20).x
    return unknowns.reshape(sds.shape)[:2] * sds[:2], list(map(_Slice.score, slices, predictions(unknowns)))


def _read_slice(
    usual: FiberField, scan: Scan, alignment: Alignment, images: np.ndarray, axes: np.ndarray, scale: float
) -> _Slice | None:
    """Align a slice's images, and lay them where the heart is on average in the others. None if they miss the wall."""
    wall, others = usual.ventricle, alignment.used & ~np.isin(np.arange(len(scan.images)), images)
    shift = alignment.shifts[others].mean(axis=0) if others.any() else np.zeros(3)
    first = scan.images[images[0]]
    positions = (first.positions() - shift - alignment.centre) @ alignment.rotation + alignment.centre
    tree = KDTree(wall.points)
    distance = tree.query(positions, eps=0.2, distance_upper_bound=2.5 * LONG_AXIS.height_sd * scale)[0]
    in_wall, near = distance < 2 * scale, np.isfinite(distance)
    if not in_wall.any():
        return None
    dropped = [index for index in images if alignment.rejected[index] == DROPPED_BY_USER]
    maps = slice_maps(scan, align_slice(scan, images, ndimage.binary_fill_holes(distance < 8 * scale), dropped))
    # Dividing by the signal removes the coil's shading, but would amplify the noise where there is little.
    signal = np.maximum(maps.high[near], 0.6 * np.median(maps.high[in_wall]) + 1e-20)
    points = positions[near] + np.multiply.outer(first.thickness * _SLAB, first.normal @ alignment.rotation)[:, None]
    grid = Grid.around(wall.points @ axes, np.eye(3), 1.5 * scale, 6 * scale)
    cell_pixels = max((LONG_AXIS.cell * scale) ** 2 / first.spacing.prod(), 1)
    anisotropy = ANISOTROPY_NORMS[:, None] * maps.maps[2:, near] / signal
    predicted = _predicted(usual, maps, alignment.rotation, grid, axes)
    return _Slice(maps.numbers[0], points @ axes, anisotropy, grid, predicted, cell_pixels)


def _predicted(usual: FiberField, maps: SliceMaps, rotation: np.ndarray, grid: Grid, axes: np.ndarray) -> np.ndarray:
    """Spread the fibers' dyads, as the slice's five components, over a grid about the long axis. Returns (5, ...)."""
    terms = anisotropy_terms(*maps.axes @ rotation @ usual.fiber.T) / ANISOTROPY_NORMS[:, None]
    indices, edges = grid.indices(usual.ventricle.points @ axes), [np.arange(size + 1) - 0.5 for size in grid.shape]
    sums = [np.histogramdd(indices, edges, weights=part)[0] for part in terms * usual.ventricle.node_volumes()]
    return np.array([ndimage.gaussian_filter(part, 1.0) for part in sums])
