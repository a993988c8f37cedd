"""What a wall surrounds and where it opens, and its cavity: found despite holes, and freed of papillary muscles.

A voxel's "enclosure" is the share of the lines through it that meet the wall on both sides: 1 in a closed cavity, and
about 0.3 in the middle of a thin ring.

Lengths are in the voxels of `WallSurfaces`, which are about 1 mm in an adult and scale with the heart.
The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import Grid, bounds, largest_part, principal_axis, sample, unit
from ..messages import Note
from .ends import ENDS

_LINES = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]

NO_CAVITY = (
    "The wall encloses no cavity. Choose the label of the left ventricle's wall (the myocardium), without its blood."
)


@dataclass(frozen=True)
class CavityThresholds:
    """What belongs to the cavity and what to the wall."""

    min_enclosure: float = 0.2  # of the lines through a voxel of the cavity, which meet the wall on both sides
    min_volume: float = 0.004  # of the wall's volume; a smaller cavity is none
    solid_ball: float = 0.95  # of the largest ball in wall and cavity; if one as large fits in the wall, it is solid
    second_cavity: float = 0.1  # of the wall's volume; a wall that encloses more beside its cavity is refused
    plug_radii: tuple[float, ...] = (1.5, 2.5, 4.0, 6.0, 9.0)  # of the balls that are tried in turn to stop holes
    deepest_hole: int = 12  # voxels; about the thickness of a thick wall
    papillary_radius: float = 10.0  # of a ball in the wall, which does not reach into a papillary muscle
    papillary_height: float = 6.0  # by which such a muscle stands out, and no trabecula does
    min_wall_thickness: float = 1.2  # a wall is never made thinner, which also closes its holes


CAVITY = CavityThresholds()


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
    possible = share > CAVITY.min_enclosure
    return possible & (share >= 0.7 * float(np.quantile(share[possible], 0.8))) if possible.any() else possible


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
    if cavity.sum() < CAVITY.min_volume * wall.sum():
        raise InputError(NO_CAVITY)
    room = ndimage.distance_transform_edt(~wall, sampling=grid.spacings)[cavity]
    points = grid.world(np.argwhere(cavity))
    clear = points[room >= 0.6 * room.max()]
    centre = clear[np.argmin(np.linalg.norm(clear - points.mean(axis=0), axis=1))]
    directions = sphere_directions(1500)
    escapes = directions[~along_rays(wall, grid, centre, directions).any(axis=1)]
    if len(escapes) < 3:
        return centre, _towards_broader_end(wall, grid, points), False
    axis = principal_axis(escapes)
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
