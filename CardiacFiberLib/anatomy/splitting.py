"""Telling the left wall from what is drawn or meshed in one piece with it: the right wall, atria and vessels.

The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import Grid, bounds, coarsened, largest_part, sample, within_hull
from ..messages import Note
from .cavity import along_rays, enclosure, sphere_directions
from .roles import ROLES, Regions, closes_cavity


@dataclass(frozen=True)
class SplitThresholds:
    """What is cut from the left wall if it is in one piece with other walls. Pairs are for (a volume, a slice)."""

    largest_piece: float = 0.6  # of the wall, which must hang together
    min_attached: float = 0.01  # of the wall; less than this is not cut off
    roundness: float = 1.25  # mean radii; a ring with one cavity that reaches no further is left alone
    evenness: float = 3.0  # so is a wall within this many times its median distance from the blood; 2 if it is even
    cavity_enclosure: float = 0.4  # the left cavity is sought where the enclosure is higher
    pocket_enclosure: float = 0.75  # a space above this enclosure joins the cavity if half of it lies in that
    thick_wall: float = 0.6  # of the left wall's thickness; rays from the cavity pass through thinner walls
    slit: float = 0.03  # of the cavity's volume; smaller holes in the ventricle are filled
    ball: tuple[float, float] = (0.5, 0.7)  # the radius of the ball that is rolled through it, in the largest that fits
    overhang: tuple[float, float] = (0.6, 0.42)  # ball radii beyond its reach at which tissue may be another wall
    open_path: float = 1.5  # coarse voxels of open space between such tissue and the cavity, which make it so
    far_off: float = 4.5  # as does lying this many times the wall's median distance from the cavity


SPLIT = SplitThresholds()


def isolate_left_wall(regions: Regions, *, planar: bool) -> Regions:
    """Reduce the regions' wall to the left ventricle's alone, without islands.

    planar: they are a stack of short-axis slices across the last axis, which are treated one by one.
    """
    if not planar:
        regions = replace(regions, wall=_one_piece(regions.wall))
    if regions.right_wall is not None:
        return regions
    box = bounds(regions.wall)
    grid = regions.grid.cropped(box)
    attached = np.zeros_like(regions.wall)
    if planar:
        for k in range(grid.shape[2]):
            if not _is_round(regions.wall[box][:, :, k], grid.spacings[:2]):
                attached[box][:, :, k : k + 1] = _attached(regions.wall[box][:, :, k : k + 1], grid, planar=True)
    elif regions.blood is None or not _lines_blood(regions.wall[box], regions.blood[box], grid):
        attached[box] = _attached(regions.wall[box], grid, planar=False)
    if attached.sum() < SPLIT.min_attached * regions.wall.sum():
        return regions
    wall = regions.wall & ~attached
    wall = wall if planar else largest_part(wall, corners=True)
    left, rest = (coarsened(mask[box], grid, ROLES.voxels_across, planar=planar)[0] for mask in (wall, attached))
    if closes_cavity(left, rest, planar=planar):
        text = "The wall came in one piece with the right ventricle's; the two were told apart by shape."
        note = Note("walls_separated", text)
        return replace(regions, wall=wall, right_wall=attached, notes=(*regions.notes, note))
    note = Note("thin_parts_left_out", "Thin parts that stand far out from the left wall were left out.")
    return replace(regions, wall=wall, notes=(*regions.notes, note))


def _one_piece(wall: np.ndarray) -> np.ndarray:
    """Return the wall's largest connected piece. A wall that falls apart is refused."""
    box = bounds(wall)
    kept = np.zeros_like(wall)
    kept[box] = largest_part(wall[box], corners=True)
    if kept.sum() < SPLIT.largest_piece * wall.sum():
        raise InputError(
            "The wall is in several separate pieces. If it was drawn on slices, save it on the grid of those slices; "
            "otherwise remove what is not the left ventricle's wall."
        )
    return kept


def _is_round(wall: np.ndarray, spacings: np.ndarray) -> bool:
    """Tell quickly whether a slice's wall is a plain ring, with one cavity and nothing that stands out from it."""
    solid = ndimage.binary_fill_holes(wall)
    if ndimage.label(solid & ~wall)[1] != 1:
        return False
    pixels = np.argwhere(solid) * spacings
    farthest = np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).max()
    return bool(farthest < SPLIT.roundness * np.sqrt(solid.sum() * spacings.prod() / np.pi))


def _lines_blood(wall: np.ndarray, blood: np.ndarray, grid: Grid) -> bool:
    """Tell quickly whether all of a wall lies around one pool of blood, at about the same thickness."""
    (wall, coarse), (blood, _) = coarsened(wall, grid, 48), coarsened(blood, grid, 48)
    if not (blood.any() and wall.any()):
        return False
    away = ndimage.distance_transform_edt(~largest_part(blood), sampling=coarse.spacings)[wall]
    return bool(away.max() < SPLIT.evenness * np.median(away))


def _attached(wall: np.ndarray, grid: Grid, *, planar: bool) -> np.ndarray:
    """Return the mask of what stands far out from the left ventricle, by a morphological opening with a large ball."""
    attached = np.zeros_like(wall)
    small, coarse = coarsened(wall, grid, 80 if planar else 48, planar=planar)
    pad = np.array([1, 1, 0 if planar else 1])
    small = np.pad(small, np.column_stack([pad, pad]))
    coarse = coarse.part(-pad, small.shape)
    step = float(coarse.spacings[: 2 if planar else 3].max())

    def depth_in(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(mask, sampling=coarse.spacings)

    cavity = _left_cavity(small, coarse, planar)
    if cavity is None or not cavity.any():
        return attached
    # The hull's flat faces leave slits along the endocardium, each of which would stop the ball.
    body = small | ndimage.binary_dilation(cavity, iterations=2)
    holes = (
        ndimage.binary_fill_holes(body[:, :, 0])[:, :, None] if planar else ndimage.binary_fill_holes(body)
    ) & ~body
    parts = ndimage.label(holes)[0]
    body |= holes & (np.bincount(parts.ravel()) < SPLIT.slit * cavity.sum())[parts]
    inside = depth_in(body)
    ball = SPLIT.ball[planar] * inside.max()
    centres = largest_part(inside > ball)
    beyond = depth_in(~centres) - ball
    found = small & (beyond > max(SPLIT.overhang[planar] * ball, 3 * step))
    # The ball also misses a pointed apex and the rims of a short ring, but those line the cavity.
    away, nearest = ndimage.distance_transform_edt(~cavity, sampling=coarse.spacings, return_indices=True)
    found[found] = _off_the_lining(np.argwhere(found), nearest[:, found].T, body) | (
        away[found] > SPLIT.far_off * np.median(away[small & (beyond <= 0)])
    )
    if found.sum() < 0.003 * small.sum():
        return attached
    # From the far parts, follow the tissue down to the body, but not along its edges, which the ball also misses.
    neighbours = np.ones((3, 3, 3), bool)
    for _ in range(int(ball / step) + 3):
        higher = ndimage.maximum_filter(np.where(found, beyond, -np.inf), footprint=neighbours)
        found |= small & (beyond > 0) & (higher > beyond + 0.45 * step)
    voxels = np.argwhere(wall)
    indices = coarse.indices(grid.world(voxels))
    near = sample(ndimage.maximum_filter(found, footprint=neighbours).astype(np.float32), indices) > 0.5
    attached[*voxels.T] = near & (sample(beyond, indices) > 0.3 * step)
    return attached


def _off_the_lining(voxels: np.ndarray, nearest: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Tell whether the straight line from each voxel (n, 3) to the cavity's `nearest` (n, 3) crosses open space."""
    ways = np.round(voxels + np.linspace(0, 1, 24)[:, None, None] * (nearest - voxels)).astype(int)
    return np.mean(~body[*ways.T], axis=1) * np.linalg.norm(nearest - voxels, axis=1) > SPLIT.open_path


def _left_cavity(wall: np.ndarray, grid: Grid, planar: bool) -> np.ndarray | None:
    """Return the convex hull of the cavity that has the thickest wall."""
    room = ndimage.distance_transform_edt(~wall, sampling=grid.spacings)
    share = enclosure(wall, planar=planar)
    room *= share > SPLIT.cavity_enclosure
    if not room.any():
        return None
    if planar:
        angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
        directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ (grid.affine[:3, :2] / grid.spacings[:2]).T
    else:
        directions = sphere_directions(400)
    voxels = np.argwhere(room > 0.2 * room.max())
    points, left = grid.world(voxels), room[*voxels.T]
    depth = ndimage.distance_transform_edt(wall, sampling=grid.spacings)
    seeds: list[tuple[float, float, np.ndarray]] = []
    while left.any() and len(seeds) < 8:
        seed, radius = points[left.argmax()], left.max()
        left = left * (np.linalg.norm(points - seed, axis=1) > 2 * radius)
        depths = along_rays(depth, grid, seed, directions)
        passed = np.maximum.accumulate((depths == 0) & (np.cumsum(depths, axis=1) > 0), axis=1)
        halves = np.where(passed, 0, depths).max(axis=1)
        half = np.quantile(halves[halves > 0], 0.3) if halves.any() else 0.0
        # A void or a crevice also has thick walls; but it is small, or mostly open.
        seeds.append((half * np.mean(halves > 0) ** 0.5 * radius**0.25, half, seed))
    _, half, seed = max(seeds, key=lambda entry: entry[0])
    # Rays that leave through a valve meet only thin walls, which do not count.
    core = ndimage.binary_dilation(depth > SPLIT.thick_wall * half) & wall
    ends, opening = _ray_ends(core, grid, seed, directions)
    if not planar and len(ends):
        # From deep in the cavity, rays graze the basal wall too sparsely to find its rim.
        nearer = seed + 0.6 * ((ends - seed) @ opening).max() * opening
        ends = np.vstack([ends, _ray_ends(core, grid, nearer, directions)[0]])
    ends = grid.indices(ends)
    hull = within_hull(ends[:, :2], wall.shape[:2])[:, :, None] if planar else within_hull(ends, wall.shape)
    # The hull falls short of a thin apex or a thinned scar; what is enclosed there belongs to the same cavity.
    parts = ndimage.label(share > SPLIT.pocket_enclosure)[0]
    overlaps = np.bincount(parts[hull], minlength=parts.max() + 1)
    mostly = overlaps > 0.5 * np.bincount(parts.ravel())
    return hull | (mostly[parts] & (parts > 0))


def _ray_ends(
    wall: np.ndarray, grid: Grid, origin: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where rays meet a wall (n, 3), and the mean direction (3,) of those that miss it."""
    hits = along_rays(wall, grid, origin, directions)
    met, reach = hits.any(axis=1), 0.7 * grid.spacing * (hits.argmax(axis=1) + 1)
    return (origin + directions * reach[:, None])[met], directions[~met].sum(axis=0) / max(np.sum(~met), 1)
