"""Finding points in a tetrahedral mesh without a search: by walking from cell to cell, or by filling each cell."""

import numpy as np
from scipy import sparse

_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])  # opposite each corner, with outward normals
_MOST_CROSSINGS = 30
_ON_FACE = -1e-5  # the least barycentric coordinate of a point in a cell, which allows for rounding
_VOXELS_AT_ONCE = 100_000


class CellWalker:
    """Finds points near known cells, several times quicker than a `Locator` searches for them.

    points: (nodes, 3). tetrahedra: (cells, 4), each with positive volume.
    """

    def __init__(self, points: np.ndarray, tetrahedra: np.ndarray) -> None:
        self._tetrahedra, self._neighbours = tetrahedra, _neighbours(tetrahedra)
        self._centre = points.mean(axis=0)  # keeps single precision accurate
        self._maps = _barycentric_maps((points - self._centre).astype(np.float32), tetrahedra)

    def boundary_triangles(self) -> np.ndarray:
        """Return (n, 3) the faces that have no neighbour, with outward normals."""
        cell, corner = np.nonzero(self._neighbours < 0)
        return self._tetrahedra[cell[:, None], _FACES[corner]]

    def walk(self, cells: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Walk from cells (n,) to targets (n, 3), always through the face that a target is farthest beyond.

        Returns the cells (n,) that were reached, the barycentric coordinates (n, 4) of a point in each, and how far
        (n,) each target lies outside its cell. That is 0 unless the walk met the boundary.
        """
        cells, places = cells.copy(), np.ones((len(cells), 4), np.float32)
        places[:, :3] = targets - self._centre
        moving = np.arange(len(cells))
        for _ in range(_MOST_CROSSINGS):
            own = cells[moving]
            shares = np.einsum("nkj,nj->nk", self._maps.take(own, axis=0), places.take(moving, axis=0))
            neighbours = self._neighbours.take(own, axis=0)
            shares[neighbours < 0] = 0
            face = 4 * np.arange(len(own)) + shares.argmin(axis=1)
            crosses = shares.take(face) < _ON_FACE
            moving = moving[crosses]
            cells[moving] = neighbours.take(face[crosses])
            if not len(moving):
                break
        maps = self._maps.take(cells, axis=0)
        shares = np.einsum("nkj,nj->nk", maps, places)
        beyond = -shares / np.sqrt(np.einsum("nkj,nkj->nk", maps[..., :3], maps[..., :3]))
        shares = np.maximum(shares, 0)
        return cells, shares / shares.sum(axis=1, keepdims=True), np.maximum(beyond.max(axis=1), 0)


def fill_cells(points: np.ndarray, tetrahedra: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Find the voxels of a grid whose centres lie in a mesh. `points` (nodes, 3) are in the grid's indices.

    Returns the voxels' indices (n, 3), their cells (n,), and their barycentric coordinates (n, 4).
    """
    centre = points.mean(axis=0).round()
    maps = _barycentric_maps((points - centre).astype(np.float32), tetrahedra)
    # Each cell tests the voxels of its own bounding box.
    low = np.maximum(np.ceil(points), 0).astype(np.int32)[tetrahedra.T].min(axis=0)
    high = np.minimum(np.floor(points) + 1, shape).astype(np.int32)[tetrahedra.T].max(axis=0)
    sides = np.maximum(high - low, 0)
    counts, found = sides.prod(axis=1), []
    for cells in np.array_split(np.arange(len(counts)), 1 + counts.sum() // _VOXELS_AT_ONCE):
        own = np.repeat(cells, counts[cells])
        number = np.arange(len(own)) - np.repeat(np.cumsum(counts[cells]) - counts[cells], counts[cells])
        rest, i = np.divmod(number, sides[own, 0])
        k, j = np.divmod(rest, sides[own, 1])
        voxels = low.take(own, axis=0) + np.column_stack([i, j, k])
        places = np.ones((len(own), 4), np.float32)
        places[:, :3] = voxels - centre
        shares = np.einsum("nkj,nj->kn", maps.take(own, axis=0), places, order="C")
        inside = np.flatnonzero(shares.min(axis=0) >= _ON_FACE)
        found.append((voxels[inside], own[inside], shares.T[inside]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def node_weights(corners: np.ndarray, shares: np.ndarray, nodes: int) -> sparse.csr_matrix:
    """Build weights (n, nodes) that interpolate at points, from their cells' corners and their shares, each (n, 4)."""
    return sparse.csr_matrix((shares.ravel(), corners.ravel(), 4 * np.arange(len(corners) + 1)), (len(corners), nodes))


def _neighbours(tetrahedra: np.ndarray) -> np.ndarray:
    """Find (cells, 4) the cell across the face opposite each corner; -1 at the boundary."""
    # A face is known by the sum of its nodes' random 64-bit numbers, which no other face shares in practice.
    numbers = np.random.default_rng(0).integers(2**64, size=tetrahedra.max() + 1, dtype=np.uint64)[tetrahedra]
    faces = (numbers.sum(axis=1, keepdims=True) - numbers).ravel()
    order = np.argsort(faces)
    shared = np.flatnonzero(np.diff(faces[order]) == 0)
    first, second = order[shared], order[shared + 1]
    neighbours = np.full(len(faces), -1)
    neighbours[first], neighbours[second] = second // 4, first // 4
    return neighbours.reshape(-1, 4)


def _barycentric_maps(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Build matrices (cells, 4, 4) that take a point (x, y, z, 1) to its barycentric coordinates in each cell."""
    origin, *others = (points.T.take(nodes, axis=1) for nodes in tetrahedra.T)
    edges = [corner - origin for corner in others]
    maps = np.empty((4, 4, len(tetrahedra)), np.float32)
    maps[1:, :3] = [np.cross(edges[k - 2], edges[k - 1], axis=0) for k in range(3)]
    maps[1:, :3] /= np.maximum(np.einsum("jn,jn->n", edges[0], maps[1, :3]), 1e-12)
    maps[1:, 3] = -np.einsum("kjn,jn->kn", maps[1:, :3], origin)
    maps[0] = -maps[1:].sum(axis=0)
    maps[0, 3] += 1
    return np.ascontiguousarray(maps.transpose(2, 0, 1))
