"""Sampling an image by position; which images show the same slice, their order, and evenly spaced stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import ndimage

from .scan import SLICES, WEIGHTING, Image, Scan

_TOLERANCE = 1e-3  # mm


def pixel_indices(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Project points (..., 3) on the plane of an `Image.affine`. Returns fractional rows and columns (2, ...)."""
    return np.moveaxis((points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3])[1::-1].T, -1, 0)


def sample_image(values: np.ndarray, affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate an image (rows, columns), or one of vectors (rows, columns, k), linearly at points (..., 3)."""
    if values.ndim == 3:
        return np.stack([sample_image(part, affine, points) for part in np.moveaxis(values, -1, 0)], axis=-1)
    return ndimage.map_coordinates(values, pixel_indices(affine, points), order=1, mode="nearest")


def resample_image(
    pixels: np.ndarray, affine: np.ndarray, onto: np.ndarray, shape: tuple[int, ...], *, cubic: bool = False
) -> np.ndarray:
    """Interpolate `pixels` on the grid `affine` to the `shape` (rows, columns) of the nearly parallel grid `onto`."""
    matrix = np.linalg.solve(affine, onto)[1::-1]
    corner = np.rint(matrix[:, 3]).astype(int)
    is_crop = np.abs(matrix[:, [1, 0, 3]] - np.column_stack([np.eye(2), corner])).max() < 1e-9
    if is_crop and corner.min() >= 0 and np.all(corner + shape <= pixels.shape):
        return pixels[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]].copy()
    order, mode = (3, "mirror") if cubic else (1, "nearest")
    return ndimage.affine_transform(pixels, matrix[:, 1::-1], matrix[:, 3], shape, order=order, mode=mode)


def find_planes(images: Sequence[Image]) -> np.ndarray:
    """Number the pixel grids in order of appearance. Returns (images,); grids that differ by rounding are one."""
    exact: dict[tuple, int] = {}
    known = np.empty((len(images), 15))
    count = 0
    numbers = np.empty(len(images), int)
    for index, image in enumerate(images):
        key = image.affine.tobytes(), image.pixels.shape, str(image.thickness)
        if key not in exact:
            rows, columns = image.pixels.shape
            tolerance = SLICES.rounding * image.spacing.min()
            known[count] = [*_corners(image).ravel(), rows * 1e3, columns * 1e3, np.nan_to_num(image.thickness)]
            # The thin slices of a dense volume can be closer than a fraction of a pixel.
            tolerance = np.fmin(tolerance, SLICES.same_slice * image.thickness)
            exact[key] = int(np.argmax(np.abs(known[: count + 1] - known[count]).max(axis=1) <= abs(tolerance)))
            count += exact[key] == count
        numbers[index] = exact[key]
    return numbers


def find_slices(images: Sequence[Image]) -> np.ndarray:
    """Find each image's slice. Returns (images,) the index of an image whose grid is that of the slice.

    A scanner that follows the breathing states a position for each image. So a grid joins the nearest that it
    overlaps, unless both hold a set of directions in one shell, as the slices of an overlapping stack do.
    """
    planes, scan = find_planes(images), Scan(tuple(images))
    firsts = np.unique(planes, return_index=True)[1]
    has_set = np.zeros((len(firsts), scan.shells.max() + 1), int)
    np.add.at(has_set, (planes, scan.shells), 1)
    has_set = has_set >= WEIGHTING.min_directions
    corners = np.array([_corners(images[index]) for index in firsts])
    shapes = np.array([images[index].pixels.shape for index in firsts])
    thicknesses = np.nan_to_num([images[index].thickness for index in firsts])
    leads: list[int] = []
    lead_of = np.arange(len(firsts))
    for plane in np.argsort(-np.bincount(planes, scan.b), kind="stable").tolist():
        distances = np.linalg.norm(corners[leads] - corners[plane], axis=1).max(axis=1)
        joins = (shapes[leads] == shapes[plane]).all(axis=1) & np.isclose(thicknesses[leads], thicknesses[plane])
        joins &= (distances < SLICES.overlapping * thicknesses[plane]) & ~(has_set[leads] & has_set[plane]).any(axis=1)
        if joins.any():
            lead_of[plane] = leads[np.argmin(np.where(joins, distances, np.inf))]
        else:
            leads.append(plane)
    return firsts[lead_of[planes]]


def slab_distances(image: Image, others: Sequence[Image], parallel: float = SLICES.aligned) -> np.ndarray:
    """Measure how far an image's centre is from other images' planes. Returns (others,) in slice thicknesses.

    It is infinite where the cosine between the normals is below `parallel`.
    """
    affines = np.reshape([other.affine for other in others], (-1, 4, 4))
    normals, origins = affines[:, :3, 2], affines[:, :3, 3]
    distances = np.abs(np.sum((_corners(image).mean(axis=1) - origins) * normals, axis=1))
    thickness = image.thickness if image.thickness > 0 else SLICES.usual_aspect * image.spacing.min()
    return np.where(np.abs(normals @ image.normal) > parallel, distances / thickness, np.inf)


def overlap(first: Sequence[Image], second: Sequence[Image], *, partly: bool = False) -> bool:
    """Tell whether a slice of one set lies mostly, or else `partly`, within a slice of the other, on whatever grid."""
    reach, parallel = (SLICES.overlapping, SLICES.aligned) if partly else (SLICES.same_slice, SLICES.parallel)
    others = _one_per_pose(second)
    return any(np.any(slab_distances(image, others, parallel) < reach) for image in _one_per_pose(first))


def parallel_sets(planes: Sequence[Image]) -> list[list[int]]:
    """Gather the indices of planes that are parallel to each other."""
    sets: list[list[int]] = []
    for index, image in enumerate(planes):
        parallel = next((one for one in sets if abs(planes[one[0]].normal @ image.normal) > SLICES.parallel), None)
        if parallel is None:
            sets.append([index])
        else:
            parallel.append(index)
    return sets


def spatial_order(planes: Sequence[Image], stored: bool) -> list[int]:
    """Order planes, given by one image each: the largest parallel set first, and each set along its normal.

    With `stored`, a set runs the way that its planes were given, more or less; without, the way its normal points.
    """
    order = []
    for members in sorted(parallel_sets(planes), key=len, reverse=True):
        heights = np.array([planes[index].affine[:3, 3] for index in members]) @ planes[members[0]].normal
        if stored and (heights - heights.mean()) @ np.arange(len(members)) < -1e-3:
            heights = -heights
        order += [members[index] for index in np.argsort(heights, kind="stable")]
    return order


def _corners(image: Image) -> np.ndarray:
    """Return (3, 4) the corners of an image in RAS mm."""
    rows, columns = image.pixels.shape
    return image.affine[:3] @ [[0, columns, 0, columns], [0, 0, rows, rows], [0] * 4, [1] * 4]


def _one_per_pose(images: Sequence[Image]) -> list[Image]:
    return list({image.affine.tobytes(): image for image in images}.values())


@dataclass(frozen=True, eq=False)
class Stack:
    """Evenly spaced slices. slices: for each k, that slice's images. affine: (4, 4) from (column, row, k, 1) to RAS."""

    slices: list[list[Image]]
    affine: np.ndarray


def regular_stacks(scan: Scan, alike: Callable[[list[Image], list[Image]], bool] | None = None) -> list[Stack]:
    """Split a scan into runs of slices with one grid, thickness and spacing, and for which `alike` holds, if given."""
    runs: list[list[list[Image]]] = []
    for _, group in groupby(scan.images, key=lambda image: image.slice):
        images = list(group)
        if runs and _continues(runs[-1], images[0]) and (alike is None or alike(runs[-1][0], images)):
            runs[-1].append(images)
        else:
            runs.append([images])
    return [Stack(run, _affine(run)) for run in runs]


def _affine(run: list[list[Image]]) -> np.ndarray:
    first, last = run[0][0], run[-1][0]
    affine = first.affine.copy()
    height = (last.affine[:3, 3] - affine[:3, 3]) @ first.normal / (len(run) - 1) if len(run) > 1 else first.thickness
    affine[:3, 2] = height * first.normal
    return affine


def _continues(run: list[list[Image]], image: Image) -> bool:
    first = run[0][0]
    if image.pixels.shape != first.pixels.shape or image.thickness != first.thickness:
        return False
    offset = image.affine[:3, 3] - first.affine[:3, 3]
    expected = len(run) * _affine(run)[:3, 2] if len(run) > 1 else (offset @ first.normal) * first.normal
    twist = np.abs(image.affine[:3, :2] - first.affine[:3, :2]).max() * max(image.pixels.shape)
    return bool(max(twist, np.abs(offset - expected).max()) < _TOLERANCE < np.linalg.norm(offset))
