"""Fibers as angles in the wall frame (Nagler 2017, equation 3), and the arithmetic of lines' angles."""

import numpy as np


def fibers_from_angles(frame: np.ndarray, helix: np.ndarray, transverse: np.ndarray | float = 0.0) -> np.ndarray:
    """Return unit fibers (n, 3) from frames (n, 3, 3) with rows c, l, r, and angles (n,) in radians.

    f = cos φ (cos θ c + sin θ l) + sin φ r, with θ the helix angle and φ the transverse angle.
    """
    helix, transverse = np.broadcast_arrays(helix, transverse)
    local = np.stack(
        [np.cos(helix) * np.cos(transverse), np.sin(helix) * np.cos(transverse), np.sin(transverse)], axis=-1
    )
    return np.einsum("ni,nij->nj", local, frame)


def local_components(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """Return the components (n, 3) along c, l and r, with each fiber's sign chosen so that the first is ≥ 0."""
    local = np.einsum("nij,nj->ni", frame, fiber)
    return np.where(local[:, :1] < 0, -local, local)


def angles_from_fibers(frame: np.ndarray, fiber: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the helix angle and Nagler's transverse angle, each (n,) in radians from -π/2 to π/2."""
    return angles_from_components(local_components(frame, fiber))


def angles_from_components(local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those angles of components (n, 3) along c, l and r. Their sign is kept, so the helix runs on past ±π/2."""
    return np.arctan2(local[:, 1], local[:, 0]), np.arctan2(local[:, 2], np.hypot(local[:, 0], local[:, 1]))


def angle_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angles (n,) in degrees, from 0 to 90, between two sets of lines (n, 3)."""
    across = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(across, np.abs(np.sum(first * second, axis=-1))))


def wrapped(angle: np.ndarray) -> np.ndarray:
    """Wrap angles of lines into the range from -90° to 90°."""
    return angle - 180 * np.round(angle / 180)


def doubled(angle: np.ndarray) -> np.ndarray:
    """Convert angles of lines to the complex numbers exp(2i angle), which can be averaged and interpolated."""
    # Single precision is good to a ten-thousandth of a degree, and several times faster.
    turn = np.multiply(angle, np.pi / 90, dtype=np.float32)
    return np.cos(turn) + 1j * np.sin(turn)


def halved(number: np.ndarray) -> np.ndarray:
    """Invert `doubled`."""
    return np.degrees(np.angle(number)) / 2


def cone(variances: np.ndarray) -> np.ndarray:
    """Compute the 95 % radius (nodes,) in degrees of a normal error with `variances` (nodes, 2) in rad²."""
    return np.minimum(np.degrees(np.sqrt(3.84 * variances.max(axis=1) + 2.15 * variances.min(axis=1))), 90)
