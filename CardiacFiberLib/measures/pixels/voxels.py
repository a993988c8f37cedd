"""What each image of a slice shows of the wall in a voxel, and of the neighbouring tissue."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from ...motion.alignment import Alignment
from ...scan.noise.model import Noise
from ...scan.scan import Scan
from ..probe import Probe
from .constants import VOXEL

_RINGING_REACH = 2.5  # pixels, beyond which an edge's ripples are under 4 % and cancel between neighbours
_SPLINE_MARGIN = 5  # pixels, beyond which a cubic spline does not feel the edge of a cropped image


@dataclass(frozen=True, eq=False)
class Voxels:
    """Arrays are (pixels, images). Breathing through the plane gives each image its own place in the wall.

    signal: the magnitude; NaN where the image does not show the voxel, or the voxel holds too little wall.
    wall: the wall's share of the voxel. other: the signal that the rest of the voxel adds.
    ringing: what the ringing of the wall's edges has added to the signal; `wall` and `other` allow for it.
    trust: 1 for a voxel of pure wall, less for one that holds other tissue, and 0 where `signal` is NaN.
    depth, depth_variance: of the wall within the voxel. node: the nearest node of the mesh.
    noise_gain: by how much the interpolation has scaled the noise's SD, on average.
    """

    signal: np.ndarray
    wall: np.ndarray
    other: np.ndarray
    ringing: np.ndarray
    trust: np.ndarray
    depth: np.ndarray
    depth_variance: np.ndarray
    node: np.ndarray
    noise_gain: float


def sample_voxels(
    scan: Scan,
    alignment: Alignment,
    probe: Probe,
    images: np.ndarray,
    pixels: np.ndarray,
    noise: Noise,
    size: np.ndarray,
) -> Voxels:
    """Follow pixels (n, 2; column, row) of `images[0]` through `images`, the indices of one slice's images.

    noise: (n,) at these pixels. size: (2,) the columns and rows that an acquired pixel spans.
    """
    first = scan.images[images[0]]
    places, points = track_pixels(scan, alignment, images, pixels)
    last = np.array(first.pixels.shape[::-1]) - 1
    seen = np.all((places > -0.5) & (places < last + 0.5), axis=-1)

    # A ring's wall goes on past its ends, where the anatomy merely stops.
    margin = 0.0 if probe.ventricle.closed_apex else first.thickness
    node = np.repeat(probe.nearest(points[:, 0], margin)[:, None], len(images), axis=1)
    moved = np.sum((points - points[:, :1]) ** 2, axis=-1) > probe.spacing**2
    node[moved] = probe.nearest(points[moved], margin)
    depth = np.nan_to_num(probe.depth(points, node), nan=-1.0).astype(np.float32)
    edges = (alignment.affine(scan, images[0])[:3, :3] * [*size, first.thickness]).astype(np.float32)
    rises = probe.ventricle.depth_gradient[node] @ edges
    per_pixel = np.maximum(np.hypot(rises[..., 0], rises[..., 1]), 1e-3)
    across, through = per_pixel / 2, np.maximum(np.abs(rises[..., 2]) / 2, 1e-3)
    inner, outer = _share_below(-depth, across, through), _share_below(depth - 1, across, through)
    wall = 1 - inner - outer
    usable = seen & (wall >= VOXEL.least_wall) & ~probe.past_base(points, node, 0.8 * edges)

    stack = np.stack([scan.images[index].pixels for index in images])
    order = np.broadcast_to(np.arange(len(images)), depth.shape)
    signal = _interpolated(stack, np.clip(places, 0, last))
    other, ringing, exposure = np.zeros((3, *signal.shape))
    shells = scan.shells[images][:, None] == np.unique(scan.shells[images])
    for share, distance, side in ((inner, depth, -1), (outer, 1 - depth, 1)):
        mixed = usable & (distance < _RINGING_REACH * per_pixel + through)
        steps = np.minimum((distance + across + through)[mixed] / per_pixel[mixed] + 0.5, 5)
        towards = side * size * rises[mixed][:, :2] / per_pixel[mixed, None]
        beyond = np.clip(np.round(places[mixed] + steps[:, None] * towards).astype(int), 0, last)
        beside, ripple = np.zeros((2, *signal.shape))
        beside[mixed] = stack[order[mixed], beyond[:, 1], beyond[:, 0]]
        ripple[mixed] = _ripple((distance / per_pixel)[mixed], (through / per_pixel)[mixed])
        # One image is too noisy to tell a dark neighbour's signal from the floor, but a shell's mean is not.
        means = np.maximum(beside @ shells / np.maximum(mixed @ shells.astype(float), 1), 1e-20)
        beside *= (noise[:, None].signal(means) / means) @ shells.T
        other += (share + ripple) * beside
        contrast = beside - noise[:, None].signal(signal)
        ringing += ripple * contrast
        exposure += _share_below(VOXEL.edge_sd_pixels * per_pixel - distance, across, through) * np.maximum(contrast, 0)
        wall = wall - ripple
    # Bright blood may fill little of a voxel and still give much of its signal, the more so if its edge is misplaced.
    usual = (usable * signal).sum(axis=0) @ shells / np.maximum(usable.sum(axis=0) @ shells, 1) @ shells.T
    foreign = np.maximum(inner + outer, exposure / np.maximum(usual, 1e-20))
    usable &= signal > np.maximum(other, 0)
    reach = np.hypot(across, through)
    # Halfway between two pixels, a cubic spline keeps 76 % of white noise's variance, and all of smooth noise's.
    noise_gain = np.sqrt(np.mean(np.prod(1 - 0.244 / size**6 * np.sin(np.pi * places) ** 2, axis=-1)))
    return Voxels(
        signal=np.where(usable, signal, np.nan),
        wall=np.where(usable, wall, 1),
        other=other,
        ringing=ringing,
        trust=usable / (1 + (foreign / VOXEL.half_trust) ** 2),
        depth=depth + (inner - outer) * reach,
        depth_variance=(1 - inner - outer) ** 2 * ((VOXEL.turn_width * per_pixel / 2) ** 2 + through**2) / 3,
        node=node,
        noise_gain=float(noise_gain),
    )


def track_pixels(
    scan: Scan, alignment: Alignment, images: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the pixels' tissue in each image. Returns columns and rows (n, images, 2), and RAS mm (n, images, 3)."""
    affines = np.stack([alignment.affine(scan, index) for index in images])
    axes, origins = affines[:, :3, :2], affines[:, :3, 3]
    to_pixels = np.linalg.inv(affines[:, :3, :3])[:, :2]
    offsets = pixels @ axes[0].T + (origins[0] - origins)[:, None]
    places, warps = offsets @ to_pixels.mT, np.zeros(offsets.shape)
    # A warp is smooth and small, so two fixed-point steps invert it.
    for _ in range(2 if alignment.warps else 0):
        for row, index in enumerate(images):
            if (warp := alignment.warps.get(index)) is not None:
                nearest = np.clip(np.round(places[row, :, ::-1]).astype(int), 0, np.array(warp.shape[:2]) - 1)
                warps[row] = warp[nearest[:, 0], nearest[:, 1]]
        places = (offsets + warps[0] - warps) @ to_pixels.mT
    return places.swapaxes(0, 1), (places @ axes.mT + origins[:, None] + warps).swapaxes(0, 1)


def _interpolated(stack: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Sample images (images, rows, columns) by cubic splines at columns and rows (n, images, 2)."""
    low = np.maximum(places.min(axis=(0, 1)).astype(int) - _SPLINE_MARGIN, 0)
    high = places.max(axis=(0, 1)).astype(int) + _SPLINE_MARGIN + 1
    splines = stack[:, low[1] : high[1], low[0] : high[0]]
    for axis in (1, 2):
        splines = ndimage.spline_filter1d(splines, axis=axis, mode="mirror")
    where = (places - low).transpose(1, 2, 0)[:, ::-1]
    pairs = zip(splines, where, strict=True)
    return np.column_stack([ndimage.map_coordinates(*pair, mode="mirror", prefilter=False) for pair in pairs])


def _ripple(distance: np.ndarray, slant: np.ndarray) -> np.ndarray:
    """Compute how much more of the tissue beyond an edge a truncated k-space shows than a box-shaped pixel would.

    distance: from the edge in pixels. slant: by how much that changes from the slab's middle to either face.
    """
    steps = np.linspace(-5, 5, 201)
    excess = VOXEL.ringing * (np.clip(steps, -0.5, 0.5) - special.sici(np.pi * steps)[0] / np.pi)
    return np.mean([np.interp(distance + part * slant, steps, excess) for part in (-0.75, -0.25, 0.25, 0.75)], axis=0)


def _share_below(limit: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute P(U + V < limit), for centred uniform variables U and V with these half-widths."""
    tail = -np.abs(limit)
    ramps = np.maximum(tail + first + second, 0) ** 2 - np.maximum(tail + np.abs(first - second), 0) ** 2
    share = ramps / (8 * first * second)
    return np.where(limit < 0, share, 1 - share)
