"""The covariance of the heart's displacements, learnt from all images at once.

One image tells its in-plane shift well and its through-plane shift badly. Breathing has one main direction, so
once that is known the first gives the second.
"""

import numpy as np
from scipy import optimize

_LOWER = np.tril_indices(3)


def learn_covariance(precision: np.ndarray, pull: np.ndarray, start: np.ndarray, floor: float) -> np.ndarray:
    """The (3, 3) covariance in mm² that makes the images most probable, at least `floor`² in every direction.

    Image n has the log-likelihood `pull[n]`·s - s·`precision[n]`·s/2 of a shift s from the images' mean.
    """
    least = floor**2 * np.eye(3)
    first = np.linalg.cholesky(start + 4 * least)
    # In units of the start the entries are about 1, as the optimiser's first steps assume.
    unit = np.linalg.norm(first, axis=0)[_LOWER[1]]

    def cost(entries: np.ndarray) -> tuple[float, np.ndarray]:
        root = np.zeros((3, 3))
        root[_LOWER] = entries * unit
        covariance = root @ root.T + least
        spread = np.eye(3) + precision @ covariance
        inverse = np.linalg.inv(spread)
        surprise = np.einsum("nij,nj->ni", inverse, pull)
        value = np.linalg.slogdet(spread)[1].sum() - np.sum((surprise @ covariance) * pull)
        slope = (inverse @ precision).sum(axis=0) - surprise.T @ surprise
        return value / len(pull), 2 * unit * (slope @ root)[_LOWER] / len(pull)

    root = np.zeros((3, 3))
    options = {"maxiter": 40, "ftol": 1e-7, "gtol": 1e-4}
    root[_LOWER] = optimize.minimize(cost, first[_LOWER] / unit, jac=True, method="L-BFGS-B", options=options).x * unit
    return root @ root.T + least


def strays(precision: np.ndarray, pull: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(images,) bool: those whose own evidence puts them where this covariance all but rules out."""
    weak = precision + 1e-3 * np.eye(3) / np.trace(covariance)
    alone = np.linalg.solve(weak, pull[..., None])
    surprise = np.linalg.solve(covariance + np.linalg.inv(weak), alone)
    distance = np.sum(alone * surprise, axis=(1, 2))
    return distance > 25 * max(np.median(distance) / 2.4, 1)
