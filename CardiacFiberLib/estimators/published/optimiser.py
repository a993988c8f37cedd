"""Sequential quadratic programming within bounds, along the directions that equation 20 leaves free."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from .constants import CHOICES

_MOST_STEPS = 200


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
    for _ in range(_MOST_STEPS):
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
