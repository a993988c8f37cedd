"""How alike the fibers at two places of the wall are expected to be."""

import numpy as np
from scipy.spatial.distance import cdist


def matern(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    """Compute the Matérn 3/2 correlations (n, m) of points (n, d) and (m, d), with `length` in their unit."""
    distance = cdist(first, second) * (3**0.5 / length)
    return (1 + distance) * np.exp(-distance)


def wall_kernel(first: np.ndarray, second: np.ndarray, around: float, along: float) -> np.ndarray:
    """Correlate `SurfaceGrid.positions` (n, 3) and (m, 3), over lengths in mm `around` the ventricle and `along` it."""
    lengths = np.array([around, around, along])
    return matern(first / lengths, second / lengths, 1)
