"""Approximate solutions of normal equations that are too large to factorise."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(
    apply: Operator, right: np.ndarray, precondition: Operator | None = None, rtol: float = 1e-4, **stop: float
) -> np.ndarray:
    """Solve `apply(x) = right`. Both operators keep the shape of `right`. `stop` is SciPy's `maxiter` or `atol`."""

    def operator(function: Operator) -> LinearOperator:
        shape = (right.size, right.size)
        return LinearOperator(shape, lambda x: function(x.reshape(right.shape)).ravel(), dtype=right.dtype)

    solution, _ = cg(operator(apply), right.ravel(), rtol=rtol, M=precondition and operator(precondition), **stop)
    return solution.reshape(right.shape)
