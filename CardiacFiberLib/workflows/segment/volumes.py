"""The labels and the mean images of a scan, as volumes on one grid."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...anatomy.labels.contours import BLOOD, RIGHT_BLOOD, WALL, polygon_interior, slice_planes
from ...contours.outline import Outline
from ...contours.slice_maps import SliceMaps
from ...contours.stacking import SAME_PLACE
from ...contours.wall import NOT_PARALLEL, FoundWall


@dataclass(frozen=True, eq=False)
class Volumes:
    """Arrays (columns, rows, planes), and the affine (4, 4) from their indices to RAS mm."""

    labels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    affine: np.ndarray


def wall_volumes(wall: FoundWall) -> Volumes:
    """Put the short-axis slices on the pixels of the first one. A regular stack keeps the scan's own grid.

    Unevenly spaced slices get thinner planes, with empty ones in the gaps. Of slices at one place, one is kept.
    """
    outlines = {outline.slice: outline for outline in wall.outlines}
    first = next(maps for maps in wall.slices if maps.numbers[0] in outlines)
    affine, size = first.affine.copy(), wall.outlines[0].radius
    normal = affine[:3, 2].copy()
    kept: dict[float, SliceMaps] = {}
    for maps in sorted(wall.slices, key=lambda maps: maps.numbers[0] not in outlines):
        height = float((maps.onto_plane(wall.outlines[0].centre) - first.middle) @ normal)
        apart = all(abs(height - other) > SAME_PLACE * size for other in kept)
        if apart and wall.left_out.get(maps.numbers[0]) != NOT_PARALLEL:
            kept[height] = maps
    heights = np.array(list(kept))
    gaps = np.diff(np.sort(heights))
    even = len(gaps) > 0 and np.ptp(gaps) < 0.01 * gaps.mean()
    step, planes, reach = slice_planes(heights, None if even else min(first.thickness, size), 2 * size)
    affine[:3, 3] += (heights.min() - reach * step) * normal
    affine[:3, 2] *= step

    shape = first.high.shape[::-1]
    labels = np.zeros((*shape, planes.max() + 2 * reach + 1), np.uint8)
    low, high = np.zeros((2, *labels.shape), np.float32)
    pixels = np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :2].T + affine[:3, 3]
    for maps, plane in zip(kept.values(), planes, strict=True):
        slab = np.s_[:, :, plane : plane + 2 * reach + 1]
        indices = maps.indices(pixels + (plane + reach) * affine[:3, 2]).round(3)
        for volume, image in ((low, maps.low), (high, maps.high)):
            volume[slab] = ndimage.map_coordinates(image, indices, order=1)[:, :, None]
        if outline := outlines.get(maps.numbers[0]):
            labels[slab] = _labels(outline, affine, shape)[:, :, None]
    return Volumes(labels, low, high, affine)


def _labels(outline: Outline, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    to_index = np.linalg.inv(affine)[:2]
    # A margin holds the parts of a curve that leave the image.
    margin = max(shape)
    masks = [
        polygon_interior(curve @ to_index[:, :3].T + to_index[:, 3] + margin, np.add(shape, 2 * margin))
        for curve in outline.curves
    ]
    return np.select(masks, [BLOOD, WALL, RIGHT_BLOOD][: len(masks)])[margin:-margin, margin:-margin]
