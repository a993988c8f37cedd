"""The covariance of the heart's motion from beat to beat, learnt from all images at once.

One image tells its shift within the slice well and its shift through the slice badly. Breathing has one main direction,
so once that is known the first gives the second.

Image n has the log-likelihood `information[n]`·m - m·`precision[n]`·m/2 of a motion m (d,) from its slice's mean.
"""

import numpy as np
from scipy import linalg, optimize

from .constants import IMAGES


def learn_covariance(precision: np.ndarray, information: np.ndarray, start: np.ndarray, floor: float) -> np.ndarray:
    """Find the (d, d) covariance in mm² that makes the images most probable, at least `floor`² in every direction."""
    identity = np.eye(len(start))
    least = floor**2 * identity
    # The turn and the squeeze are taken as independent of the shift. A squeeze that followed the breathing would look
    # just like motion through a tapering wall.
    lower = np.nonzero(linalg.block_diag(np.tri(3), identity[3:, 3:]))
    values, vectors = np.linalg.eigh((start + 4 * least)[:3, :3])
    # In units of the start the entries are about 1, as the optimiser's first steps assume.
    unit = linalg.block_diag(vectors[:, ::-1] * np.sqrt(values[::-1]), np.sqrt((identity * start + 4 * least)[3:, 3:]))

    def root_of(entries: np.ndarray) -> np.ndarray:
        triangle = np.zeros_like(identity)
        triangle[lower] = entries
        return unit @ triangle

    def cost(entries: np.ndarray) -> tuple[float, np.ndarray]:
        root = root_of(entries)
        covariance = root @ root.T + least
        spread = identity + precision @ covariance
        inverse = np.linalg.inv(spread)
        surprise = np.einsum("nij,nj->ni", inverse, information)
        value = np.linalg.slogdet(spread)[1].sum() - np.sum((surprise @ covariance) * information)
        slope = (inverse @ precision).sum(axis=0) - surprise.T @ surprise
        return value / len(information), 2 * (unit.T @ slope @ root)[lower] / len(information)

    options = {"maxiter": 40, "ftol": 1e-7, "gtol": 1e-4}
    root = root_of(optimize.minimize(cost, identity[lower], jac=True, method="L-BFGS-B", options=options).x)
    return root @ root.T + least


def strays(precision: np.ndarray, information: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Mark the images (images,) whose own evidence puts them where this covariance all but rules out."""
    weak = precision + 1e-3 * np.eye(len(covariance)) / np.trace(covariance)
    alone = np.linalg.solve(weak, information[..., None])
    surprise = np.linalg.solve(covariance + np.linalg.inv(weak), alone)
    distance = np.sum(alone * surprise, axis=(1, 2))
    return distance > IMAGES.stray_distance * max(np.median(distance) / len(covariance), 1)
