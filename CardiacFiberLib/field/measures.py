"""The clinical measures of a diffusion tensor, and sheetlet directions.

Tensors are (n, 3, 3) in 10⁻³ mm²/s, vectors (n, 3), and frames (n, 3, 3) with rows c, l and r, all in one space.
"""

import numpy as np

from .angles import local_components
from .field import FiberField
from .helix import local_helix_slope

RULE_SHEET_ANGLE = 90.0
"""Degrees from the wall plane at which the rule lays sheetlets: straight across the wall."""


def mean_diffusivity(tensor: np.ndarray) -> np.ndarray:
    """(n,) the mean eigenvalue."""
    return np.trace(tensor, axis1=-2, axis2=-1) / 3


def fractional_anisotropy(tensor: np.ndarray, noise: np.ndarray | float = 0.0) -> np.ndarray:
    """(n,) from 0 to 1. A zero tensor gives 0, and a negative eigenvalue cannot take it past 1.

    noise: the summed variance of the anisotropic part's entries, which would otherwise pass for anisotropy.
    """
    squares = np.sum(tensor**2, axis=(-2, -1)) - noise
    deviation = squares - 3 * mean_diffusivity(tensor) ** 2
    return np.sqrt(np.clip(1.5 * deviation / np.maximum(squares, 1e-30), 0, 1))


def clinical_transverse_angle(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """(n,) TA = atan(f·r / f·c) in degrees. Nagler's φ is smaller: tan TA = tan φ / cos HA."""
    local = local_components(frame, fiber)
    return np.degrees(np.arctan2(local[:, 2], np.abs(local[:, 0])))


def sheet_angle(frame: np.ndarray, fiber: np.ndarray, sheet: np.ndarray) -> np.ndarray:
    """(n,) |E2A| in degrees: 0 where the sheetlet lies in the wall plane, 90 where it points across the wall."""
    along_wall = np.sum(sheet * _cross_fiber(frame, fiber), axis=-1)
    return np.degrees(np.arctan2(np.abs(np.sum(sheet * frame[:, 2], axis=-1)), np.abs(along_wall)))


def measured_sheets(frame: np.ndarray, fiber: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """(n, 3) the unit direction of fastest diffusion at right angles to the fiber.

    This is the second eigenvector when the fiber is the first, and stays orthogonal to a fiber that is not.
    """
    x = _cross_fiber(frame, fiber)
    y = np.cross(fiber, x)
    xx, xy, yy = (np.einsum("ni,nij,nj->n", a, tensor, b) for a, b in ((x, x), (x, y), (y, y)))
    angle = 0.5 * np.arctan2(2 * xy, xx - yy)[:, None]
    return np.cos(angle) * x + np.sin(angle) * y


def rule_sheets(frame: np.ndarray, fiber: np.ndarray, angle: float = RULE_SHEET_ANGLE) -> np.ndarray:
    """(n, 3) unit sheetlet directions that are assumed, not measured: `angle` degrees out of the wall plane."""
    forward = np.where(np.sum(fiber * frame[:, 0], axis=-1, keepdims=True) < 0, -fiber, fiber)
    x = _cross_fiber(frame, forward)
    return np.cos(np.radians(angle)) * x + np.sin(np.radians(angle)) * np.cross(forward, x)


def sheet_directions(field: FiberField, rule_angle: float = RULE_SHEET_ANGLE) -> tuple[np.ndarray, np.ndarray]:
    """A sheetlet direction (nodes, 3) for any field, and (nodes,) True where it is measured and False where ruled."""
    frame = field.ventricle.frame
    sheet, measured = rule_sheets(frame, field.fiber, rule_angle), has_tensor(field)
    if field.tensor is not None:
        sheet[measured] = measured_sheets(frame[measured], field.fiber[measured], field.tensor[measured])
    return sheet, measured


def has_tensor(field: FiberField) -> np.ndarray:
    """(nodes,) True where the field holds a tensor that rests on the scan."""
    if field.tensor is None:
        return np.zeros(len(field.fiber), dtype=bool)
    known = np.isfinite(field.tensor).all(axis=(1, 2))
    return known if field.measured is None else known & field.measured.astype(bool)


def tensor_measures(
    frame: np.ndarray, fiber: np.ndarray, tensor: np.ndarray, *, exact_b: bool = True
) -> dict[str, np.ndarray]:
    """`md`, `fa` and `e2a`, each (n,). Nominal b-values scale every eigenvalue alike, which rules out `md` alone."""
    return {
        **({"md": mean_diffusivity(tensor)} if exact_b else {}),
        "fa": fractional_anisotropy(tensor),
        "e2a": sheet_angle(frame, fiber, measured_sheets(frame, fiber, tensor)),
    }


def point_measures(field: FiberField, *, exact_b: bool = True) -> dict[str, np.ndarray]:
    """The measures at the nodes: `ta` and `helix_slope`, and with a tensor `md`, `fa`, `e2a` and `sheet` (nodes, 3).

    Where the field is not measured, `md`, `fa` and `e2a` are NaN and `sheet` is the rule's.
    exact_b: the scan's; False leaves `md` out.
    """
    frame = field.ventricle.frame
    measures = {"ta": clinical_transverse_angle(frame, field.fiber), "helix_slope": local_helix_slope(field)}
    if field.tensor is not None:
        measures["sheet"], measured = sheet_directions(field)
        for name, values in tensor_measures(frame, field.fiber, field.tensor, exact_b=exact_b).items():
            measures[name] = np.where(measured, values, np.nan)
    return measures


def _cross_fiber(frame: np.ndarray, fiber: np.ndarray) -> np.ndarray:
    """(n, 3) the unit vector in the wall plane at right angles to the fiber; l where the fiber is radial."""
    x = np.cross(frame[:, 2], fiber)
    length = np.linalg.norm(x, axis=-1, keepdims=True)
    return np.where(length > 1e-9, x / np.maximum(length, 1e-9), frame[:, 1])
