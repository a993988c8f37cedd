"""The low-rank models, which describe each component y of the fibers over the wall coordinates.

PGD, the proper generalised decomposition of each heart: y = Σ_m F_m(depth) G_m(circumferential) H_m(longitudinal).
Each function is its mean over the hearts plus a weighted sum of K variations, from its SVD across the hearts.

POD, the proper orthogonal decomposition of all hearts: y = Σ_n w_n(depth) Φ_n(circumferential, longitudinal).
A snapshot is one layer of one heart.

A model has `modes` modes and `size` weights for each component. Weights are (3, size), a row each for c, l and r, with
the prior N(0, I), so that zero gives the mean. Both models have the same methods, which `PgdModel` describes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from ...matern import matern
from ..wall_grid import bracket, grid_hats, knots, roughness
from .training import GRID, KNOTS, TRAINING, TrainingHeart, cone_shares, roughness_weight

SWEEPS = 8

_SPANS = tuple(slice(sum(KNOTS[:axis]), sum(KNOTS[: axis + 1])) for axis in range(3))

VARIATIONS = 8
"""The ways in which each profile w_n may differ from its mean."""


@dataclass(frozen=True, eq=False)
class PgdModel:
    """A PGD model. The last axis of both arrays holds the 14 values of F, the 24 of G and the 10 of H.

    mean: (3, modes, 48) the functions' mean over the hearts.
    variations: (3, modes, K, 48) each function's SVD modes, scaled to one standard deviation.

    A component's weights are ordered by mode, axis and variation.
    """

    method: ClassVar[str] = "pgd"
    mean: np.ndarray
    variations: np.ndarray

    @property
    def modes(self) -> int:
        return self.mean.shape[1]

    @property
    def svd_modes(self) -> int:
        return self.variations.shape[2]

    @property
    def size(self) -> int:
        return self.modes * 3 * self.svd_modes

    def functions(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return the values of F, G and H, each (3, modes, knots), at weights (3, size)."""
        weights = weights.reshape(3, self.modes, 3, self.svd_modes)
        return [
            self.mean[..., span] + np.einsum("cmk,cmki->cmi", weights[:, :, axis], self.variations[..., span])
            for axis, span in enumerate(_SPANS)
        ]

    def at(self, coordinates: np.ndarray) -> "SampledPgd":
        """Evaluate the model's basis at coordinates (n, 3)."""
        return SampledPgd(self, coordinates)

    def truncated(self, modes: int, svd_modes: int | None = None) -> "PgdModel":
        """Return the model of the first modes only."""
        return PgdModel(self.mean[:, :modes], self.variations[:, :modes, :svd_modes])

    def along(self, component: int, mode: int, variation: int = 0) -> np.ndarray:
        """Return the weights (3, size) that move one mode by one standard deviation of one of its variations."""
        weights = np.zeros((3, self.modes, 3, self.svd_modes))
        weights[component, mode, :, variation] = 1
        return weights.reshape(3, -1)


class SampledPgd:
    """A PGD model at n fixed places."""

    def __init__(self, model: PgdModel, coordinates: np.ndarray) -> None:
        self.model = model
        self.hats = [_dense_hats(axis, count, coordinates[:, axis]) for axis, count in enumerate(KNOTS)]

    def _factors(self, weights: np.ndarray) -> list[np.ndarray]:
        return [
            (values.reshape(-1, len(basis)) @ basis).reshape(3, self.model.modes, -1)
            for values, basis in zip(self.model.functions(weights), self.hats, strict=True)
        ]

    def components(self, weights: np.ndarray) -> np.ndarray:
        """Return the field (n, 3) along c, l and r. Only its direction has meaning."""
        return np.einsum("cmn,cmn,cmn->nc", *self._factors(weights))

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        """Return each component's derivatives (3, n, size) by its own weights."""
        model, factors, count = self.model, self._factors(weights), self.hats[0].shape[1]
        jacobian = np.empty((3, model.modes, 3, model.svd_modes, count))
        for axis, span in enumerate(_SPANS):
            others = factors[axis - 1] * factors[axis - 2]
            np.multiply(model.variations[..., span] @ self.hats[axis], others[:, :, None], out=jacobian[:, :, axis])
        return jacobian.reshape(3, model.size, count).transpose(0, 2, 1)


def _dense_hats(axis: int, count: int, coordinate: np.ndarray) -> np.ndarray:
    """Evaluate the hat functions at coordinates (n,). Returns (count, n)."""
    below, above, fraction = bracket(axis, count, coordinate)
    values, place = np.zeros((count, len(coordinate))), np.arange(len(coordinate))
    values[below, place], values[above, place] = 1 - fraction, fraction
    return values


def build_pgd(hearts: Sequence[TrainingHeart], modes: int, svd_modes: int) -> PgdModel:
    """Decompose every heart and keep the main variations of each function; at most one fewer than there are hearts."""
    functions = decompose(hearts, modes)
    mean, deviations = _mean_and_deviations(np.moveaxis(functions, 0, 2), cone_shares([heart.cone for heart in hearts]))
    kept = min(svd_modes, len(hearts) - 1)
    variations = []
    for span in _SPANS:
        _, spread, directions = np.linalg.svd(deviations[..., span], full_matrices=False)
        scaled = (spread[..., None] * directions)[:, :, :kept]
        largest = np.take_along_axis(scaled, np.abs(scaled).argmax(axis=-1, keepdims=True), axis=-1)
        variations.append(np.where(largest < 0, -scaled, scaled))
    return PgdModel(mean, np.concatenate(variations, axis=-1))


def _mean_and_deviations(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of values (..., hearts, n), and deviations D whose DᵀD is their unbiased covariance."""
    mean = shares @ values
    scale = np.sqrt(shares / max(1 - shares @ shares, 1e-9))
    return mean, (values - mean[..., None, :]) * scale[:, None]


def decompose(hearts: Sequence[TrainingHeart], modes: int) -> np.ndarray:
    """Find each heart's F, G and H, one mode at a time. Returns (hearts, 3, modes, 48), with G and H of unit RMS.

    Modes are defined only up to signs and order. Each starts from, and is drawn to, the same mode of the pooled
    hearts, so that their mean and SVD make sense.
    """
    bands = np.stack([heart.bands for heart in hearts])
    moments = np.stack([heart.moments for heart in hearts])
    penalties = np.array([roughness_weight(heart.count) for heart in hearts])
    shares, found = cone_shares([heart.cone for heart in hearts])[None], []
    pooled_bands = np.tensordot(shares, bands, 1)
    for _ in range(modes):
        residual = np.tensordot(shares, moments, 1)
        pooled = _alternate(pooled_bands, residual, _start(residual), shares @ penalties, 0)
        factors = _alternate(
            bands, moments, [np.repeat(f, len(hearts), axis=0) for f in pooled], penalties, TRAINING.pooled_weight
        )
        found.append(np.concatenate(factors, axis=-1))
        for heart, left, mode in zip(hearts, moments, np.einsum("hci,hcj,hck->hcijk", *factors), strict=True):
            left -= (heart.gram @ mode.reshape(3, -1).T).T.reshape(left.shape)
    return np.stack(found, axis=2)


def _start(moments: np.ndarray) -> list[np.ndarray]:
    """Return, along each axis, the main direction of the residual (1, 3, *KNOTS), with a positive mean."""
    factors = []
    for axis, count in enumerate(KNOTS):
        unfolded = np.moveaxis(moments, 2 + axis, 2).reshape(1, 3, count, -1)
        main = np.linalg.eigh(unfolded @ unfolded.swapaxes(-1, -2))[1][..., -1]
        factors.append(np.sqrt(count) * np.where(main.sum(axis=-1, keepdims=True) < 0, -main, main))
    return factors


def _alternate(
    bands: np.ndarray, moments: np.ndarray, start: list[np.ndarray], penalties: np.ndarray, pooled_weight: float
) -> list[np.ndarray]:
    """Find the next mode of several hearts by alternating least squares. Returns F, G, H as (hearts, 3, knots).

    With r the residual, B the hat functions, W the samples' weights and q = G H, the values a of F solve
    Bᵀ diag(W q²) B a = Bᵀ W q r, plus the penalties. G and H follow in the same way.
    """
    factors, rough = list(start), [penalties[:, None, None, None] * roughness(axis, n) for axis, n in enumerate(KNOTS)]
    systems = [
        (np.ascontiguousarray(np.moveaxis(bands, 1 + axis, 1)), np.ascontiguousarray(np.moveaxis(moments, 2 + axis, 2)))
        for axis in range(3)
    ]
    for axis in (0, *(1, 2, 0) * SWEEPS):
        count, (entries, sums) = KNOTS[axis], systems[axis]
        first, second = (factor for other, factor in enumerate(factors) if other != axis)
        entries = _outer(_pairs(first), _pairs(second)) @ entries.reshape(len(bands), 2 * count, -1).swapaxes(1, 2)
        right = sums.reshape(len(bands), 3, count, -1) @ _outer(first, second)[..., None]

        own, following = np.arange(count), np.arange(1, count + 1) % count
        matrix = np.zeros((len(bands), 3, count, count))
        matrix[..., own, own] = entries[..., :count]
        matrix[..., own, following] = matrix[..., following, own] = entries[..., count:]
        # A component that is zero throughout leaves the matrix empty, and G and H then stay as they started.
        scale = entries[..., :count].mean(axis=-1)[..., None, None] + 1e-18
        matrix += scale * rough[axis]
        drawn = (pooled_weight if axis else 0) + 1e-7
        if axis:
            right += scale * drawn * start[axis][..., None]
        values = np.linalg.solve(matrix + scale * drawn * np.eye(count), right)[..., 0]
        if axis:
            size = np.sqrt(np.mean(values**2, axis=-1, keepdims=True))
            values, factors[0] = values / size, factors[0] * size
        factors[axis] = values
    return factors


def _pairs(values: np.ndarray) -> np.ndarray:
    """Return the coefficients of a piecewise linear function's square, in the order of `TrainingHeart.bands`."""
    partners = np.concatenate([values, 2 * values[..., 1:], 2 * values[..., :1]], axis=-1)
    return np.concatenate([values, values], axis=-1) * partners


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[..., :, None] * second[..., None, :]).reshape(*first.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class PodModel:
    """A POD model: patterns over the wall's surface, each weighted by a profile in depth.

    patterns: (3, modes, 200, 120) the modes Φ_n, orthonormal in the mean over the wall's surface.
    mean: (3, modes, 20) the profiles w_n, averaged over the hearts.
    variations: (3, modes, VARIATIONS, 20) each profile's principal variations, scaled to one standard deviation.

    A component's weights are ordered by mode and variation.
    """

    method: ClassVar[str] = "pod"
    patterns: np.ndarray
    mean: np.ndarray
    variations: np.ndarray

    @property
    def modes(self) -> int:
        return self.mean.shape[1]

    @property
    def size(self) -> int:
        return self.modes * VARIATIONS

    def profiles(self, weights: np.ndarray) -> np.ndarray:
        """Return the profiles w_n (3, modes, 20) at weights (3, size)."""
        return self.mean + np.einsum("cmk,cmki->cmi", weights.reshape(3, self.modes, VARIATIONS), self.variations)

    def at(self, coordinates: np.ndarray) -> "SampledPod":
        return SampledPod(self, coordinates)

    def truncated(self, modes: int, svd_modes: int | None = None) -> "PodModel":
        return PodModel(self.patterns[:, :modes], self.mean[:, :modes], self.variations[:, :modes])

    def along(self, component: int, mode: int, variation: int = 0) -> np.ndarray:
        weights = np.zeros((3, self.modes, VARIATIONS))
        weights[component, mode, variation] = 1
        return weights.reshape(3, -1)


class SampledPod:
    """A POD model at n fixed places."""

    def __init__(self, model: PodModel, coordinates: np.ndarray) -> None:
        self.model = model
        self.hats = _dense_hats(0, GRID[0], coordinates[:, 0])
        surface = grid_hats({1: GRID[1], 2: GRID[2]}, coordinates.T)
        self.patterns = (surface @ model.patterns.reshape(3 * model.modes, -1).T).T.reshape(3, model.modes, -1)

    def components(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("cmn,cmn->nc", self.model.profiles(weights) @ self.hats, self.patterns)

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        jacobian = self.model.variations @ self.hats
        jacobian *= self.patterns[:, :, None]
        return jacobian.reshape(3, self.model.size, -1).transpose(0, 2, 1)


Model = PgdModel | PodModel
Sampled = SampledPgd | SampledPod


def build_pod(hearts: Sequence[TrainingHeart], modes: int) -> PodModel:
    """Find the leading modes of all hearts' layers by the method of snapshots, with a prior for their profiles."""
    root_area = np.sqrt(_area(hearts)).astype(np.float32)
    shares, patterns, profiles = cone_shares([heart.cone for heart in hearts]), [], []
    root_weight = np.repeat(np.sqrt(len(hearts) * shares), GRID[0])
    for component in range(3):
        snapshots = np.concatenate([heart.layers(component) for heart in hearts])
        snapshots *= root_area
        snapshots = snapshots.reshape(len(snapshots), -1)
        overlaps = (snapshots @ snapshots.T) * np.outer(root_weight, root_weight)
        energy, mixes = linalg.eigh(overlaps, subset_by_index=(len(overlaps) - modes, len(overlaps) - 1))
        # A mode as weak as single precision's rounding is left zero.
        real = energy[::-1] > max(1e-6 * energy[-1], 1e-12)
        strength = np.sqrt(np.where(real, energy[::-1], 1))
        mixes = mixes[:, ::-1] * real
        found = ((mixes / strength).T * root_weight).astype(np.float32) @ snapshots
        found = found.reshape(modes, *GRID[1:]) / root_area
        sign = np.where(found.sum(axis=(1, 2)) < 0, -1, 1).astype(np.float32)
        patterns.append(found * sign[:, None, None])
        profiles.append(((mixes * strength * sign).T / root_weight).reshape(modes, len(hearts), GRID[0]))
    mean, deviations = _mean_and_deviations(np.stack(profiles), shares)
    return PodModel(np.stack(patterns), mean, _variations(deviations))


def _area(hearts: Sequence[TrainingHeart]) -> np.ndarray:
    """Return the wall's share (120,) at one grid node of each level, so that the apex does not dominate the modes."""
    share = np.mean([heart.gram.sum(axis=1).reshape(KNOTS).sum(axis=(0, 1)) for heart in hearts], axis=0)
    share[[0, -1]] *= 2  # the hat functions at the two ends are half as wide
    area = np.interp(knots(2, GRID[2]), knots(2, KNOTS[2]), share + 0.01 * share.mean())
    return area / (area.sum() * GRID[1])


def _variations(deviations: np.ndarray) -> np.ndarray:
    """Return the principal variations (3, modes, VARIATIONS, 20) from the profiles' deviations (3, modes, hearts, 20).

    A few hearts span few shapes of profile, so their covariance is blended with a Matérn one of the same variance.
    """
    hearts, seen = deviations.shape[2], deviations.swapaxes(-1, -2) @ deviations
    depth = knots(0, GRID[0])[:, None]
    smooth = np.einsum("cmii->cm", seen)[..., None, None] / GRID[0] * matern(depth, depth, TRAINING.depth_correlation)
    sample_share = (hearts - 1) / (hearts - 1 + TRAINING.prior_hearts)
    variance, shapes = np.linalg.eigh(sample_share * seen + (1 - sample_share) * smooth)
    scaled = (shapes * np.sqrt(np.maximum(variance, 0))[..., None, :]).swapaxes(-1, -2)[:, :, : -VARIATIONS - 1 : -1]
    return np.where(scaled[..., :1] < 0, -scaled, scaled)
