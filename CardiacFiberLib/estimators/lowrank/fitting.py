"""The weights of a model that best explain a measured field under the atlas's prior, and the fit's 95 % cones.

A cone adds the atlas's error on held-out hearts to the weights' uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from ...field.angles import angle_between
from ...meshes.grid import unit
from ..wall_grid import cell_numbers, grid_hats
from .models import Model, Sampled
from .training import TrainingHeart, WallSamples, cone_shares, quantile

STEPS = 12
CHUNK = 8192

RESIDUAL_KNOTS = {0: 5, 2: 5}
CHECKED_SAMPLES = 4000
WALL_SIZE = np.array([10, 170, 90])
"""Roughly the mm that each coordinate runs over, to tell which samples are neighbours."""
CONE = -np.log(0.05)
"""The squared 95 % radius of an error in two directions, over its mean square."""


@dataclass(frozen=True)
class FitPriors:
    """The error model of a fit to a measured field, set by judgement.

    Boxes are counted along the depth, the circumferential and the longitudinal coordinate.
    """

    averaged_boxes: tuple[int, int, int] = (10, 36, 16)  # a dense field is averaged over these; as fine as PGD's knots
    correlated_boxes: tuple[int, int, int] = (3, 12, 6)  # about 15 mm wide; the model's error is shared within one
    misfit_boxes: tuple[int, int, int] = (5, 18, 8)  # the misfit compares means over these, to average noise away
    student_t_dof: float = 4.0  # degrees of freedom of the errors; the usual choice for robust regression
    max_noise: float = 0.95  # the largest share of the held-out error's variance that counts as the hearts' noise


FIT = FitPriors()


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

    Each component y minimises Σ_i p_i (y_i - y(x_i; w))² + |w|², with the precisions p of `_box_precision`.

    unexplained: the variance in rad², per direction, that the model is known to miss in a new heart. The samples'
        own scatter about the fit is measured here, and takes its place where it is larger.
    """
    if not model.size:
        return Posterior.prior(model)
    samples = samples.binned(FIT.averaged_boxes)
    sampled = model.at(samples.coordinates)
    box = np.unique(cell_numbers(FIT.correlated_boxes, samples.coordinates), return_inverse=True)[1]
    box_volumes, members = np.bincount(box, samples.weights), np.bincount(box)[box]
    # Boxes near the apex hold little wall, and those at a slice's edge little of the slice.
    shares = np.minimum(box_volumes / np.median(box_volumes), 1)[box] * samples.weights / box_volumes[box]
    weights = np.zeros((3, model.size))
    field = sampled.components(weights)
    for _ in range(STEPS):
        target = samples.facing(field).local
        precision = shares * _box_precision(target - unit(field), samples.weights, box, members, unexplained)
        scaled = sampled.jacobian(weights)
        scaled *= np.sqrt(precision)[:, None]
        curvature = scaled.swapaxes(1, 2) @ scaled + np.eye(model.size)
        slope = ((np.sqrt(precision) * (target - field).T)[:, None] @ scaled)[:, 0] - weights
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        weights, field = _descend(sampled, target, precision, weights, field, step)
        if np.sum(step * slope) < 0.05:
            break
    return Posterior(weights, linalg.block_diag(*np.linalg.inv(curvature)))


def _box_precision(
    residual: np.ndarray, volumes: np.ndarray, box: np.ndarray, members: np.ndarray, unexplained: float
) -> np.ndarray:
    """Compute the precision (n,) of each sample's box, in 1 / rad², from the residuals (n, 3).

    A sample's error has a part of its own and a part that its box shares. The m `members` of a box therefore have the
    total weight 1 / (own variance / m + shared variance). Student-t weights then lower that of outliers.
    """
    squared = np.einsum("ni,ni->n", residual, residual)
    # The median of a squared error in two directions is 2 ln 2 times the variance in each.
    variance = quantile(squared, volumes, 0.5) / np.log(4) + 1e-8
    robust = (FIT.student_t_dof + 2) / (FIT.student_t_dof + squared / max(variance, unexplained))
    box_sums = np.column_stack([np.bincount(box, robust * part) for part in residual.T])
    box_means = (box_sums / np.bincount(box, robust)[:, None])[box]
    apart = np.sum((residual - box_means) ** 2, axis=1) * members / np.maximum(members - 1, 1)
    several = members > 1
    own = min(quantile(apart[several], volumes[several], 0.5) / np.log(4), variance) if several.any() else variance
    shared = max(variance - own, unexplained, 1e-6)
    return robust / (own / members + shared)


def _descend(
    sampled: Sampled,
    target: np.ndarray,
    precision: np.ndarray,
    weights: np.ndarray,
    field: np.ndarray,
    step: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Take each component's step, halved until it lowers that component's cost. Returns the weights and their field."""

    def cost(weights: np.ndarray, field: np.ndarray) -> np.ndarray:
        return precision @ (target - field) ** 2 + np.sum(weights**2, axis=1)

    before, length = cost(weights, field), np.ones((3, 1))
    for _ in range(11):
        trial = weights + length * step
        field = sampled.components(trial)
        worse = cost(trial, field) > before + 1e-9
        if not worse.any():
            break
        length[worse] /= 2
    return trial, field


def _chunks(coordinates: np.ndarray) -> list[np.ndarray]:
    return np.split(coordinates, range(CHUNK, len(coordinates), CHUNK))


@dataclass(frozen=True, eq=False)
class HeldOutError:
    """An atlas's errors on its own hearts, each fitted by an atlas built without it. Angles are degrees.

    residual: (5, 5) the 95th percentile of the error, at knots of depth and of the longitudinal coordinate.
    errors: (hearts,) each heart's median error.
    mean_errors: (hearts,) the same for the atlas's mean, before any fit.
    misfit: the hearts' mean `misfit`.
    spread: at least 1; how much wider than the prior's the cones must be to hold these hearts with no fit.
    noise: the share of the error's variance that is the hearts' own noise from sample to sample, and not the atlas's.
    measurement: the hearts' own typical 95 % cone. The errors above are against fibers that are only so well known.
    """

    residual: np.ndarray
    errors: np.ndarray
    mean_errors: np.ndarray
    misfit: float
    spread: float
    noise: float
    measurement: float = 0.0

    @property
    def unexplained(self) -> float:
        """The variance in rad², per direction, of the smooth part of what the atlas misses."""
        return float(np.radians(self.misfit) ** 2 / np.log(4))

    @property
    def usual_misfit(self) -> float:
        """The `misfit` to expect of a new heart. Fits of scans are smooth, and lack what their cones stand for."""
        return float(np.hypot(self.misfit, self.measurement * np.sqrt(np.log(2) / CONE)))

    def cones(self, model: Model, posterior: Posterior, coordinates: np.ndarray, misfit: float = 0.0) -> np.ndarray:
        """Return the half-angles (n,) in degrees of the 95 % cones at coordinates (n, 3).

        cone² = (held-out residual)² + (cone of the weights' posterior)² + `measurement`². Two parts widen for a heart
        unlike the atlas's: the first with the fit's `misfit`, and the second with the size of the fitted weights.
        """
        determined = posterior.weights.size - np.trace(posterior.covariance)
        inflation = (np.sum(posterior.weights**2) + 3) / (determined + 3)
        weights_part = max(self.spread**2, inflation) * _weights_cone_squared(model, posterior, coordinates)
        widening = max(1, misfit / max(self.usual_misfit, 0.1))
        residual = _residual_at(self.residual, coordinates) * np.sqrt(1 - self.noise) * widening
        residual = np.maximum(residual, misfit * np.sqrt(CONE / np.log(2)))
        return np.minimum(np.sqrt(residual**2 + weights_part + self.measurement**2), 90)


def misfit(model: Model, weights: np.ndarray, samples: WallSamples) -> float:
    """Return the median angle in degrees between a fit and its samples, both averaged over boxes against noise."""
    fitted = WallSamples(samples.coordinates, directions(model, weights, samples.coordinates), samples.weights)
    measured = samples.binned(FIT.misfit_boxes)
    return quantile(angle_between(measured.local, fitted.binned(FIT.misfit_boxes).local), measured.weights, 0.5)


@dataclass(frozen=True, eq=False)
class Trial:
    """A heart, fitted with a model that has not seen it.

    cone: the heart's own.
    checked: some of its samples. At those, `before` and `after` (n,) are the errors in degrees of the model's mean and
        of the fit, and `prior_cones` (n,) the squared cones of the mean.
    mean_squares: as `_residual_mean_squares` gives them.
    """

    cone: float
    checked: WallSamples
    before: np.ndarray
    after: np.ndarray
    prior_cones: np.ndarray
    misfit: float
    mean_squares: tuple[float, float]

    @classmethod
    def of(cls, model: Model, heart: TrainingHeart) -> "Trial":
        """Fit the heart, and measure its errors."""
        samples, few = heart.samples, heart.samples.thinned(CHECKED_SAMPLES)
        weights, prior = fit_samples(model, samples).weights, Posterior.prior(model)
        before, after = (
            angle_between(few.local, directions(model, w, few.coordinates)) for w in (prior.weights, weights)
        )
        cones = _weights_cone_squared(model, prior, few.coordinates)
        return cls(
            heart.cone,
            few,
            before,
            after,
            cones,
            misfit(model, weights, samples),
            _residual_mean_squares(model, weights, samples),
        )


def measure_held_out_error(trials: Sequence[Trial]) -> HeldOutError:
    """Gather the trials of an atlas's hearts, each of which counts by its weight."""
    shares, checked = cone_shares([trial.cone for trial in trials]), [trial.checked for trial in trials]
    after, before = [trial.after for trial in trials], [trial.before for trial in trials]

    def medians(errors: list[np.ndarray]) -> np.ndarray:
        return np.array([quantile(error, few.weights, 0.5) for error, few in zip(errors, checked, strict=True)])

    coordinates = np.concatenate([few.coordinates for few in checked])
    volumes = np.concatenate(
        [share * few.weights / few.weights.sum() for share, few in zip(shares, checked, strict=True)]
    )
    # A little of the whole wall in every knot's weights stands in where a knot has no samples.
    nearness = grid_hats(RESIDUAL_KNOTS, coordinates.T).toarray().T + 1e-3
    residual = np.array([quantile(np.concatenate(after), volumes * near, 0.95) for near in nearness])
    residual = residual.reshape(tuple(RESIDUAL_KNOTS.values()))
    missing = np.concatenate(before) ** 2 - _residual_at(residual, coordinates) ** 2
    # With two hearts, each trial's model has one heart and no variance: the residual is then the whole error.
    prior_cones = np.concatenate([trial.prior_cones for trial in trials])
    needed = quantile(missing / np.maximum(prior_cones, 1e-9), volumes, 0.95) if len(trials) > 2 else 1
    total, continuous = shares @ [trial.mean_squares for trial in trials]
    noise = float(np.clip(1 - continuous / max(total, 1e-12), 0, FIT.max_noise))
    spread = float(np.sqrt(max(needed, 1)))
    usual, cone = (shares @ [(trial.misfit, trial.cone) for trial in trials]).tolist()
    return HeldOutError(residual, medians(after), medians(before), usual, spread, noise, cone)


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
