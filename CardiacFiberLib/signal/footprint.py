"""What one voxel of a thick slice contains, wherever it lies on the heart.

All images of one orientation share a voxel shape, so the anatomy is averaged over that shape once, on a grid. A
pixel then costs one lookup instead of many samples of its slab.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse, special

from ..meshes.grid import unit
from .constants import APPEARANCE
from .wall import WallLookup

# After the tissue fractions come these, each multiplied by the wall's fraction.
_DEPTH, _DEPTH_SQUARED, _AROUND, _LEVEL, _LONG, _RADIAL = 0, 1, slice(2, 4), 4, slice(5, 8), slice(8, 11)
_MOMENTS = 11

# Along one axis, the two corners' weights 1 - x and x, and their derivatives, as multiples of 1 and x.
_WEIGHT, _DERIVATIVE = np.array([[[1, 0], [-1, 1]], [[-1, 1], [0, 0]]], np.float32)
_FROM_MONOMIALS = np.array(
    [reduce(np.kron, [_DERIVATIVE if axis == by else _WEIGHT for axis in range(3)]) for by in (None, 0, 1, 2)]
)


@dataclass(frozen=True, eq=False)
class Contents:
    """What n voxels hold, in float32. Wall coordinates are means over each voxel's share of the wall.

    fractions: (n, tissues) of the voxel, the wall first.
    slopes: (n, tissues + 1, 3) per RAS mm: gradients of the fractions, then of wall fraction times depth.
    depth, depth_spread: (n,) mean and standard deviation.
    frame: (n, 3, 3) with rows c, l and r.
    """

    fractions: np.ndarray
    slopes: np.ndarray
    depth: np.ndarray
    depth_spread: np.ndarray
    circumferential: np.ndarray
    longitudinal: np.ndarray
    frame: np.ndarray

    @classmethod
    def from_means(cls, means: np.ndarray, slopes: np.ndarray) -> "Contents":
        """Unpack the two arrays of `VoxelTable.sample`."""
        fractions = means[:, :-_MOMENTS]
        moments = means[:, -_MOMENTS:].T / np.maximum(fractions[:, 0], 1e-6)
        radial = unit(moments[_RADIAL].T).T
        long = unit((moments[_LONG] - radial * (radial * moments[_LONG]).sum(axis=0)).T).T
        return cls(
            fractions,
            slopes,
            moments[_DEPTH],
            np.sqrt(np.maximum(moments[_DEPTH_SQUARED] - moments[_DEPTH] ** 2, 1e-4)),
            np.arctan2(*moments[_AROUND]) / np.float32(2 * np.pi) % 1,
            moments[_LEVEL],
            np.stack([np.cross(long, radial, axis=0), long, radial]).transpose(2, 0, 1),
        )


class Footprint:
    """The anatomy on a grid whose axes (3, 3; rows) are an image's columns, rows and normal.

    facing: (3,) how the wall's surfaces lie to those axes: the mean squares of their normal's three parts.
    """

    def __init__(self, wall: WallLookup, axes: np.ndarray, thickness: float) -> None:
        self.axes = axes
        self.step = APPEARANCE.grid_step_mm * wall.scale
        self.tissues = len(wall.tissues)
        along = wall.points @ axes.T
        margin = APPEARANCE.grid_margin_mm * wall.scale + np.array([0, 0, thickness / 2])
        self.origin = along.min(axis=0) - margin
        self.shape = tuple(np.ceil((np.ptp(along, axis=0) + 2 * margin) / self.step).astype(int) + 1)
        points = (np.indices(self.shape, np.float32).reshape(3, -1).T * self.step + self.origin) @ axes

        fractions = np.clip(0.5 - wall.distances(points) / np.float32(self.step), 0, 1)
        fractions[1:] *= (1 - fractions[0]) / np.maximum(fractions[1:].sum(axis=0), np.maximum(1 - fractions[0], 1e-6))
        inside = np.flatnonzero(fractions[0])
        table = np.zeros((len(points), self.tissues + _MOMENTS), np.float32)
        table[:, : self.tissues] = fractions.T
        table[inside, self.tissues :] = fractions[0, inside, None] * _moments(wall, points[inside])
        self._slab = _box_filter(self.shape[2], thickness / self.step) @ table.reshape(*self.shape, -1)
        self._slab_fractions = np.ascontiguousarray(self._slab[..., : self.tissues])
        self.thickness = thickness
        self.facing = np.mean((wall.ventricle.frame[wall.nodes, 2] @ axes.T) ** 2, axis=0)

    def blurred(self, widths: np.ndarray, *, moments: bool = True) -> np.ndarray:
        """Average the slab's channels, or only its tissue fractions, over `widths` (2,) mm in the plane."""
        table = self._slab if moments else self._slab_fractions
        first, second = (_box_filter(self.shape[axis], widths[axis] / self.step) for axis in (0, 1))
        across = (first @ table.reshape(self.shape[0], -1)).reshape(*self.shape[:2], -1)
        return (second @ across).reshape(table.shape)

    def voxels(self, widths: np.ndarray, *, moments: bool = True) -> "VoxelTable":
        """Tabulate voxels that are `widths` (2,) mm wide: all of `Contents`, or only the tissue fractions."""
        return VoxelTable(self, widths, self.blurred(widths, moments=moments))

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Convert anatomy points (..., 3) to fractional indices (..., 3) of the grid."""
        return (points @ self.axes.T - self.origin) / self.step


@dataclass(frozen=True, eq=False)
class VoxelTable:
    """table: (*footprint.shape, channels) the mean of each channel over a voxel centred on each grid point."""

    footprint: Footprint
    widths: np.ndarray
    table: np.ndarray

    def sample(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the voxel's means (n, channels) and `Contents.slopes` at anatomy points (n, 3)."""
        return self._sharpened(*self._interpolate(points))

    def _sharpened(self, means: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Undo the grid's own blur for voxels smaller than it, taking a voxel for a Gaussian cut by one surface."""
        grid = self.footprint
        wanted = np.r_[self.widths, grid.thickness] ** 2 / 12
        factor = min(float(grid.facing @ np.maximum(wanted, grid.step**2 / 4) / (grid.facing @ wanted)) ** 0.5, 4)
        if factor < 1.05:
            return means, slopes
        soft = np.clip(means[:, : grid.tissues], 1e-5, 1 - 1e-5)
        inside = special.ndtri(soft)
        sharp = special.ndtr(factor * inside)
        gain = factor * np.exp((1 - factor**2) * inside**2 / 2)
        if means.shape[1] > grid.tissues:
            moments = means[:, grid.tissues :]
            moments /= soft[:, :1]
            depth = moments[:, _DEPTH].copy()
            shift, shrink = _truncated(inside[:, 0])
            new_shift, new_shrink = _truncated(np.maximum(factor * inside[:, 0], -4))
            sigma = np.sqrt(np.maximum(moments[:, _DEPTH_SQUARED] - depth**2, 0) / shrink)
            moments[:, _DEPTH] += np.sign(depth - 0.5) * sigma * (shift - new_shift / factor)
            moments[:, _DEPTH_SQUARED] = moments[:, _DEPTH] ** 2 + (sigma / factor) ** 2 * new_shrink
            moments *= sharp[:, :1]
            through = (slopes[:, -1] - depth[:, None] * slopes[:, 0]) * sharp[:, :1] / soft[:, :1]
            slopes[:, -1] = through + gain[:, :1] * depth[:, None] * slopes[:, 0]
        slopes[:, : grid.tissues] *= gain[:, :, None]
        means[:, : grid.tissues] = sharp
        return means, slopes

    @cached_property
    def _sloped(self) -> np.ndarray:
        """(grid points, channels) those channels whose gradient is wanted."""
        return np.ascontiguousarray(self.table.reshape(-1, self.table.shape[-1])[:, : self.footprint.tissues + 1])

    def _interpolate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid, rows = self.footprint, self.table.reshape(-1, self.table.shape[-1])
        strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1], np.int32)
        place = np.clip(grid.indices(points), 0, np.array(grid.shape) - 1.001)
        corner = place.astype(np.int32)
        columns = ((corner @ strides)[:, None] + np.indices((2, 2, 2), np.int32).reshape(3, 8).T @ strides).ravel()
        starts = np.arange(0, len(columns) + 1, 8, dtype=np.int32)
        value, *derivatives = (
            sparse.csr_array((weights.ravel(), columns, starts), (len(points), len(rows)))
            for weights in _trilinear_weights((place - corner).astype(np.float32))
        )
        slopes = np.stack([matrix @ self._sloped for matrix in derivatives])
        return value @ rows, np.tensordot(slopes, (grid.axes / grid.step).astype(np.float32), (0, 0))


def _truncated(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and the variance of a standard normal variable above `-inside`."""
    mean = np.exp(-(inside**2) / 2) / (2 * np.pi) ** 0.5 / special.ndtr(inside)
    return mean, 1 - mean * (inside + mean)


def _trilinear_weights(fraction: np.ndarray) -> np.ndarray:
    """Weigh a grid cell's corners at places (n, 3) within it. Returns (4, n, 8): for the value and its derivatives."""
    x, y, z = fraction.T
    monomials = np.stack([np.ones_like(x), z, y, y * z, x, x * z, x * y, x * y * z], axis=1)
    return monomials @ _FROM_MONOMIALS


def _moments(wall: WallLookup, points: np.ndarray) -> np.ndarray:
    coordinates = wall.coordinates(points)
    depth = np.clip(coordinates[:, 0], -0.05, 1.05)
    return np.column_stack([depth, depth**2, coordinates[:, 1:]])


def _box_filter(size: int, width: float) -> np.ndarray:
    """Build the matrix (size, size) that averages over `width` steps, less the grid's own blur."""
    offsets = np.arange(-np.ceil(width) - 1, np.ceil(width) + 2)
    widths = np.linspace(1, max(width, 1) + 1, 64)
    kernels = np.clip(widths[:, None] / 2 + 0.5 - np.abs(offsets), 0, 1)
    narrowed = np.interp(width**2 / 12 - 1 / 4, kernels @ offsets**2 / kernels.sum(axis=1), widths)
    matrix = np.clip(narrowed / 2 + 0.5 - np.abs(np.arange(size)[:, None] - np.arange(size)), 0, 1)
    return (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)
