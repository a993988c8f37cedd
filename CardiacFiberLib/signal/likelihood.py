"""How far a pixel may stray from its prediction: its variance, and robust weights."""

import numpy as np

from .constants import APPEARANCE

_DEGREES_OF_FREEDOM = APPEARANCE.degrees_of_freedom


def robust_deviation(values: np.ndarray) -> float:
    """Estimate the standard deviation about zero from the median absolute value."""
    return 1.4826 * float(np.median(np.abs(values)))


def student_weights(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Compute the least-squares weights of a Student-t likelihood."""
    return (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM * variance + residual * residual)


def student_loss(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Compute twice the negative logarithm of that likelihood, up to a constant."""
    return (_DEGREES_OF_FREEDOM + 1) * np.log1p(residual * residual / (_DEGREES_OF_FREEDOM * variance))


def fit_variance(residual: np.ndarray, sources: np.ndarray, floor: float) -> np.ndarray:
    """Fit non-negative coefficients (sources,) such that `floor + coefficients @ sources` is the variance.

    `sources` (sources, n) are non-negative.
    """
    sources = sources.astype(float)
    scale = np.maximum(sources.mean(axis=1), 1e-30)
    squares = residual.astype(float) ** 2
    coefficients = robust_deviation(residual) ** 2 / len(sources) / scale
    for _ in range(25):
        variance = floor + coefficients @ sources
        # The multiplicative step keeps the coefficients positive; the cap keeps outliers from setting them.
        wanted = sources @ (np.minimum(squares, 9 * variance) / variance**2)
        coefficients *= wanted / np.maximum(sources @ (1 / variance), 1e-30)
    return coefficients
