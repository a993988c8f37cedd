"""Gaussian random fields in a ventricle's wall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..anatomy.ventricle import LEFT_WALL
from .layout import WallLayout

_AROUND, _ALONG, _DEPTHS = 64, 24, 9  # the lattice: about 3 mm by 4 mm by 1 mm in man
_CHUNK = 100_000


@dataclass(frozen=True)
class Component:
    """A share of a random field's variance, with its Matérn-3/2 lengths: in mm, and as a share of the wall's depth."""

    share: float
    length_mm: float
    depth_length: float


class WallNoise:
    """Draws random fields of mean 0 and variance 1 at given places (n, 4), as in `Directions.place`.

    The correlation of two places is Σ share · m(s / length_mm) · m(Δ / depth_length), where s is the distance between
    their mid-wall points, Δ the difference in depth, and m(x) = (1 + √3 x) exp(-√3 x). The two walls are independent.
    A field is drawn exactly on a lattice of wall coordinates, interpolated, and scaled back to unit variance.
    """

    def __init__(self, layout: WallLayout, components: Sequence[Component], place: np.ndarray) -> None:
        middle = layout.grid(np.arange(_AROUND) / _AROUND, np.linspace(0, 1, _ALONG), np.array([0.5])).reshape(-1, 3)
        distances, depths = cdist(middle, middle), np.linspace(0, 1, _DEPTHS)
        patches = _patches()
        # The covariance of the eight corners of each of the lattice's cells.
        corners = np.zeros((len(patches), 4, 2, 4, 2))
        self._factors = []
        for part in components:
            surface = part.share * _matern(distances / part.length_mm)
            through = _matern(np.abs(depths[:, None] - depths) / part.depth_length)
            corners += np.einsum("pab,ij->paibj", surface[patches[:, :, None], patches[:, None]], through[:2, :2])
            self._factors.append((_cholesky(surface), _cholesky(through)))
        chunks = (place[start : start + _CHUNK] for start in range(0, max(len(place), 1), _CHUNK))
        self._weights = [_interpolation(chunk, patches, corners.reshape(-1, 8, 8)) for chunk in chunks]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """(n, 2) two independent fields."""
        lattice = np.zeros((_AROUND * _ALONG, 4, _DEPTHS), np.float32)  # two walls of two fields each
        for surface, through in self._factors:
            white = rng.standard_normal((len(surface), 4 * _DEPTHS), np.float32)
            lattice += (surface @ white).reshape(lattice.shape) @ through.T
        values = lattice.reshape(-1, 2, 2, _DEPTHS).transpose(1, 0, 3, 2).reshape(-1, 2)
        return np.concatenate([weights @ values for weights in self._weights])


def _matern(scaled: np.ndarray) -> np.ndarray:
    return (1 + np.sqrt(3) * scaled) * np.exp(-np.sqrt(3) * scaled)


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    # The lattice's points coincide at the apex, which would make the matrix singular.
    return np.linalg.cholesky(covariance + 1e-6 * covariance[0, 0] * np.eye(len(covariance))).astype(np.float32)


def _patches() -> np.ndarray:
    """(around · (along - 1), 4) the mid-wall points at the corners of each of the lattice's quadrilaterals."""
    points = np.arange(_AROUND * _ALONG).reshape(_AROUND, _ALONG)
    ahead = np.roll(points, -1, axis=0)
    return np.stack([points[:, :-1], points[:, 1:], ahead[:, :-1], ahead[:, 1:]], axis=-1).reshape(-1, 4)


def _interpolation(place: np.ndarray, patches: np.ndarray, corners: np.ndarray) -> sparse.csr_matrix:
    """Trilinear weights (n, 2 · lattice points), scaled so that the interpolated field has unit variance."""
    sizes = np.array([_AROUND, _ALONG - 1, _DEPTHS - 1])
    position = np.column_stack([place[:, 0] % 1, np.clip(place[:, 1:3], 0, 1)]) * sizes
    cell = np.minimum(position.astype(np.int32), sizes - 1)
    shares = np.stack([1 - (position - cell), position - cell], axis=-1)
    weights = np.einsum("ni,nj,nk->nijk", *shares.transpose(1, 0, 2)).reshape(-1, 8)
    patch = cell[:, 0] * (_ALONG - 1) + cell[:, 1]
    weights /= np.sqrt(np.einsum("na,nab,nb->n", weights, corners[patch], weights))[:, None]
    surface = patches[patch] + np.where(place[:, 3:] == LEFT_WALL, 0, _AROUND * _ALONG)
    columns = (surface * _DEPTHS + cell[:, 2:])[:, :, None] + np.arange(2)
    entries = weights.ravel().astype(np.float32), columns.ravel().astype(np.int32), 8 * np.arange(len(place) + 1)
    return sparse.csr_matrix(entries, (len(place), 2 * _AROUND * _ALONG * _DEPTHS))
