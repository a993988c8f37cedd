"""Steps 6 and 7: fitting every pair of patch levels, each starting from the fits of coarser ones.

The minimiser is sequential quadratic programming within bounds, along the directions that equation 20 leaves free.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ...progress import Progress
from ..mlfe.patches import aicc
from .likelihood import CONSTANTS, Attenuations, Likelihood
from .operators import CHOICES, Lifting

MIN_THRESHOLD = np.radians(CHOICES.max_angle_error) ** -2

_MAX_STEPS = 200


@dataclass(frozen=True, eq=False)
class Fit:
    """The fit at one pair of levels: Θ and Φ in radians, (β, λ1, λ2, σ), the AICc, and the count of free directions."""

    helix: np.ndarray
    transverse: np.ndarray
    constants: np.ndarray
    aicc: float
    free: int


class Search:
    """Minimises the likelihood of one scan (Step 5) at any pair of patch levels.

    operators: A Z of each level from 1. phi_max: in radians.
    """

    def __init__(self, data: Attenuations, lifting: Lifting, operators: list[np.ndarray], phi_max: float) -> None:
        self._data, self._lifting, self._operators, self._phi_max = data, lifting, operators, phi_max
        self._coarsest = self._solve(1, 1, self._first_guess(), None)

    def threshold(self, level: int) -> float:
        """Find the threshold of section 2.5: the Hessian's least eigenvalue at `level`, at the coarser level's fit."""
        fit = self._coarsest
        for finer in range(2, level):
            fit = self._solve(finer, finer, self._start(finer, finer, fit, fit), None)
        hessian = self._likelihood(level, level).hessian(self._start(level, level, fit, fit))
        eigenvalues, vectors = np.linalg.eigh(hessian)
        return max(float(eigenvalues[~_of_constants(vectors)][0]), MIN_THRESHOLD)

    def fit_all(self, last: tuple[int, int], threshold: float, progress: Progress) -> dict[tuple[int, int], Fit]:
        """Fit every pair of levels (k_h, k_t) up to `last` (Step 7)."""
        fits = {(1, 1): self._coarsest}
        pairs = list(product(range(1, last[0] + 1), range(1, last[1] + 1)))[1:]
        work = np.cumsum([0] + [helix**2 + transverse**2 + 20 for helix, transverse in pairs])
        for done, (helix, transverse) in zip(work, pairs, strict=False):
            progress("Searching the patch levels", done / work[-1])
            # On the map's edge only one neighbour exists, and it gives both angles.
            coarser_helix = fits[(helix - 1, transverse) if helix > 1 else (1, transverse - 1)]
            coarser_transverse = fits[(helix, transverse - 1) if transverse > 1 else (helix - 1, 1)]
            start = self._start(helix, transverse, coarser_helix, coarser_transverse)
            fits[helix, transverse] = self._solve(helix, transverse, start, threshold)
        return fits

    def _likelihood(self, helix: int, transverse: int) -> Likelihood:
        return Likelihood(self._data, self._operators[helix - 1], self._operators[transverse - 1])

    def _start(self, helix: int, transverse: int, first: Fit, second: Fit) -> np.ndarray:
        """Make a starting α as in appendix A: Θ from the first fit, Φ from the second, and the constants from both."""
        return np.r_[
            self._lifting.refine(first.helix, helix) if helix > 1 else first.helix,
            self._lifting.refine(second.transverse, transverse) if transverse > 1 else second.transverse,
            (first.constants + second.constants) / 2,
        ]

    def _first_guess(self) -> np.ndarray:
        """Choose the first α from a grid of helix angles on both surfaces, so as not to presume the helix's sign."""
        data, likelihood = self._data, self._likelihood(1, 1)
        diffusivity = max(-np.log(data.values.mean()) / data.weighting[:3].sum(axis=0).mean(), 1e-3)
        constants = [0, 0, 0, 1.3 * diffusivity, 0.85 * diffusivity, max(data.values.std(), 1e-3)]
        guesses = [np.r_[angles, constants] for angles in product(np.radians(CHOICES.start_angles), repeat=2)]
        return min(guesses, key=lambda alpha: likelihood.evaluate(alpha)[0])

    def _solve(self, helix: int, transverse: int, start: np.ndarray, threshold: float | None) -> Fit:
        """Fit one pair of levels, holding fixed the Hessian's eigenvectors whose eigenvalue is below `threshold`."""
        likelihood = self._likelihood(helix, transverse)
        bounds = likelihood.bounds(self._phi_max)
        alpha = np.clip(start, *bounds)
        # Without a threshold the start may be far off, so a second run follows with a fresh Hessian (section 2.6).
        for _ in range(2 if threshold is None else 1):
            eigenvalues, vectors = np.linalg.eigh(likelihood.hessian(alpha))
            free = _of_constants(vectors) | (eigenvalues >= (-np.inf if threshold is None else threshold))
            curvatures = np.maximum(np.abs(eigenvalues[free]), MIN_THRESHOLD)
            alpha, value = minimise(likelihood.evaluate, alpha, vectors[:, free], curvatures, bounds)
        theta, phi, constants = likelihood.split(alpha)
        return Fit(theta, phi, constants, aicc(2 * value, len(alpha), len(self._data.values)), int(free.sum()))


def _of_constants(vectors: np.ndarray) -> np.ndarray:
    """Mark the eigenvectors (columns) that lie mostly along β, λ or σ. Section 2.5 never holds them fixed."""
    return np.abs(vectors).argmax(axis=0) >= len(vectors) - CONSTANTS


def minimise(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    directions: np.ndarray,
    curvatures: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, float]:
    """Minimise a function over the points `start + directions @ y`. Returns the best point (n,) and its value.

    evaluate: gives the value and the gradient.
    start: (n,) within the bounds.
    directions, curvatures: (n, m) eigenvectors of the Hessian at `start`, and (m,) positive eigenvalues. The first
        step is thus Newton's, and BFGS updates follow the Hessian from there.
    """
    lower, upper = bounds
    basis = directions / np.sqrt(curvatures)
    hessian = np.eye(len(curvatures))
    point = start
    value, gradient = evaluate(point)
    for _ in range(_MAX_STEPS):
        slope = gradient @ basis
        step = _bounded_step(hessian, slope, basis, lower - point, upper - point)
        if -slope @ step < CHOICES.tolerance:
            break
        for _ in range(25):
            trial = np.clip(point + basis @ step, lower, upper)
            new_value, new_gradient = evaluate(trial)
            if new_value <= value + 1e-4 * slope @ step:
                break
            step = 0.4 * step
        else:
            break
        change, expected = (new_gradient - gradient) @ basis, hessian @ step
        # Powell's damping keeps the matrix positive definite where J is not convex.
        if change @ step < 0.2 * expected @ step:
            change += (1 - 0.8 * expected @ step / ((expected - change) @ step)) * (expected - change)
        hessian += np.outer(change, change) / (change @ step) - np.outer(expected, expected) / (expected @ step)
        gain, point, value, gradient = value - new_value, trial, new_value, new_gradient
        if gain < CHOICES.tolerance / 10:
            break
    return point, value


def _bounded_step(
    hessian: np.ndarray, slope: np.ndarray, basis: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Find the y that minimises ½ yᵀ hessian y + slope·y, subject to lower ≤ basis @ y ≤ upper.

    After a change of variables that is the nearest point of a polyhedron, whose dual is a non-negative least
    squares problem (Lawson and Hanson's LDP). Only the bounds that a step has crossed enter it.
    """
    factor = cholesky(hessian + 1e-10 * np.trace(hessian) / len(slope) * np.eye(len(slope)), check_finite=False)
    newton = step = -solve_triangular(factor, solve_triangular(factor, slope, trans="T"))
    rows, limits = np.vstack([basis, -basis]), np.r_[lower, -upper]
    active = np.zeros(len(limits), dtype=bool)
    while np.any(crossed := ~active & (rows @ step < limits - 1e-9)):
        active |= crossed
        normals = solve_triangular(factor, rows[active].T, trans="T")
        lengths = np.linalg.norm(normals, axis=0)
        gaps = (limits[active] - rows[active] @ newton) / lengths
        system, target = np.vstack([normals / lengths, gaps / gaps.max()]), np.r_[np.zeros(len(slope)), 1]
        residual = system @ nnls(system, target, maxiter=50 * len(target))[0] - target
        step = newton - solve_triangular(factor, residual[:-1]) * gaps.max() / min(residual[-1], -1e-12)
    return step
