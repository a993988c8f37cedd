"""The surface patches of Nagler 2017, section 2.2, and how alike the fibers at two places are expected to be."""

import numpy as np

from ...matern import matern


def corner_count(level: int) -> int:
    """Corners on one surface: `level` around each of `level - 1` rings, and one at the apex."""
    return level * (level - 1) + 1


def corner_coordinates(level: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners' circumferential and longitudinal coordinates, each (corners,), the apex first."""
    ring, around = np.divmod(np.arange(corner_count(level) - 1), level)
    return np.r_[0.0, around / level], np.r_[0.0, (ring + 1) / max(level - 1, 1)]


def patch_basis(level: int, circumferential: np.ndarray, longitudinal: np.ndarray) -> np.ndarray:
    """Build the weights (n, corners) that interpolate corner values bilinearly to n surface points."""
    if level == 1:
        return np.ones((len(longitudinal), 1))
    along = np.clip(longitudinal, 0, 1)[:, None] * (level - 1) - np.arange(level)
    around = (circumferential[:, None] * level - np.arange(level) + level / 2) % level - level / 2
    along, around = np.maximum(1 - np.abs(along), 0), np.maximum(1 - np.abs(around), 0)
    rings = along[:, 1:, None] * around[:, None, :]
    return np.column_stack([along[:, 0], rings.reshape(len(along), -1)])


def aicc(deviance: float, parameters: float, samples: int) -> float:
    """Compute the corrected Akaike criterion (equation 7) from twice the negative log-likelihood."""
    spare = samples - parameters - 1
    return deviance + 2 * parameters * samples / spare if spare > 0 else np.inf


def wall_kernel(first: np.ndarray, second: np.ndarray, around: float, along: float) -> np.ndarray:
    """Correlate `SurfaceGrid.positions` (n, 3) and (m, 3), over lengths in mm `around` the ventricle and `along` it."""
    lengths = np.array([around, around, along])
    return matern(first / lengths, second / lengths, 1)
