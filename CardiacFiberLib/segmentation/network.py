"""A small U-Net that marks the ventricles in a short-axis slice, run in NumPy, and the seven maps that it reads.

It was trained on `training/slices` alone, by `training/train_network.py`. It answers with four maps of log-odds:
within the endocardium, within the epicardium, in the right cavity, and, for pixels of the wall, in the septum.

The maps of a slice are one array (7, rows, columns), and all of them are linear in the signal:

0. the mean image at the low b-value, extrapolated as if it lay `B_STEP` below the high one;
1. the mean image at the high b-value;
2. to 6. that image times the traceless diffusion tensor in 10⁻³ mm²/s: Dzz, (Dxx - Dyy) / 2, Dxy, Dxz and Dyz.

x runs along a row, y down a column, and z across the slice.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

B_STEP = 400.0
"""In s/mm²."""

_NEIGHBOURHOOD_PIXELS = 9.0

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")

CAVITY, SOLID, RIGHT_CAVITY, SEPTUM = range(4)

EDGE_PIXELS = 0.5
"""Where the network is sure, the log-odds of the first three maps fall by 1 over this distance across a surface."""

WIDTHS = (16, 32, 64, 64)
"""The channels at each level. Each level has half the resolution of the one before."""

SIZE_MULTIPLE = 2 ** (len(WIDTHS) - 1)

ANISOTROPY_NORMS = np.sqrt([1.5, 2, 2, 2, 2])
"""The Frobenius norms of the five tensors whose factors `anisotropy_terms` gives."""


def anisotropy_terms(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Evaluate the factors (5, ...) of the five tensor components in gᵀDg, for unit gradients g = (x, y, z)."""
    return np.stack([1.5 * z * z - 0.5, x * x - y * y, 2 * x * y, 2 * x * z, 2 * y * z])


def network_input(maps: np.ndarray) -> np.ndarray:
    """Turn the maps into brightness, diffusivity and anisotropy of about unit size. Returns float32 of their shape.

    The brightness is taken relative to its neighbourhood, so that neither the scanner's units nor shading matter.
    """
    low, high = np.maximum(maps[:2], 0)
    level = ndimage.gaussian_filter(high, _NEIGHBOURHOOD_PIXELS, truncate=2.5) + 0.05 * high.mean() + 1e-20
    low, high = low / level + 0.06, high / level + 0.06
    anisotropy = 1.5 * np.tanh(2 * maps[2:] / (level * (high + 0.1)))
    return np.concatenate([[np.clip(np.log(low / high), -1, 3), np.log(high) + 0.5], anisotropy]).astype(np.float32)


def predict(inputs: np.ndarray) -> np.ndarray:
    """Run the network on `network_input` (7, rows, columns). Returns log-odds (4, rows, columns).

    Both sides must be multiples of `SIZE_MULTIPLE`.
    """
    values = np.moveaxis(inputs, 0, -1)
    skipped = []
    for level in range(len(WIDTHS)):
        values = _layer(f"down{level}b", _layer(f"down{level}a", values, stride=2 if level else 1))
        skipped.append(values)
    values = _layer("bottom_b", _layer("bottom_a", values)) + skipped.pop()
    for level in reversed(range(len(WIDTHS) - 1)):
        values = _convolve(f"narrow{level}", values).repeat(2, axis=0).repeat(2, axis=1) + skipped.pop()
        values = _layer(f"up{level}b", _layer(f"up{level}a", values))
    return np.moveaxis(_convolve("answer", values), -1, 0)


@cache
def _weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS_FILE) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def _layer(name: str, values: np.ndarray, stride: int = 1) -> np.ndarray:
    return np.maximum(_convolve(name, values, stride), 0)


def _convolve(name: str, values: np.ndarray, stride: int = 1) -> np.ndarray:
    """Convolve values (rows, columns, in) with the named kernel (side, side, in, out), padding with zeros."""
    kernel, bias = _weights()[f"{name}.kernel"], _weights()[f"{name}.bias"]
    side = len(kernel)
    padded = np.pad(values, [(side // 2, side // 2)] * 2 + [(0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:3])[::stride, ::stride, 0]
    return np.tensordot(windows, kernel, 3) + bias
