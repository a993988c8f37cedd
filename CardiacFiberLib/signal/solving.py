"""Approximate solutions of normal equations that are too large to factorise."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(apply: Operator, right: np.ndarray, precondition: Operator, steps: int) -> np.ndarray:
    """Solve `apply(x) = right` in at most `steps` steps. Both operators keep the shape of `right`."""

    def operator(function: Operator) -> LinearOperator:
        shape = (right.size, right.size)
        return LinearOperator(shape, lambda x: function(x.reshape(right.shape)).ravel(), dtype=right.dtype)

    solution, _ = cg(operator(apply), right.ravel(), rtol=1e-4, maxiter=steps, M=operator(precondition))
    return solution.reshape(right.shape)
