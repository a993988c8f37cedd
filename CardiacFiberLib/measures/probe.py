"""Depth in the wall at any point in or just outside it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import Ventricle


@dataclass(frozen=True, eq=False)
class Places:
    """Points of any shape (...) in the anatomy.

    node: the nearest one.
    depth: below 0 in the cavity, above 1 outside the heart, NaN away from the wall.
    height: the longitudinal coordinate, above 1 past the base.
    """

    node: np.ndarray
    depth: np.ndarray
    height: np.ndarray


class Probe:
    """Continues the wall's coordinates linearly from the nearest node, so that they pass through its surfaces.

    depth_gradient, height_gradient: (nodes, 3) per mm.
    spacing: the length in mm of the mesh's longer edges.
    """

    def __init__(self, ventricle: Ventricle) -> None:
        self.ventricle = ventricle
        points, cells = ventricle.points.astype(np.float32), ventricle.tetrahedra
        edges = [points[cells[:, k]] - points[cells[:, 0]] for k in (1, 2, 3)]
        faces = [np.cross(edges[(k + 1) % 3], edges[(k + 2) % 3]) for k in range(3)]
        around = sparse.csc_matrix(
            (np.ones(cells.size, np.float32), cells.ravel(), 4 * np.arange(len(cells) + 1)), (len(points), len(cells))
        )
        volumes = around @ np.einsum("ij,ij->i", edges[0], faces[0])

        def gradient(values: np.ndarray) -> np.ndarray:
            corners = values.astype(np.float32)[cells]
            return around @ sum((corners[:, k + 1] - corners[:, 0])[:, None] * faces[k] for k in range(3))

        self.depth_gradient = gradient(ventricle.depth) / volumes[:, None]
        self.height_gradient = gradient(ventricle.longitudinal) / volumes[:, None]
        self.spacing = float(np.percentile(np.linalg.norm(edges[0], axis=1), 95))
        self._tree = KDTree(ventricle.points, compact_nodes=False, balanced_tree=False)

    def nearest(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """(...) the nearest node to points (..., 3), or -1 if none is within an edge and `margin` mm."""
        distance, node = self._tree.query(points, distance_upper_bound=self.spacing + margin)
        return np.where(np.isfinite(distance), node, -1)

    def places(self, points: np.ndarray, node: np.ndarray) -> Places:
        """Where points (..., 3) lie, from a node (...) near each."""
        ventricle = self.ventricle
        offsets = points - ventricle.points[node]
        depth = ventricle.depth[node] + np.einsum("...j,...j->...", offsets, self.depth_gradient[node])
        height = ventricle.longitudinal[node] + np.einsum("...j,...j->...", offsets, self.height_gradient[node])
        return Places(node, np.where(node >= 0, depth, np.nan), height)
