"""The surface that ends a wall: a plane where it was cut flat, and otherwise one that follows its rim."""

import numpy as np
from scipy import ndimage

from ...meshes.grid import sample
from .thresholds import ENDS

SECTORS = 48
"""The directions around the long axis in which a rim or an outline is sampled."""


def polar(shape: tuple[int, ...], centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance from a centre, and its angle in sectors, from 0 to `SECTORS`."""
    x, y = np.indices(shape[:2]) - centre[:2, None, None]
    return np.hypot(x, y), (np.arctan2(y, x) / (2 * np.pi) + 1) % 1 * SECTORS


def around(values: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Interpolate values (SECTORS,) from the sectors' middles to any angles. NaNs are bridged."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(angle, known + 0.5, values[known], period=SECTORS)


def rim_surface(wall: np.ndarray, centre: np.ndarray, voxel: float) -> np.ndarray:
    """Return the height (i, j) at which a wall ends along the last axis.

    wall: its share of each voxel. centre: an index on the long axis. voxel: the size it was drawn at, in voxels.
    """
    drawn = wall >= 0.5
    present = drawn.any(axis=2)
    columns = np.argwhere(present)
    last = wall.shape[2] - 1 - np.argmax(drawn[present][:, ::-1], axis=1)
    below, above = (wall[*columns.T, np.minimum(last + k, wall.shape[2] - 1)] for k in (0, 1))
    tops = last + (below - 0.5) / np.maximum(below - above, 1e-3)
    radius, angle = polar(wall.shape, centre)
    sector = angle[present].astype(int) % SECTORS
    design = np.column_stack([columns - centre[:2], np.ones(len(columns))])
    # A plane is fitted robustly to each sector's highest column, and then to the highest above that plane.
    plane = np.zeros(3)
    for _ in range(2):
        order = np.lexsort((tops - design @ plane, sector))
        peaks = order[np.diff(sector[order], append=SECTORS) > 0]
        weights = np.ones(len(peaks))
        for _ in range(12):
            plane = np.linalg.lstsq(design[peaks] * weights[:, None], tops[peaks] * weights)[0]
            weights = 1 / np.hypot(1, (tops[peaks] - design[peaks] @ plane) / voxel)
    relief = np.full(SECTORS, np.nan)
    relief[sector[peaks]] = tops[peaks] - design[peaks] @ plane
    level = np.mean(np.abs(relief) < ENDS.flat_relief * voxel) > ENDS.flat_share
    flat = level and np.nanmin(relief) > -ENDS.deepest_notch * voxel
    if flat:
        # The highest columns overshoot by the steps of the voxels; all columns of the cut face together do not.
        for _ in range(3):
            face = np.abs(tops - design @ plane) < voxel
            plane = np.linalg.lstsq(design[face], tops[face])[0]
    height = np.tensordot(plane[:2], np.indices(present.shape) - centre[:2, None, None], 1) + plane[2]
    if not flat:
        relief = around(relief, np.arange(SECTORS) + 0.5)
        relief = ndimage.gaussian_filter1d(ndimage.minimum_filter1d(relief, 3, mode="wrap"), 1.2, mode="wrap")
        height += (around(relief, angle) - 0.5 * voxel) * np.minimum(radius / (0.6 * radius[present][peaks].mean()), 1)
    return height


def distance_above(height: np.ndarray, count: int) -> np.ndarray:
    """Return the signed distance (i, j, count) in voxels from a surface at these heights."""
    slope = np.sqrt(1 + sum(along**2 for along in np.gradient(height)))
    distance = np.arange(count, dtype=np.float32) - height[..., None].astype(np.float32)
    distance /= slope[..., None].astype(np.float32)
    return distance


def continued(values: np.ndarray, low: np.ndarray | None, high: np.ndarray) -> np.ndarray:
    """Repeat a volume's values at two heights (i, j) beyond those heights."""
    levels = np.arange(values.shape[2])
    for height, beyond in ((high, np.greater), (low, np.less)):
        if height is not None:
            where = np.column_stack([np.indices(height.shape).reshape(2, -1).T, height.ravel()])
            last = sample(values, where).astype(np.float32).reshape(*height.shape, 1)
            values = np.where(beyond(levels, height[..., None]), last, values)
    return values
