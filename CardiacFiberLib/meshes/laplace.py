"""Harmonic fields on tetrahedra, and the lengths of their field lines."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from .grid import unit
from .mesher import EDGES


class LinearElements:
    """Linear finite elements on nodes (n, 3) and positive tetrahedra (m, 4)."""

    def __init__(self, points: np.ndarray, tetrahedra: np.ndarray) -> None:
        self.points, self.cells = points, np.ascontiguousarray(tetrahedra.T)
        count, cells = len(points), len(tetrahedra)
        local = (points - points.mean(axis=0)).T.astype(np.float32)
        origin = local[:, self.cells[0]]
        a, b, c = (local[:, self.cells[k]] - origin for k in (1, 2, 3))
        faces = [np.cross(u, v, axis=0) for u, v in ((b, c), (c, a), (a, b))]
        # (4, 3, m): each hat function's gradient times six volumes.
        self._slopes = np.ascontiguousarray([-sum(faces), *faces])
        volumes = np.einsum("im,im->m", a, faces[0])
        # Slivers would dominate the matrix while carrying no volume.
        stiffness = -1 / np.maximum(volumes, 0.02 * volumes.mean())
        weights = np.concatenate([np.einsum("im,im->m", *self._slopes[[i, j]]) * stiffness for i, j in EDGES])
        first, second = (self.cells[EDGES[:, k]].ravel().astype(np.int32) for k in (0, 1))
        half = sparse.csr_matrix((weights, (first, second)), (count, count))
        self.links = (half + half.T).astype(float)
        # Without negative links a harmonic field has no local extremes, so every field line reaches the boundary.
        self.links.data = np.maximum(self.links.data, 1e-3 * np.abs(self.links.data).mean())
        self._rows = np.repeat(np.arange(count), np.diff(self.links.indptr))
        self._steps = (local[:, self._rows] - local[:, self.links.indices]).astype(np.float32)
        self._gather = sparse.csc_matrix(
            (np.ones(4 * cells, np.float32), tetrahedra.ravel(), np.arange(cells + 1) * 4), (count, cells)
        )
        self.volumes = self._gather @ volumes.astype(float) / 24
        self.size = float(np.cbrt(2 * self.volumes.mean()))

    def gradient(self, values: np.ndarray, rounds: int = 0) -> np.ndarray:
        """Return unit vectors (n, 3) along the gradient of nodal values, averaged over `rounds` of neighbours."""
        corners = values.astype(np.float32)[self.cells]
        summed = self._gather @ np.einsum("kim,km->mi", self._slopes[1:], corners[1:] - corners[0])
        return unit(self.smooth(unit(summed.astype(float)), rounds))

    def smooth(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Average nodal values (n, k) over their neighbours by volume. The width grows as the root of `rounds`."""
        weights = self.volumes[self.links.indices]
        weights /= np.bincount(self._rows, weights)[self._rows]
        average = sparse.csr_matrix((weights, self.links.indices, self.links.indptr), self.links.shape)
        for _ in range(rounds):
            values = average @ values
        return values

    def harmonic(self, fixed: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Solve Laplace's equation, keeping `values` (n,) where `fixed`. Elsewhere they are the first guess."""
        free = np.flatnonzero(~fixed)
        if not len(free):
            return values
        rows = self.links[free]
        diagonal = np.asarray(rows.sum(axis=1)).ravel() * (1 + 1e-9)
        matrix = sparse.diags(diagonal) - rows[:, free]
        # Blocks of nodes carry the slow part of the error across the mesh in one step.
        cubes = ((self.points[free] - self.points.min(axis=0)) / (5 * self.size)).astype(int)
        block = np.unique(np.ravel_multi_index(cubes.T, cubes.max(axis=0) + 1), return_inverse=True)[1]
        spread = sparse.csr_matrix((np.ones(len(free)), block, np.arange(len(free) + 1)))
        coarse = linalg.splu((spread.T @ matrix @ spread).tocsc(), permc_spec="MMD_AT_PLUS_A")
        inverse = linalg.LinearOperator(
            matrix.shape, lambda r: r / diagonal + coarse.solve(np.bincount(block, r))[block], dtype=float
        )
        solution = values.astype(float)
        load = rows @ np.where(fixed, solution, 0)
        solution[free] = linalg.cg(matrix, load, solution[free], rtol=1e-5, maxiter=2000, M=inverse)[0]
        return solution

    def path_length(self, field: np.ndarray, flow: np.ndarray, known: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return how far each node (n,) lies along the field lines of a harmonic `field`, from its low end.

        Solves flow · ∇length = 1 for unit vectors `flow` (n, 3), with the lengths `start` where `known`. A node takes
        the flux-weighted mean over the neighbours upstream, so the system is triangular in the field's order.
        """
        count = len(field)
        drop = field[self._rows] - field[self.links.indices]
        links = np.flatnonzero((drop > 0) & ~known[self._rows])
        rows, columns = self._rows[links], self.links.indices[links]
        weights = self.links.data[links] * drop[links]
        weights /= np.bincount(rows, weights, count)[rows]
        steps = sum(self._steps[k, links] * (flow[rows, k] + flow[columns, k]) for k in range(3)) / 2
        load = np.where(known, start, np.bincount(rows, weights * steps, count))
        order = np.argsort(field, kind="stable")
        rank = np.empty(count, int)
        rank[order] = np.arange(count)
        matrix = sparse.csr_matrix((-weights, (rank[rows], rank[columns])), (count, count))
        return linalg.spsolve_triangular(matrix + sparse.identity(count), load[order], unit_diagonal=True)[rank]
