"""Which images show the same slice, and in what order the slices lie."""

from collections.abc import Sequence

import numpy as np

from .scan import Image
from .thresholds import SLICES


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
            corners = image.affine[:3] @ [[0, columns, 0, columns], [0, 0, rows, rows], [0] * 4, [1] * 4]
            tolerance = SLICES.rounding * image.spacing.min()
            known[count] = [*corners.ravel(), rows * 1e3, columns * 1e3, np.nan_to_num(image.thickness)]
            # The thin slices of a dense volume can be closer than a fraction of a pixel.
            tolerance = np.fmin(tolerance, SLICES.same_slice * image.thickness)
            exact[key] = int(np.argmax(np.abs(known[: count + 1] - known[count]).max(axis=1) <= abs(tolerance)))
            count += exact[key] == count
        numbers[index] = exact[key]
    return numbers


def overlap(first: Sequence[Image], second: Sequence[Image]) -> bool:
    """Tell whether a slice of one set lies mostly within a slice of the other, on whatever grid."""
    others = _one_per_pose(second)
    normals, origins = (np.array([image.affine[:3, column] for image in others]) for column in (2, 3))
    for image in _one_per_pose(first):
        centre = image.affine[:3] @ [image.pixels.shape[1] / 2, image.pixels.shape[0] / 2, 0, 1]
        distances = np.abs(np.sum((centre - origins) * normals, axis=1))
        reach = SLICES.same_slice * np.fmax(image.thickness, image.spacing.min())
        if np.any((np.abs(normals @ image.normal) > SLICES.parallel) & (distances < reach)):
            return True
    return False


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


def _one_per_pose(images: Sequence[Image]) -> list[Image]:
    return list({image.affine.tobytes(): image for image in images}.values())
