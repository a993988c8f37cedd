"""Approximate solutions of normal equations that are too large to factorise."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray], right: np.ndarray, diagonal: np.ndarray, steps: int
) -> np.ndarray:
    """Solve `apply(x) = right` in at most `steps` steps, with the preconditioner `diagonal`. All have one shape."""

    def operator(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        shape = (right.size, right.size)
        return LinearOperator(shape, lambda x: function(x.reshape(right.shape)).ravel(), dtype=right.dtype)

    solution, _ = cg(operator(apply), right.ravel(), rtol=1e-4, maxiter=steps, M=operator(lambda x: x / diagonal))
    return solution.reshape(right.shape)
