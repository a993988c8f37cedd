"""The wall's three coordinates and its frame, on a mesh."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from ..meshes.grid import unit
from ..meshes.laplace import LinearElements
from .landmarks import Centreline


@dataclass(frozen=True, eq=False)
class Side:
    """One of a wall's two surfaces: which nodes (n,) are on it, and their unit normals (count, 3)."""

    nodes: np.ndarray
    normals: np.ndarray

    def nearest_normals(self, points: np.ndarray) -> np.ndarray:
        """Return, for all nodes (n, 3), the normal (n, 3) at the nearest node of this side."""
        return self.normals[spatial.cKDTree(points[self.nodes], balanced_tree=False).query(points, eps=0.3)[1]]

    def distance(self, points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the chosen nodes' distances to the tangent plane at this side's nearest node."""
        own = points[self.nodes]
        nearest = spatial.cKDTree(own, balanced_tree=False).query(points[chosen])[1]
        return np.abs(np.einsum("ij,ij->i", points[chosen] - own[nearest], self.normals[nearest]))


def transmural(
    elements: LinearElements, inner: Side, outer: Side, cut: np.ndarray, past: np.ndarray | None = None
) -> np.ndarray:
    """Return the depth (n,) = a / (a + b), from the path lengths a to the inner side and b to the outer.

    The paths follow the gradient of the field u with ∇²u = 0, u = 0 on the inner side and u = 1 on the outer.

    cut: nodes where the wall is cut off. There the depth follows the distances to the two sides, since an insulating
    boundary would bend the layers to meet the cut squarely.
    past: how far each node lies beyond the outer side, where the mesh goes on there; otherwise 0.
    """
    count = len(elements.points)
    past = np.zeros(count) if past is None else past
    outside = outer.nodes | (past > 0)
    cut = cut & ~inner.nodes & ~outside
    behind, ahead = np.zeros(count), -past
    behind[cut], ahead[cut] = inner.distance(elements.points, cut), outer.distance(elements.points, cut)
    field = np.where(inner.nodes, 0, np.where(outside, 1, 0.5))
    field[cut] = _share(behind, ahead)[cut]
    field = elements.harmonic(inner.nodes | outside | cut, field)
    behind, ahead = np.where(inner.nodes | cut, behind, np.nan), np.where(outside | cut, ahead, np.nan)
    behind, ahead = elements.path_lengths(field, elements.direction(field, 1), behind, ahead)
    return np.where(inner.nodes, 0, np.where(outer.nodes, 1, _share(behind, ahead)))


def longitudinal(elements: LinearElements, local: np.ndarray, base: np.ndarray, floor: np.ndarray | None) -> np.ndarray:
    """Return the share (n,) of the harmonic path from the apex, or a ring's `floor` nodes, to the `base` nodes.

    local: (n, 3) positions about the centreline.
    """
    start = np.zeros(len(local))
    if floor is None:
        radius = np.hypot(local[:, 0], local[:, 1])
        radius[local[:, 2] > 0.5 * local[base, 2].mean()] = np.inf
        floor = radius < radius.min() + elements.size
        start[floor] = radius[floor] - radius.min()
    field = elements.harmonic(floor | base, np.where(floor, 0.0, 1.0))
    behind, ahead = np.where(floor, start, np.nan), np.where(base, 0, np.nan)
    behind, ahead = elements.path_lengths(field, elements.direction(field, 2), behind, ahead)
    # The field is flat among the apex's own nodes, so no path may lead on from some of them.
    length = behind + ahead
    return np.where(base, 1, np.clip(behind / np.maximum(length, 0.25 * np.median(length)), 0, 1))


def wall_frame(points: np.ndarray, radial: np.ndarray, line: Centreline) -> np.ndarray:
    """Return the frames (n, 3, 3), with rows c, l and r, at points (n, 3) whose unit vectors r are given.

    l is the long axis projected onto the wall, so c lies in the short-axis plane. Towards the apex, where the wall
    faces along the axis and that projection vanishes, l turns into the direction away from the centreline.
    """
    axis = line.axes[:, 2]
    facing = (radial @ axis)[:, None]
    meridian = np.cross(radial, _turning(line.local(points), line))
    along = unit(axis - facing * radial + 3 * facing**4 * meridian)
    return np.stack([np.cross(along, radial), along, radial], axis=1)


def circumferential(
    points: np.ndarray, line: Centreline, frame: np.ndarray, along: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the share (n,) of the arc length around the wall, from the half-plane through the RV insertion.

    It is not harmonic: the arc length per angle about the centreline is averaged in bands along the wall, and summed.

    along: the longitudinal coordinate. weights: each node's part in the wall whose paths are measured.
    """
    bands, sectors = 12, 72
    local = line.local(points)
    turn = np.arctan2(local[:, 1], local[:, 0]) / (2 * np.pi) % 1
    slant = np.maximum(np.einsum("ij,ij->i", frame[:, 0], _turning(local, line)), 0.5)
    speed = np.hypot(local[:, 0], local[:, 1]) / slant
    cell = np.round(along * (bands - 1)).astype(int) * sectors + (turn * sectors).astype(int) % sectors
    total, weight = (
        ndimage.gaussian_filter(
            np.bincount(cell, values, bands * sectors).reshape(bands, sectors), (0.8, 2.5), mode=("nearest", "wrap")
        )
        for values in (weights * speed, weights)
    )
    tiny = 1e-6 * weight.mean()
    length = np.pad(np.cumsum((total + tiny * speed.mean()) / (weight + tiny), axis=1), ((0, 0), (1, 0)))
    share = ndimage.map_coordinates(
        length / length[:, -1:], [along * (bands - 1), turn * sectors], order=1, mode="nearest"
    )
    return np.where(share < 1, share, 0)


def _turning(local: np.ndarray, line: Centreline) -> np.ndarray:
    """Return the unit vectors (n, 3) that point around the centreline."""
    angle = np.arctan2(local[:, 1], local[:, 0])
    return np.column_stack([-np.sin(angle), np.cos(angle)]) @ line.axes[:, :2].T


def _share(behind: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    return behind / np.maximum(behind + ahead, 1e-9)
