"""Small pictures of diffusion images."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...scan.scan import Scan

SIDE = 88


def thumbnails(scan: Scan, indices: Sequence[int], axis: np.ndarray) -> np.ndarray:
    """Draw one slice's images as (n, SIDE, SIDE, 3) uint8, around the long axis (2, 3) where that is known.

    The images of a shell share their grey scale, so that one that has lost signal looks dark.
    """
    first = scan.images[indices[0]]
    size = np.array(first.pixels.shape[::-1])
    centre, span = (size - 1) / 2, float(np.max(size * first.spacing))
    if len(axis) == 2:
        middle = np.linalg.solve(first.affine, [*axis.mean(axis=0), 1])[:2]
        length = float(np.linalg.norm(axis[1] - axis[0]))
        if np.all((middle >= 0) & (middle < size)) and length > 15 * first.spacing.max():
            centre, span = middle, min(span, 1.4 * length)
    steps = np.linspace(-span / 2, span / 2, SIDE)
    places = np.meshgrid(centre[1] + steps / first.spacing[1], centre[0] + steps / first.spacing[0], indexing="ij")
    grey = np.array([ndimage.map_coordinates(scan.images[index].pixels, places, order=1) for index in indices])
    shells = scan.shells[list(indices)]
    for shell in np.unique(shells):
        grey[shells == shell] /= max(np.percentile(grey[shells == shell], 99.5), 1e-9)
    return np.repeat((255 * np.clip(grey, 0, 1))[..., None], 3, axis=-1).astype(np.uint8)


def crossed(pictures: np.ndarray) -> np.ndarray:
    """Return thumbnails that are tinted, framed and struck through in red."""
    rows, columns = np.indices((SIDE, SIDE))
    marked = (pictures * (1.0, 0.6, 0.6)).astype(np.uint8)
    edge = np.minimum(np.minimum(rows, columns), SIDE - 1 - np.maximum(rows, columns))
    marked[:, (edge < 3) | (np.abs(rows + columns - SIDE + 1) < 2)] = (230, 40, 35)
    return marked
