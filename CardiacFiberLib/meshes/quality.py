"""The shapes of tetrahedra."""

import numpy as np

from .mesh import face_normals

_PAIRS = np.triu_indices(4, 1)


def dihedral_angles(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Return the angles (cells, 6) between the faces of each tetrahedron, in degrees. A regular one has 70.5."""
    normals = face_normals(points - points.mean(axis=0), tetrahedra)[0]
    normals /= np.maximum(np.linalg.norm(normals, axis=0), np.finfo(np.float32).tiny)
    cosines = [-np.sum(normals[..., i] * normals[..., j], axis=0) for i, j in zip(*_PAIRS, strict=True)]
    return np.degrees(np.arccos(np.clip(np.column_stack(cosines), -1, 1)))
