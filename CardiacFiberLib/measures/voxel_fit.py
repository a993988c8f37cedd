"""A diffusion tensor for each pixel of one slice, from that pixel's values alone.

A 2.5 x 2.5 x 8 mm voxel is not a point. Blood in it raises MD, and the helix turning through it lowers FA, both the
more the thinner the wall. So the neighbouring tissue's share is taken out of each value, and each gradient is
written in axes that turn with the wall and its mean helix, averaged over the voxel. No image is resampled: each gives
its pixel nearest to the place, with that pixel's own depth.
"""

from dataclasses import dataclass

import numpy as np

from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .probe import Probe

LEAST_WALL = 0.7
"""The share of a voxel that must be wall."""

_MOST_VARIANCE = 4.0  # of a pixel's tensor, against one that every image sees whole
_TRUSTED_SHARE = 0.15  # of other tissue, which halves a value's weight
_ROUNDS = 3
_LEAST_FREEDOM = 0.15
_DEGREES_OF_FREEDOM = 5.0
_ROOT_2 = np.sqrt(np.float32(2))

Helix = tuple[np.ndarray, np.ndarray]
"""Depths, and the mean helix angle in degrees at each."""


@dataclass(frozen=True, eq=False)
class PixelTensors:
    """The pixels that could be fitted.

    kept: their indices among those asked for.
    depth: (n,) mean depth of the tissue measured.
    tensor: (n, 3, 3) in 10⁻³ mm²/s, in the wall's axes c, l and r.
    noise: (n,) what noise adds, on average, to the sum of squares of the tensor's anisotropic part.
    """

    kept: np.ndarray
    depth: np.ndarray
    tensor: np.ndarray
    noise: np.ndarray
    snr: np.ndarray


def fit_pixels(
    scan: Scan, alignment: Alignment, probe: Probe, images: np.ndarray, pixels: np.ndarray, helix: Helix
) -> PixelTensors:
    """Fit pixels (n, 2; column, row) of `images[0]` to all `images`, the indices of one slice's images in use."""
    b = (scan.b[images] / 1000).astype(np.float32)
    gradients = (scan.directions[images] @ alignment.rotation).astype(np.float32)
    whole = _design(b, gradients, 0.0, 0.0).astype(float)
    if not len(pixels) or np.linalg.matrix_rank(whole, rtol=1e-3) < 7:
        return PixelTensors(np.empty(0, int), np.empty(0), np.empty((0, 3, 3)), np.empty(0), np.empty(0))

    signal, weights, depth, depth_variance, node = _wall_signal(scan, alignment, probe, images, pixels)
    angle = np.radians(np.interp(depth, *helix)).astype(np.float32)
    turning = np.radians(np.gradient(helix[1], helix[0])) if len(helix[0]) > 1 else np.zeros(1)
    spread = np.minimum(np.interp(depth, helix[0], turning) ** 2 * depth_variance, 0.3).astype(np.float32)
    local = np.einsum("pnij,nj->pni", probe.frame[node], gradients)
    design = _design(b, local, angle, spread)

    variance = np.trace(_inverse(design, weights)[:, 1:, 1:], axis1=1, axis2=2)
    kept = np.flatnonzero(variance < _MOST_VARIANCE * np.trace(np.linalg.inv(whole.T @ whole)[1:, 1:]))
    values, covariance, sigma = _robust_fit(design[kept], signal[kept], weights[kept])
    mean_depth = np.average(depth[kept], axis=1, weights=weights[kept]) if len(kept) else np.empty(0)
    noise = np.trace(covariance[:, 1:, 1:], axis1=1, axis2=2) - covariance[:, 1:4, 1:4].sum(axis=(1, 2)) / 3
    snr = np.exp(values[:, 0] - b.min() * values[:, 1:4].mean(axis=1)) / (sigma or np.nan)
    return PixelTensors(kept, mean_depth, _in_wall_axes(values[:, 1:], np.interp(mean_depth, *helix)), noise, snr)


def _wall_signal(
    scan: Scan, alignment: Alignment, probe: Probe, images: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each (pixels, images): the wall's own signal, its weight, its depth's mean and variance, its nearest node."""
    first = scan.images[images[0]]
    stack = np.stack([scan.images[index].pixels for index in images])
    affines = np.stack([alignment.affine(scan, index) for index in images])
    moves = np.linalg.solve(affines[0, :3, :3], (affines[0, :3, 3] - affines[:, :3, 3]).T)[:2].T
    taken = pixels[:, None] + np.round(moves).astype(int)
    last = np.array(first.pixels.shape[::-1]) - 1
    seen = np.all((taken >= 0) & (taken <= last), axis=-1)
    taken = np.clip(taken, 0, last)
    points = taken @ affines[0, :3, :2].T + affines[:, :3, 3]
    for column, index in enumerate(images):
        if index in alignment.warps:
            points[:, column] += alignment.warps[index][taken[:, column, 1], taken[:, column, 0]]

    # A ring's wall goes on past its ends, where the anatomy merely stops.
    margin = 0.0 if probe.ventricle.closed_apex else first.thickness
    node = np.repeat(probe.nearest(points[:, 0], margin)[:, None], len(images), axis=1)
    moved = np.sum((points - points[:, :1]) ** 2, axis=-1) > (probe.spacing / 2) ** 2
    node[moved] = probe.nearest(points[moved], margin)
    depth = np.nan_to_num(probe.depth(points, node), nan=-1.0).astype(np.float32)
    edges = (affines[0, :3, :3] * [1, 1, first.thickness]).astype(np.float32)
    rises = probe.depth_gradient[node] @ edges
    in_plane = np.maximum(np.hypot(rises[..., 0], rises[..., 1]), 1e-3)
    across, through = in_plane / 2, np.maximum(np.abs(rises[..., 2]) / 2, 1e-3)
    inner, outer = _share_below(-depth, across, through), _share_below(depth - 1, across, through)
    wall = 1 - inner - outer

    order = np.broadcast_to(np.arange(len(images)), depth.shape)
    signal = stack[order, taken[..., 1], taken[..., 0]]
    usable = seen & (wall >= LEAST_WALL) & ~probe.past_base(points, node, 0.8 * edges)
    for share, distance, side in ((inner, depth, -1), (outer, 1 - depth, 1)):
        mixed = usable & (share > 0)
        steps = np.minimum((distance + across + through)[mixed] / in_plane[mixed] + 0.5, 5)
        towards = side * rises[mixed][:, :2] / in_plane[mixed, None]
        beyond = np.clip(taken[mixed] + np.round(steps[:, None] * towards).astype(int), 0, last)
        signal[mixed] -= share[mixed] * stack[order[mixed], beyond[:, 1], beyond[:, 0]]
    usable &= signal > 0
    signal = np.where(usable, signal / np.maximum(wall, LEAST_WALL), 1)
    weights = usable / (1 + ((1 - wall) / _TRUSTED_SHARE) ** 2)
    reach = np.hypot(across, through)
    return signal, weights, depth + (inner - outer) * reach, (wall * reach) ** 2 / 3, node


def _share_below(limit: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The probability that the sum of two centred uniform variables with these half-widths is below `limit`."""
    tail = -np.abs(limit)
    ramps = np.maximum(tail + first + second, 0) ** 2 - np.maximum(tail + np.abs(first - second), 0) ** 2
    share = ramps / (8 * first * second)
    return np.where(limit < 0, share, 1 - share)


def _design(b: np.ndarray, gradient: np.ndarray, angle: np.ndarray | float, spread: np.ndarray | float) -> np.ndarray:
    """(..., 7) log signal per log S0 and per Dff, Dxx, Drr, √2 Dfx, √2 Dfr and √2 Dxr.

    gradient: (..., 3) along c, l and r. The axes f and x are c and l turned by a normally distributed helix angle,
    of mean `angle` and variance `spread` within the voxel, in radians.
    """
    c, long, r = np.moveaxis(gradient, -1, 0)
    cosine, sine = np.cos(angle), np.sin(angle)
    f, x = cosine * c + sine * long, cosine * long - sine * c
    once = np.exp(-spread / 2)
    twice = once**4
    mean, excess = (f**2 + x**2) / 2, twice * (f**2 - x**2) / 2
    terms = (
        mean + excess,
        mean - excess,
        r**2,
        _ROOT_2 * twice * f * x,
        _ROOT_2 * once * f * r,
        _ROOT_2 * once * x * r,
    )
    return np.stack([np.ones_like(f), *(-b * term for term in terms)], axis=-1)


def _normal(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (design * weights[..., None]).transpose(0, 2, 1) @ design + 1e-5 * np.eye(7)


def _inverse(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.linalg.inv(_normal(design, weights))


def _robust_fit(design: np.ndarray, signal: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Parameters (pixels, 7) and their covariance (pixels, 7, 7), with Student-t weights on one noise level.

    The logarithm of a Rician magnitude is unbiased down to an SNR of about 3, provided that the weights come from
    the predicted signal and not from the measured one.
    """
    logarithm = np.log(signal) - np.log(np.median(signal[weights > 0])) if len(signal) else signal
    current, noise = weights, 0.0
    for done in range(_ROUNDS):
        load = ((current * logarithm)[:, None] @ design).transpose(0, 2, 1)
        if done == _ROUNDS - 1:
            values = np.linalg.solve(_normal(design, current), load)[..., 0]
        else:
            inverse = _inverse(design, current)
            values = (inverse @ load)[..., 0]
            # A value that alone fixes a parameter is fitted exactly, and its residual says nothing of the noise.
            freedom = 1 - current * np.einsum("pni,pni->pn", design @ inverse.astype(np.float32), design)
            spare, gain = (weights > 0) & (freedom > _LEAST_FREEDOM), np.maximum(freedom, _LEAST_FREEDOM) ** -0.5
        predicted = (design @ values[..., None].astype(np.float32))[..., 0]
        current = precision = weights * np.exp(2 * np.clip(predicted, -5, 5))
        if done < _ROUNDS - 1 and spare.any():
            residual = gain * np.sqrt(precision) * (logarithm - predicted)
            noise = max(1.4826 * float(np.median(np.abs(residual[spare]))), 1e-4)
            current = precision * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + (residual / noise) ** 2)
    return values, noise**2 * _inverse(design, precision), noise


def _in_wall_axes(values: np.ndarray, helix: np.ndarray) -> np.ndarray:
    """(n, 3, 3) tensors along c, l and r from the six values of `_design` and the helix angle (n,) of their axes."""
    tensor = (values / [1, 1, 1, _ROOT_2, _ROOT_2, _ROOT_2])[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    cosine, sine, zero = np.cos(np.radians(helix)), np.sin(np.radians(helix)), np.zeros(len(helix))
    axes = np.array([[cosine, sine, zero], [-sine, cosine, zero], [zero, zero, zero + 1]]).transpose(2, 0, 1)
    return axes.transpose(0, 2, 1) @ tensor @ axes
