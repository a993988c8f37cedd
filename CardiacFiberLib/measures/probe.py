"""Depth in the wall at any point in or just outside it, from the mesh alone, as a reopened result has it."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.ventricle import Ventricle


class Probe:
    """Continues the depth linearly from the nearest node, so that it passes through the wall's surfaces.

    Points are (..., 3) in the anatomy's RAS mm, and nodes (...) as `nearest` gives them.
    spacing: the length in mm of the mesh's longer edges.
    """

    def __init__(self, ventricle: Ventricle) -> None:
        self.ventricle = ventricle
        self.frame = ventricle.frame.astype(np.float32)
        ends = ventricle.points[ventricle.tetrahedra[::7, :2]]
        self.spacing = float(np.percentile(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1), 95))
        self._length = np.ptp(ventricle.points @ ventricle.landmarks.axis)
        self._tree = KDTree(ventricle.points, compact_nodes=False, balanced_tree=False)

    @cached_property
    def thickness(self) -> np.ndarray:
        """(nodes,) the wall's thickness in mm. Depth is linear in path length, so this is 1 / |∇ depth|."""
        slope = np.linalg.norm(self.ventricle.depth_gradient, axis=1)
        # At the rim and at junctions the gradient can nearly vanish.
        return 1 / np.maximum(slope, np.median(slope) / 4)

    def nearest(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Find each point's nearest node, or -1 if none is within an edge and `margin` mm."""
        distance, node = self._tree.query(points, distance_upper_bound=self.spacing + margin)
        return np.where(np.isfinite(distance), node, -1)

    def nodes_around(self, points: np.ndarray) -> np.ndarray:
        """Mark (nodes,) the three nodes nearest to each point. The cell that holds a point has one as a corner."""
        around = np.zeros(len(self.ventricle.points), bool)
        around[self._tree.query(points, 3)[1]] = True
        return around

    def depth(self, points: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Return the depth at points: below 0 in the cavity, above 1 outside the heart, and NaN away from the wall."""
        rise = np.einsum("...j,...j->...", points - self.ventricle.points[node], self.ventricle.depth_gradient[node])
        return np.where(node >= 0, self.ventricle.depth[node] + rise, np.nan)

    def past_base(self, points: np.ndarray, node: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
        """Whether a point, or a box around it whose `edges` (3, 3) are columns, leaves the ventricle by its base."""
        ventricle = self.ventricle
        past = np.zeros(node.shape, bool)
        if not ventricle.closed_apex and (ventricle.levels is None or ventricle.levels[1] < 0.99):
            return past
        edges = np.zeros((3, 3)) if edges is None else edges
        room = (1 - ventricle.longitudinal[node]) * self._length
        near = room < 2 * self.spacing + np.linalg.norm(edges)
        upwards = self.frame[node[near], 1]
        rise = np.sum((points[near] - ventricle.points[node[near]]) * upwards, axis=-1)
        past[near] = rise + np.abs(upwards @ edges).sum(axis=-1) / 2 > room[near]
        return past
