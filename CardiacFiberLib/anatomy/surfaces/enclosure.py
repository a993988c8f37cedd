"""What a wall surrounds, and where it opens, before anything is known of its pose."""

from itertools import product

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...meshes.grid import Grid, bounds, largest_part, unit
from ..labels.thresholds import ROLES
from .thresholds import CAVITY, ENDS

_LINES = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]

NO_CAVITY = (
    "The wall encloses no cavity. Choose the label of the left ventricle's wall (the myocardium), without its blood."
)


class SolidError(InputError):
    """A mask that holds the blood with the wall, as one of the whole heart does."""


def enclosure(mask: np.ndarray, *, planar: bool = False) -> np.ndarray:
    """Return, for each voxel outside a mask, the share of the lattice's lines that meet the mask on both sides.

    planar: use only lines within the planes across the last axis.
    """
    lines = [np.array(step) for step in _LINES if not (planar and step[2])]
    count = np.zeros(mask.shape, np.uint8)
    if mask.any():
        box = bounds(mask)
        count[box] = sum((_shadow(mask[box], step) & _shadow(mask[box], -step)).view(np.uint8) for step in lines)
    return np.where(mask, np.float32(0), count / np.float32(len(lines)))


def enclosed(mask: np.ndarray, *, planar: bool = False) -> np.ndarray:
    """Return a rough mask of a wall's cavities, even if the wall has holes or is only a ring."""
    share = enclosure(mask, planar=planar)
    possible = share > CAVITY.least_enclosure
    return possible & (share >= 0.7 * float(np.quantile(share[possible], 0.8))) if possible.any() else possible


def closes_cavity(wall: np.ndarray, other: np.ndarray, *, planar: bool = False) -> bool:
    """Tell whether a second mask closes off a space against a wall, as the right wall does against the septum."""
    alone = ndimage.binary_dilation(enclosure(wall, planar=planar) > ROLES.open_enclosure)
    gained = (enclosure(wall | other, planar=planar) > ROLES.closed_enclosure) & ~alone
    return bool(gained.sum() > ROLES.right_cavity * other.sum())


def sphere_directions(count: int) -> np.ndarray:
    """Return evenly spread unit vectors (count, 3)."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])


def along_rays(mask: np.ndarray, grid: Grid, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Sample a mask along rays from a point in RAS, at 0.7 of the grid's spacing. Returns (directions, steps)."""
    steps = np.arange(0, np.linalg.norm(grid.spacings * grid.shape), 0.7 * grid.spacing)
    indices = grid.indices(origin + directions[:, None] * steps[:, None])
    return ndimage.map_coordinates(mask, np.moveaxis(indices, -1, 0), order=0, mode="grid-constant")


def find_opening(wall: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return a point well inside the cavity, the rough long axis, and whether the wall is a ring.

    For a cup the axis points to its opening; for a ring, to either.
    """
    cavity = largest_part(enclosed(wall))
    if cavity.sum() < CAVITY.least_volume * wall.sum():
        raise InputError(NO_CAVITY)
    room = ndimage.distance_transform_edt(~wall, sampling=grid.spacings)[cavity]
    points = grid.world(np.argwhere(cavity))
    clear = points[room >= 0.6 * room.max()]
    centre = clear[np.argmin(np.linalg.norm(clear - points.mean(axis=0), axis=1))]
    directions = sphere_directions(1500)
    escapes = directions[~along_rays(wall, grid, centre, directions).any(axis=1)]
    if len(escapes) < 3:
        return centre, _towards_broader_end(wall, grid, points), False
    axis = np.linalg.eigh(escapes.T @ escapes)[1][:, -1]
    if np.linalg.norm(escapes.mean(axis=0)) > 0.6:
        axis = escapes.mean(axis=0)
    forward = escapes @ axis > 0
    if forward.mean() < 0.5:
        axis, forward = -axis, ~forward
    # A hole in the apex is no second opening.
    ring = np.sum(escapes @ unit(axis) < -0.7) > max(ENDS.ring_opening * len(directions), 0.04 * forward.sum())
    sides = np.where(forward[:, None], escapes, -escapes if ring else 0)
    return centre, unit(sides.sum(axis=0)), bool(ring)


def _towards_broader_end(wall: np.ndarray, grid: Grid, cavity: np.ndarray) -> np.ndarray:
    """Return the long axis of a cavity that no ray leaves. It points to the end where the wall is broader."""
    points = grid.world(np.argwhere(wall))
    points -= points.mean(axis=0)
    axis = np.linalg.eigh(np.cov(cavity.T))[1][:, -1]
    height = points @ axis
    return -axis * np.sign(height.max() + height.min() or 1)


def _shadow(mask: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the voxels from which the mask lies a whole number of steps back."""
    shadow = mask.copy()
    while all(abs(move) < size for move, size in zip(step, mask.shape, strict=True)):
        to = tuple(slice(move, None) if move >= 0 else slice(None, move) for move in step)
        source = tuple(slice(None, -move) if move > 0 else slice(-move, None) for move in step)
        shadow[to] |= shadow[source]
        step = 2 * step
    return shadow
