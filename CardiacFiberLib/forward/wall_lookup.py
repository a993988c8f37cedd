"""Tissues and wall coordinates at any point near the heart."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..errors import InputError
from ..meshes.laplace import LinearElements
from .surface_grid import heart_scale


class WallLookup:
    """One wall of a ventricle, continued straight on past any end where the anatomy merely stops.

    tissues: the names of the tissues that images show, this wall first. is_blood: (tissues,) bool.
    nodes: indices of this wall's nodes in the ventricle.
    """

    def __init__(self, ventricle: Ventricle, region: int = LEFT_WALL) -> None:
        if ventricle.tissues is None:
            raise InputError("A saved result holds no tissue surfaces. Give the segmentation or mesh as the anatomy.")
        self.ventricle = ventricle
        self.region = region
        self.scale = heart_scale(ventricle)
        self.nodes = np.flatnonzero(ventricle.region == region)
        self._volumes = ventricle.tissues
        wall = "wall" if region == LEFT_WALL else "right_wall"
        self.tissues = [wall, *(name for name in self._volumes.distances if name != wall)]
        self.is_blood = np.array([name.endswith("cavity") for name in self.tissues])
        self._furthest = 0.98 * float(self._volumes.distances[wall].max())
        self.points = ventricle.points[self.nodes]
        self.centre = self.points.mean(axis=0)
        self._tree = KDTree(self.points, balanced_tree=False, compact_nodes=False)
        turn = 2 * np.pi * ventricle.circumferential
        columns = [
            ventricle.depth,
            np.sin(turn),
            np.cos(turn),
            ventricle.longitudinal,
            ventricle.frame[:, 1],
            ventricle.frame[:, 2],
        ]
        self._values = np.column_stack(columns).astype(np.float32)
        cells = ventricle.tetrahedra[(ventricle.region[ventricle.tetrahedra] == region).all(axis=1)]
        self._gradients = LinearElements(ventricle.points, cells).gradient(self._values)
        self._depth_gradient = np.ascontiguousarray(self._gradients[..., 0])
        self._ends = [_end_plane(ventricle, end) for end in (0, 1) if self._volumes.open_ends[end]]

    def distances(self, points: np.ndarray, tissues: int | None = None) -> np.ndarray:
        """Look up the signed mm (tissues, n) from points (n, 3) to the first tissues' surfaces, negative inside."""
        to_index = np.linalg.inv(self._volumes.affine)
        index = to_index[:3, :3] @ self._within_ends(points).T + to_index[:3, 3:]
        far = 100 * self.scale
        volumes = [self._volumes.distances[name] for name in self.tissues[:tissues]]
        return np.stack([ndimage.map_coordinates(volume, index, np.float32, order=1, cval=far) for volume in volumes])

    def near(self, points: np.ndarray, reach: float) -> np.ndarray:
        """Mark the points (n,) within `reach` mm of the wall, or as far out as its distances go."""
        return self.distances(points, 1)[0] < min(reach, self._furthest)

    def nearest(self, points: np.ndarray, reach: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Find each point's nearest node, or -1 past `reach` mm, and its depth, which continues outside the wall."""
        points = self._within_ends(points)
        distance, found = self._tree.query(points, eps=0.2, distance_upper_bound=reach)
        node = self.nodes[np.minimum(found, len(self.nodes) - 1)]
        offset = points - self.ventricle.points[node]
        depth = self.ventricle.depth[node] + np.einsum("ij,ij->i", offset, self._depth_gradient[node])
        return np.where(np.isfinite(distance), node, -1), depth

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """Carry the nearest node's coordinates to points (n, 3) in or near the wall, along their gradients.

        Returns (n, 10): depth, the sine and the cosine of the turn around the wall, the level, and the vectors l and r.
        """
        points = self._within_ends(points)
        node = self.nodes[self._tree.query(points, eps=0.5)[1]]
        offset = (points - self.ventricle.points[node]).astype(np.float32)
        return self._values[node] + np.einsum("ni,nij->nj", offset, self._gradients[node])

    def thickness(self, nodes: np.ndarray) -> np.ndarray:
        """Return the wall's thickness (n,) in mm at some of its nodes, from the gradient of the depth."""
        return 1 / np.maximum(np.linalg.norm(self._depth_gradient[nodes], axis=1), 0.01 / self.scale)

    def overhang(self, points: np.ndarray) -> np.ndarray:
        """Measure the mm (n,) by which points lie past an open end. They are negative within the ends."""
        beyond = [points @ normal - height for normal, height in self._ends]
        return np.max(beyond, axis=0) if beyond else np.full(len(points), -np.inf)

    def _within_ends(self, points: np.ndarray) -> np.ndarray:
        # The signed distances round the wall's rim off, so the section to continue is taken a little inside.
        for normal, height in self._ends:
            points = points - np.maximum(points @ normal - height + 2 * self.scale, 0)[:, None] * normal
        return points


def _end_plane(ventricle: Ventricle, end: int) -> tuple[np.ndarray, float]:
    """Fit a plane to the apical (0) or basal (1) rim. Returns its outward normal and its height."""
    rim = ventricle.points[(ventricle.region == LEFT_WALL) & (np.abs(ventricle.longitudinal - end) < 0.01)]
    normal = np.linalg.eigh(np.cov(rim.T))[1][:, 0]
    normal *= np.sign(normal @ ventricle.landmarks.axis) * (2 * end - 1)
    return normal, float(rim.mean(axis=0) @ normal)
