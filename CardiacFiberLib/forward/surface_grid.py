"""A grid of small cells over the wall, each with a polynomial profile in depth."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from .constants import APPEARANCE

DEGREES = 6
"""Legendre polynomials in a profile."""
HUMAN_RADIUS = 25.0
"""The root mean square distance in mm of an adult's left wall from its long axis."""


def depth_basis(depth: np.ndarray, degrees: int = DEGREES) -> np.ndarray:
    """Evaluate the Legendre polynomials of depth (..., degrees), each scaled to a mean square of 1 in the wall."""
    return legendre.legvander(2 * depth - 1, degrees - 1) * np.sqrt(2 * np.arange(degrees) + 1).astype(depth.dtype)


def depth_quadrature() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Gauss's depths (k,), `depth_basis` (k, DEGREES) at them, and its inverse (DEGREES, k)."""
    nodes, weights = legendre.leggauss(DEGREES + 2)
    basis = depth_basis((nodes + 1) / 2)
    return (nodes + 1) / 2, basis, basis.T * weights / 2


def axis_distances(ventricle: Ventricle) -> np.ndarray:
    """Measure each node's distance (nodes,) from the long axis, in mm."""
    return np.linalg.norm(np.cross(ventricle.points - ventricle.landmarks.apex, ventricle.landmarks.axis), axis=1)


def heart_scale(ventricle: Ventricle) -> float:
    """Measure the ventricle's size, which is about 1 for a human adult. It multiplies every length in a fit."""
    return float(np.sqrt(np.mean(axis_distances(ventricle)[ventricle.region == LEFT_WALL] ** 2)) / HUMAN_RADIUS)


@dataclass(frozen=True, eq=False)
class SurfaceGrid:
    """Cells of about equal area, in rings from the apex to the base, over one wall.

    circumferential, longitudinal: (cells,) their centres.
    positions: (cells, 3) the centres on a surface of revolution shaped like the mid-wall, in mm of a human-sized
        heart. Distances between them say how alike two cells' fibers should be.
    ring_sizes: (rings,) cells in each ring.
    """

    circumferential: np.ndarray
    longitudinal: np.ndarray
    positions: np.ndarray
    ring_sizes: np.ndarray

    @classmethod
    def of(cls, ventricle: Ventricle, region: int = LEFT_WALL) -> "SurfaceGrid":
        """Lay the cells over one wall of a ventricle."""
        nodes, cell_size = ventricle.region == region, APPEARANCE.cell_mm
        level = ventricle.longitudinal[nodes]
        height = (ventricle.points[nodes] - ventricle.landmarks.apex) @ ventricle.landmarks.axis
        outline = np.column_stack([axis_distances(ventricle)[nodes], height]) / heart_scale(ventricle)
        levels = np.linspace(0, 1, 65)
        degree = 4 if ventricle.closed_apex and region == LEFT_WALL else 1
        meridian = np.vander(levels, degree + 1) @ np.linalg.lstsq(np.vander(level, degree + 1), outline)[0]
        length = np.linalg.norm(np.diff(meridian, axis=0), axis=1).sum()
        rings = max(round(length / cell_size), 2)
        centres = (np.arange(rings) + 0.5) / rings
        radius, height = (np.interp(centres, levels, column) for column in meridian.T)
        sizes = np.maximum(np.rint(2 * np.pi * radius / cell_size), 4).astype(int)
        ring = np.repeat(np.arange(rings), sizes)
        around = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
        turn = 2 * np.pi * around
        positions = np.column_stack([radius[ring] * np.cos(turn), radius[ring] * np.sin(turn), height[ring]])
        return cls(around, centres[ring], positions, sizes)

    def __len__(self) -> int:
        return len(self.circumferential)

    def cell_at(self, circumferential: np.ndarray, longitudinal: np.ndarray) -> np.ndarray:
        """Find the cell (n,) that holds each point."""
        ring = np.clip((longitudinal * len(self.ring_sizes)).astype(int), 0, len(self.ring_sizes) - 1)
        return self._index(ring, np.floor(circumferential * self.ring_sizes[ring]).astype(int))

    def interpolation(self, circumferential: np.ndarray, longitudinal: np.ndarray) -> sparse.csr_array:
        """Build the bilinear weights (n, cells) from the cells' centres to points."""
        rings = len(self.ring_sizes)
        along = np.clip(longitudinal * rings - 0.5, 0, rings - 1)
        lower = np.minimum(along.astype(int), rings - 2)
        cells, weights = [], []
        for ring in (lower, lower + 1):
            around = circumferential * self.ring_sizes[ring] - 0.5
            first = np.floor(around).astype(int)
            for place in (first, first + 1):
                cells.append(self._index(ring, place))
                weights.append((1 - np.abs(along - ring)) * (1 - np.abs(around - place)))
        starts = 4 * np.arange(len(along) + 1)
        entries = (np.column_stack(weights).ravel(), np.column_stack(cells).ravel(), starts)
        return sparse.csr_array(entries, shape=(len(along), len(self)))

    def _index(self, ring: np.ndarray, place: np.ndarray) -> np.ndarray:
        return (np.cumsum(self.ring_sizes) - self.ring_sizes)[ring] + place % self.ring_sizes[ring]
