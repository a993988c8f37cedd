"""Regular grids, and the smooth signed distances that are stored on them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial, special

REACH = 5.0
"""Voxels from a surface at which a stored distance stops growing."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid of voxel centres. `affine` (4, 4) takes an array index (i, j, k, 1) to RAS mm."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, axes: np.ndarray, spacing: float, margin: float) -> "Grid":
        """Cover points (n, 3), and a margin in mm, with cubic voxels along the orthonormal columns of `axes`."""
        local = points @ axes
        low, high = local.min(axis=0) - margin, local.max(axis=0) + margin
        shape = np.ceil((high - low) / spacing).astype(int) + 1
        affine = np.eye(4)
        affine[:3, :3] = axes * spacing
        affine[:3, 3] = axes @ (low + high - (shape - 1) * spacing) / 2
        return cls(tuple(shape.tolist()), affine)

    @property
    def spacings(self) -> np.ndarray:
        """(3,) mm between neighbours along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def spacing(self) -> float:
        """The finest of `spacings`."""
        return float(self.spacings.min())

    def world(self, indices: np.ndarray) -> np.ndarray:
        """Convert array indices (..., 3) to RAS mm."""
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Convert points (..., 3) in RAS mm to fractional array indices."""
        return (points - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def part(self, start: np.ndarray, shape: tuple[int, ...], steps: np.ndarray | float = 1.0) -> "Grid":
        """Return the grid that starts at an index of this one and goes on in `steps` of its voxels."""
        affine = self.affine.copy()
        affine[:3, 3] = self.world(np.asarray(start, float))
        affine[:3, :3] *= steps
        return Grid(tuple(shape), affine)

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        """Return the grid of `array[box]`, for slices without steps."""
        spans = [range(size)[side] for size, side in zip(self.shape, box, strict=True)]
        return self.part(np.array([span.start for span in spans]), tuple(len(span) for span in spans))

    def resample(self, values: np.ndarray, source: "Grid") -> np.ndarray:
        """Interpolate values on `source` linearly at this grid's voxels. Beyond `source` the result is 0."""
        corners = self.indices(source.world(np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(values.shape) - 1)))
        low, high = np.clip([corners.min(axis=0), corners.max(axis=0) + 2], 0, self.shape).astype(int)
        matrix = np.linalg.inv(source.affine) @ self.part(low, ()).affine
        result = np.zeros(self.shape, np.float32)
        covered = result[tuple(map(slice, low, high))]
        if covered.size:
            ndimage.affine_transform(values, matrix, output=covered, order=1)
        return result


def sample(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate linearly at fractional array indices (n, dimensions). Returns (n,)."""
    return ndimage.map_coordinates(values, indices.T, output=float, order=1, mode="nearest")


def gradient_norm(values: np.ndarray) -> np.ndarray:
    """Return the length of an array's gradient, per voxel, with few temporary arrays."""
    total = np.zeros_like(values)
    for axis in range(values.ndim):
        along, sums = np.moveaxis(values, axis, 0), np.moveaxis(total, axis, 0)
        squares = (along[2:] - along[:-2]) ** 2
        sums[1:-1] += squares
        sums[[0, -1]] += squares[[0, -1]]
    return np.sqrt(total, out=total) / 2


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors (..., 3) to length 1. A vector that is zero or not a number becomes zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    known = np.isfinite(lengths) & (lengths > 0)
    return np.divide(vectors, lengths, out=np.zeros(np.shape(vectors), lengths.dtype), where=known)


def principal_axis(vectors: np.ndarray) -> np.ndarray:
    """Return the unit vector (3,), of either sign, along which vectors (n, 3) have the largest mean square."""
    return np.linalg.eigh(vectors.T @ vectors)[1][:, -1]


def axes_about(axis: np.ndarray) -> np.ndarray:
    """Return a rotation (3, 3) whose last column is the unit vector `axis`."""
    first = unit(np.cross(np.eye(3)[np.argmin(np.abs(axis))], axis))
    return np.column_stack([first, np.cross(axis, first), axis])


def edge_indices(mask: np.ndarray) -> np.ndarray:
    """Return the indices (n, 2) of each row's first and last pixel in a mask (i, j). They span its convex hull."""
    rows = np.flatnonzero(mask.any(axis=1))
    first, last = mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    return np.column_stack([np.r_[rows, rows], np.r_[first, last]])


def bounds(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """Return the bounding box of a mask that is not empty, widened by `margin` as far as the array allows."""
    # Each axis is searched only within the extent found along the earlier ones.
    used = []
    for axis in range(mask.ndim):
        used.append(np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis}))))
        mask = mask[(slice(None),) * axis + (slice(used[-1][0], used[-1][-1] + 1),)]
    return tuple(slice(max(along[0] - margin, 0), along[-1] + margin + 1) for along in used)


def largest_part(mask: np.ndarray, *, corners: bool = False) -> np.ndarray:
    """Return a mask's largest connected part, whose voxels touch by faces or, if asked, by corners too."""
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim) if corners else None)
    return mask if count < 2 else parts == 1 + np.argmax(np.bincount(parts[mask])[1:])


def without_specks(mask: np.ndarray) -> np.ndarray:
    """Remove the parts of a mask that are far smaller than its largest."""
    parts = ndimage.label(mask, np.ones((3,) * mask.ndim))[0]
    sizes = np.bincount(parts[mask], minlength=1)
    return mask & (sizes > 0.1 * sizes.max())[parts]


def within_hull(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of the convex hull of array indices (n, dimensions); empty if they span no area or volume."""
    try:
        faces = spatial.ConvexHull(indices).equations
    except (spatial.QhullError, ValueError):
        return np.zeros(shape, bool)
    # Each face bounds every column of the array from above or from below.
    columns = np.indices(shape[:-1]).reshape(len(shape) - 1, -1).T
    slope = np.where(np.abs(faces[:, -2]) < 1e-9, 1e-9, faces[:, -2])
    limits = (1e-3 - columns @ faces[:, :-2].T - faces[:, -1]) / slope
    low, high = limits[:, slope < 0].max(axis=1), limits[:, slope > 0].min(axis=1)
    levels = np.arange(shape[-1])
    return ((levels >= low[:, None]) & (levels <= high[:, None])).reshape(shape)


def block_means(mask: np.ndarray, grid: Grid, steps: np.ndarray) -> tuple[np.ndarray, Grid]:
    """Return the share of each block of voxels that a mask fills, and the blocks' grid."""
    means = np.pad(mask, [(0, -size % step) for size, step in zip(mask.shape, steps, strict=True)])
    for axis, step in enumerate(steps):
        along = np.moveaxis(means, axis, 0)
        means = np.moveaxis(sum((along[k::step] for k in range(step)), np.zeros((), np.float32)), 0, axis)
    return means / np.float32(steps.prod()), grid.part((steps - 1) / 2, means.shape, steps)


def coarsened(mask: np.ndarray, grid: Grid, across: int, *, planar: bool = False) -> tuple[np.ndarray, Grid]:
    """Coarsen a mask to about `across` voxels along its longest side, keeping thin walls. Returns its grid too.

    planar: leave the last axis as it is.
    """
    dimensions = 2 if planar else 3
    extent = (grid.spacings * mask.shape)[:dimensions].max()
    steps = np.maximum(np.round(extent / across / grid.spacings), 1).astype(int)
    steps[dimensions:] = 1
    means, coarse = block_means(mask, grid, steps)
    return means > 0.3, coarse


def smooth_distance(fraction: np.ndarray, voxel: np.ndarray | float, blur: float = 1.9) -> np.ndarray:
    """Return the signed distance in voxels, negative inside, to a smooth surface around a region.

    fraction: how much of each voxel the region fills; an image or a volume.
    voxel: the size of the voxels that the region was drawn on, along each axis, in voxels of `fraction`.
    blur: the width over which their steps are smoothed away, in drawn voxels.

    A blurred edge is the normal distribution function of the distance. Blurring pulls a curved surface inwards; that
    loss is added back, and detail that the voxel steps cannot explain is restored.
    """
    size = np.broadcast_to(np.maximum(voxel, 1.0), fraction.ndim)
    result = np.full(fraction.shape, REACH, np.float32)
    if not np.any(fraction > 0.5):
        return result
    box = bounds(fraction > 0, int(4 * blur * size.max()))
    fraction = fraction[box].astype(np.float32)
    scale = float(size.min())
    distance = _blurred_distance(fraction, blur * size, np.hypot(blur, 0.45) * scale)
    distance += distance - _blur(distance, blur * size)
    if size.max() > 1.5 * scale:
        distance /= np.clip(gradient_norm(distance), scale / size.max(), 1)
    sharp = _blurred_distance(fraction, 0.7 * size, np.hypot(0.7, 0.45) * scale)
    lost = np.clip(sharp, -1.5 * scale, 1.5 * scale) - np.clip(distance, -1.5 * scale, 1.5 * scale)
    slack = 0.45 * float(size.max())
    distance += 1.5 * _blur(lost - np.clip(lost, -slack, slack), 0.8 * size)
    result[box] = np.clip(distance, -REACH, REACH)
    return result


def rough_distance(fraction: np.ndarray, voxel: np.ndarray) -> np.ndarray:
    """Return a quicker `smooth_distance`, whose surface shrinks by a fraction of a voxel where it is curved."""
    size = np.maximum(voxel, 1.0)
    result = np.full(fraction.shape, REACH, np.float32)
    if np.any(fraction > 0.5):
        box = bounds(fraction > 0, int(REACH * size.max()))
        distance = _blurred_distance(fraction[box].astype(np.float32), 1.4 * size, 1.47 * float(size.min()))
        result[box] = np.clip(distance, -REACH, REACH)
    return result


def _blur(values: np.ndarray, sigma: np.ndarray, truncate: float = 3.0) -> np.ndarray:
    return ndimage.gaussian_filter(values, sigma, mode="nearest", truncate=truncate)


def _blurred_distance(fraction: np.ndarray, sigma: np.ndarray, width: float) -> np.ndarray:
    blurred, tail = _blur(fraction, sigma, 4.0), 3e-4
    distance = np.copysign(np.float32(width * special.ndtri(tail)), 0.5 - blurred)
    near = (blurred > tail) & (blurred < 1 - tail)
    distance[near] = -width * special.ndtri(blurred[near])
    return distance
