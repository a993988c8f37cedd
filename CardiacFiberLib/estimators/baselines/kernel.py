"""Kernel regression in wall coordinates. Samples are gathered on a grid, so its cost hardly grows with their number."""

import numpy as np
from scipy import sparse

from ..wall_grid import knots
from .constants import BANDWIDTHS

SHAPE = (13, 64, 49)
"""Grid points in depth, around and along the wall."""


def gather(at: sparse.csr_array, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the samples' weights (n,) and their weighted values (n, k) on the grid. Returns (1 + k, *SHAPE).

    at: (n, grid points) the matrix that interpolates from the grid to the samples.
    """
    sums = at.T @ (weights[:, None] * np.column_stack([np.ones(len(values)), values]))
    return np.ascontiguousarray(sums.T).reshape(-1, *SHAPE)


def regress(sums: np.ndarray, bandwidths: tuple[float, ...]) -> np.ndarray:
    """Regress `gather`'s sums onto the grid (grid points, k), with bandwidths in depth, around and along the wall.

    The fit is locally constant on the surface and locally linear in depth. A plain mean would flatten the helix at both
    surfaces, where all samples lie to one side.
    """
    across, around, along = (np.subtract.outer(grid, grid) for grid in map(knots, range(3), SHAPE))
    around = np.sin(np.pi * around) / np.pi
    sums = (_kernel(around / bandwidths[1]) @ sums @ _kernel(along / bandwidths[2])).reshape(len(sums), SHAPE[0], -1)
    kernel = _kernel(across / bandwidths[0])
    zeroth, first = kernel @ sums, (kernel * across) @ sums
    centre = first[0] / zeroth[0]
    variance = (kernel * across**2) @ sums[0] / zeroth[0] - centre**2
    mean = zeroth[1:] / zeroth[0]
    slope = (first[1:] / zeroth[0] - centre * mean) / (variance + BANDWIDTHS.slope_ridge**2)
    return (mean - slope * centre).reshape(len(mean), -1).T


def _kernel(distance: np.ndarray) -> np.ndarray:
    """Return the weight (1 + d²/6)⁻⁴: like a Gaussian of unit width, but with tails that blend distant slices."""
    return (1 + distance**2 / 6) ** -4
