"""Linear finite elements on tetrahedra: gradients, harmonic fields, and the lengths of their field lines."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from .grid import unit
from .mesh import face_normals

_EDGES = np.array(list(combinations(range(4), 2)))


class LinearElements:
    """Linear finite elements on nodes (n, 3) and positive tetrahedra (m, 4), which need not use every node.

    volumes: (n,) each node's share of the mesh. size: about the length of an edge.
    """

    def __init__(self, points: np.ndarray, tetrahedra: np.ndarray) -> None:
        self.points = points
        self._cells = np.ascontiguousarray(tetrahedra, np.int32)
        self._local = np.ascontiguousarray((points - points.mean(axis=0)).T, np.float32)
        # Each hat function's gradient, times six times the cell's volume, is a normal of the opposite face.
        self._normals, self._six_volumes = face_normals(self._local.T, self._cells)
        self._to_nodes = self._by_corner(np.ones(tetrahedra.shape, np.float32)).T
        self.volumes = (self._to_nodes @ self._six_volumes).astype(float) / 24
        self.size = float(np.cbrt(2 * self.volumes.mean()))

    @cached_property
    def links(self) -> sparse.csr_array:
        """(n, n) the stiffness matrix's entries off the diagonal, negated."""
        # Slivers would dominate the matrix while carrying no volume.
        stiffness = -1 / np.maximum(self._six_volumes, 0.02 * self._six_volumes.mean())
        weights = np.empty((len(self._cells), len(_EDGES)), np.float32)
        for k, (i, j) in enumerate(_EDGES):
            weights[:, k] = np.einsum("im,im->m", self._normals[..., i], self._normals[..., j]) * stiffness
        # This product sums the cells' shares of each edge, in a third of the time that sorting them takes.
        starts, shape = np.arange(weights.size + 1, dtype=np.int32), (weights.size, len(self.points))
        first, second = (
            sparse.csr_array((values.ravel(), self._cells.take(corner, axis=1).ravel(), starts), shape)
            for values, corner in ((weights, _EDGES[:, 0]), (np.ones_like(weights), _EDGES[:, 1]))
        )
        half = first.T.tocsr() @ second
        links = (half + half.T).astype(float)
        # Without negative links a harmonic field has no local extremes, so every field line reaches the boundary.
        links.data = np.maximum(links.data, 1e-3 * np.abs(links.data).mean())
        return links

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """Return the gradient (n, 3) of nodal values (n,), or (n, 3, k) of values (n, k), in float32.

        A node's gradient is the volume-weighted mean of those in the cells around it, and 0 if it has none.
        """
        values = np.ascontiguousarray(values, np.float32)
        sums = np.stack([self._to_nodes @ (self._by_corner(along) @ values) for along in self._normals], axis=1)
        return (sums.T / np.maximum(24 * self.volumes, 1e-30).astype(np.float32)).T

    def direction(self, values: np.ndarray, rounds: int = 0) -> np.ndarray:
        """Return unit vectors (n, 3) along the gradient of nodal values, averaged over `rounds` of neighbours."""
        return unit(self.smooth(unit(self.gradient(values)), rounds))

    def smooth(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Average nodal values (n, k) over their neighbours by volume. The width grows as the root of `rounds`."""
        values = values.astype(np.float32)
        for _ in range(rounds):
            values = self._average @ values
        return values.astype(float)

    def harmonic(self, fixed: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Solve Laplace's equation, keeping `values` (n,) where `fixed`. Elsewhere they are the first guess."""
        free = np.flatnonzero(~fixed)
        if not len(free):
            return values
        rows = self.links[free]
        diagonal = rows.sum(axis=1) * (1 + 1e-9)
        matrix = sparse.diags_array(diagonal, format="csr") - rows[:, free]
        # Blocks of nodes carry the slow part of the error across the mesh in one step.
        cubes = ((self.points[free] - self.points.min(axis=0)) / (5 * self.size)).astype(int)
        block = np.unique(np.ravel_multi_index(cubes.T, cubes.max(axis=0) + 1), return_inverse=True)[1]
        spread = sparse.csr_array(
            (np.ones(len(free)), block.astype(np.int32), np.arange(len(free) + 1, dtype=np.int32))
        )
        coarse = linalg.splu((spread.T @ (matrix @ spread)).tocsc(), permc_spec="MMD_AT_PLUS_A")
        inverse = linalg.LinearOperator(
            matrix.shape, lambda r: r / diagonal + coarse.solve(np.bincount(block, r))[block], dtype=float
        )
        solution = values.astype(float)
        load = rows @ np.where(fixed, solution, 0)
        solution[free] = linalg.cg(matrix, load, solution[free], rtol=1e-5, maxiter=2000, M=inverse)[0]
        return solution

    def path_lengths(
        self, field: np.ndarray, flow: np.ndarray, behind: np.ndarray, ahead: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lengths (n,) of each node's field line to the low and to the high end of a harmonic `field`.

        behind, ahead: (n,) those two lengths where they are known, and NaN elsewhere.

        Solves flow · ∇length = ±1 for unit vectors `flow` (n, 3). A node takes the flux-weighted mean over its
        neighbours upstream, so each system is triangular in the field's order.
        """
        count, links = len(field), self.links
        order = np.argsort(field)
        rank = np.empty(count, np.int32)
        rank[order] = np.arange(count)
        drop = np.repeat(field, np.diff(links.indptr)) - field.take(links.indices)
        falling = np.flatnonzero(drop > 0)
        high, low = np.repeat(np.arange(count), np.diff(links.indptr))[falling], links.indices[falling].astype(int)
        flux, steps = links.data[falling] * drop[falling], np.zeros(len(falling), np.float32)
        for position, along in zip(self._local, np.ascontiguousarray(flow.T, np.float32), strict=True):
            steps += (position[high] - position[low]) * (along[high] + along[low]) / 2

        def solve(node: np.ndarray, upstream: np.ndarray, known: np.ndarray, *, lower: bool) -> np.ndarray:
            weights = flux / np.bincount(node, flux, count)[node] * np.isnan(known)[node]
            load = np.where(np.isnan(known), np.bincount(node, weights * steps, count), known)
            entries = np.r_[-weights, np.ones(count)], (np.r_[rank[node], rank], np.r_[rank[upstream], rank])
            matrix = sparse.csr_array(entries, (count, count))
            return linalg.spsolve_triangular(matrix, load[order], lower, overwrite_A=True, unit_diagonal=True)[rank]

        return solve(high, low, behind, lower=True), solve(low, high, ahead, lower=False)

    @cached_property
    def _average(self) -> sparse.csr_array:
        """(n, n) the volume-weighted mean over each node's neighbours."""
        links = self.links
        weights = self.volumes[links.indices]
        weights /= np.repeat(np.add.reduceat(weights, links.indptr[:-1]), np.diff(links.indptr))
        return sparse.csr_array((weights.astype(np.float32), links.indices, links.indptr), links.shape)

    def _by_corner(self, values: np.ndarray) -> sparse.csr_array:
        """Return the matrix (m, n) that has each cell's four `values` (m, 4) in the columns of its nodes."""
        starts = np.arange(0, values.size + 1, 4, dtype=np.int32)
        return sparse.csr_array((values.ravel(), self._cells.ravel(), starts), (len(values), len(self.points)))
