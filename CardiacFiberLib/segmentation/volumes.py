"""The labels and the mean images of a scan, as volumes on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..anatomy.labels.contours import BLOOD, RIGHT_BLOOD, WALL, polygon_interior, slice_planes
from ..motion.layout import Layout
from ..scan.scan import Scan
from .constants import CONSTANTS
from .outline import Outline
from .stacking import stacked
from .wall import FoundWall


@dataclass(frozen=True, eq=False)
class StackGrid:
    """A grid (columns, rows, planes) through the short-axis slices.

    affine: (4, 4) from its indices to RAS mm. slabs: the planes that each slice fills, by slice number.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    slabs: dict[int, range]


def stack_grid(scan: Scan, outlines: Sequence[Outline]) -> StackGrid:
    """Lay a grid on the pixels of the first outlined slice. For a regular stack it is the scan's own grid.

    Unevenly spaced slices get thinner planes, with empty ones in the gaps. Of slices at one place, one is kept.
    """
    images = {image.slice: image for image in scan.images}
    outlines = stacked(outlines)
    first, size = images[outlines[0].slice], max(outline.radius for outline in outlines)
    origin, normal = first.affine[:3, 3], first.normal
    heights = {outline.slice: float((outline.centre - origin) @ normal) for outline in outlines}
    for index in np.unique(Layout.of(scan).slice_groups, return_index=True)[1]:
        image = scan.images[index]
        if abs(cosine := image.normal @ normal) > np.cos(np.radians(CONSTANTS.largest_tilt)):
            height = float((image.affine[:3, 3] - outlines[0].centre) @ image.normal / cosine)
            if all(abs(height - other) > CONSTANTS.same_place * size for other in heights.values()):
                heights.setdefault(image.slice, height)
    places = np.array(list(heights.values()))
    gaps = np.diff(np.sort(places))
    even = len(gaps) > 0 and np.ptp(gaps) < 0.01 * gaps.mean()
    step, planes, reach = slice_planes(places, None if even else min(first.thickness, size), 2 * size)
    affine = first.affine.copy()
    affine[:3, 3] += (places.min() - reach * step) * normal
    affine[:3, 2] *= step
    slabs = {number: range(plane, plane + 2 * reach + 1) for number, plane in zip(heights, planes, strict=True)}
    return StackGrid((*first.pixels.shape[::-1], int(planes.max()) + 2 * reach + 1), affine, slabs)


def wall_volumes(wall: FoundWall, grid: StackGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels, the low-b mean and the high-b mean on the grid."""
    labels = np.zeros(grid.shape, np.uint8)
    low, high = np.zeros((2, *grid.shape), np.float32)
    pixels = np.moveaxis(np.indices(grid.shape[:2]), 0, -1) @ grid.affine[:3, :2].T + grid.affine[:3, 3]
    for maps in wall.slices:
        if slab := grid.slabs.get(maps.numbers[0]):
            points = pixels + np.mean(slab) * grid.affine[:3, 2]
            shown = maps.shows(points.reshape(-1, 3)).reshape(grid.shape[:2])
            for volume, image in ((low, maps.low), (high, maps.high)):
                values = ndimage.map_coordinates(image, maps.indices(points), mode="nearest")
                volume[:, :, slab] = (shown * np.maximum(values, 0))[:, :, None]
    for outline in wall.outlines:
        if slab := grid.slabs.get(outline.slice):
            labels[:, :, slab] = _labels(outline, grid.affine, grid.shape[:2])[:, :, None]
    return labels, low, high


def _labels(outline: Outline, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    to_index = np.linalg.inv(affine)[:2]
    # A margin holds the parts of a curve that leave the image.
    margin = max(shape)
    masks = [
        polygon_interior(curve @ to_index[:, :3].T + to_index[:, 3] + margin, np.add(shape, 2 * margin))
        for curve in outline.curves
    ]
    return np.select(masks, [BLOOD, WALL, RIGHT_BLOOD][: len(masks)])[margin:-margin, margin:-margin]
