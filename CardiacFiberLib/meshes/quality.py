"""The shapes of tetrahedra, and the soundness of their boundary."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .mesh import face_normals

_PAIRS = np.triu_indices(4, 1)


def dihedral_angles(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Return the angles (cells, 6) between the faces of each tetrahedron, in degrees. A regular one has 70.5."""
    normals = face_normals(points - points.mean(axis=0), tetrahedra)[0]
    normals /= np.maximum(np.linalg.norm(normals, axis=0), np.finfo(np.float32).tiny)
    cosines = [-np.sum(normals[..., i] * normals[..., j], axis=0) for i, j in zip(*_PAIRS, strict=True)]
    return np.degrees(np.arccos(np.clip(np.column_stack(cosines), -1, 1)))


def count_pinches(triangles: np.ndarray) -> int:
    """Count the places where a closed, oriented surface (n, 3) touches itself along an edge or at a node."""
    node, ahead, behind = (np.roll(triangles, turn, axis=1).ravel().astype(np.int64) for turn in (0, -1, 1))
    leaving, arriving = node << 32 | ahead, node << 32 | behind
    # Each corner is linked to the next one around its node. On a manifold, each node's corners make one cycle.
    order = np.argsort(leaving)
    links = sparse.coo_matrix((np.ones(len(node), bool), (order, np.argsort(arriving))), (len(node),) * 2)
    cycles = csgraph.connected_components(links, directed=False)[0]
    return int(np.count_nonzero(np.diff(leaving[order]) == 0) + abs(cycles - np.count_nonzero(np.bincount(node))))
