"""A wall frame and depth from a mesh's own surface, for the parts that lie outside any known ventricle."""

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.ventricle import RIGHT_WALL, Landmarks
from ..field.interpolation import unit
from ..meshes.grid import axes_about
from ..meshes.mesh import boundary_triangles

_FACING = 0.3  # a surface that is more nearly edge-on to the long axis than this cosine is a cut, such as the base
_NEIGHBOURS = 6
_MOST_FACES = 30_000


def surface_coordinates(
    points: np.ndarray, tetrahedra: np.ndarray, landmarks: Landmarks, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate wall frames (n, 3, 3), with rows c, l, r, and `Directions.place` (n, 4) at queries (n, 3) in a mesh.

    The wall runs from the nearest surface that faces the left ventricle's axis to the nearest that faces away. The
    other two coordinates are only the angle about that axis and the height on it. All count as the right wall.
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
    x, y, height = ((queries - landmarks.apex) @ axes_about(landmarks.axis)).T
    level = height / np.linalg.norm(landmarks.base - landmarks.apex)
    place = np.column_stack([np.arctan2(y, x) / (2 * np.pi), level, depth, np.full(len(depth), RIGHT_WALL)])
    return np.stack([around, np.cross(radial, around), radial], axis=1), place


def _outward(points: np.ndarray, landmarks: Landmarks) -> np.ndarray:
    """Return unit vectors (n, 3) away from the long axis. It starts a third of the way up, so the apex has one too."""
    start = landmarks.apex + (landmarks.base - landmarks.apex) / 3
    return unit(points - start - np.maximum((points - start) @ landmarks.axis, 0)[:, None] * landmarks.axis)
