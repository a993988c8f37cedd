"""Fibers in wall coordinates, which is all that the models know of a heart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ....field.field import interpolate_lines
from ...wall_grid import cell_numbers, mean_coordinates


@dataclass(frozen=True, eq=False)
class WallSamples:
    """Fibers at scattered places in the left wall.

    coordinates: (n, 3) depth, circumferential and longitudinal, each from 0 to 1.
    local: (n, 3) unit fibers along c, l and r, of arbitrary sign.
    weights: (n,) the volume that each stands for, in any unit.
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
        return self.merged(cell_numbers(shape, self.coordinates))


def quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the value below which the share `level` of the weight lies."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
