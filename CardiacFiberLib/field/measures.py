"""The clinical measures of a diffusion tensor, and sheetlet directions.

Tensors are (n, 3, 3) in 10⁻³ mm²/s, vectors (n, 3), and frames (n, 3, 3) with rows c, l and r, all in one space.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .angles import local_components
from .field import FiberField
from .helix import wrapped

RULE_SHEET_ANGLE = 90.0
"""Degrees from the wall plane at which the rule lays sheetlets: straight across the wall."""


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


def sheet_directions(field: FiberField, rule_angle: float = RULE_SHEET_ANGLE) -> tuple[np.ndarray, np.ndarray]:
    """Return sheetlet directions (nodes, 3) for any field, and whether each is measured (nodes,) or assumed."""
    frame = field.ventricle.frame
    sheet, measured = rule_sheets(frame, field.fiber, rule_angle), has_tensor(field)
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
