"""A label image from contours drawn on parallel slices."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...meshes.grid import axes_about, unit

WALL, BLOOD, RIGHT_BLOOD = 1, 2, 3

_PIXELS_ACROSS = 160
_MAX_PLANES = 600


def labels_from_contours(
    contours: Sequence[Sequence[np.ndarray]], thickness: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw contours as labels (i, j, k) whose last axis crosses the slices. Returns their affine to RAS mm too.

    contours: for each slice, in any order, the endocardium and the epicardium as closed polygons (n, 3) in RAS mm.
        A third polygon is the right cavity, which becomes `RIGHT_BLOOD` outside the epicardium.
    thickness: the slices', in mm. Each is drawn that thick, and gaps stay empty; by default they touch.
    """
    curves = [[np.asarray(curve, float) for curve in pair] for pair in contours]
    if not curves:
        raise InputError("There are no contours. Draw the endocardium and the epicardium on at least one slice.")
    for number, pair in enumerate(curves, 1):
        if len(pair) not in (2, 3) or any(
            c.ndim != 2 or c.shape[1] != 3 or len(c) < 3 or not np.isfinite(c).all() for c in pair
        ):
            raise InputError(f"Contour pair {number} needs an endocardium and an epicardium of at least three points.")
    spread = np.concatenate([curve - curve.mean(axis=0) for pair in curves for curve in pair])
    axes = axes_about(unit(np.linalg.eigh(spread.T @ spread)[1][:, 0]))
    curves = [[curve @ axes for curve in pair] for pair in curves]
    everything = np.concatenate([curve for pair in curves for curve in pair])
    width = np.ptp(np.concatenate([curve for pair in curves for curve in pair[:2]])[:, :2], axis=0).max()
    for number, pair in enumerate(curves, 1):
        if np.ptp(np.concatenate(pair)[:, 2]) > 0.05 * width or width == 0:
            raise InputError(
                f"Contour pair {number} does not lie in one plane parallel to the others. "
                "Draw both of its curves on the same short-axis slice."
            )
    heights = np.array([np.concatenate(pair)[:, 2].mean() for pair in curves])
    step, planes, reach = slice_planes(heights, thickness, width)
    pixel = width / _PIXELS_ACROSS
    corner = everything[:, :2].min(axis=0) - 3.5 * pixel
    shape = np.ceil(np.ptp(everything[:, :2], axis=0) / pixel).astype(int) + 8
    labels = np.zeros((*shape, planes.max() + 2 * reach + 1), np.uint8)
    for number, (pair, plane) in enumerate(zip(curves, planes, strict=True), 1):
        # The smaller curve is the endocardium, whichever way round they were drawn.
        masks = [polygon_interior((curve[:, :2] - corner) / pixel, shape) for curve in pair]
        inner, outer = sorted(masks[:2], key=np.sum)
        if not inner.any() or np.sum(inner & ~outer) > 0.02 * inner.sum() or inner.sum() > 0.97 * outer.sum():
            raise InputError(f"In contour pair {number} the endocardium does not lie inside the epicardium. Move it.")
        drawn = np.select([inner & outer, outer, *masks[2:]], [BLOOD, WALL, RIGHT_BLOOD][: len(masks)])
        labels[:, :, plane : plane + 2 * reach + 1] = drawn[:, :, None]
    affine = np.eye(4)
    affine[:3] = axes @ np.column_stack([np.diag([pixel, pixel, step]), [*corner, heights.min() - reach * step]])
    return labels, affine


def slice_planes(heights: np.ndarray, thickness: float | None, width: float) -> tuple[float, np.ndarray, int]:
    """Lay planes through all slices. Returns their step, each slice's plane, and the planes it fills on each side."""
    if thickness is not None and not 0 < thickness < width:
        raise InputError(f"A slice thickness of {thickness:g} mm does not suit contours that are {width:.0f} mm wide.")
    offsets = heights - heights.min()
    if len(heights) == 1:
        return thickness or width / 8, np.zeros(1, int), 0
    nearest = float(np.diff(np.sort(heights)).min())
    if nearest < max(0.01 * width, offsets.max() / _MAX_PLANES):
        raise InputError("Two contour pairs lie on the same slice. Keep one endocardium and one epicardium on each.")
    thickness = min(thickness or nearest, nearest)
    options = []
    for parts in range(1, max(int(_MAX_PLANES * nearest / offsets.max()), 1) + 1):
        step = nearest / parts
        reach = max(round((thickness / step - 1) / 2 - 1e-6), 0)
        planes = np.round(offsets / step).astype(int)
        misfit = max(
            np.abs(planes * step - offsets).max() / (0.002 * width), abs((2 * reach + 1) * step / thickness - 1) / 0.1
        )
        options.append((max(misfit, 1), parts, step, planes, min(reach, (parts - 1) // 2)))
    return min(options, key=lambda option: option[:2])[2:]


def polygon_interior(polygon: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return the mask of the pixels within a closed polygon (n, 2) of array indices."""
    start, end = polygon, np.roll(polygon, -1, axis=0)
    rows = np.arange(shape[0])
    edge, row = np.nonzero((start[:, :1] <= rows) != (end[:, :1] <= rows))
    share = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    flips = np.zeros(shape, int)
    np.add.at(flips, (row, np.ceil(start[edge, 1] + share * (end[edge, 1] - start[edge, 1])).astype(int)), 1)
    return np.cumsum(flips, axis=1) % 2 == 1
