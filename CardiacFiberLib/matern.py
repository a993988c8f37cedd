"""The Matérn 3/2 correlation, which the priors of the wall's shape, of its fibers and of their errors share."""

import numpy as np
from scipy.spatial.distance import cdist


def matern_at(distance: np.ndarray, length: float) -> np.ndarray:
    """Compute the correlation at distances of any shape, with `length` in their unit."""
    scaled = distance * (3**0.5 / length)
    return (1 + scaled) * np.exp(-scaled)


def matern(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    """Compute the correlations (n, m) of points (n, d) and (m, d), with `length` in their unit."""
    return matern_at(cdist(first, second), length)
