"""Removing slivers from a tetrahedral mesh by moving a few nodes. The cells and the surfaces' shapes are kept."""

import numpy as np
from scipy import sparse

from .grid import unit
from .mesh import signed_volumes, triangle_normals
from .quality import dihedral_angles

# Chosen by judgement.
_GOOD_DEGREES = 20.0  # a cell is left alone if no dihedral angle is nearer than this to 0° or to 180°
_REACH = 0.35  # of a usual edge: the furthest that a node moves
_OFF_SURFACE = 0.03  # likewise, out of a surface's tangent plane
_ROUNDS, _TRIALS = 40, 12


def without_slivers(points: np.ndarray, tetrahedra: np.ndarray, triangles: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Return the nodes (n, 3) with those of badly shaped cells moved. The worst angle around a node never gets worse.

    triangles, tags: (m, 3) and (m,), the boundary and the surface that each part of it belongs to. A node slides along
    its surface, or along the edge where two meet.
    """
    quality = _quality(points, tetrahedra)
    corners = np.ones(tetrahedra.size, bool), tetrahedra.ravel(), np.arange(0, tetrahedra.size + 1, 4)
    cells_of = sparse.csr_matrix(corners, (len(tetrahedra), len(points))).T.tocsr()
    reach = _REACH * np.median(np.linalg.norm(points[tetrahedra[::7, 0]] - points[tetrahedra[::7, 3]], axis=1))
    freedom = _freedom(points, triangles, tags)
    rng, moved = np.random.default_rng(0), points.copy()
    for _ in range(_ROUNDS):
        nodes = np.unique(tetrahedra[quality < _GOOD_DEGREES])
        if not len(nodes):
            break
        nodes = _apart(rng.permutation(nodes), cells_of)
        stars = cells_of[nodes]
        cells, starts = stars.indices, stars.indptr[:-1]
        used, local = np.unique(tetrahedra[cells], return_inverse=True)
        trial, rows = moved[used], np.searchsorted(used, nodes)
        best = np.minimum.reduceat(quality[cells], starts)
        for step in reach * rng.random((_TRIALS, len(nodes), 1)) * unit(rng.normal(size=(_TRIALS, len(nodes), 3))):
            # Each trial is measured from the node's first place, so that small steps cannot add up to a dent.
            wanted = np.linalg.solve(freedom[nodes], (moved[nodes] - points[nodes])[..., None])[..., 0] + step / 2
            wanted /= np.maximum(np.linalg.norm(wanted, axis=1, keepdims=True) / reach, 1)
            trial[rows] = points[nodes] + np.einsum("nij,nj->ni", freedom[nodes], wanted)
            worst = np.minimum.reduceat(_quality(trial, local.reshape(-1, 4)), starts)
            better = worst > best
            moved[nodes[better]], best[better] = trial[rows[better]], worst[better]
        quality[cells] = _quality(moved[used], local.reshape(-1, 4))
    return moved


def _quality(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Return how far (cells,) each cell's dihedral angles stay from 0° and 180°; negative for an inverted cell."""
    angles = dihedral_angles(points, tetrahedra)
    return (90 - np.abs(angles - 90).max(axis=1)) * np.sign(signed_volumes(points, tetrahedra))


def _apart(nodes: np.ndarray, cells_of: sparse.csr_matrix) -> np.ndarray:
    """Keep the nodes that share no cell with an earlier one, so that they can move at once."""
    stars = cells_of[nodes]
    owner, first = np.repeat(np.arange(len(nodes)), np.diff(stars.indptr)), np.full(stars.shape[1], len(nodes))
    np.minimum.at(first, stars.indices, owner)
    return nodes[np.logical_and.reduceat(first[stars.indices] == owner, stars.indptr[:-1])]


def _freedom(points: np.ndarray, triangles: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Return the matrices (n, 3, 3) that shrink each node's move across the surfaces on which it lies."""
    areas = triangle_normals(points[triangles])
    stiffness = np.tile(np.eye(3), (len(points), 1, 1))
    for tag in np.unique(tags):
        normals = np.zeros_like(points)
        np.add.at(normals, triangles[tags == tag], areas[tags == tag, None])
        stiffness += _REACH / _OFF_SURFACE * unit(normals)[:, :, None] * unit(normals)[:, None]
    return np.linalg.inv(stiffness)
