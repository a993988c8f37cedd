"""How alike the fibers at two places of the wall are expected to be."""

import numpy as np
from scipy.spatial.distance import cdist

from .constants import ELONGATION


def matern(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    """Compute the Matérn 3/2 correlations (n, m) of points (n, d) and (m, d), with `length` in their unit."""
    distance = cdist(first, second) * (3**0.5 / length)
    return (1 + distance) * np.exp(-distance)


def wall_kernel(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    """Correlate `SurfaceGrid.positions` (n, 3) and (m, 3), over `length` mm around the wall and further along it."""
    stretch = np.array([1, 1, ELONGATION])
    return matern(first / stretch, second / stretch, length)
