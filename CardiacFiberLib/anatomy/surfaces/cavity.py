"""The cavity of a drawn wall: found despite holes, and freed of papillary muscles. Lengths are the surfaces' voxels."""

import numpy as np
from scipy import ndimage

from ...meshes.grid import bounds, sample
from ...messages import Note
from .thresholds import CAVITY

PAPILLARY_NOTE = Note("papillary_muscles", "Papillary muscles were left out of the wall.")


def outside_of(mask: np.ndarray) -> np.ndarray:
    """Return what can be reached from a volume's four sides without crossing a mask."""
    parts, count = ndimage.label(~mask)
    reached = np.zeros(count + 1, bool)
    for side in (parts[0], parts[-1], parts[:, 0], parts[:, -1]):
        reached[side] = True
    reached[0] = False
    return reached[parts]


def cavity_at(
    wall: np.ndarray, seed: tuple[int, ...], blood: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the cavity around a voxel, and plugs for the wall's holes; None if the wall is too open."""
    none = np.zeros_like(wall)
    if (cavity := _closed_part(~wall, seed)) is not None:
        return cavity, none
    room = ndimage.distance_transform_edt(~wall)
    for radius in CAVITY.plug_radii:
        if (core := _closed_part(room > radius, seed)) is not None:
            inner = ndimage.distance_transform_edt(~core)
            outer = ndimage.distance_transform_edt(~outside_of(room <= radius))
            # Of the spaces too narrow for the ball, only those that lead through the wall are holes.
            gaps, count = ndimage.label(~wall & (inner > radius) & (outer > radius))
            leaks = np.zeros(count + 1, bool)
            leaks[np.intersect1d(gaps[inner < radius + 1.5], gaps[outer < radius + 1.5])] = True
            # A hole may lead on into a narrow part of the cavity, which must stay open.
            holes = leaks[gaps] & (gaps > 0)
            plugs = ndimage.binary_dilation(holes & (outer < radius + 1.5), iterations=CAVITY.deepest_hole, mask=holes)
            plugs |= ~wall & (np.abs(inner - outer) < 1.5) & (inner < radius + 2)
            if (cavity := _closed_part(~wall & ~plugs, seed)) is not None:
                return cavity, plugs
        if radius > 3 and blood is not None and not (outside := outside_of(wall | blood))[seed]:
            parts = ndimage.label(~outside & ~wall)[0]
            return parts == parts[seed], none
    return None


def papillary_muscles(cavity: np.ndarray) -> np.ndarray:
    """Return the share of each voxel or pixel that belongs to muscle that stands out into a cavity.

    It is what a large ball rolled through the wall cannot reach, where that stands higher than any trabecula.
    """
    found = np.zeros(cavity.shape, np.float32)
    step = 2 if cavity.ndim == 3 else 1
    if not cavity.any():
        return found
    box = bounds(cavity)
    pad = int(CAVITY.papillary_radius / step) + 2
    small = np.pad(cavity[box][(slice(None, None, step),) * cavity.ndim], pad)
    if not small.any():
        return found
    grown = ndimage.distance_transform_edt(~small, sampling=step) <= CAVITY.papillary_radius
    height = ndimage.distance_transform_edt(grown, sampling=step) - CAVITY.papillary_radius
    tips = ~small & (height > CAVITY.papillary_height)
    if tips.any():
        muscles = ndimage.binary_propagation(tips, mask=~small & (height > 0.75 * step))
        near = ndimage.binary_dilation(muscles, iterations=4 // step)
        indices = np.indices(found[box].shape).reshape(cavity.ndim, -1).T / step + pad
        share = np.clip(sample(height, indices) + 0.5, 0, 1) * (sample(near.astype(np.float32), indices) > 0.5)
        found[box] = share.reshape(found[box].shape)
    return found


def _closed_part(space: np.ndarray, seed: tuple[int, ...]) -> np.ndarray | None:
    """Return the connected part of a space at a voxel; None if it reaches the volume's sides."""
    parts = ndimage.label(space)[0]
    part = parts == parts[seed]
    return None if not space[seed] or part[[0, -1]].any() or part[:, [0, -1]].any() else part
