"""A diffusion tensor for each pixel of one slice, from that pixel's values alone.

A 2.5 x 2.5 x 8 mm voxel is not a point. Blood in it raises MD, and the helix turning through it lowers FA, both the
more the thinner the wall. So the neighbouring tissue's share is added to each predicted value, and each b-matrix is
written in axes that turn with the wall and its mean helix, and averaged over the voxel.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy import ndimage, special

from ..motion.alignment import Alignment
from ..scan.noise import Noise, ScanNoise
from ..scan.scan import Scan
from ..signal.tensor_fit import TensorModel, to_tensors
from .wall import Probe

_RINGING_REACH = 2.5  # pixels, beyond which an edge's ripples are under 4 % and cancel between neighbours
_SPLINE_MARGIN = 5  # pixels, beyond which a cubic spline does not feel the edge of a cropped image

_ROOT_2 = np.sqrt(np.float32(2))

Helix = tuple[np.ndarray, np.ndarray]
"""Depths, and the mean helix angle in degrees at each."""


@dataclass(frozen=True)
class VoxelModel:
    """What a voxel is taken to hold.

    min_wall_fraction: of a usable voxel. Taking out more other tissue would amplify the noise too much.
    half_trust: the share of other tissue that halves a value's weight; about what a registration error of 0.4 mm adds.
    edge_sd_pixels: the error of an edge's position, about 0.8 mm with the trabeculae.
    ringing: the share of a sharp edge's ringing that such errors and the images' interpolation leave.
    turn_width: the width in pixels over which the helix's turn blurs a tensor. It lies between a box (1) and the
        unfiltered point spread of MRI (0), where the FA of thin and of thick simulated walls agreed best.
    max_spread: the largest variance of the helix angle in a voxel that is corrected, in rad². It scales the
        anisotropy in the wall's plane by 1.8.
    max_variance: of a pixel's tensor, relative to one that every image shows whole. It doubles the SD.
    half_sheet_weight: the squared gap λ2 - λ3, relative to what noise gives, that halves the weight of a pixel's E2A.
        It left the least bias in simulated patients with one repeat and with several.
    nominal_md: where a pixel's fit starts, in 10⁻³ mm²/s. It is healthy myocardium's.
    anisotropy_sd: of the prior on a pixel's anisotropy, in the same unit. It is so wide that it shrinks nothing.
    """

    min_wall_fraction: float = 0.7
    half_trust: float = 0.15
    edge_sd_pixels: float = 0.33
    ringing: float = 0.6
    turn_width: float = 0.85
    max_spread: float = 0.3
    max_variance: float = 4.0
    half_sheet_weight: float = 3.0
    nominal_md: float = 1.4
    anisotropy_sd: float = 10.0


VOXEL = VoxelModel()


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
    travel = points - points[:, :1]
    moved = np.einsum("nij,nij->ni", travel, travel) > probe.spacing**2
    node[moved] = probe.nearest(points[moved], margin)
    depth = np.nan_to_num(probe.depth(points, node), nan=-1.0).astype(np.float32)
    edges = (alignment.affine(scan, images[0])[:3, :3] * [*size, first.thickness]).astype(np.float32)
    rises = (probe.ventricle.depth_gradient @ edges).take(node, axis=0)
    per_pixel = np.maximum(np.hypot(rises[..., 0], rises[..., 1]), 1e-3)
    across, through = per_pixel / 2, np.maximum(np.abs(rises[..., 2]) / 2, 1e-3)
    inner, outer = _share_below(-depth, across, through), _share_below(depth - 1, across, through)
    wall = 1 - inner - outer
    usable = seen & (wall >= VOXEL.min_wall_fraction) & ~probe.past_base(points, node, 0.8 * edges)

    stack = np.stack([scan.images[index].pixels for index in images])
    order = np.broadcast_to(np.arange(len(images)), depth.shape)
    signal = interpolated(stack, np.clip(places, 0, last))
    other, ringing, exposure = np.zeros((3, *signal.shape), np.float32)
    shells = scan.shells[images][:, None] == np.unique(scan.shells[images])
    for share, distance, side in ((inner, depth, -1), (outer, 1 - depth, 1)):
        mixed = usable & (distance < _RINGING_REACH * per_pixel + through)
        steps = np.minimum((distance + across + through)[mixed] / per_pixel[mixed] + 0.5, 5)
        towards = side * size * rises[mixed][:, :2] / per_pixel[mixed, None]
        beyond = np.clip(np.round(places[mixed] + steps[:, None] * towards).astype(int), 0, last)
        beside, ripple = np.zeros((2, *signal.shape), np.float32)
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
    kept = 1 - 0.244 / size**6 * np.sin(np.pi * places, dtype=np.float32) ** 2
    return Voxels(
        signal=np.where(usable, signal, np.nan),
        wall=np.where(usable, wall, 1),
        other=other,
        ringing=ringing,
        trust=usable / (1 + (foreign / VOXEL.half_trust) ** 2),
        depth=depth + (inner - outer) * reach,
        depth_variance=(1 - inner - outer) ** 2 * ((VOXEL.turn_width * per_pixel / 2) ** 2 + through**2) / 3,
        node=node,
        noise_gain=float(np.sqrt(np.mean(kept[..., 0] * kept[..., 1]))),
    )


def track_pixels(
    scan: Scan, alignment: Alignment, images: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the pixels' tissue in each image. Returns columns and rows (n, images, 2), and RAS mm (n, images, 3)."""
    affines = np.stack([alignment.affine(scan, index) for index in images])
    axes, origins = affines[:, :3, :2], affines[:, :3, 3]
    to_pixels = np.linalg.inv(affines[:, :3, :3])[:, :2]
    # Arrays are (images, coordinates, n), since NumPy is slow along a short last axis.
    offsets = axes[0] @ pixels.T + (origins[0] - origins)[..., None]
    places, warps = to_pixels @ offsets, np.zeros(offsets.shape)
    # A warp is smooth and small, so two fixed-point steps invert it.
    for _ in range(2 if alignment.warps else 0):
        for row, index in enumerate(images):
            if (warp := alignment.warps.get(index)) is not None:
                nearest = np.clip(np.round(places[row, ::-1].T).astype(int), 0, np.array(warp.shape[:2]) - 1)
                warps[row] = warp[nearest[:, 0], nearest[:, 1]].T
        places = to_pixels @ (offsets + warps[0] - warps)
    return places.transpose(2, 0, 1), (axes @ places + origins[..., None] + warps).transpose(2, 0, 1)


def interpolated(stack: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Sample images (images, rows, columns) by cubic splines at columns and rows (n, images, 2)."""
    where = places.transpose(1, 2, 0)[:, ::-1]
    low = np.maximum(where.min(axis=(0, 2)).astype(int) - _SPLINE_MARGIN, 0)
    high = where.max(axis=(0, 2)).astype(int) + _SPLINE_MARGIN + 1
    splines = stack[:, low[0] : high[0], low[1] : high[1]]
    for axis in (1, 2):
        splines = ndimage.spline_filter1d(splines, axis=axis, mode="mirror")
    pairs = zip(splines, where - low[:, None], strict=True)
    return np.column_stack(
        [ndimage.map_coordinates(*pair, np.float32, mode="mirror", prefilter=False) for pair in pairs]
    )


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


@dataclass(frozen=True, eq=False)
class PixelTensors:
    """The pixels that could be fitted. Arrays are (n,) unless noted.

    kept: their indices among those asked for.
    depth: the mean depth of the tissue measured.
    purity: 1 for a voxel that is pure wall in every image, and less the more other tissue it holds.
    reference_purity: the same at the lowest b-value, where blood may be bright.
    tensor: (n, 3, 3) in 10⁻³ mm²/s, in the wall's axes c, l and r.
    noise: what noise adds, on average, to the sum of squares of the tensor's anisotropic part.
    signal, weighted_signal: the wall's at the lowest and the highest b-value. sigma: the SD of one image's noise.
    md_error: (n, 2) the MD that ringing would add, which a scanner's filter may have removed, and that the floor may.
    """

    kept: np.ndarray
    depth: np.ndarray
    purity: np.ndarray
    reference_purity: np.ndarray
    tensor: np.ndarray
    noise: np.ndarray
    signal: np.ndarray
    weighted_signal: np.ndarray
    sigma: np.ndarray
    md_error: np.ndarray


_NONE = PixelTensors(
    **{field.name: np.empty(0) for field in fields(PixelTensors)}
    | {"kept": np.empty(0, int), "tensor": np.empty((0, 3, 3)), "md_error": np.empty((0, 2))}
)


def fit_pixels(
    scan: Scan,
    alignment: Alignment,
    noise: ScanNoise,
    probe: Probe,
    images: np.ndarray,
    pixels: np.ndarray,
    helix: Helix,
) -> PixelTensors:
    """Fit pixels (n, 2; column, row) of `images[0]` to all `images`, the indices of one slice's images in use."""
    b, gradients = scan.b[images], alignment.directions(scan)[images]
    shells = scan.shells[images]
    plain = TensorModel(b, gradients)
    if not len(pixels) or not plain.sees_tensor:
        return _NONE
    first = scan.images[images[0]]
    at_pixels, size = noise.at(first, pixels), noise.acquired[first.slice].spacing / first.spacing
    voxels = sample_voxels(scan, alignment, probe, images, pixels, at_pixels, size)
    # Lowering no weight by more than some factor raises no variance by more, so only the other pixels need a test.
    is_kept = VOXEL.max_variance * voxels.trust.min(axis=1) > 1
    variance = plain.total_variance(np.vstack([np.ones(len(b)), voxels.trust[~is_kept]]))
    is_kept[~is_kept] = variance[1:] < VOXEL.max_variance * variance[0]
    kept = np.flatnonzero(is_kept)
    if not len(kept):
        return _NONE

    depth, trust = voxels.depth[kept], voxels.trust[kept]
    turning = np.radians(np.gradient(helix[1], helix[0])) if len(helix[0]) > 1 else np.zeros(1)
    spread = np.minimum(np.interp(depth, helix[0], turning) ** 2 * voxels.depth_variance[kept], VOXEL.max_spread)
    frames = probe.frame.take(voxels.node[kept], axis=0)
    local = np.einsum("nkij,kj->nki", frames, gradients.astype(np.float32), optimize=True)
    directions = _turned_directions(local, np.radians(np.interp(depth, *helix)), spread)
    directions[:, ~gradients.any(axis=1), :3] = 1 / 3
    b_matrices = b[:, None].astype(np.float32) * directions

    level = float(np.nanmedian(voxels.signal[kept]))
    fit = TensorModel.from_b_matrices(b_matrices).estimate(
        voxels.signal[kept] / level,
        at_pixels.with_sd(at_pixels.sd[kept] / level),
        VOXEL.nominal_md,
        trust,
        VOXEL.anisotropy_sd,
        share=voxels.wall[kept],
        other=voxels.other[kept] / level,
        noise_gain=voxels.noise_gain,
    )
    mean_depth = np.average(depth, axis=1, weights=trust)
    signals = level * fit.unweighted[:, None] * np.exp(-1e-3 * np.outer(fit.tensor[:, :3].mean(axis=1), b))
    signals = np.maximum(signals, at_pixels.sd[kept, None])
    floor = at_pixels.kept_share_error * (at_pixels.floor_ratio * at_pixels.sd[kept, None]) ** 2 / (2 * signals)
    return PixelTensors(
        kept=kept,
        depth=mean_depth,
        purity=trust.mean(axis=1),
        reference_purity=trust[:, shells == shells.min()].mean(axis=1),
        tensor=_in_wall_axes(fit.tensor, np.interp(mean_depth, *helix)),
        noise=fit.anisotropic_variance,
        signal=signals[:, b.argmin()],
        weighted_signal=signals[:, b.argmax()],
        sigma=at_pixels.sd[kept],
        md_error=np.column_stack([_md_change(b, change / signals, trust) for change in (voxels.ringing[kept], floor)]),
    )


def _md_change(b: np.ndarray, changes: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Find by how much small relative `changes` (n, images) of the signals move each MD (n,)."""
    offsets = 1e-3 * (b - np.average(np.broadcast_to(b, trust.shape), axis=1, weights=trust, keepdims=True))
    return -np.sum(trust * offsets * changes, axis=1) / np.maximum(np.sum(trust * offsets**2, axis=1), 1e-12)


def _turned_directions(gradient: np.ndarray, angle: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average g gᵀ over a voxel, in the axes f, x and r. Returns (..., 6) as `to_vectors` has it.

    gradient: (..., 3) along c, l and r. The axes f and x are c and l turned by a normally distributed helix angle,
    of mean `angle` and variance `spread` within the voxel, in radians.
    That scales the mean of exp(ikθ) by exp(-k² spread / 2).
    """
    c, long, r = np.moveaxis(gradient, -1, 0)
    cosine, sine = np.cos(angle, dtype=np.float32), np.sin(angle, dtype=np.float32)
    f, x = cosine * c + sine * long, cosine * long - sine * c
    once = np.exp(-spread / 2, dtype=np.float32)
    twice = once**4
    mean, excess = (f**2 + x**2) / 2, twice * (f**2 - x**2) / 2
    across = _ROOT_2 * once * r
    return np.stack([mean + excess, mean - excess, r**2, _ROOT_2 * twice * f * x, across * f, across * x], axis=-1)


def _in_wall_axes(values: np.ndarray, helix: np.ndarray) -> np.ndarray:
    """Turn tensors (n, 6) along f, x and r by their helix angles (n,). Returns (n, 3, 3) along c, l and r."""
    cosine, sine, zero = np.cos(np.radians(helix)), np.sin(np.radians(helix)), np.zeros(len(helix))
    axes = np.array([[cosine, sine, zero], [-sine, cosine, zero], [zero, zero, zero + 1]]).transpose(2, 0, 1)
    return axes.mT @ to_tensors(values) @ axes
