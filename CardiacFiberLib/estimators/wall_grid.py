"""Regular grids over the wall coordinates, and the piecewise linear (hat) functions on them.

The axes are depth, circumferential and longitudinal, in that order. Each runs from 0 to 1, and the circumferential
one is periodic.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle

AROUND = 1


def wall_coordinates(ventricle: Ventricle) -> np.ndarray:
    """Return the depth, circumferential and longitudinal coordinates (nodes, 3)."""
    return np.column_stack([ventricle.depth, ventricle.circumferential, ventricle.longitudinal])


def mean_coordinates(weights: sparse.csr_array, coordinates: np.ndarray) -> np.ndarray:
    """Average coordinates (m, 3) with weights (n, m). The circumferential one is averaged on the circle."""
    mean = weights @ coordinates
    mean[:, AROUND] = np.angle(weights @ np.exp(2j * np.pi * coordinates[:, AROUND])) / (2 * np.pi) % 1
    return mean


def knots(axis: int, count: int) -> np.ndarray:
    """Return the coordinates (count,) at which a function along `axis` has its values."""
    return np.linspace(0, 1, count, endpoint=axis != AROUND)


def bracket(axis: int, count: int, coordinate: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for coordinates (n,), the knot below, the knot above, and the fraction of the way between them."""
    if axis == AROUND:
        scaled = coordinate * count
        below = np.floor(scaled).astype(np.intp)
        return below % count, (below + 1) % count, scaled - below
    scaled = np.clip(coordinate, 0, 1) * (count - 1)
    below = np.minimum(scaled.astype(np.intp), count - 2)
    return below, below + 1, scaled - below


def hats(axis: int, count: int, coordinate: np.ndarray) -> sparse.csr_array:
    """Evaluate the hat functions at coordinates (n,). Returns (n, count)."""
    return grid_hats({axis: count}, {axis: coordinate})


def grid_hats(counts: dict[int, int], coordinates: dict[int, np.ndarray] | np.ndarray) -> sparse.csr_array:
    """Return the matrix (n, knots) that interpolates from a C-ordered grid with `counts[axis]` knots per axis.

    coordinates: indexed by axis, each (n,).
    """
    columns, values = np.zeros((1, 1), np.intp), np.ones((1, 1))
    for axis, count in counts.items():
        below, above, fraction = bracket(axis, count, coordinates[axis])
        columns = np.concatenate([columns * count + below, columns * count + above])
        values = np.concatenate([values * (1 - fraction), values * fraction])
    corners, rows = columns.shape
    return sparse.csr_array(
        (values.T.ravel(), columns.T.ravel(), np.arange(rows + 1) * corners),
        shape=(rows, int(np.prod(list(counts.values())))),
    )


def interpolation(shape: Sequence[int], coordinates: np.ndarray) -> sparse.csr_array:
    """Return the matrix (n, knots) that interpolates trilinearly from a grid over the wall to coordinates (n, 3)."""
    return grid_hats(dict(enumerate(shape)), coordinates.T)


def roughness(axis: int, count: int, order: int = 2) -> np.ndarray:
    """Return the quadratic form (count, count) that sums a function's squared differences of the given order."""
    identity = np.eye(count)
    differences = np.diff(np.r_[identity, identity[:order]] if axis == AROUND else identity, order, axis=0)
    return differences.T @ differences


def cell_numbers(shape: Sequence[int], coordinates: np.ndarray) -> np.ndarray:
    """Return the number (n,) of the box that holds each of the coordinates (n, 3), in a C-ordered grid."""
    cells = np.clip((coordinates * shape).astype(np.intp), 0, np.array(shape) - 1)
    return np.ravel_multi_index(tuple(cells.T), shape)
