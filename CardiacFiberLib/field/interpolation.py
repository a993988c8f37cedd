"""Interpolation of what cannot simply be averaged: lines, for which v and -v are the same, frames and labels."""

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle

_ROWS, _COLUMNS = np.triu_indices(3)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors (n, 3) to length 1. A vector that is zero or not a number becomes zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros(vectors.shape), where=np.isfinite(lengths) & (lengths > 0))


def interpolate_lines(weights: sparse.spmatrix | np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Average lines (m, 3) with weights (n, m). Returns the main axes (n, 3) of the weighted sums of v vᵀ.

    Zero vectors count for nothing, and a mean of nothing is zero.
    """
    return _main_axes(np.asarray(weights @ (lines[:, _ROWS] * lines[:, _COLUMNS])))


def strongest(weights: sparse.csr_matrix) -> np.ndarray:
    """Return the node (n,) with the largest weight in each row of a `Locator.matrix`, for looking up labels."""
    # A row has four entries, or fewer once SciPy has merged a repeated node.
    entries = np.minimum(weights.indptr[:-1, None] + np.arange(4), weights.indptr[1:, None] - 1)
    return weights.indices[weights.indptr[:-1] + weights.data[entries].argmax(axis=1)]


def interpolate_frames(weights: sparse.csr_matrix, ventricle: Ventricle) -> np.ndarray:
    """Return orthonormal wall frames (n, 3, 3) at the rows of a `Locator.matrix`."""
    radial = unit(weights @ ventricle.frame[:, 2])
    around = unit(np.cross(weights @ ventricle.frame[:, 1], radial))
    frames = np.stack([around, np.cross(radial, around), radial], axis=1)
    cancelled = ~around.any(axis=1)
    frames[cancelled] = ventricle.frame[strongest(weights)[cancelled]]
    return frames


def interpolate_coordinates(
    weights: sparse.csr_matrix, ventricle: Ventricle
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Interpolate the circumferential and longitudinal coordinates and the depth, each (n,), across the seam too."""
    turn = weights @ (np.exp(2j * np.pi * ventricle.circumferential) * (ventricle.longitudinal + pole_gap(ventricle)))
    return np.angle(turn) / (2 * np.pi) % 1 % 1, weights @ ventricle.longitudinal, weights @ ventricle.depth


def pole_gap(ventricle: Ventricle) -> float:
    """Return the radius of the wall's apical end, when the wall is laid out as a disc or ring of width 1."""
    return 0.0 if ventricle.closed_apex else 1.0


def _main_axes(upper: np.ndarray) -> np.ndarray:
    """Return the eigenvectors of the largest eigenvalue of symmetric matrices (n, 6), in closed form."""
    xx, xy, xz, yy, yz, zz = upper.T
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)) / 6)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    largest = 2 * spread * np.cos(np.arccos(np.clip(determinant / np.maximum(2 * spread**3, 1e-300), -1, 1)) / 3)
    xx, yy, zz = xx - largest, yy - largest, zz - largest
    # Each row of the adjugate is a multiple of the eigenvector.
    a, b, c = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    diagonal = np.stack([yy * zz - yz**2, xx * zz - xz**2, xx * yy - xy**2])
    row = diagonal.argmax(axis=0)
    columns = ((diagonal[0], a, b), (a, diagonal[1], c), (b, c, diagonal[2]))
    axes = unit(np.column_stack([np.choose(row, column) for column in columns]))
    tied = (diagonal.max(axis=0) <= 1e-6 * spread**2) & (mean > 0)
    matrices = np.zeros((tied.sum(), 3, 3))
    matrices[:, _ROWS, _COLUMNS] = upper[tied]
    axes[tied] = np.linalg.eigh(matrices, UPLO="U")[1][:, :, 2]
    return axes
