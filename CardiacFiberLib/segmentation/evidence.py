"""Whether the rings that were found are a heart's."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .constants import CONSTANTS
from .outline import Outline
from .slice_maps import SliceMaps


def is_heart(stack: Sequence[tuple[SliceMaps, Outline | None]]) -> bool:
    """Judge parallel slices with their outlines: one ring must be clearly a wall, and the rings must not be rare."""
    found = [(maps, outline) for maps, outline in stack if outline]
    if not any(
        outline.doubt < CONSTANTS.heart_doubt * outline.radius
        or helix_correlation(maps, outline) > CONSTANTS.heart_helix
        for maps, outline in found
    ):
        return False
    first = found[0][1]
    length = np.ptp([outline.centre @ first.normal for _, outline in found])
    return len(found) >= CONSTANTS.heart_share * len(stack) or (len(found) > 4 and length > first.radius)


def helix_correlation(maps: SliceMaps, outline: Outline) -> float:
    """Measure from 0 to 1 how well the tensors in a traced ring follow a helix, however the gradient table is read.

    A helix gives the tensor a part (depth - ½)(A cos θ + B sin θ) at the angle θ around the ring, which changes sign at
    mid-wall. With the right table, that part is the shear between the circumferential and the longitudinal direction,
    so the shear's correlation with depth measures it. A wrong table changes the tensors A and B, but not that part's
    share of the Frobenius norm, which is the weaker measure. Returns the larger of the two.
    """
    depths = np.linspace(0.15, 0.85, 8)[:, None]
    across = outline.epicardium - outline.endocardium
    indices = maps.indices(outline.endocardium + depths[..., None] * across).reshape(2, -1)
    signal, *components = (ndimage.map_coordinates(one, indices, order=1) for one in maps.maps[1:])
    tensors = np.transpose(components / (signal + 0.1 * signal.mean() + 1e-20)) * np.sqrt([1.5, 2, 2, 2, 2])
    around = across @ maps.axes[:2].T / np.linalg.norm(across, axis=1, keepdims=True)
    patterns = ((depths[..., None] - 0.5) * around).reshape(-1, 2)
    share = np.linalg.norm(np.linalg.qr(patterns)[0].T @ tensors) / (np.linalg.norm(tensors) + 1e-12)
    x, y = np.tile(around, (len(depths), 1)).T
    shear, offsets = x * tensors[:, 4] - y * tensors[:, 3], np.repeat(depths - 0.5, len(around))
    return float(max(share, abs(shear @ offsets) / (np.linalg.norm(shear) * np.linalg.norm(offsets) + 1e-12)))
