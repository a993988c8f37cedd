"""Step 1: the lifting operators Z, which interpolate values at the patches' corners to the whole left wall."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import LinearOperator, cg

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...meshes.laplace import LinearElements
from ..mlfe.patches import corner_coordinates, patch_basis

_ON_SURFACE = 1e-6
_TOLERANCE = 1e-5  # RMS difference between a node and its neighbours' mean
_COLUMNS = 32


class Lifting:
    """Interpolates bilinearly on the patches of each surface, and by Laplace's equation between the two surfaces.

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
        links = LinearElements(ventricle.points, ventricle.tetrahedra).links[self._inner]
        links = links @ sparse.diags(left.astype(float))
        sums = np.maximum(np.asarray(links.sum(axis=1)).ravel(), 1e-30)
        self._neighbour_mean = (sparse.diags(1 / sums) @ links).astype(np.float32)
        # Scaled to a unit diagonal, which is Jacobi's preconditioner.
        scale = sparse.diags(sums**-0.5)
        laplacian = sparse.identity(len(sums)) - scale @ links[:, self._inner] @ scale
        self._laplacian = laplacian.tocsr().astype(np.float32)
        self._scale = np.sqrt(sums / np.median(sums)).astype(np.float32)[:, None]

    def operator(self, level: int) -> np.ndarray:
        """Build a level's Z, (nodes, corners) in float32. Its rows are zero in a right wall."""
        ventricle, left = self._ventricle, self._left
        basis = self._basis(level, ventricle.circumferential[left], ventricle.longitudinal[left]).astype(np.float32)
        depth = ventricle.depth[left, None].astype(np.float32)
        # Linear in depth is right on the surfaces, and a good first guess between them.
        lifted = np.zeros((len(ventricle.points), self.size(level)), dtype=np.float32)
        lifted[left] = np.hstack([(1 - depth) * basis, depth * basis])
        for start in range(0, lifted.shape[1], _COLUMNS):
            block = lifted[:, start : start + _COLUMNS]
            excess = self._neighbour_mean @ np.ascontiguousarray(block) - block[self._inner]
            block[self._inner] += self._solve(self._scale * excess) / self._scale
        return lifted

    def size(self, level: int) -> int:
        """Count a level's corners on both surfaces: the paper's κ."""
        return 2 * len(self._corners(level)[0])

    def refine(self, values: np.ndarray, level: int) -> np.ndarray:
        """Interpolate the corner values of the level below to this level's corners: the paper's operator I."""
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

    def _solve(self, right_sides: np.ndarray) -> np.ndarray:
        """Solve Laplace's equation for all columns of (inner nodes, k) at once, by conjugate gradients.

        A wall is few nodes thick, so this takes few steps. Factorising a thick one would take half a gigabyte.
        """
        shape, size = right_sides.shape, right_sides.size
        system = LinearOperator((size, size), lambda x: self._laplacian @ x.reshape(shape), dtype=np.float32)
        return cg(system, right_sides.ravel(), rtol=0, atol=_TOLERANCE * shape[0] ** 0.5)[0].reshape(shape)
