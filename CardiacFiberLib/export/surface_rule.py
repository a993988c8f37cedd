"""A wall frame and depth from a mesh's own surface, for the parts that lie outside any known ventricle."""

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.ventricle import Landmarks
from ..field.interpolation import unit
from ..meshes.grid import axes_about
from ..meshes.mesh import boundary_triangles

_FACING = 0.3  # a surface that is more nearly edge-on to the long axis than this cosine is a cut, such as the base
_NEIGHBOURS = 6
_MOST_FACES = 30_000


def surface_frames(
    points: np.ndarray, tetrahedra: np.ndarray, landmarks: Landmarks, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Frames (n, 3, 3) with rows c, l, r, and depths (n,), at points in the mesh.

    The wall runs from the nearest surface that faces the left ventricle's axis to the nearest that faces away.
    """
    triangles = boundary_triangles(tetrahedra)
    corners = points[np.random.default_rng(0).permutation(triangles)[:_MOST_FACES]]
    centres = corners.mean(axis=1)
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    facing = np.sum(normals * _outward(centres, landmarks), axis=1)
    outward = _outward(queries, landmarks)
    radial, distances = 1e-3 * outward, np.ones((2, len(queries)))
    for side, sign in enumerate((-1, 1)):
        faces = np.flatnonzero(sign * facing > _FACING)
        if len(faces) >= _NEIGHBOURS:
            tree = KDTree(centres[faces], compact_nodes=False, balanced_tree=False)
            near = faces[tree.query(queries, _NEIGHBOURS, eps=0.2)[1]]
            normal = unit(normals[near].sum(axis=1))
            distances[side] = np.abs(np.sum((centres[near].mean(axis=1) - queries) * normal, axis=1))
            radial += sign * normal
    radial = unit(radial)
    radial[~radial.any(axis=1)] = -landmarks.axis
    around = unit(np.cross(landmarks.axis, radial))
    around[~around.any(axis=1)] = axes_about(landmarks.axis)[:, 0]
    depth = distances[0] / np.maximum(distances.sum(axis=0), 1e-12)
    return np.stack([around, np.cross(radial, around), radial], axis=1), depth


def _outward(points: np.ndarray, landmarks: Landmarks) -> np.ndarray:
    """(n, 3) unit vectors away from the long axis, which starts a third of the way up, so that the apex has one."""
    start = landmarks.apex + (landmarks.base - landmarks.apex) / 3
    return unit(points - start - np.maximum((points - start) @ landmarks.axis, 0)[:, None] * landmarks.axis)
