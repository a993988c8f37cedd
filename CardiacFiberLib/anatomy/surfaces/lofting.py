"""Interpolating outlines on parallel slices into a smooth surface. Lengths are voxels of the surfaces' grid.

With d the signed distance to a slice's outline and R its mean radius, the surface is the zero set of (d + R)² - R².
The two terms are interpolated along the axis by Gaussian-process regression, each with a prior of its own. For a
spheroid the first is constant and the second a parabola, whereas d itself bends sharply towards the apex.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...meshes.grid import REACH, gradient_norm
from ..priors import SLICES, Roughness
from .rim import polar


def mean_radius(distance: np.ndarray) -> float:
    """Return the radius of the circle that has the area of an outline, from its signed distance (i, j)."""
    return float(np.sqrt(np.clip(0.5 - distance, 0, 1).sum() / np.pi))


def centre_of(distance: np.ndarray) -> np.ndarray:
    """Return the centroid (2,) of the area within an outline, from its signed distance (i, j)."""
    inside = np.clip(max(0.5, distance.min() + 1) - distance, 0, 1)
    return np.array([inside.sum(axis=1 - axis) @ np.arange(inside.shape[axis]) for axis in (0, 1)]) / inside.sum()


def regression_weights(heights: np.ndarray, count: int, prior: Roughness) -> np.ndarray:
    """Return the weights (count, slices) that interpolate values at `heights` to the heights 0, 1, ... count - 1."""
    known = _covariance(heights, heights, prior) + prior.noise_sd**2 * np.eye(len(heights))
    return np.linalg.solve(known, _covariance(np.arange(count), heights, prior).T).T


def loft(
    heights: np.ndarray,
    outlines: Sequence[np.ndarray],
    count: int,
    *,
    tip: float | None = None,
    usual_squares: np.ndarray | None = None,
) -> np.ndarray:
    """Return the signed distance (i, j, count) to a surface through outlines.

    outlines: signed distances (i, j), one for each of the rising `heights`.
    tip: the height at which the surface closes, if it does.
    usual_squares: (count,) for a surface without a tip, how R² is expected to change with height, up to a constant.
    """
    radii = np.array([mean_radius(outline) for outline in outlines])
    shapes = [(outline + radius) ** 2 for outline, radius in zip(outlines, radii, strict=True)]
    size = SLICES.size
    if tip is not None:
        shapes.insert(0, polar(shapes[0].shape, centre_of(outlines[0]))[0] ** 2)
        heights, radii = np.r_[tip, heights], np.r_[0, radii]
        # The slices and the tip fix the whole parabola, so nothing need be assumed of it.
        size = replace(size, slope_sd=1.0, bend_sd=0.05)
    usual = np.zeros(count) if usual_squares is None else usual_squares
    squares = usual + regression_weights(heights, count, size) @ (radii**2 - np.interp(heights, range(count), usual))
    weights = regression_weights(heights, count, SLICES.outline).astype(np.float32)
    field = np.stack(shapes, axis=-1, dtype=np.float32) @ weights.T
    field -= squares.astype(np.float32)
    field /= gradient_norm(field) + 1e-4
    if tip is not None:
        np.maximum(field, np.float32(tip - 1) - np.arange(count, dtype=np.float32), out=field)
    return np.clip(field, -REACH, REACH, out=field)


def split_centres(heights: np.ndarray, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the slices' centres (slices, 2) into the heart's own smooth line and the shifts between breath-holds.

    The shifts' size is unknown, so the line is averaged over several sizes, each weighted by its evidence.
    Returns the line (count, 2), and the shifts as `loft` interpolates them (count, 2).
    """
    middle = centres.mean(axis=0)
    offsets = centres - middle
    evidence, lines = [], []
    for shift_sd in SLICES.shift_sds:
        known = _covariance(heights, heights, SLICES.centre) + shift_sd**2 * np.eye(len(heights))
        evidence.append(-np.sum(offsets * np.linalg.solve(known, offsets)) / 2 - np.linalg.slogdet(known)[1])
        lines.append(regression_weights(heights, count, replace(SLICES.centre, noise_sd=shift_sd)) @ offsets)
    line = middle + np.average(lines, axis=0, weights=np.exp(evidence - np.max(evidence)))
    shifts = centres - np.column_stack([np.interp(heights, range(count), along) for along in line.T])
    return line, regression_weights(heights, count, SLICES.outline) @ shifts


def _covariance(wanted: np.ndarray, heights: np.ndarray, prior: Roughness) -> np.ndarray:
    first, second = wanted[:, None] - heights.mean(), heights - heights.mean()
    apart = np.sqrt(3) * np.abs(first - second) / prior.length
    parabola = 1e6 + prior.slope_sd**2 * first * second + (prior.bend_sd * first * second / 2) ** 2
    return parabola + prior.sd**2 * (1 + apart) * np.exp(-apart)
