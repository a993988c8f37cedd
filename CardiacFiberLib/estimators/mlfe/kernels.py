"""How alike the fibers at two places of the wall are expected to be."""

import numpy as np
from scipy.spatial.distance import cdist


def matern(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    """(n, m) Matérn 3/2 correlations between points (n, d) and (m, d), with `length` in their unit."""
    distance = cdist(first, second) * (3**0.5 / length)
    return (1 + distance) * np.exp(-distance)
