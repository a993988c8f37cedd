"""The seven maps in which the wall is sought, and their scaling for the network.

The maps of a slice are one array (7, rows, columns), and all of them are linear in the signal:

0. the mean image at the low b-value, extrapolated as if it lay `B_STEP` below the high one;
1. the mean image at the high b-value;
2. to 6. that image times the traceless diffusion tensor in 10⁻³ mm²/s: Dzz, (Dxx - Dyy) / 2, Dxy, Dxz and Dyz.

x runs along a row, y down a column, and z across the slice.
"""

import numpy as np
from scipy import ndimage

B_STEP = 400.0
"""In s/mm²."""

_NEIGHBOURHOOD_PIXELS = 9.0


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
