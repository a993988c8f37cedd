"""Gaussian random fields in a ventricle's wall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import LEFT_WALL
from ..field.correspondence import WallLayout
from ..matern import matern
from .wall_grid import AROUND, grid_hats, knots

CONE_IN_SD = np.sqrt(-2 * np.log(0.05))
"""The 95th percentile of the length of a standard normal vector in a plane."""

_AROUND, _ALONG, _DEPTHS = 64, 24, 9  # the lattice: about 3 mm by 4 mm by 1 mm in humans
_CHUNK = 100_000


@dataclass(frozen=True)
class Component:
    """A share of a random field's variance, with its Matérn-3/2 lengths in mm and as a share of the wall's depth."""

    share: float
    length_mm: float
    depth_length: float


DEFAULT_CORRELATION = (Component(0.5, 30.0, 1.0), Component(0.5, 10.0, 0.3))
"""For a result that stores none. Half of the error is as wide as a segment and spans the wall, as a misplaced slice's
does. The other half is as wide as a slice is thick, and as deep as a pixel, as noise is."""


def error_components(parameters: Mapping[str, Any]) -> Sequence[Component]:
    """Read the correlation of a field's errors from its `parameters`."""
    stored = [part for part in parameters.get("error_correlation") or () if part["share"] > 0]
    return [Component(part["share"], part["length_mm"], part["depth_length"]) for part in stored] or DEFAULT_CORRELATION


class WallNoise:
    """Draws random fields of mean 0 and variance 1 at given places (n, 4), as in `Directions.place`.

    The correlation of two places is Σ share · m(s / length_mm) · m(Δ / depth_length), where s is the distance between
    their mid-wall points, Δ the difference in depth, and m(x) = (1 + √3 x) exp(-√3 x). The two walls are independent.
    A field is drawn exactly on a lattice of wall coordinates, interpolated, and scaled back to unit variance.
    """

    def __init__(self, layout: WallLayout, components: Sequence[Component], place: np.ndarray) -> None:
        middle = layout.grid(knots(AROUND, _AROUND), knots(2, _ALONG), np.array([0.5])).reshape(-1, 3)
        depths = knots(0, _DEPTHS)[:, None]
        covariances = [
            (part.share * matern(middle, middle, part.length_mm), matern(depths, depths, part.depth_length))
            for part in components
        ]
        self._factors = [(_cholesky(surface), _cholesky(through)) for surface, through in covariances]
        self._weights = [_interpolation(part, covariances) for part in np.array_split(place, 1 + len(place) // _CHUNK)]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw two independent fields. Returns (n, 2)."""
        lattice = np.zeros((_AROUND * _ALONG, 4, _DEPTHS), np.float32)  # two walls of two fields each
        for surface, through in self._factors:
            white = rng.standard_normal((len(surface), 4 * _DEPTHS), np.float32)
            lattice += (surface @ white).reshape(lattice.shape) @ through.T
        values = lattice.reshape(-1, 2, 2, _DEPTHS).transpose(1, 0, 3, 2).reshape(-1, 2)
        return np.concatenate([weights @ values for weights in self._weights])


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    # The lattice's points coincide at the apex, which would make the matrix singular.
    return np.linalg.cholesky(covariance + 1e-6 * covariance[0, 0] * np.eye(len(covariance))).astype(np.float32)


def _interpolation(place: np.ndarray, covariances: list[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_array:
    """Build trilinear weights (n, 2 · lattice points), scaled so that the interpolated field has unit variance."""
    coordinates = place[:, [2, 0, 1]].T.astype(float)
    surface, through = grid_hats({1: _AROUND, 2: _ALONG}, coordinates), grid_hats({0: _DEPTHS}, coordinates)
    variance = sum(_variance(surface, first) * _variance(through, second) for first, second in covariances)
    weights = grid_hats({1: _AROUND, 2: _ALONG, 0: _DEPTHS}, coordinates)
    # The right wall's lattice follows the left wall's.
    columns = weights.indices + np.repeat(np.where(place[:, 3] == LEFT_WALL, 0, weights.shape[1]), 8)
    values = weights.data / np.repeat(np.sqrt(variance), 8)
    entries = values.astype(np.float32), columns.astype(np.int32), weights.indptr.astype(np.int32)
    return sparse.csr_array(entries, (len(place), 2 * weights.shape[1]))


def _variance(weights: sparse.csr_array, covariance: np.ndarray) -> np.ndarray:
    """Compute wᵀ covariance w (n,) for each row w of `weights`. All rows must have equally many entries."""
    values, columns = (part.reshape(weights.shape[0], -1) for part in (weights.data, weights.indices))
    return np.einsum("na,nab,nb->n", values, covariance[columns[:, :, None], columns[:, None]], values)
