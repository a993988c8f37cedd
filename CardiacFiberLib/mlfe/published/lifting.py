"""Step 1: the operators Z that take values at the patches' corners to the whole left wall."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from ...anatomy.laplace import Calculus
from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ..patches import corner_coordinates, patch_basis

_ON_SURFACE = 1e-6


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
        self._surfaces = [np.flatnonzero(left & (np.abs(ventricle.depth - side) < _ON_SURFACE)) for side in (0, 1)]
        self._inner = np.setdiff1d(np.flatnonzero(left), np.concatenate(self._surfaces))
        links = Calculus(ventricle.points, ventricle.tetrahedra).links[self._inner] @ sparse.diags(left.astype(float))
        self._to_surfaces = [links[:, nodes] for nodes in self._surfaces]
        # The tiny excess keeps the matrix regular should a node have no path to a surface.
        diagonal = np.asarray(links.sum(axis=1)).ravel() * (1 + 1e-10) + 1e-30
        laplacian = (sparse.diags(diagonal) - links[:, self._inner]).tocsc()
        self._factors = splu(laplacian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def lift(self, level: int, values: np.ndarray) -> np.ndarray:
        """(nodes, ...) Z times corner values (corners, ...); zero in a right wall."""
        nodal = np.zeros((len(self._ventricle.points), *values.shape[1:]))
        load = np.zeros((len(self._inner), *values.shape[1:]))
        for nodes, links, corners in zip(self._surfaces, self._to_surfaces, np.split(values, 2), strict=True):
            basis = self._basis(level, self._ventricle.circumferential[nodes], self._ventricle.longitudinal[nodes])
            nodal[nodes] = basis @ corners
            load += links @ nodal[nodes]
        nodal[self._inner] = self._factors.solve(load)
        return nodal

    def operator(self, level: int) -> np.ndarray:
        """(nodes, corners) Z itself, in float32."""
        columns = np.eye(self.size(level))
        blocks = np.array_split(columns, 1 + len(columns) // 32, axis=1)
        return np.hstack([self.lift(level, block).astype(np.float32) for block in blocks])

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
