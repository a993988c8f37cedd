"""A small U-Net that marks the ventricles in a short-axis slice, run in NumPy.

It was trained on `training/slices` alone, by `training/train_network.py`. It answers with four maps of log-odds:
within the endocardium, within the epicardium, in the right cavity, and, for pixels of the wall, in the septum.
"""

from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")

CAVITY, SOLID, RIGHT_CAVITY, SEPTUM = range(4)

EDGE_PIXELS = 0.5
"""Where the network is sure, the log-odds of the first three maps fall by 1 over this distance across a surface."""

WIDTHS = (16, 32, 64, 64)
"""The channels at each level. Each level has half the resolution of the one before."""

SIZE_MULTIPLE = 2 ** (len(WIDTHS) - 1)


def predict(inputs: np.ndarray) -> np.ndarray:
    """Run the network on `features.network_input` (7, rows, columns). Returns log-odds (4, rows, columns).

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
