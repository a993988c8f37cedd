"""The part of a slice's brightness that flat tissues do not explain, as a spline image that moves with the heart.

Texture, shading, papillary muscle and neighbouring organs all end up here, with about one unknown for each pixel. The
images of a slice differ in their gradient directions, and the texture does not, so it cannot take up their contrast.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from .constants import APPEARANCE
from .pixels import runs_of
from .solving import conjugate_gradients
from .wall import WallLookup

_SQUARED_WEIGHTS = 0.55**2
"""The mean sum of the squares of a point's nine spline weights."""


@dataclass(frozen=True, eq=False)
class TextureGrid:
    """The knots of a quadratic B-spline for each slice group: `size` x `size` of them, `pitch` mm apart.

    axes: (groups, 2, 3) the directions of the grid in the anatomy. origins: (groups, 2) its corner along them, in mm.
    """

    axes: np.ndarray
    origins: np.ndarray
    pitch: float
    size: int

    @classmethod
    def around(cls, wall: WallLookup, axes: np.ndarray, pixel: float) -> "TextureGrid":
        """Cover the wall and its margin, for pixels of `pixel` mm."""
        pitch = max(APPEARANCE.knot_pitch_pixels * pixel, APPEARANCE.finest_knot_pitch_mm * wall.scale)
        along = axes @ wall.points[:: len(wall.points) // 2000 + 1].T
        margin = APPEARANCE.grid_margin_mm * wall.scale + 2 * pitch
        size = int(np.ceil((np.ptp(along, axis=2).max() + 2 * margin) / pitch))
        # Centred knots do not depend on the directions in which the images are stored.
        return cls(axes, (along.min(axis=2) + along.max(axis=2) - (size - 1) * pitch) / 2, pitch, size)

    def __len__(self) -> int:
        return len(self.axes) * self.size**2

    def basis(self, points: np.ndarray, groups: np.ndarray) -> "TextureBasis":
        """Evaluate the splines at anatomy points (n, 3), which are ordered by their slice `groups` (n,)."""
        runs = runs_of(groups)
        place = np.concatenate([points[run] @ self.axes[k].T - self.origins[k] for k, run in runs.items()])
        place = np.clip(place / self.pitch, 0.51, self.size - 1.51).astype(np.float32)
        nearest = np.rint(place)
        first = (groups * self.size + nearest[:, 0].astype(int) - 1) * self.size + nearest[:, 1].astype(int) - 1
        steps = (np.arange(3)[:, None] * self.size + np.arange(3)).ravel()
        return TextureBasis(self, runs, first.astype(np.int32)[:, None] + steps.astype(np.int32), (place - nearest).T)


@dataclass(frozen=True, eq=False)
class TextureBasis:
    """knots: (n, 9) those that reach each of n points. offsets: (2, n) from the middle one, in pitches."""

    grid: TextureGrid
    runs: dict[int, slice]
    knots: np.ndarray
    offsets: np.ndarray

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(n, knots) from the knots' coefficients to the points."""
        first, second = _weights(self.offsets)
        values = (first[:, None] * second).reshape(9, -1).T.ravel()
        starts = np.arange(0, values.size + 1, 9, dtype=np.int32)
        return sparse.csr_array((values, self.knots.ravel(), starts), shape=(len(self.knots), len(self.grid)))

    def gradient(self, coefficients: np.ndarray) -> np.ndarray:
        """Differentiate the spline with `coefficients` (knots,) by the points' positions. Returns (n, 3) per mm."""
        near = coefficients.take(self.knots.T).reshape(3, 3, -1)
        weights = _weights(self.offsets)
        slopes = np.stack([self.offsets - 0.5, -2 * self.offsets, self.offsets + 0.5], axis=1)
        by_first = np.einsum("in,in->n", slopes[0], np.einsum("ijn,jn->in", near, weights[1]))
        by_second = np.einsum("in,in->n", weights[0], np.einsum("ijn,jn->in", near, slopes[1]))
        flat, axes = np.column_stack([by_first, by_second]), (self.grid.axes / self.grid.pitch).astype(np.float32)
        return np.concatenate([flat[run] @ axes[group] for group, run in self.runs.items()])

    def regress(
        self, factors: np.ndarray, residual: np.ndarray, weights: np.ndarray, start: np.ndarray, prior_sd: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve k splines whose values, times `factors` (k, n), add up to a prediction.

        Minimises Σ weights·(residual - change of the prediction)² + Σ (coefficient / prior_sd)² from the coefficients
        `start` (k, knots), with `prior_sd` (k,). A few conjugate gradient steps suffice, since the lumped mass matrix
        preconditions all but the finest detail, which the pixels hardly determine. Returns the coefficients, and
        the prior SDs that they make most probable.
        """
        matrix, transposed = self.matrix, self.matrix.T
        prior = (prior_sd[:, None] ** -2).astype(np.float32)

        def spread(values: np.ndarray) -> np.ndarray:
            return np.array([transposed @ (factor * values) for factor in factors])

        mass = np.array([transposed @ (weights * factor**2) for factor in factors]) + prior

        def apply(step: np.ndarray) -> np.ndarray:
            change = sum(factor * (matrix @ row) for factor, row in zip(factors, step, strict=True))
            return spread(weights * change) + prior * step

        gradient = spread(weights * residual) - prior * start
        step = conjugate_gradients(apply, gradient, lambda x: x / mass, maxiter=APPEARANCE.texture_steps)
        coefficients = start + step
        return coefficients, np.array(
            [_most_probable_sd(*each) for each in zip(coefficients, mass - prior, prior_sd, strict=True)]
        )


def _most_probable_sd(coefficients: np.ndarray, mass: np.ndarray, prior_sd: float) -> float:
    """Maximise the evidence for the prior SD of a spline's coefficients, as if each had been fitted alone."""
    seen = mass > 0.1 * np.max(mass, where=mass > 0, initial=0)
    if not seen.any():
        return prior_sd
    noise = 1 / (_SQUARED_WEIGHTS * mass[seen])
    unshrunk = coefficients[seen] * (1 + noise / prior_sd**2)
    candidates = np.clip(prior_sd * np.logspace(-1.5, 1, 51), np.sqrt(np.median(noise)) / 10, None)
    expected = candidates[:, None] ** 2 + noise
    costs = np.sum(np.log(expected) + unshrunk**2 / expected, axis=1)
    return float(candidates @ special.softmax(-costs / 20))


def _weights(offsets: np.ndarray) -> np.ndarray:
    """Evaluate the quadratic B-splines of the three nearest knots along each axis. Returns (2, 3, n)."""
    return np.stack([(0.5 - offsets) ** 2 / 2, 0.75 - offsets**2, (0.5 + offsets) ** 2 / 2], axis=1)
