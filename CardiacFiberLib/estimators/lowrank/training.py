"""Fibers in wall coordinates, which is all that the models know of a heart.

A training heart is reduced to its normal equations, so that building does not grow with its samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import linalg, ndimage, sparse

from ...field.field import interpolate_lines
from ..wall_grid import AROUND, bracket, cell_numbers, hats, interpolation, knots, mean_coordinates, roughness

KNOTS = (14, 24, 10)
"""The values of a PGD mode's three functions."""
GRID = (20, 200, 120)
"""The grid that POD samples each heart on."""

KEPT_SAMPLES = 60_000
SIGN_LAYERS = 9

RADIUS, LENGTH = 28.0, 78.0
"""In mm, of half an ellipsoid like the middle of a usual ventricle's wall."""


@dataclass(frozen=True)
class TrainingPriors:
    """What Stimm 2020 leaves open about training, set by judgement. Weights are relative to that of the data."""

    pooled_weight: float = 0.3  # draws a heart's G and H to the pooled hearts', which keeps their modes comparable
    # Second differences weigh min_roughness_weight + roughness_samples / samples, which matters only for sparse hearts.
    min_roughness_weight: float = 0.002
    roughness_samples: float = 100.0
    gap_flatness: float = 0.1  # first differences along the wall, against second ones; it fills gaps flat
    # POD's profiles vary as the hearts' do, blended with a Matérn covariance for the shapes that few hearts lack.
    depth_correlation: float = 0.6  # its length, as a share of the wall's depth
    prior_hearts: int = 4  # how many hearts it counts for
    # A fiber weighs 1 / (1 + (cone / population_cone)²), since even an exact one is that far from the population's.
    population_cone: float = 15.0  # degrees
    filling_weight: float = 0.2  # of what fills the gaps between a heart's slices
    filling_mm: float = 4.0  # the distance within which that filling follows the slices; half a slice


TRAINING = TrainingPriors()


@dataclass(frozen=True, eq=False)
class WallSamples:
    """Fibers at scattered places in the left wall.

    coordinates: (n, 3) depth, circumferential and longitudinal, each from 0 to 1.
    local: (n, 3) unit fibers along c, l and r, of arbitrary sign.
    weights: (n,) the volume that each stands for, in any unit; less where its cone is wide.
    """

    coordinates: np.ndarray
    local: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: np.ndarray) -> "WallSamples":
        return WallSamples(self.coordinates[index], self.local[index], self.weights[index])

    def thinned(self, most: int) -> "WallSamples":
        """Return at most `most` of the samples, drawn at random with a fixed seed."""
        return self if len(self) <= most else self.take(np.random.default_rng(0).choice(len(self), most, replace=False))

    def facing(self, reference: np.ndarray) -> "WallSamples":
        """Return the samples with each fiber's sign chosen nearest to `reference` (n, 3)."""
        flip = np.einsum("ni,ni->n", self.local, reference) < 0
        return replace(self, local=np.where(flip[:, None], -self.local, self.local))

    def merged(self, groups: np.ndarray) -> "WallSamples":
        """Average the samples that share a number in `groups` (n,), as a voxel would."""
        member = np.unique(groups, return_inverse=True)[1]
        weights = np.bincount(member, self.weights)
        mean = sparse.csr_array((self.weights / weights[member], (member, np.arange(len(self)))))
        return WallSamples(mean_coordinates(mean, self.coordinates), interpolate_lines(mean, self.local), weights)

    def binned(self, shape: tuple[int, int, int]) -> "WallSamples":
        """Average the samples in each box of a grid in wall coordinates."""
        if shape not in self._binned:
            self._binned[shape] = self.merged(cell_numbers(shape, self.coordinates))
        return self._binned[shape]

    @cached_property
    def _binned(self) -> dict[tuple[int, int, int], "WallSamples"]:
        """Kept, since a heart is fitted many times in a cross-validation."""
        return {}


def cone_weights(cones: np.ndarray | float) -> np.ndarray:
    """Return the weight, from 0 to 1, of fibers with these 95 % cones in degrees."""
    return 1 / (1 + np.square(np.divide(cones, TRAINING.population_cone)))


def meridian(along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a usual mid-wall's radius and height (n,) at longitudinal coordinates (n,), and their slopes (n, 2)."""
    # It starts a hair from the axis, where a mesh's cells would have no volume.
    angles = np.linspace(0.002, np.pi / 2, 200)
    path = np.cumsum(np.hypot(RADIUS * np.cos(angles), LENGTH * np.sin(angles)))
    angle = np.interp(along, (path - path[0]) / np.ptp(path), angles)
    slope = np.column_stack([RADIUS * np.cos(angle), LENGTH * np.sin(angle)])
    return RADIUS * np.sin(angle), -LENGTH * np.cos(angle), slope


def quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the value below which the share `level` of the weight lies."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True, eq=False)
class TrainingHeart:
    """A heart's normal equations. B holds the hat functions at its samples, W their weights and y the fibers.

    gram: (knots, knots) sparse BᵀWB, with W summing to 1.
    moments: (3, *KNOTS) BᵀWy, for each component.
    smooth: (3, *KNOTS) the smooth field nearest the samples, which fills gaps and runs on to the surfaces.
    count: how many samples went in.
    samples: at most `KEPT_SAMPLES` of them, with consistent signs.
    detail: (3, *GRID) what the samples add to `smooth`, or None where POD is not wanted.
    cone: its fibers' typical 95 % cone in degrees; 0 if they have none.
    in_slices: it was measured in a few slices of a whole ventricle.
    """

    gram: sparse.csr_array
    moments: np.ndarray
    smooth: np.ndarray
    count: int
    samples: WallSamples
    detail: np.ndarray | None
    cone: float = 0.0
    in_slices: bool = False

    @property
    def weight(self) -> float:
        """How much it counts among the hearts, from 0 to 1."""
        return float(cone_weights(self.cone))

    def layers(self, component: int) -> np.ndarray:
        """Return one component on POD's grid, as (20, 200, 120) float32."""
        assert self.detail is not None
        return _refined(self.smooth[component]) + self.detail[component]

    def smooth_at(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the smooth field (n, 3) at coordinates (n, 3)."""
        return interpolation(KNOTS, coordinates) @ self.smooth.reshape(3, -1).T

    @cached_property
    def bands(self) -> np.ndarray:
        """The distinct entries (28, 48, 20) of `gram`: along each axis, a knot with itself, then with the next."""
        pairs = [(np.tile(np.arange(n), 2), np.r_[np.arange(n), np.arange(1, n + 1) % n]) for n in KNOTS]
        rows, columns = (np.ravel_multi_index(np.ix_(*side), KNOTS) for side in zip(*pairs, strict=True))
        return np.asarray(self.gram[rows.ravel(), columns.ravel()]).reshape(rows.shape)


def prepare_heart(samples: WallSamples, *, with_grid: bool = True) -> TrainingHeart:
    """Give the fibers consistent signs, and reduce the samples to normal equations. Only POD needs `with_grid`."""
    basis = interpolation(KNOTS, samples.coordinates)
    weighted = (sparse.diags_array(samples.weights / samples.weights.sum()) @ basis).T.tocsr()
    gram = weighted @ basis
    smoother = _Smoother(gram, len(samples))

    # The rule v·c >= 0 would jump where the helix passes ±90°, so signs follow the heart's own smooth field.
    samples = samples.facing(_layer_directions(samples))
    samples = samples.facing(basis @ smoother.solve(weighted @ samples.local))
    moments = weighted @ samples.local
    smooth = smoother.solve(moments)
    detail = _detail(samples, samples.local - basis @ smooth) if with_grid else None
    return TrainingHeart(
        gram,
        moments.T.reshape(3, *KNOTS),
        smooth.T.reshape(3, *KNOTS),
        len(samples),
        samples.thinned(KEPT_SAMPLES),
        detail,
    )


def cone_shares(cones: Sequence[float]) -> np.ndarray:
    """Return the weights (hearts,), summing to 1, of hearts with these typical cones."""
    weights = cone_weights(np.array(cones))
    return weights / weights.sum()


def roughness_weight(count: int) -> float:
    """Return the weight of second differences relative to the data, for a heart with `count` samples."""
    return TRAINING.min_roughness_weight + TRAINING.roughness_samples / count


def _layer_directions(samples: WallSamples) -> np.ndarray:
    """Return the main direction (n, 3) of each sample's layer: along +c at mid-wall, and continuous from there."""
    layer = cell_numbers((SIGN_LAYERS, 1, 1), samples.coordinates)
    layers = samples.merged(layer)
    helix = np.unwrap(np.arctan2(layers.local[:, 1], layers.local[:, 0]), period=np.pi)
    helix -= np.pi * np.round(np.interp(0.5, layers.coordinates[:, 0], helix) / np.pi)
    helix = np.interp(samples.coordinates[:, 0], layers.coordinates[:, 0], helix)
    return np.column_stack([np.cos(helix), np.sin(helix), np.zeros_like(helix)])


class _Smoother:
    """Fits a smooth field on `KNOTS`: its values a solve (BᵀWB + P) a = BᵀWy, where P penalises roughness."""

    def __init__(self, gram: sparse.csr_array, count: int) -> None:
        matrix = gram
        for axis, size in enumerate(KNOTS):
            # The helix runs on linearly to the surfaces; along the wall, a gap is better filled flat.
            form = roughness(axis, size) + (TRAINING.gap_flatness if axis else 1e-4) * roughness(axis, size, 1)
            before, after = (sparse.eye_array(int(np.prod(part))) for part in (KNOTS[:axis], KNOTS[axis + 1 :]))
            penalty = sparse.kron(sparse.kron(before, sparse.csr_array(form)), after, format="csr")
            matrix = matrix + 3 * roughness_weight(count) * gram.diagonal().mean() * penalty
        # With the longitudinal axis slowest, the band is narrowest.
        self.order = np.arange(matrix.shape[0]).reshape(KNOTS).transpose(2, 0, 1).ravel()
        lower = sparse.tril(matrix[self.order][:, self.order], format="coo")
        banded = np.zeros((np.max(lower.row - lower.col) + 1, matrix.shape[0]), order="F")
        banded[lower.row - lower.col, lower.col] = lower.data
        self.factor = linalg.cholesky_banded(banded, lower=True, overwrite_ab=True)

    def solve(self, moments: np.ndarray) -> np.ndarray:
        """Return the values (knots, 3) from BᵀWy (knots, 3)."""
        values = np.empty_like(moments)
        values[self.order] = linalg.cho_solve_banded((self.factor, True), moments[self.order], check_finite=False)
        return values


@cache
def _refinements() -> list[np.ndarray]:
    return [hats(axis, KNOTS[axis], knots(axis, GRID[axis])).toarray().astype(np.float32) for axis in range(3)]


def _refined(values: np.ndarray) -> np.ndarray:
    """Interpolate values on `KNOTS` to `GRID`."""
    depth, around, along = _refinements()
    return around @ np.tensordot(depth, values.astype(np.float32), 1) @ along.T


def _detail(samples: WallSamples, residual: np.ndarray) -> np.ndarray:
    """Average `residual` (n, 3) over the samples' spacing. Returns (3, *GRID), fading where there are no samples."""
    nearest = []
    for axis, size in enumerate(GRID):
        below, above, fraction = bracket(axis, size, samples.coordinates[:, axis])
        nearest.append(np.where(fraction < 0.5, below, above))
    node = np.ravel_multi_index(nearest, GRID)
    width = 0.5 * (np.prod(GRID) / len(samples)) ** (1 / 3)
    edges = ["wrap" if axis == AROUND else "constant" for axis in range(3)]

    def spread(values: np.ndarray) -> np.ndarray:
        summed = np.bincount(node, values * samples.weights, np.prod(GRID)).astype(np.float32).reshape(GRID)
        return ndimage.gaussian_filter(summed, width, mode=edges, truncate=3)

    density = spread(np.ones(len(samples)))
    return np.stack([spread(values) for values in residual.T]) / (density + 0.1 * density.mean())
