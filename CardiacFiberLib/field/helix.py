"""The helix angle as a function of depth. Angles are degrees, and those of lines: 91° is -89°."""

import numpy as np

from .field import FiberField

SLOPE_DEPTHS = (0.1, 0.9)
"""The slope leaves out a tenth of the wall at each surface, where partial volume flattens it."""

_BINS = 12
_DISC = 48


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


def mean_helix(helix: np.ndarray, depth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rising depths and the mean helix angle at each, continuous past ±90° and within ±90° at mid-wall."""
    bins = np.clip((depth * _BINS).astype(int), 0, _BINS - 1)
    turns = weights * doubled(helix)
    total, depths, real, imaginary = (
        np.bincount(bins, values, _BINS) for values in (weights, weights * depth, turns.real, turns.imag)
    )
    filled = total > 0
    centres, angles = depths[filled] / total[filled], np.unwrap(halved(real + 1j * imaginary)[filled], period=180)
    return centres, angles - 180 * np.round(np.interp(0.5, centres, angles) / 180)


def continuous_helix(helix: np.ndarray, depth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Move each angle (n,) by whole half turns to lie nearest the mean at its depth."""
    mean = np.interp(depth, *mean_helix(helix, depth, weights))
    return mean + wrapped(helix - mean)


def helix_slope(helix: np.ndarray, depth: np.ndarray, weights: np.ndarray) -> float:
    """Fit the helix's slope in degrees per % of depth: negative if normal, and NaN if the depths span too little."""
    inner = (depth >= SLOPE_DEPTHS[0]) & (depth <= SLOPE_DEPTHS[1])
    if not inner.any():
        return np.nan
    helix, depth, weights = helix[inner], depth[inner], weights[inner]
    return float(_slope(_moments(continuous_helix(helix, depth, weights), depth, weights).sum(axis=1)))


def local_helix_slope(field: FiberField) -> np.ndarray:
    """Fit `helix_slope` around each node, over about a third of an AHA segment's width. Returns (nodes,)."""
    from scipy import ndimage

    ventricle = field.ventricle
    # Seen from the apex the wall is a disc, on which a neighbourhood needs no seam and no pole.
    radius = ventricle.longitudinal if ventricle.closed_apex else 0.7 + 0.3 * ventricle.longitudinal
    disc = radius * np.exp(2j * np.pi * ventricle.circumferential)
    places = (np.stack([disc.real, disc.imag]) + 1) / 2 * (_DISC - 1)
    cells = np.ravel_multi_index(tuple(np.round(places).astype(int)), (_DISC, _DISC), mode="clip")
    inner = (ventricle.depth >= SLOPE_DEPTHS[0]) & (ventricle.depth <= SLOPE_DEPTHS[1])
    # The surfaces keep a little weight, for a mesh with a single layer of nodes between them.
    weights = np.where(inner, 1.0, 1e-3)
    slope = np.empty(len(cells))
    for region in np.unique(ventricle.region):
        own = ventricle.region == region
        depth = ventricle.depth[own]
        helix = continuous_helix(field.helix_angle[own], depth, weights[own])
        moments = [
            ndimage.gaussian_filter(np.bincount(cells[own], moment, _DISC**2).reshape(_DISC, _DISC), 1.5)
            for moment in _moments(helix, depth, weights[own])
        ]
        local = [ndimage.map_coordinates(moment, places[:, own], order=1, mode="nearest") for moment in moments]
        slope[own] = _slope(np.array(local))
    return slope


def _moments(helix: np.ndarray, depth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights * np.stack([np.ones_like(depth), depth, depth**2, helix, helix * depth])


def _slope(moments: np.ndarray) -> np.ndarray:
    depth, square, helix, product = moments[1:] / np.maximum(moments[0], 1e-300)
    variance = square - depth**2
    return (product - depth * helix) / np.where(variance > 1e-4, variance, np.nan) / 100
