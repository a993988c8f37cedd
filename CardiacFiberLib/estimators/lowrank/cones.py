"""The 95 % cones of an atlas fit: the weights' uncertainty, plus the atlas's error on held-out hearts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ...field.angles import angle_between
from ..wall_grid import grid_hats
from .fitting import Posterior, angular_variance, directions, fit_samples
from .models.model import Model
from .models.samples import WallSamples, quantile
from .priors import FIT

RESIDUAL_KNOTS = {0: 5, 2: 5}
CHECKED_SAMPLES = 4000
WALL_SIZE = np.array([10, 170, 90])
"""Roughly the mm that each coordinate runs over, to tell which samples are neighbours."""
CONE = -np.log(0.05)
"""The squared 95 % radius of an error in two directions, over its mean square."""


@dataclass(frozen=True, eq=False)
class HeldOutError:
    """An atlas's errors on its own hearts, each fitted by an atlas built without it. Angles are degrees.

    residual: (5, 5) the 95th percentile of the error, at knots of depth and of the longitudinal coordinate.
    errors: (hearts,) each heart's median error.
    mean_errors: (hearts,) the same for the atlas's mean, before any fit.
    misfit: the hearts' mean `misfit`.
    spread: at least 1; how much wider than the prior's the cones must be to hold these hearts with no fit.
    noise: the share of the error's variance that is the hearts' own noise from sample to sample, and not the atlas's.
    """

    residual: np.ndarray
    errors: np.ndarray
    mean_errors: np.ndarray
    misfit: float
    spread: float
    noise: float

    @property
    def unexplained(self) -> float:
        """The variance in rad², per direction, of the smooth part of what the atlas misses."""
        return float(np.radians(self.misfit) ** 2 / np.log(4))

    def cones(self, model: Model, posterior: Posterior, coordinates: np.ndarray, misfit: float = 0.0) -> np.ndarray:
        """Return the half-angles (n,) in degrees of the 95 % cones at coordinates (n, 3).

        cone² = (held-out residual)² + (cone of the weights' posterior)². Both parts widen for a heart unlike the
        atlas's: the first with the fit's `misfit`, and the second with the size of the fitted weights.
        """
        determined = posterior.weights.size - np.trace(posterior.covariance)
        inflation = (np.sum(posterior.weights**2) + 3) / (determined + 3)
        weights_part = max(self.spread**2, inflation) * _weights_cone_squared(model, posterior, coordinates)
        widening = max(1, misfit / max(self.misfit, 0.1))
        residual = _residual_at(self.residual, coordinates) * np.sqrt(1 - self.noise) * widening
        residual = np.maximum(residual, misfit * np.sqrt(CONE / np.log(2)))
        return np.minimum(np.sqrt(residual**2 + weights_part), 90)


def misfit(model: Model, weights: np.ndarray, samples: WallSamples) -> float:
    """Return the median angle in degrees between a fit and its samples, both averaged over boxes against noise."""
    fitted = WallSamples(samples.coordinates, directions(model, weights, samples.coordinates), samples.weights)
    measured = samples.binned(FIT.misfit_boxes)
    return quantile(angle_between(measured.local, fitted.binned(FIT.misfit_boxes).local), measured.weights, 0.5)


def measure_held_out_error(trials: Sequence[tuple[Model, WallSamples]]) -> HeldOutError:
    """Measure the errors from each heart's samples, paired with a model that has not seen that heart."""
    checked, misfits, mean_squares, after, before, prior_cones = [], [], [], [], [], []
    for model, samples in trials:
        weights, prior = fit_samples(model, samples).weights, Posterior.prior(model)
        misfits.append(misfit(model, weights, samples))
        mean_squares.append(_residual_mean_squares(model, weights, samples))
        few = samples.thinned(CHECKED_SAMPLES)
        checked.append(few)
        after.append(angle_between(few.local, directions(model, weights, few.coordinates)))
        before.append(angle_between(few.local, directions(model, prior.weights, few.coordinates)))
        prior_cones.append(_weights_cone_squared(model, prior, few.coordinates))

    def medians(errors: list[np.ndarray]) -> np.ndarray:
        return np.array([quantile(error, few.weights, 0.5) for error, few in zip(errors, checked, strict=True)])

    coordinates = np.concatenate([few.coordinates for few in checked])
    volumes = np.concatenate([few.weights / few.weights.sum() for few in checked])
    # A little of the whole wall in every knot's weights stands in where a knot has no samples.
    nearness = grid_hats(RESIDUAL_KNOTS, coordinates.T).toarray().T + 1e-3
    residual = np.array([quantile(np.concatenate(after), volumes * near, 0.95) for near in nearness])
    residual = residual.reshape(tuple(RESIDUAL_KNOTS.values()))
    missing = np.concatenate(before) ** 2 - _residual_at(residual, coordinates) ** 2
    # With two hearts, each trial's model has one heart and no variance: the residual is then the whole error.
    needed = quantile(missing / np.maximum(np.concatenate(prior_cones), 1e-9), volumes, 0.95) if len(trials) > 2 else 1
    total, continuous = np.sum(mean_squares, axis=0)
    noise = float(np.clip(1 - continuous / max(total, 1e-12), 0, FIT.most_noise))
    spread = float(np.sqrt(max(needed, 1)))
    return HeldOutError(residual, medians(after), medians(before), float(np.mean(misfits)), spread, noise)


def _residual_mean_squares(model: Model, weights: np.ndarray, samples: WallSamples) -> tuple[float, float]:
    """Return the mean square of a fit's residual, and the part of it that is continuous in space.

    That part is the residual's covariance between neighbours, extrapolated to no distance from one and two spacings.
    """
    fitted = directions(model, weights, samples.coordinates)
    residual = samples.facing(fitted).local - fitted
    places, some = samples.coordinates * WALL_SIZE, slice(None, None, len(samples) // CHECKED_SAMPLES + 1)
    neighbours = KDTree(places).query(places[some], [1, 2, 12])[1]
    own, near, far = np.einsum("ni,nki->k", residual[some], residual[neighbours]) / len(neighbours)
    return own, min(max(near, 2 * near - far), own)


def _weights_cone_squared(model: Model, posterior: Posterior, coordinates: np.ndarray) -> np.ndarray:
    return CONE * np.degrees(1) ** 2 * angular_variance(model, posterior, coordinates)


def _residual_at(residual: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return grid_hats(RESIDUAL_KNOTS, coordinates.T) @ residual.ravel()
