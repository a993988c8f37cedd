"""A diffusion tensor for each pixel of one slice, from that pixel's values alone.

A 2.5 x 2.5 x 8 mm voxel is not a point. Blood in it raises MD, and the helix turning through it lowers FA, both the
more the thinner the wall. So the neighbouring tissue's share is added to each predicted value, and each b-matrix is
written in axes that turn with the wall and its mean helix, and averaged over the voxel.
"""

from dataclasses import dataclass, fields

import numpy as np

from ...estimators.baselines.tensor_fit import TensorModel, to_tensors
from ...motion.alignment import Alignment
from ...scan.noise.model import ScanNoise
from ...scan.scan import Scan
from ..probe import Probe
from .constants import VOXEL
from .voxels import sample_voxels

_ROOT_2 = np.sqrt(np.float32(2))

Helix = tuple[np.ndarray, np.ndarray]
"""Depths, and the mean helix angle in degrees at each."""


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
    variance = plain.total_variance(np.vstack([np.ones(len(b)), voxels.trust]))
    kept = np.flatnonzero(variance[1:] < VOXEL.most_variance * variance[0])
    if not len(kept):
        return _NONE

    depth, trust = voxels.depth[kept], voxels.trust[kept]
    turning = np.radians(np.gradient(helix[1], helix[0])) if len(helix[0]) > 1 else np.zeros(1)
    spread = np.minimum(np.interp(depth, helix[0], turning) ** 2 * voxels.depth_variance[kept], VOXEL.most_spread)
    local = (probe.frame[voxels.node[kept]] * gradients[:, None].astype(np.float32)).sum(axis=-1)
    directions = _turned_directions(local, np.radians(np.interp(depth, *helix)), spread)
    directions[:, ~gradients.any(axis=1), :3] = 1 / 3
    b_matrices = b[:, None] * directions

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
