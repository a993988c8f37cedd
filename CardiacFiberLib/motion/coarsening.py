"""A scan in the voxels that are fitted.

They are those that were acquired. A still, finely sampled volume gets larger ones, which hold all that a smooth model
of the heart can use.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..cores import thread_map
from ..scan.noise import at_acquired_resolution
from ..scan.scan import Image, Scan

_MIN_SLICES = 16


@dataclass(frozen=True, eq=False)
class Coarsening:
    """scan: the coarser scan, or the given one if that is neither interpolated nor a still volume.
    owner: (images,) for each image of the given scan, the image of `scan` that it went into.
    is_volume: whether the given scan is mostly thin, close slices, with no motion between them.
    """

    scan: Scan
    owner: np.ndarray
    is_volume: bool

    @classmethod
    def of(cls, scan: Scan, size: float, left_out: Collection[int] = ()) -> "Coarsening":
        """Average a volume's voxels up to about `size` mm. Images `left_out` only count where nothing else would."""
        scan = at_acquired_resolution(scan, left_out)
        slices = [np.flatnonzero(scan.slices == number) for number in np.unique(scan.slices)]
        joined = [_continues(scan, *pair) for pair in pairwise(slices)]
        if sum(joined) < max(_MIN_SLICES, len(slices) / 2) or not _is_still(scan, slices, joined):
            return cls(scan, np.arange(len(scan.images)), False)

        slabs = [[slices[0]]]
        for members, touches in zip(slices[1:], joined, strict=True):
            if touches and len(slabs[-1]) < round(size / _step(scan.images[slabs[-1][-1][0]], scan.images[members[0]])):
                slabs[-1].append(members)
            else:
                slabs.append([members])
        columns = [(number, column) for number, slab in enumerate(slabs) for column in np.transpose(slab)]
        owner = np.empty(len(scan.images), int)
        for place, (_, column) in enumerate(columns):
            owner[column] = place

        def merged(number: int, column: np.ndarray) -> Image:
            parts = [scan.images[index] for index in column]
            kept = [scan.images[index] for index in column if index not in left_out] or parts
            return replace(_merged(parts, kept, size), slice=number)

        return cls(replace(scan, images=tuple(thread_map(lambda one: merged(*one), columns))), owner, True)

    def first_members(self) -> np.ndarray:
        """Return for each coarse image the index of one image of the given scan."""
        return np.unique(self.owner, return_index=True)[1]


def _continues(scan: Scan, lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether two slices lie about as close as their pixels, and were taken on one grid with one gradient table."""
    first, second = scan.images[lower[0]], scan.images[upper[0]]
    if len(lower) != len(upper) or first.pixels.shape != second.pixels.shape:
        return False
    step = second.affine[:3, 3] - first.affine[:3, 3]
    height = step @ first.normal
    return bool(
        np.allclose(first.affine[:3, :2], second.affine[:3, :2], atol=1e-3 * first.thickness)
        and np.linalg.norm(step - height * first.normal) < 0.1 * first.spacing.min()
        and 0.75 * first.thickness < abs(height) < 2.1 * first.spacing.max()
        and np.allclose(scan.b[lower], scan.b[upper], rtol=0.02)
        and np.allclose(scan.directions[lower], scan.directions[upper], atol=0.01)
    )


def _step(first: Image, second: Image) -> float:
    """Measure the mm between two parallel slices."""
    return float(abs((second.affine[:3, 3] - first.affine[:3, 3]) @ first.normal))


def _is_still(scan: Scan, slices: list[np.ndarray], joined: list[bool]) -> bool:
    """Whether the volume shows no breathing.

    An image is then more like its neighbour in the volume than like itself moved by two pixels.
    """
    rng = np.random.default_rng(0)
    apart, moved = 0.0, 0.0
    for lower in rng.choice(np.flatnonzero(joined), 60):
        volume = rng.integers(len(slices[lower]))
        own, neighbour = (scan.images[slices[place][volume]].pixels for place in (lower, lower + 1))
        apart += np.mean((own - neighbour) ** 2)
        moved += (np.mean((own[2:] - own[:-2]) ** 2) + np.mean((own[:, 2:] - own[:, :-2]) ** 2)) / 2
    return apart < moved


def _merged(parts: list[Image], kept: list[Image], size: float) -> Image:
    first = parts[0]
    across, down = np.maximum(np.rint(size / first.spacing), 1).astype(int)
    rows, columns = first.pixels.shape[0] // down, first.pixels.shape[1] // across
    mean = sum(image.pixels[: rows * down, : columns * across] for image in kept) / np.float32(len(kept))
    affine = np.mean([image.affine for image in parts], axis=0)
    affine[:3, 3] += affine[:3, :2] @ [(across - 1) / 2, (down - 1) / 2]
    affine[:3, :2] *= [across, down]
    pixels = np.reshape(mean, (rows, down, -1)).mean(axis=1).reshape(rows, columns, across).mean(axis=2)
    return replace(first, pixels=pixels, affine=affine, thickness=_step(first, parts[-1]) + first.thickness)
