"""Proper orthogonal decomposition along the depth of all hearts.

A snapshot is one layer of one heart, and a component is y = Σ_n w_n(depth) Φ_n(circumferential, longitudinal).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from ...mlfe.patches import matern
from ...wall_grid import grid_hats, hats, knots
from ..priors import TRAINING
from .training import GRID, KNOTS, TrainingHeart

VARIATIONS = 8
"""The ways in which each profile w_n may differ from its mean."""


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

    def at(self, coordinates: np.ndarray) -> "_SampledPod":
        return _SampledPod(self, coordinates)

    def truncated(self, modes: int) -> "PodModel":
        return PodModel(self.patterns[:, :modes], self.mean[:, :modes], self.variations[:, :modes])

    def along(self, component: int, mode: int, variation: int = 0) -> np.ndarray:
        weights = np.zeros((3, self.modes, VARIATIONS))
        weights[component, mode, variation] = 1
        return weights.reshape(3, -1)


class _SampledPod:
    def __init__(self, model: PodModel, coordinates: np.ndarray) -> None:
        self.model = model
        self.hats = hats(0, GRID[0], coordinates[:, 0]).toarray().T
        surface = grid_hats({1: GRID[1], 2: GRID[2]}, coordinates.T)
        self.patterns = (surface @ model.patterns.reshape(3 * model.modes, -1).T).T.reshape(3, model.modes, -1)

    def components(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("cmn,cmn->nc", self.model.profiles(weights) @ self.hats, self.patterns)

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        jacobian = self.model.variations @ self.hats
        jacobian *= self.patterns[:, :, None]
        return jacobian.reshape(3, self.model.size, -1).transpose(0, 2, 1)


def build_pod(hearts: Sequence[TrainingHeart], modes: int) -> PodModel:
    """Find the leading modes of all hearts' layers by the method of snapshots, with a prior for their profiles."""
    root_area = np.sqrt(_area(hearts)).astype(np.float32)
    patterns, profiles = [], []
    for component in range(3):
        snapshots = np.concatenate([heart.layers(component) for heart in hearts])
        snapshots *= root_area
        snapshots = snapshots.reshape(len(snapshots), -1)
        overlaps = (snapshots @ snapshots.T).astype(float)
        energy, mixes = linalg.eigh(overlaps, subset_by_index=(len(overlaps) - modes, len(overlaps) - 1))
        # A mode as weak as single precision's rounding is left zero.
        real = energy[::-1] > max(1e-6 * energy[-1], 1e-12)
        strength = np.sqrt(np.where(real, energy[::-1], 1))
        mixes = mixes[:, ::-1] * real
        found = ((mixes / strength).T.astype(np.float32) @ snapshots).reshape(modes, *GRID[1:]) / root_area
        sign = np.where(found.sum(axis=(1, 2)) < 0, -1, 1).astype(np.float32)
        patterns.append(found * sign[:, None, None])
        profiles.append((mixes * strength * sign).T.reshape(modes, len(hearts), GRID[0]))
    stacked = np.stack(profiles)
    return PodModel(np.stack(patterns), stacked.mean(axis=2), _variations(stacked))


def _area(hearts: Sequence[TrainingHeart]) -> np.ndarray:
    """Return the wall's share (120,) at one grid node of each level, so that the apex does not dominate the modes."""
    share = np.mean([heart.gram.sum(axis=1).reshape(KNOTS).sum(axis=(0, 1)) for heart in hearts], axis=0)
    share[[0, -1]] *= 2  # the hat functions at the two ends are half as wide
    area = np.interp(knots(2, GRID[2]), knots(2, KNOTS[2]), share + 0.01 * share.mean())
    return area / (area.sum() * GRID[1])


def _variations(profiles: np.ndarray) -> np.ndarray:
    """Return the principal variations (3, modes, VARIATIONS, 20) of the profiles (3, modes, hearts, 20).

    A few hearts span few shapes of profile, so their covariance is blended with a Matérn one of the same variance.
    """
    hearts = profiles.shape[2]
    deviations = profiles - profiles.mean(axis=2, keepdims=True)
    seen = deviations.swapaxes(-1, -2) @ deviations / max(hearts - 1, 1)
    depth = knots(0, GRID[0])[:, None]
    smooth = np.einsum("cmii->cm", seen)[..., None, None] / GRID[0] * matern(depth, depth, TRAINING.depth_correlation)
    sample_share = (hearts - 1) / (hearts - 1 + TRAINING.prior_hearts)
    variance, shapes = np.linalg.eigh(sample_share * seen + (1 - sample_share) * smooth)
    scaled = (shapes * np.sqrt(np.maximum(variance, 0))[..., None, :]).swapaxes(-1, -2)[:, :, : -VARIATIONS - 1 : -1]
    return np.where(scaled[..., :1] < 0, -scaled, scaled)
