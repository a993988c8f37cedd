"""The pixels on and around the wall, from all images, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..motion.layout import Layout, image_axes
from ..scan.noise import Noise, estimate_noise
from ..scan.scan import Image, Scan
from .constants import APPEARANCE
from .wall import WallLookup

MAX_PIXELS = 1_500_000
"""Past this many, neighbouring pixels are averaged. That only happens where they are far finer than the mesh."""
_WEDGES = 13
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Pixels:
    """Arrays with a row per pixel, ordered by slice group, then shell, then image.

    image: index in the scan.
    values: grey values. noise: theirs, before any binning.
    positions: (n, 3) centres in the scanner's RAS mm.
    bearing: 0 to 1, the pixel's direction from the middle of the wall in its image.
    binning: how many of the scan's pixels along each side were averaged into one.
    """

    image: np.ndarray
    values: np.ndarray
    noise: Noise
    positions: np.ndarray
    bearing: np.ndarray
    binning: int

    @classmethod
    def near_wall(
        cls, scan: Scan, layout: Layout, wall: WallLookup, affines: dict[int, np.ndarray], reach: float
    ) -> "Pixels":
        """Select the pixels within `reach` mm of the wall.

        `affines` takes each wanted image's pixel indices to the anatomy.
        """
        corners = _box_corners(wall.points, reach + 4 * wall.scale)
        order = sorted(affines, key=lambda index: (layout.slice_groups[index], scan.shells[index], index))
        trial = order[:: max(len(order) // 12, 1)]
        noises = estimate_noise(scan, set(range(len(scan.images))) - set(affines))

        def select(index: int, binning: int) -> tuple[np.ndarray, ...]:
            image = scan.images[index]
            return _select(image, noises[image.slice], affines[index], wall, corners, reach, binning)

        counts = [len(select(index, 1)[0]) for index in trial]
        binning = max(int(np.ceil(np.sqrt(np.mean(counts) * len(order) / MAX_PIXELS))), 1)

        parts = [select(index, binning) for index in order]
        image = np.repeat(order, [len(part[0]) for part in parts])
        values, sd, positions, bearing = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return cls(image, values, noises[scan.slices[order[0]]].with_sd(sd), positions, bearing, binning)

    def __len__(self) -> int:
        return len(self.image)

    def sample(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Choose about `most` of the indices `rows`, in thin wedges that turn from image to image.

        Every n-th pixel would be another sample as soon as rounding adds one pixel, or images are stored otherwise.
        """
        lot = (_WEDGES * self.bearing[rows] + _GOLDEN * self.image[rows]) % 1
        return rows[lot * len(rows) < most]

    @cached_property
    def sectors(self) -> np.ndarray:
        """(sectors, n) weights that interpolate linearly between the sectors around the wall."""
        count = APPEARANCE.sectors
        away = np.abs(self.bearing * count - np.arange(count, dtype=np.float32)[:, None])
        return np.maximum(1 - np.minimum(away, count - away), 0)

    @cached_property
    def runs(self) -> dict[int, slice]:
        """Where each image's pixels are."""
        return runs_of(self.image)

    def runs_by(self, labels: np.ndarray) -> dict[int, slice]:
        """Find where the pixels of each of the images' `labels` (images,) are, such as their slice groups."""
        runs: dict[int, slice] = {}
        for label, run in zip(labels[list(self.runs)].tolist(), self.runs.values(), strict=True):
            runs[label] = slice(runs.get(label, run).start, run.stop)
        return runs


def runs_of(labels: np.ndarray) -> dict[int, slice]:
    """Find the span of each label in an array (n,) in which equal labels stand together."""
    bounds = np.r_[np.flatnonzero(np.diff(labels, prepend=-1)), len(labels)].tolist()
    return {int(labels[start]): slice(start, end) for start, end in pairwise(bounds)}


def _box_corners(points: np.ndarray, margin: float) -> np.ndarray:
    bounds = np.stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
    return np.stack(np.meshgrid(*bounds.T), axis=-1).reshape(8, 3)


def _select(
    image: Image, noise: Noise, affine: np.ndarray, wall: WallLookup, corners: np.ndarray, reach: float, binning: int
) -> tuple[np.ndarray, ...]:
    box = np.linalg.solve(affine[:3, :3], (corners - affine[:3, 3]).T)[:2]
    low = np.clip(np.floor(box.min(axis=1)), 0, image.pixels.shape[::-1]).astype(int)
    columns, rows = (np.clip(np.ceil(box.max(axis=1)) + 1, 0, image.pixels.shape[::-1]).astype(int) - low) // binning
    window = np.s_[low[1] : low[1] + rows * binning, low[0] : low[0] + columns * binning]
    values = image.pixels[window].reshape(rows, binning, columns, binning).mean(axis=(1, 3)).ravel()
    sd = noise.sd[window][::binning, ::binning].ravel()
    index = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1] * binning + low + (binning - 1) / 2
    points = index @ affine[:3, :2].T + affine[:3, 3]
    near = wall.near(points, reach) & (wall.overhang(points) < image.thickness / 2)
    positions = index[near] @ image.affine[:3, :2].T + image.affine[:3, 3]
    flat = (positions - positions.sum(axis=0) / max(len(positions), 1)) @ image_axes(image)[:2].T
    bearing = np.arctan2(flat[:, 1], flat[:, 0]) / (2 * np.pi) % 1
    return values[near], sd[near], positions.astype(np.float32), bearing.astype(np.float32)
