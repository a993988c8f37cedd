"""Proper generalised decomposition of each heart, and the SVD of its functions across hearts.

A component is y = Σ_m F_m(depth) G_m(circumferential) H_m(longitudinal), and each function is its mean over the
hearts plus a weighted sum of K variations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...wall_grid import hats, roughness
from ..priors import TRAINING
from .training import KNOTS, TrainingHeart, stiffness

SWEEPS = 8

_SPANS = tuple(slice(sum(KNOTS[:axis]), sum(KNOTS[: axis + 1])) for axis in range(3))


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

    def at(self, coordinates: np.ndarray) -> "_SampledPgd":
        return _SampledPgd(self, coordinates)

    def truncated(self, modes: int, svd_modes: int | None = None) -> "PgdModel":
        return PgdModel(self.mean[:, :modes], self.variations[:, :modes, :svd_modes])

    def along(self, component: int, mode: int, variation: int = 0) -> np.ndarray:
        weights = np.zeros((3, self.modes, 3, self.svd_modes))
        weights[component, mode, :, variation] = 1
        return weights.reshape(3, -1)


class _SampledPgd:
    def __init__(self, model: PgdModel, coordinates: np.ndarray) -> None:
        self.model = model
        self.hats = [hats(axis, count, coordinates[:, axis]).toarray().T for axis, count in enumerate(KNOTS)]

    def _factors(self, weights: np.ndarray) -> list[np.ndarray]:
        return [values @ basis for values, basis in zip(self.model.functions(weights), self.hats, strict=True)]

    def components(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("cmn,cmn,cmn->nc", *self._factors(weights))

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        model, factors, count = self.model, self._factors(weights), self.hats[0].shape[1]
        jacobian = np.empty((3, model.modes, 3, model.svd_modes, count))
        for axis, span in enumerate(_SPANS):
            others = factors[axis - 1] * factors[axis - 2]
            np.multiply(model.variations[..., span] @ self.hats[axis], others[:, :, None], out=jacobian[:, :, axis])
        return jacobian.reshape(3, model.size, count).transpose(0, 2, 1)


def build_pgd(hearts: Sequence[TrainingHeart], modes: int, svd_modes: int) -> PgdModel:
    """Decompose every heart and keep the main variations of each function; at most one fewer than there are hearts."""
    functions = decompose(hearts, modes)
    mean = functions.mean(axis=0)
    kept = min(svd_modes, len(hearts) - 1)
    deviations = np.moveaxis(functions - mean, 0, 2) / np.sqrt(max(len(hearts) - 1, 1))
    variations = []
    for span in _SPANS:
        _, spread, directions = np.linalg.svd(deviations[..., span], full_matrices=False)
        scaled = (spread[..., None] * directions)[:, :, :kept]
        largest = np.take_along_axis(scaled, np.abs(scaled).argmax(axis=-1, keepdims=True), axis=-1)
        variations.append(np.where(largest < 0, -scaled, scaled))
    return PgdModel(mean, np.concatenate(variations, axis=-1))


def decompose(hearts: Sequence[TrainingHeart], modes: int) -> np.ndarray:
    """Find each heart's F, G and H, one mode at a time. Returns (hearts, 3, modes, 48), with G and H of unit RMS.

    Modes are defined only up to signs and order. Each starts from, and is drawn to, the same mode of the pooled
    hearts, so that their mean and SVD make sense.
    """
    bands = np.stack([heart.bands for heart in hearts])
    moments = np.stack([heart.moments for heart in hearts])
    stiff = np.array([stiffness(heart.count) for heart in hearts])
    found = []
    for _ in range(modes):
        residual = moments.mean(axis=0, keepdims=True)
        pooled = _alternate(bands.mean(axis=0, keepdims=True), residual, _start(residual), stiff.mean(keepdims=True), 0)
        factors = _alternate(
            bands, moments, [np.repeat(f, len(hearts), axis=0) for f in pooled], stiff, TRAINING.pooled_weight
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
    bands: np.ndarray, moments: np.ndarray, start: list[np.ndarray], stiff: np.ndarray, pooled_weight: float
) -> list[np.ndarray]:
    """Find the next mode of several hearts by alternating least squares. Returns F, G, H as (hearts, 3, knots).

    With r the residual, B the hat functions, W the samples' weights and q = G H, the values a of F solve
    Bᵀ diag(W q²) B a = Bᵀ W q r, plus the penalties. G and H follow in the same way.
    """
    factors = list(start)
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
        matrix += scale * stiff[:, None, None, None] * roughness(axis, count)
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
    return np.concatenate([values**2, 2 * values * np.roll(values, -1, axis=-1)], axis=-1)


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[..., :, None] * second[..., None, :]).reshape(*first.shape[:-1], -1)
