"""Step 2: the voxels whose centres lie in the wall, and the operators A that interpolate to them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...meshes.locator import Locator
from ...motion.alignment import Alignment
from ...scan.scan import Scan
from .constants import CHOICES


@dataclass(frozen=True, eq=False)
class Voxels:
    """Gray values in the wall.

    gray, image: (voxels,) each one's value and the index of its image.
    interpolation: (voxels, nodes) from the mesh's nodes to their centres, in float32.
    share: the fraction of the wall's voxels that were drawn.
    """

    gray: np.ndarray
    image: np.ndarray
    interpolation: sparse.csr_matrix
    share: float

    def select(self, chosen: np.ndarray) -> "Voxels":
        return Voxels(self.gray[chosen], self.image[chosen], self.interpolation[chosen], self.share)


def wall_voxels(scan: Scan, alignment: Alignment, images: np.ndarray, wall: Locator) -> Voxels:
    """Collect the voxels of the images (indices) that lie in the wall. If there are too many, draw some at random."""
    rng = np.random.default_rng(0)
    nodes = wall.points[np.unique(wall.tetrahedra)]
    low, high = nodes.min(axis=0), nodes.max(axis=0)

    def draw(index: int, share: float) -> tuple[np.ndarray, np.ndarray]:
        positions, gray = alignment.positions(scan, index).reshape(-1, 3), scan.images[index].pixels.ravel()
        near = np.flatnonzero(rng.random(len(gray)) < share)
        near = near[np.all((positions[near] >= low) & (positions[near] <= high), axis=1)]
        return positions[near], gray[near]

    # A small pilot draw estimates how many voxels the wall holds.
    pilot = rng.permutation(images)[:40]
    pilot_share = min(1.0, 20_000 / sum(scan.images[index].pixels.size for index in pilot))
    found = int(np.sum(wall.cells(np.concatenate([draw(index, pilot_share)[0] for index in pilot])) >= 0))
    share = min(1.0, CHOICES.most_voxels * pilot_share * len(pilot) / len(images) / max(found, 1))

    drawn = [draw(index, share) for index in images]
    positions, gray = (np.concatenate(column) for column in zip(*drawn, strict=True))
    image = np.repeat(images, [len(values) for _, values in drawn])
    inside = wall.cells(positions) >= 0
    interpolation = wall.matrix(positions[inside])[0].astype(np.float32)
    return Voxels(gray[inside].astype(float), image[inside], interpolation, share)


def without_outliers(voxels: Voxels, shells: np.ndarray) -> Voxels:
    """Keep the gray values within two interquartile ranges of their shell's median (section 3.2). shells: (images,)."""
    kept = np.zeros(len(voxels.gray), dtype=bool)
    for shell in np.unique(shells[voxels.image]):
        members = shells[voxels.image] == shell
        lower, median, upper = np.quantile(voxels.gray[members], [0.25, 0.5, 0.75])
        kept[members] = np.abs(voxels.gray[members] - median) <= 2 * (upper - lower)
    return voxels.select(kept)
