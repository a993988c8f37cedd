"""How well the slices cover each part of the wall: the one definition of "covered"."""

import numpy as np

from ..anatomy.ventricle import RIGHT_WALL, Ventricle
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .pixels.constants import VOXEL
from .samples import WallSamples

RIGHT_PART = 18
PARTS = 19
"""A part is an AHA segment (1 to 17), a left wall without segments (0) or the right wall."""

_TENSOR_VALUES = 6  # a slice with fewer images counts only in part
_LEVELS = np.repeat(np.arange(6), [1, 6, 6, 4, 1, 1])  # of the parts; the right wall's is the last
_FRINGE = 0.02  # of a part's nodes, about those of its ragged border


def part_numbers(segment: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Number the part (n,) that each place belongs to."""
    return np.where(region == RIGHT_WALL, RIGHT_PART, segment).astype(int)


def covered_parts(wall: WallSamples) -> np.ndarray:
    """Find the parts that slices cover well enough to report on. Returns (PARTS,) bool, all True without a scan."""
    if "crossing" not in wall.values:
        return np.ones(PARTS, bool)
    return wall.grouped(part_numbers(wall.segment, wall.region), PARTS).average("crossing") >= VOXEL.least_crossing


def cut_parts(ventricle: Ventricle, scan: Scan, alignment: Alignment) -> np.ndarray:
    """Find the parts through which the middle of a slice passes, and not only its fringe. Returns (PARTS,) bool."""
    part, cut = part_numbers(ventricle.aha_segment, ventricle.region), np.zeros(PARTS, bool)
    sizes = np.bincount(part, minlength=PARTS)
    for number in np.unique(scan.slices[alignment.used]):
        images = np.flatnonzero(alignment.used & (scan.slices == number))
        middle = images[np.argsort(alignment.shifts[images] @ scan.images[images[0]].normal)[len(images) // 2]]
        plane = np.linalg.inv(alignment.affine(scan, middle))[2]
        heights = ventricle.points @ plane[:3] + plane[3]
        above = np.bincount(part, heights > 0, PARTS)
        cut |= np.minimum(above, sizes - above) > _FRINGE * sizes
        # A slice on the border of two levels cuts neither, and belongs to each that holds a third of it.
        held = np.bincount(_LEVELS[part], np.abs(heights) < scan.images[middle].thickness / 2, _LEVELS.max() + 1)
        cut |= (held > held[:-1].sum() / 3)[_LEVELS]
    return cut


def slice_shares(points: np.ndarray, scan: Scan, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """Compute the `coverage` and the `crossing`, each (n,), of points (n, 3) throughout the wall.

    A slice covers a point by the share of its diffusion-weighted images whose slab holds it, so that a few stray
    breaths count for little. In `crossing`, a slice thinner than a tenth of the heart weighs as much as one that thick.
    """
    coverage, crossing = np.zeros((2, len(points)))
    usual_thickness = np.ptp(points[::16], axis=0).max() / 10
    weighted = alignment.used & (scan.shells >= min(1, scan.shells.max()))
    for number in np.unique(scan.slices[weighted]):
        images = np.flatnonzero(weighted & (scan.slices == number))
        first = scan.images[images[0]]
        to_pixels = np.linalg.inv(alignment.affine(scan, images[0]))
        planes = np.sort((alignment.shifts[images[0]] - alignment.shifts[images]) @ first.normal)
        heights, half = points @ to_pixels[2, :3] + to_pixels[2, 3], first.thickness / 2
        near = np.flatnonzero((heights > planes[0] - half) & (heights < planes[-1] + half))
        pixels = points[near] @ to_pixels[:2, :3].T + to_pixels[:2, 3] + 0.5
        seen = near[np.all((pixels >= 0) & (pixels <= first.pixels.shape[::-1]), axis=1)]
        counts = np.searchsorted(planes, heights[seen] + half) - np.searchsorted(planes, heights[seen] - half)
        share = counts / max(len(images), _TENSOR_VALUES)
        coverage[seen] += share
        crossing[seen] += share * max(1, usual_thickness / first.thickness)
    return np.minimum(coverage, 1), crossing
