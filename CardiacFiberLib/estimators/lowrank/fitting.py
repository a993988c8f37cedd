"""The weights of a model that best explain a measured field, under the atlas's prior."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...meshes.grid import unit
from ..wall_grid import cell_numbers
from .models.model import Model, Sampled
from .models.samples import WallSamples, quantile
from .priors import FIT

STEPS = 12
CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian distribution of a model's weights.

    weights: (3, size) its mean. covariance: (3 size, 3 size), of the flattened weights.
    """

    weights: np.ndarray
    covariance: np.ndarray

    @staticmethod
    def prior(model: Model) -> "Posterior":
        return Posterior(np.zeros((3, model.size)), np.eye(3 * model.size))


def directions(model: Model, weights: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return the unit fibers (n, 3), along c, l and r, at coordinates (n, 3)."""
    return np.concatenate([unit(model.at(part).components(weights)) for part in _chunks(coordinates)])


def angular_variance(model: Model, posterior: Posterior, coordinates: np.ndarray) -> np.ndarray:
    """Return the expected squared angle (n,) in rad² by which the weights' uncertainty turns each fiber."""
    variances, covariance = [], posterior.covariance.reshape(3, model.size, 3, model.size)
    for part in _chunks(coordinates):
        sampled = model.at(part)
        field, jacobian = sampled.components(posterior.weights), sampled.jacobian(posterior.weights)
        fiber, variance = unit(field), np.zeros(len(part))
        for i, j in zip(*np.triu_indices(3), strict=True):
            across = 1 - fiber[:, i] ** 2 if i == j else -2 * fiber[:, i] * fiber[:, j]
            variance += across * np.einsum("np,np->n", jacobian[i] @ covariance[i, :, j], jacobian[j])
        variances.append(np.maximum(variance, 0) / np.maximum(np.sum(field**2, axis=1), 1e-12))
    return np.concatenate(variances)


def fit_samples(model: Model, samples: WallSamples, unexplained: float = 0.0) -> Posterior:
    """Fit a model's weights to samples by robust Gauss-Newton steps. For POD this is the gappy fit.

    Each component y minimises Σ_i p_i (y_i - y(x_i; w))² + |w|², with the precisions p of `_precision`.

    unexplained: the variance in rad², per direction, that the model is known to miss in a new heart. The samples'
        own scatter about the fit is measured here, and takes its place where it is larger.
    """
    if not model.size:
        return Posterior.prior(model)
    samples = samples.binned(FIT.averaged_boxes)
    sampled = model.at(samples.coordinates)
    box = np.unique(cell_numbers(FIT.correlated_boxes, samples.coordinates), return_inverse=True)[1]
    weights = np.zeros((3, model.size))
    for _ in range(STEPS):
        field = sampled.components(weights)
        target = samples.facing(field).local
        precision = _precision(target - unit(field), samples.weights, box, unexplained)
        scaled = sampled.jacobian(weights) * np.sqrt(precision)[:, None]
        curvature = scaled.swapaxes(1, 2) @ scaled + np.eye(model.size)
        slope = np.einsum("cnp,nc->cp", scaled, np.sqrt(precision)[:, None] * (target - field)) - weights
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        weights = _descend(sampled, target, precision, weights, step)
        if np.sum(step * slope) < 0.05:
            break
    return Posterior(weights, linalg.block_diag(*np.linalg.inv(curvature)))


def _precision(residual: np.ndarray, volumes: np.ndarray, box: np.ndarray, unexplained: float) -> np.ndarray:
    """Compute each sample's precision (n,), in 1 / rad², from the residuals (n, 3).

    A sample's error has a part of its own and a part that its box shares. The m samples of a box therefore have the
    total weight 1 / (own variance / m + shared variance). Student-t weights then lower that of outliers.
    """
    members = np.bincount(box)[box]
    squared = np.sum(residual**2, axis=1)
    # The median of a squared error in two directions is 2 ln 2 times the variance in each.
    variance = quantile(squared, volumes, 0.5) / np.log(4) + 1e-8
    robust = (FIT.student_t_dof + 2) / (FIT.student_t_dof + squared / max(variance, unexplained))
    box_sums = np.column_stack([np.bincount(box, robust * part) for part in residual.T])
    box_means = (box_sums / np.bincount(box, robust)[:, None])[box]
    apart = np.sum((residual - box_means) ** 2, axis=1) * members / np.maximum(members - 1, 1)
    several = members > 1
    own = min(quantile(apart[several], volumes[several], 0.5) / np.log(4), variance) if several.any() else variance
    shared = max(variance - own, unexplained, 1e-6)
    box_volumes = np.bincount(box, volumes)
    # Boxes near the apex hold little wall, and those at a slice's edge little of the slice.
    size = np.minimum(box_volumes / np.median(box_volumes), 1)[box]
    return robust * size * volumes / box_volumes[box] / (own / members + shared)


def _descend(
    sampled: Sampled, target: np.ndarray, precision: np.ndarray, weights: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Take each component's step, halved until it lowers that component's cost."""

    def cost(trial: np.ndarray) -> np.ndarray:
        return precision @ (target - sampled.components(trial)) ** 2 + np.sum(trial**2, axis=1)

    before, length = cost(weights), np.ones((3, 1))
    for _ in range(10):
        worse = cost(weights + length * step) > before + 1e-9
        if not worse.any():
            break
        length[worse] /= 2
    return weights + length * step


def _chunks(coordinates: np.ndarray) -> list[np.ndarray]:
    return np.split(coordinates, range(CHUNK, len(coordinates), CHUNK))
