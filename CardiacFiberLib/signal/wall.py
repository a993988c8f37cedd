"""The wall as the signal model sees it: tissues and coordinates at any point, and cells with profiles in depth."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..errors import InputError
from ..meshes.laplace import LinearElements
from .constants import APPEARANCE

DEGREES = 6
"""Legendre polynomials in a profile."""
HUMAN_RADIUS = 25.0
"""The root mean square distance in mm of an adult's left wall from its long axis."""


def depth_basis(depth: np.ndarray, degrees: int = DEGREES) -> np.ndarray:
    """Evaluate the Legendre polynomials of depth (..., degrees), each scaled to a mean square of 1 in the wall."""
    return legendre.legvander(2 * depth - 1, degrees - 1) * np.sqrt(2 * np.arange(degrees) + 1).astype(depth.dtype)


def depth_quadrature() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Gauss's depths (k,), `depth_basis` (k, DEGREES) at them, and its inverse (DEGREES, k)."""
    nodes, weights = legendre.leggauss(DEGREES + 2)
    basis = depth_basis((nodes + 1) / 2)
    return (nodes + 1) / 2, basis, basis.T * weights / 2


def axis_distances(ventricle: Ventricle) -> np.ndarray:
    """Measure each node's distance (nodes,) from the long axis, in mm."""
    return np.linalg.norm(np.cross(ventricle.points - ventricle.landmarks.apex, ventricle.landmarks.axis), axis=1)


def heart_scale(ventricle: Ventricle) -> float:
    """Measure the ventricle's size, which is about 1 for a human adult. It multiplies every length in a fit."""
    return float(np.sqrt(np.mean(axis_distances(ventricle)[ventricle.region == LEFT_WALL] ** 2)) / HUMAN_RADIUS)


@dataclass(frozen=True, eq=False)
class SurfaceGrid:
    """Cells of about equal area, in rings from the apex to the base, over one wall.

    circumferential, longitudinal: (cells,) their centres.
    positions: (cells, 3) the centres on a surface of revolution shaped like the mid-wall, in mm of a human-sized
        heart. Distances between them say how alike two cells' fibers should be.
    ring_sizes: (rings,) cells in each ring.
    """

    circumferential: np.ndarray
    longitudinal: np.ndarray
    positions: np.ndarray
    ring_sizes: np.ndarray

    @classmethod
    def of(cls, ventricle: Ventricle, region: int = LEFT_WALL) -> "SurfaceGrid":
        """Lay the cells over one wall of a ventricle."""
        nodes, cell_size = ventricle.region == region, APPEARANCE.cell_mm
        level = ventricle.longitudinal[nodes]
        height = (ventricle.points[nodes] - ventricle.landmarks.apex) @ ventricle.landmarks.axis
        outline = np.column_stack([axis_distances(ventricle)[nodes], height]) / heart_scale(ventricle)
        levels = np.linspace(0, 1, 65)
        degree = 4 if ventricle.closed_apex and region == LEFT_WALL else 1
        meridian = np.vander(levels, degree + 1) @ np.linalg.lstsq(np.vander(level, degree + 1), outline)[0]
        length = np.linalg.norm(np.diff(meridian, axis=0), axis=1).sum()
        rings = max(round(length / cell_size), 2)
        centres = (np.arange(rings) + 0.5) / rings
        radius, height = (np.interp(centres, levels, column) for column in meridian.T)
        sizes = np.maximum(np.rint(2 * np.pi * radius / cell_size), 4).astype(int)
        ring = np.repeat(np.arange(rings), sizes)
        around = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
        turn = 2 * np.pi * around
        positions = np.column_stack([radius[ring] * np.cos(turn), radius[ring] * np.sin(turn), height[ring]])
        return cls(around, centres[ring], positions, sizes)

    def __len__(self) -> int:
        return len(self.circumferential)

    def cell_at(self, circumferential: np.ndarray, longitudinal: np.ndarray) -> np.ndarray:
        """Find the cell (n,) that holds each point."""
        ring = np.clip((longitudinal * len(self.ring_sizes)).astype(int), 0, len(self.ring_sizes) - 1)
        return self._index(ring, np.floor(circumferential * self.ring_sizes[ring]).astype(int))

    def interpolation(self, circumferential: np.ndarray, longitudinal: np.ndarray) -> sparse.csr_array:
        """Build the bilinear weights (n, cells) from the cells' centres to points."""
        rings = len(self.ring_sizes)
        along = np.clip(longitudinal * rings - 0.5, 0, rings - 1)
        lower = np.minimum(along.astype(int), rings - 2)
        cells, weights = [], []
        for ring in (lower, lower + 1):
            around = circumferential * self.ring_sizes[ring] - 0.5
            first = np.floor(around).astype(int)
            for place in (first, first + 1):
                cells.append(self._index(ring, place))
                weights.append((1 - np.abs(along - ring)) * (1 - np.abs(around - place)))
        starts = 4 * np.arange(len(along) + 1)
        entries = (np.column_stack(weights).ravel(), np.column_stack(cells).ravel(), starts)
        return sparse.csr_array(entries, shape=(len(along), len(self)))

    def _index(self, ring: np.ndarray, place: np.ndarray) -> np.ndarray:
        return (np.cumsum(self.ring_sizes) - self.ring_sizes)[ring] + place % self.ring_sizes[ring]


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
        columns = [ventricle.depth, np.sin(turn), np.cos(turn), ventricle.longitudinal]
        self._values = np.column_stack([*columns, ventricle.frame[:, 1], ventricle.frame[:, 2]]).astype(np.float32)
        cells = ventricle.tetrahedra[(ventricle.region[ventricle.tetrahedra] == region).all(axis=1)]
        self._gradients = LinearElements(ventricle.points, cells).gradient(self._values)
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
        depth = self.ventricle.depth[node] + np.einsum("ij,ij->i", offset, self.ventricle.depth_gradient[node])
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
        return 1 / np.maximum(np.linalg.norm(self.ventricle.depth_gradient[nodes], axis=1), 0.01 / self.scale)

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


_STEP = 0.1


class NodeProfiles:
    """Tables hold, for each cell and each of k quantities, the first few coefficients of `depth_basis`."""

    def __init__(self, wall: WallLookup, grid: SurfaceGrid) -> None:
        ventricle, nodes = wall.ventricle, wall.nodes
        self._to_nodes = grid.interpolation(ventricle.circumferential[nodes], ventricle.longitudinal[nodes])
        self._depth = ventricle.depth[nodes].astype(float)
        self._basis = depth_basis(self._depth)

    def values(self, table: np.ndarray) -> np.ndarray:
        """Evaluate a table (cells, k, degrees) at the nodes. Returns (nodes, k)."""
        return self._evaluate(table, self._basis)

    def slopes(self, table: np.ndarray) -> np.ndarray:
        """Compute the table's change per unit of depth (nodes, k), over a fifth of the wall."""
        inner, outer = np.clip([self._depth - _STEP, self._depth + _STEP], 0, 1)
        return self._evaluate(table, (depth_basis(outer) - depth_basis(inner)) / (outer - inner)[:, None])

    def variances(self, covariances: np.ndarray) -> np.ndarray:
        """Compute the variances (nodes, k) from the coefficients' covariances (cells, k, degrees, degrees)."""
        basis = self._basis[:, : covariances.shape[-1]]
        products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
        return self._evaluate(covariances.reshape(*covariances.shape[:2], -1), products)

    def _evaluate(self, table: np.ndarray, basis: np.ndarray) -> np.ndarray:
        profiles = (self._to_nodes @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])
        return np.einsum("naj,nj->na", profiles, basis[:, : table.shape[-1]])
