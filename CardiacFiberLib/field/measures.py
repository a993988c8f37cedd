"""The clinical measures of a field: its tensors' scalars, its sheetlets, and its helix as a function of depth.

Tensors are (n, 3, 3) in 10⁻³ mm²/s, vectors (n, 3), and frames (n, 3, 3) with rows c, l and r, all in one space.
Angles are degrees, and those of lines: 91° is -89°.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .angles import doubled, halved, local_components, wrapped
from .field import FiberField

RULE_SHEET_ANGLE = 90.0
"""Degrees from the wall plane at which the rule lays sheetlets: straight across the wall."""

SLOPE_DEPTHS = (0.1, 0.9)
"""The slope leaves out a tenth of the wall at each surface, where partial volume flattens it."""

_BINS = 12
_DISC = 48


@dataclass(frozen=True, eq=False)
class WallTensors:
    """Diffusion tensors in the wall's axes c, l and r, with the scalars that are derived from them, each (n,).

    tensor: (n, 3, 3) in 10⁻³ mm²/s. fiber: (n, 3) unit vectors in the same axes, of arbitrary sign.
    noise: (n,) the summed variance of the anisotropic part's entries, which would otherwise pass for anisotropy.
    """

    tensor: np.ndarray
    fiber: np.ndarray
    noise: np.ndarray | float = 0.0

    @cached_property
    def md(self) -> np.ndarray:
        """The mean eigenvalue."""
        return np.einsum("nii->n", self.tensor) / 3

    @cached_property
    def anisotropy(self) -> np.ndarray:
        """|A|, the Frobenius norm of the anisotropic part A = D - MD I, corrected for noise."""
        # Of A's five components, noise lengthens it only along the four at right angles to it.
        return np.sqrt(np.maximum(self._squared_norm - 0.8 * self.noise, 0))

    @cached_property
    def fa(self) -> np.ndarray:
        """√(3/2) |A| / |D|, from 0 to 1. A zero tensor gives 0, and a negative eigenvalue cannot take it past 1."""
        squares = self.anisotropy**2
        return np.sqrt(np.minimum(1.5 * squares / np.maximum(squares + 3 * self.md**2, 1e-30), 1))

    @cached_property
    def mode(self) -> np.ndarray:
        """3√6 det(A / |A|): 1 if the second and third eigenvalues are equal, and -1 if the first two are."""
        first, second, third = np.moveaxis(self._anisotropic_part, 1, 0)
        determinant = np.einsum("ni,ni->n", first, np.cross(second, third))
        return np.clip(3 * np.sqrt(6) * determinant / np.maximum(self._squared_norm**1.5, 1e-30), -1, 1)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """(3, n) from the largest: MD + √(2/3) |A| cos((acos(mode) - 2πk) / 3) for k = 0, 1 and 2."""
        phases = (np.arccos(self.mode) - 2 * np.pi * np.arange(3)[:, None]) / 3
        return self.md + np.sqrt(2 / 3) * self.anisotropy * np.cos(phases)

    @cached_property
    def e2a(self) -> np.ndarray:
        """The signed E2A, as `sheet_angle` gives it."""
        frame = np.broadcast_to(np.eye(3), self.tensor.shape)
        return sheet_angle(frame, self.fiber, measured_sheets(frame, self.fiber, self.tensor))

    @cached_property
    def _anisotropic_part(self) -> np.ndarray:
        return self.tensor - self.md[:, None, None] * np.eye(3)

    @cached_property
    def _squared_norm(self) -> np.ndarray:
        return np.einsum("nij,nij->n", self._anisotropic_part, self._anisotropic_part)


def clinical_transverse_angle(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """Return the transverse angle TA = atan(f·r / f·c), (n,) in degrees. With Nagler's φ, tan TA = tan φ / cos HA."""
    local = local_components(frame, fiber)
    return np.degrees(np.arctan2(local[:, 2], np.abs(local[:, 0])))


def sheet_angle(frame: np.ndarray, fiber: np.ndarray, sheet: np.ndarray) -> np.ndarray:
    """Return E2A = atan(s·r / s·x), (n,) in degrees, with x = r × f and f·c ≥ 0. It is 0 in the wall's plane."""
    along_wall = np.sum(sheet * _cross_fiber(frame, _forward(frame, fiber)), axis=-1)
    return wrapped(np.degrees(np.arctan2(np.sum(sheet * frame[:, 2], axis=-1), along_wall)))


def measured_sheets(frame: np.ndarray, fiber: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """Return the unit directions (n, 3) of fastest diffusion at right angles to the fiber.

    This is the second eigenvector when the fiber is the first, and stays orthogonal to a fiber that is not.
    """
    x = _cross_fiber(frame, fiber)
    y = np.cross(fiber, x)
    xx, xy, yy = (np.einsum("ni,nij,nj->n", a, tensor, b) for a, b in ((x, x), (x, y), (y, y)))
    angle = 0.5 * np.arctan2(2 * xy, xx - yy)[:, None]
    return np.cos(angle) * x + np.sin(angle) * y


def rule_sheets(frame: np.ndarray, fiber: np.ndarray, angle: float = RULE_SHEET_ANGLE) -> np.ndarray:
    """Return assumed sheetlet directions (n, 3), which stand `angle` degrees out of the wall's plane."""
    forward = _forward(frame, fiber)
    x = _cross_fiber(frame, forward)
    return np.cos(np.radians(angle)) * x + np.sin(np.radians(angle)) * np.cross(forward, x)


def sheet_directions(field: FiberField) -> tuple[np.ndarray, np.ndarray]:
    """Return sheetlet directions (nodes, 3) for any field, and whether each is measured (nodes,) or assumed."""
    frame = field.ventricle.frame
    sheet, measured = rule_sheets(frame, field.fiber), has_tensor(field)
    if field.tensor is not None:
        sheet[measured] = measured_sheets(frame[measured], field.fiber[measured], field.tensor[measured])
    return sheet, measured


def has_tensor(field: FiberField) -> np.ndarray:
    """Tell for each node whether the field holds a tensor that was measured in the scan. Returns (nodes,)."""
    if field.tensor is None:
        return np.zeros(len(field.fiber), dtype=bool)
    known = np.isfinite(field.tensor).all(axis=(1, 2))
    return known if field.measured is None else known & field.measured.astype(bool)


def _forward(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """Give the fibers (n, 3) the sign for which f·c ≥ 0."""
    return np.where(np.sum(fiber * frame[:, 0], axis=-1, keepdims=True) < 0, -fiber, fiber)


def _cross_fiber(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """Return the unit vectors (n, 3) in the wall's plane at right angles to the fiber; l where that is radial."""
    x = np.cross(frame[:, 2], fiber)
    length = np.linalg.norm(x, axis=-1, keepdims=True)
    return np.where(length > 1e-9, x / np.maximum(length, 1e-9), frame[:, 1])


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
