"""Step 1: the operators Z that take values at the patches' corners to the whole left wall."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...meshes.laplace import LinearElements
from ..mlfe.patches import corner_coordinates, patch_basis

_ON_SURFACE = 1e-6
_TOLERANCE = 1e-5  # RMS difference between a node and its neighbours' mean
_COLUMNS = 32


class Lifting:
    """Bilinear on the patches of each surface, and harmonic between the surfaces.

    A level's values are the endocardial corners', then the epicardial ones'. On a ring, which has no apex, the first
    circle of corners lies on the apical rim.

    tetrahedra: those of the left wall.
    """

    def __init__(self, ventricle: Ventricle) -> None:
        self._ventricle = ventricle
        left = ventricle.region == LEFT_WALL
        self.tetrahedra = ventricle.tetrahedra[left[ventricle.tetrahedra].all(axis=1)]
        self._left = np.flatnonzero(left)
        inside = (ventricle.depth > _ON_SURFACE) & (ventricle.depth < 1 - _ON_SURFACE)
        self._inner = np.flatnonzero(left & inside)
        links = LinearElements(ventricle.points, ventricle.tetrahedra).links[self._inner] @ sparse.diags(
            left.astype(float)
        )
        sums = np.maximum(np.asarray(links.sum(axis=1)).ravel(), 1e-30)
        self._neighbour_mean = (sparse.diags(1 / sums) @ links).astype(np.float32)
        # Scaled to a unit diagonal, which is Jacobi's preconditioner.
        scale = sparse.diags(sums**-0.5)
        self._laplacian = (
            (sparse.identity(len(sums)) - scale @ links[:, self._inner] @ scale).tocsr().astype(np.float32)
        )
        self._scale = np.sqrt(sums / np.median(sums)).astype(np.float32)[:, None]

    def operator(self, level: int) -> np.ndarray:
        """(nodes, corners) Z in float32; zero in a right wall."""
        ventricle, left = self._ventricle, self._left
        basis = self._basis(level, ventricle.circumferential[left], ventricle.longitudinal[left]).astype(np.float32)
        depth = ventricle.depth[left, None].astype(np.float32)
        # Linear in depth is right on the surfaces, and a good first guess between them.
        lifted = np.zeros((len(ventricle.points), self.size(level)), dtype=np.float32)
        lifted[left] = np.hstack([(1 - depth) * basis, depth * basis])
        for start in range(0, lifted.shape[1], _COLUMNS):
            block = lifted[:, start : start + _COLUMNS]
            excess = self._neighbour_mean @ np.ascontiguousarray(block) - block[self._inner]
            block[self._inner] += _conjugate_gradients(self._laplacian, self._scale * excess) / self._scale
        return lifted

    def size(self, level: int) -> int:
        """κ, the number of corners on both surfaces."""
        return 2 * len(self._corners(level)[0])

    def refine(self, values: np.ndarray, level: int) -> np.ndarray:
        """The paper's I: the values of the level below, interpolated to this level's corners."""
        weights = self._basis(level - 1, *self._corners(level))
        return block_diag(weights, weights) @ values

    def _basis(self, level: int, circumferential: np.ndarray, longitudinal: np.ndarray) -> np.ndarray:
        if self._ventricle.closed_apex or level == 1:
            return patch_basis(level, circumferential, longitudinal)
        return patch_basis(level, circumferential, (1 + np.clip(longitudinal, 0, 1) * (level - 2)) / (level - 1))[:, 1:]

    def _corners(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        circumferential, longitudinal = corner_coordinates(level)
        if self._ventricle.closed_apex or level == 1:
            return circumferential, longitudinal
        return circumferential[1:], (longitudinal[1:] * (level - 1) - 1) / max(level - 2, 1)


def _conjugate_gradients(matrix: sparse.csr_matrix, residual: np.ndarray) -> np.ndarray:
    """Solve for all columns of `residual` (n, k) at once, using it up.

    A wall is few nodes thick, so this takes few steps, where a factorisation of a thick one takes half a gigabyte.
    """
    solution, direction = np.zeros_like(residual), residual.copy()
    squares = np.einsum("nk,nk->k", residual, residual)
    for _ in range(len(residual)):
        if squares.max() <= _TOLERANCE**2 * len(residual):
            break
        pushed = matrix @ direction
        length = squares / np.maximum(np.einsum("nk,nk->k", direction, pushed), 1e-30)
        solution += length * direction
        residual -= length * pushed
        previous, squares = squares, np.einsum("nk,nk->k", residual, residual)
        direction *= squares / np.maximum(previous, 1e-30)
        direction += residual
    return solution
