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
    """Measure from 0 to 1 how well the tensors in a traced ring follow a helix of either hand.

    The component between the circumferential and the longitudinal direction is proportional to sin 2α, with α the helix
    angle, so it changes sign at mid-wall all around the ring. Returns its absolute correlation with depth.
    """
    depths = np.linspace(0.15, 0.85, 8)[:, None]
    across = outline.epicardium - outline.endocardium
    indices = maps.indices(outline.endocardium + depths[..., None] * across)
    signal, xz, yz = (ndimage.map_coordinates(maps.maps[which], indices, order=1) for which in (1, 5, 6))
    x, y = maps.axes[:2] @ across.T / np.linalg.norm(across, axis=1)
    shear = (x * yz - y * xz) / (signal + 0.1 * signal.mean() + 1e-20)
    return float(abs(np.mean(shear * (depths - 0.5))) / (np.sqrt(np.mean(shear**2)) * depths.std() + 1e-12))
