"""Kernel regression in wall coordinates. Samples are gathered on a grid, so its cost hardly grows with their number."""

from itertools import product

import numpy as np
from scipy import sparse

SHAPE = (13, 64, 49)
"""Grid points in depth, around and along the wall."""

_RIDGE = 0.01**2  # in depth², on the slope


def grid_weights(depth: np.ndarray, circumferential: np.ndarray, longitudinal: np.ndarray) -> sparse.csr_array:
    """(n, grid points) trilinear weights."""
    places = np.stack([depth * (SHAPE[0] - 1), circumferential % 1 * SHAPE[1], longitudinal * (SHAPE[2] - 1)])
    last = np.array([[SHAPE[0] - 2], [SHAPE[1] - 1], [SHAPE[2] - 2]])
    lower = np.clip(places.astype(int), 0, last)
    fraction = np.clip(places - lower, 0, 1).astype(np.float32)
    corners = np.array(list(product((0, 1), repeat=3)))[:, :, None]
    points = [np.ravel_multi_index(tuple(lower + corner), SHAPE, mode="wrap").astype(np.int32) for corner in corners]
    weights = [np.where(corner, fraction, 1 - fraction).prod(axis=0) for corner in corners]
    entries = np.column_stack(weights).ravel(), np.column_stack(points).ravel(), 8 * np.arange(len(depth) + 1)
    return sparse.csr_array(entries, shape=(len(depth), np.prod(SHAPE)))


def gather(at: sparse.csr_array, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(1 + k, *SHAPE) the sums of the weights (n,) and of the weighted values (n, k), from `grid_weights`."""
    return np.ascontiguousarray(
        (at.T @ (weights[:, None] * np.column_stack([np.ones(len(values)), values]))).T
    ).reshape(-1, *SHAPE)


def regress(sums: np.ndarray, bandwidths: tuple[float, ...]) -> np.ndarray:
    """Regress `gather`'s sums onto the grid (grid points, k), with bandwidths in depth, around and along the wall.

    The fit is locally constant on the surface and locally linear in depth. A plain mean would flatten the helix at both
    surfaces, where all samples lie to one side.
    """
    across, around, along = (np.subtract.outer(axis, axis) for axis in _axes())
    around = np.sin(np.pi * around) / np.pi
    sums = (_kernel(around / bandwidths[1]) @ sums @ _kernel(along / bandwidths[2])).reshape(len(sums), SHAPE[0], -1)
    kernel = _kernel(across / bandwidths[0])
    zeroth, first = kernel @ sums, (kernel * across) @ sums
    centre = first[0] / zeroth[0]
    variance = (kernel * across**2) @ sums[0] / zeroth[0] - centre**2
    mean = zeroth[1:] / zeroth[0]
    slope = (first[1:] / zeroth[0] - centre * mean) / (variance + _RIDGE)
    return (mean - slope * centre).reshape(len(mean), -1).T


def _axes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.linspace(0, 1, SHAPE[0]), np.arange(SHAPE[1]) / SHAPE[1], np.linspace(0, 1, SHAPE[2])


def _kernel(distance: np.ndarray) -> np.ndarray:
    """A bell of about unit width, whose tails fall slowly enough to blend distant slices instead of switching."""
    return (1 + distance**2 / 6) ** -4
