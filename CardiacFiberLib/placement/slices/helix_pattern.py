"""The helix as a landmark: the pattern of anisotropy that shows where the middle of the wall lies.

Trabeculae, fat and liver can be as bright as the wall, and then hide its surfaces. But in no other tissue do the fibers
turn through the circumferential direction within a few millimetres. The pattern is the complex number
(D_cc - D_ll) / 2 + i D_cl of the diffusion tensor in the wall's frame, whose phase is twice the helix angle.

A typical helix serves as the template, with either handedness. It only places the slices; no estimator sees it.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from ...forward.attenuation import COMPONENTS
from ...motion.slices import AlignedSlice
from ...scan.scan import Scan
from ..constants import EDGES

_DEPTHS, _SPREADS = np.linspace(-2, 3, 251), np.linspace(0.02, 0.8, 40)


def anisotropy_image(scan: Scan, aligned: AlignedSlice) -> np.ndarray:
    """Fit the loss of signal that depends on the gradient's direction, for each pixel of a slice's main shell.

    Returns (rows, columns, 5) coefficients of `COMPONENTS[1:]` in RAS, in grey values: about the signal times b times
    the traceless tensor. They are linear in the images, so their noise is the same in bright and dark pixels.
    """
    members = aligned.is_main & aligned.used
    if not members.any():
        return np.zeros((*aligned.pixels.shape[1:], 5), np.float32)
    directions, shifts = scan.directions[aligned.images[members]], aligned.shifts[members]
    breathing = shifts @ np.linalg.eigh(shifts.T @ shifts)[1][:, -1]
    design = np.column_stack(
        [-np.einsum("ni,kij,nj->nk", directions, COMPONENTS[1:], directions), breathing / (breathing.std() + 1e-6)]
    )
    design -= design.mean(axis=0)
    # The ridge only matters where a slice has too few directions for a tensor.
    inverse = np.linalg.solve(design.T @ design + np.diag([0.05] * 5 + [1.0]), design.T)
    return np.tensordot(aligned.pixels[members], inverse[:5].astype(np.float32), (0, 1))


def pattern_weights(frame: np.ndarray) -> np.ndarray:
    """Build the complex weights (n, 5) that take traceless components to the pattern, in wall frames (n, 3, 3)."""
    turning = frame[:, 0] + 1j * frame[:, 1]
    return np.einsum("ni,kij,nj->nk", turning, COMPONENTS[1:], turning) / 2


def typical_pattern(depth: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average the pattern of a normal helix over voxels with a mean `depth` and an SD `spread`, also past the wall.

    A mirrored helix has the complex conjugate.
    """
    index = [(depth - _DEPTHS[0]) / np.diff(_DEPTHS)[0], (spread - _SPREADS[0]) / np.diff(_SPREADS)[0]]
    return ndimage.map_coordinates(_table(), np.broadcast_arrays(*index), order=1, mode="nearest")


def pattern_within_wall(depth: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average the pattern as `typical_pattern` does, but over only that part of each voxel which is wall."""
    slope = 4 * np.radians(EDGES.typical_helix_degrees)
    return np.exp(1j * slope * (0.5 - depth) - (slope * spread) ** 2 / 2)


@cache
def _table() -> np.ndarray:
    sharp = pattern_within_wall(_DEPTHS, np.zeros(1)) * np.clip(
        (0.5 - np.abs(_DEPTHS - 0.5)) / np.diff(_DEPTHS)[0] + 0.5, 0, 1
    )
    return np.column_stack([ndimage.gaussian_filter1d(sharp, spread / np.diff(_DEPTHS)[0]) for spread in _SPREADS])
