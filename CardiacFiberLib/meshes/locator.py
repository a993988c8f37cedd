"""Where points lie in a tetrahedral mesh: by a search, by walking from cell to cell, or by filling each cell."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .mesh import TETRAHEDRON_FACES, Mesh, boundary_triangles, face_hashes, face_normals

_CHUNK = 20_000
_CANDIDATES = 8
_SEARCH_BYTES = 120  # that VTK needs for each cell, and for each query

_MAX_CROSSINGS = 30
_ON_FACE = -1e-5  # the least barycentric coordinate of a point in a cell, which allows for rounding
_VOXELS_AT_ONCE = 100_000


class Locator:
    """Finds points (n, 3) in the tetrahedra (cells, 4) of nodes (nodes, 3)."""

    def __init__(self, points: np.ndarray, tetrahedra: np.ndarray) -> None:
        self.points = np.asarray(points, float)
        self.tetrahedra = tetrahedra

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return Locator, (self.points, self.tetrahedra)  # VTK's search structure cannot be pickled or copied

    def cells(self, queries: np.ndarray) -> np.ndarray:
        """Return the tetrahedron (n,) that holds each query, or -1. Much quicker than `matrix` if many lie outside."""
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
        from vtkmodules.vtkCommonCore import vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkPolyData
        from vtkmodules.vtkFiltersCore import vtkProbeFilter

        from .vtk_files import check_memory

        if not len(queries):
            return np.empty(0, np.int64)
        grid = self._grid
        check_memory(_SEARCH_BYTES * len(queries))
        positions, cloud, probe = vtkPoints(), vtkPolyData(), vtkProbeFilter()
        positions.SetData(numpy_to_vtk(np.asarray(queries, float), deep=True))
        cloud.SetPoints(positions)
        probe.SetInputData(cloud)
        probe.SetSourceData(grid)
        if not hasattr(probe, "SetCellLocator"):
            # Before VTK 9.7, the probe passes over the grid's own locator.
            from vtkmodules.vtkCommonDataModel import vtkCellLocatorStrategy

            strategy = vtkCellLocatorStrategy()
            strategy.SetCellLocator(grid.GetCellLocator())
            probe.SetFindCellStrategy(strategy)
        probe.ComputeToleranceOff()
        probe.SetTolerance(1e-9 * grid.GetLength())
        probe.Update()
        # VTK leaves 0 where it finds no cell.
        return vtk_to_numpy(probe.GetOutput().GetPointData().GetArray("number")).astype(np.int64) - 1

    def matrix(self, queries: np.ndarray, reach: float = np.inf) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return weights (n, nodes) that interpolate node values linearly, and each query's distance from the mesh.

        Every row has four entries, none negative, that sum to 1. A query outside takes the nearest point of the
        surface; the distance of one inside is 0. Those well beyond `reach` get an infinite distance and any weights,
        which saves most of the time that they would take.
        """
        queries = np.asarray(queries, float).reshape(-1, 3)
        cells = self.cells(queries)
        nodes, weights, distance = self.tetrahedra[cells], np.zeros((len(queries), 4)), np.zeros(len(queries))
        for rows in _chunks(np.flatnonzero(cells >= 0)):
            weights[rows] = _barycentric(self.points[nodes[rows]], queries[rows])
        outside = np.flatnonzero(cells < 0)
        if len(outside) and np.isfinite(reach):
            _, tree, radius = self._surface
            distance[outside] = tree.query(queries[outside], distance_upper_bound=reach + radius)[0]
            weights[outside, 0] = 1
            outside = outside[np.isfinite(distance[outside])]
        for rows in _chunks(outside):
            triangles, weights[rows, :3], distance[rows] = self._nearest(queries[rows])
            nodes[rows] = triangles[:, [0, 1, 2, 2]]
        return node_weights(nodes, weights, len(self.points)), distance

    @cached_property
    def _grid(self) -> Any:
        from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

        from .vtk_files import check_memory, to_vtk

        numbers = np.arange(1, len(self.tetrahedra) + 1, dtype=np.int32)
        grid = to_vtk(Mesh.from_cells(self.points, self.tetrahedra, cell_data={"number": numbers}))
        # The probe's default search walks from the nearest node, and misses cells in thin or graded walls.
        search = vtkStaticCellLocator()
        search.SetDataSet(grid)
        search.SetNumberOfCellsPerNode(12)
        check_memory(_SEARCH_BYTES * len(self.tetrahedra))
        search.BuildLocator()
        grid.SetCellLocator(search)
        return grid

    @cached_property
    def _surface(self) -> tuple[np.ndarray, Any, float]:
        """The boundary's triangles, a search tree of their centres, and the farthest that a corner is from one."""
        from scipy.spatial import KDTree

        triangles = boundary_triangles(self.tetrahedra)
        centres = self.points[triangles].mean(axis=1)
        radius = np.linalg.norm(self.points[triangles] - centres[:, None], axis=2).max()
        return triangles, KDTree(centres, 32, balanced_tree=False), radius

    def _nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the nearest surface triangle: its nodes (n, 3), their weights (n, 3) and the distance (n,)."""
        triangles, tree, _ = self._surface
        count = min(_CANDIDATES, len(triangles))
        candidates = triangles[tree.query(queries, count)[1].ravel()]
        weights, squares = _on_triangles(self.points[candidates], np.repeat(queries, count, axis=0))
        best = squares.reshape(-1, count).argmin(axis=1) + count * np.arange(len(queries))
        nearest = np.einsum("nk,nkj->nj", weights[best], self.points[candidates[best]])
        return candidates[best], weights[best], np.linalg.norm(nearest - queries, axis=1)


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _barycentric(corners: np.ndarray, queries: np.ndarray) -> np.ndarray:
    a, b, c, d = (corners[:, k] - queries for k in range(4))
    ab, cd = np.cross(a, b), np.cross(c, d)
    volumes = np.column_stack([_dot(b, cd), -_dot(a, cd), _dot(d, ab), -_dot(c, ab)])
    weights = np.maximum(volumes / volumes.sum(axis=1, keepdims=True), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _on_triangles(corners: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (n, 3) of each triangle's point nearest to its query, and their squared distance (n,)."""
    u, v, w = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], queries - corners[:, 0]
    uu, uv, vv, wu, wv, ww = _dot(u, u), _dot(u, v), _dot(v, v), _dot(w, u), _dot(w, v), _dot(w, w)
    tiny, zero = np.finfo(float).tiny ** 0.25, np.zeros(len(w))
    area = np.maximum(uu * vv - uv**2, tiny)
    s, t = (vv * wu - uv * wv) / area, (uu * wv - uv * wu) / area
    within = (s >= 0) & (t >= 0) & (s + t <= 1)
    across = np.clip((wv - wu + uu - uv) / np.maximum(uu + vv - 2 * uv, tiny), 0, 1)
    # The point is in the plane or on one of the three edges.
    s = np.stack([s * within, np.clip(wu / np.maximum(uu, tiny), 0, 1), zero, 1 - across])
    t = np.stack([t * within, zero, np.clip(wv / np.maximum(vv, tiny), 0, 1), across])
    squares = ww + s * (s * uu - 2 * wu) + t * (t * vv - 2 * wv + 2 * s * uv)
    best = squares.argmin(axis=0), np.arange(len(w))
    return np.column_stack([np.maximum(1 - s[best] - t[best], 0), s[best], t[best]]), squares[best]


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
        return self._tetrahedra[cell[:, None], TETRAHEDRON_FACES[corner]]

    def walk(self, cells: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Walk from cells (n,) to targets (n, 3), always through the face that a target is farthest beyond.

        Returns the cells (n,) that were reached, the barycentric coordinates (n, 4) of a point in each, and how far
        (n,) each target lies outside its cell. That is 0 unless the walk met the boundary.
        """
        cells, places = cells.copy(), np.ones((len(cells), 4), np.float32)
        places[:, :3] = targets - self._centre
        moving = np.arange(len(cells))
        for _ in range(_MAX_CROSSINGS):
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
    faces = face_hashes(tetrahedra)
    order = np.argsort(faces)
    shared = np.flatnonzero(np.diff(faces[order]) == 0)
    first, second = order[shared], order[shared + 1]
    neighbours = np.full(len(faces), -1)
    neighbours[first], neighbours[second] = second // 4, first // 4
    return neighbours.reshape(-1, 4)


def _barycentric_maps(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Build matrices (cells, 4, 4) that take a point (x, y, z, 1) to its barycentric coordinates in each cell."""
    normals, six_volumes = face_normals(points, tetrahedra)
    maps = np.empty((len(tetrahedra), 4, 4), np.float32)
    maps[..., :3] = np.moveaxis(normals / np.maximum(six_volumes, 1e-12)[:, None], 0, -1)
    maps[..., 3] = [1, 0, 0, 0] - np.einsum("nkj,nj->nk", maps[..., :3], points[tetrahedra[:, 0]])
    return maps
