"""A diffusion tensor for each voxel, by robust nonlinear least squares on magnitudes.

The signal is S = S0 exp(-B : D), where the b-matrix B is b g gᵀ for a gradient direction g.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..scan.noise import Noise
from .likelihood import student_weights

_ROWS, _COLUMNS = np.array([0, 1, 2, 0, 0, 1]), np.array([0, 1, 2, 1, 2, 2])
_SCALES = np.sqrt([1, 1, 1, 2, 2, 2])
_ISOTROPIC = np.array([0, 1, 1, 1, 0, 0, 0])
_STEPS = 5
_PRIOR_FREEDOM = 8  # degrees of freedom at the scan's noise level, which keep a voxel's own estimate from collapsing


def to_vectors(tensors: np.ndarray) -> np.ndarray:
    """Convert symmetric (..., 3, 3) to (..., 6) xx, yy, zz, √2 xy, √2 xz, √2 yz, whose length is the Frobenius norm."""
    return tensors[..., _ROWS, _COLUMNS] * _SCALES


def to_tensors(vectors: np.ndarray) -> np.ndarray:
    """Convert (..., 6) back to symmetric (..., 3, 3). It is the inverse of `to_vectors`."""
    return (vectors / _SCALES)[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]


def b_matrices(b: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return b g gᵀ (images, 3, 3). An image without a direction is weighted equally along all three axes."""
    matrices = directions[:, :, None] * directions[:, None, :]
    matrices[~directions.any(axis=1)] = np.eye(3) / 3
    return b[:, None, None] * matrices


@dataclass(frozen=True, eq=False)
class TensorFit:
    """The fitted voxels.

    unweighted: (voxels,) S0.
    tensor: (voxels, 6) as `to_vectors` has it, in 10⁻³ mm²/s. covariance: (voxels, 6, 6) of that.
    """

    unweighted: np.ndarray
    tensor: np.ndarray
    covariance: np.ndarray

    @property
    def anisotropic_variance(self) -> np.ndarray:
        """The summed variance (voxels,) of the entries of D - MD I."""
        return np.einsum("nii->n", self.covariance) - self.covariance[:, :3, :3].sum(axis=(1, 2)) / 3


class TensorModel:
    """The signal of voxels with the b-values (images,) in s/mm² and the unit or zero directions (images, 3).

    Signals are (voxels, images), NaN where an image does not show the voxel. Parameters are (voxels, 7): log S0, then
    the tensor as `to_vectors` has it.
    """

    def __init__(self, b: np.ndarray, directions: np.ndarray) -> None:
        self._design = _design(to_vectors(b_matrices(b, directions)))

    @classmethod
    def from_b_matrices(cls, matrices: np.ndarray) -> Self:
        """Model voxels that each have their own b-matrices (voxels, images, 6), as `to_vectors` has them.

        The images' values are computed in the precision of these matrices, and the equations are solved in double.
        """
        model = cls.__new__(cls)
        model._design = _design(matrices)
        return model

    @property
    def sees_directions(self) -> bool:
        """Whether the images determine a tensor's anisotropic part. Its trace also needs a second b-value."""
        return bool(np.linalg.matrix_rank(np.vstack([self._design, _ISOTROPIC]), rtol=1e-3) == 7)

    @property
    def sees_tensor(self) -> bool:
        """Whether the images determine the whole tensor."""
        return bool(np.linalg.matrix_rank(self._design, rtol=1e-3) == 7)

    def total_variance(self, weights: np.ndarray) -> np.ndarray:
        """Return the summed variance (voxels,) of a tensor's entries, if log signals have variances 1 / `weights`."""
        return np.einsum("nii->n", np.linalg.inv(self._normal(weights) + 1e-6 * np.eye(7))[:, 1:, 1:])

    def without_gaps(self, signals: np.ndarray, typical_md: float) -> np.ndarray:
        """Set values to NaN that are darker than any fiber direction explains, because the wall had left the voxel.

        There can be too many of them for robust weights, which only resist a few.
        """
        decay = np.exp(typical_md * self._design @ _ISOTROPIC)
        unweighted = np.nan_to_num(signals) / decay
        usual = np.quantile(unweighted, 0.7, axis=1, keepdims=True)
        return np.where(unweighted > 0.5 * decay**0.7 * usual, signals, np.nan)

    def fit(self, signals: np.ndarray, noise: Noise, typical_md: float) -> tuple[np.ndarray, np.ndarray]:
        """Fit tensors (voxels, 3, 3) by `estimate`. Also returns their `anisotropic_variance` (voxels,)."""
        fit = self.estimate(signals, noise, typical_md)
        return to_tensors(fit.tensor), fit.anisotropic_variance

    def estimate(
        self,
        signals: np.ndarray,
        noise: Noise,
        typical_md: float,
        trust: np.ndarray | float = 1.0,
        prior_sd: float | None = None,
        *,
        share: np.ndarray | float = 1.0,
        other: np.ndarray | float = 0.0,
        noise_gain: float = 1.0,
    ) -> TensorFit:
        """Fit by Gauss-Newton steps with Student-t weights.

        noise: (voxels,). Motion through the plane adds to it, so each voxel also learns its own from its residuals.
        typical_md, prior_sd: a weak Gaussian prior, isotropic, settles what the images leave open, such as the trace of
            a single shell. Its SD is `typical_md` unless given.
        trust: (voxels, images) from 0 to 1, which lowers the weight of values that may be biased.
        share, other: (voxels, images) the share of the voxel that has the tensor, and the signal of the rest.
        noise_gain: the factor by which interpolating the images has scaled the noise's SD.
        """
        real = self._design.dtype
        signals, trust, share, other = (np.asarray(values, real) for values in (signals, trust, share, other))
        seen = np.isfinite(signals)
        measured, noise = np.where(seen, signals, 0), noise[:, None]
        thermal = (noise_gain * noise.sd.astype(real)) ** 2
        parameters = self._linear_fit(np.maximum(signals - other, 0.2 * signals) / share, typical_md)
        centre, precision = _prior(typical_md, prior_sd)
        freedom = np.maximum(seen.sum(axis=1, keepdims=True, dtype=real) - 7, 0)
        variance = thermal
        for _ in range(_STEPS):
            signal = share * np.exp(np.clip(self._log_signal(parameters), -30, 30))
            mean, slope = noise.magnitude(signal + other)
            residual, slope = (measured - mean) * seen, slope * signal
            squares = np.minimum(residual**2, 9 * variance).sum(axis=1, keepdims=True)
            variance = (squares + _PRIOR_FREEDOM * thermal) / (freedom + _PRIOR_FREEDOM)
            weights = seen * trust * student_weights(residual, variance)
            right_side = self._project(weights * slope * residual) + (centre - parameters) @ precision
            step = np.linalg.solve(self._normal(weights * slope**2) + precision, right_side[..., None])[..., 0]
            parameters += step / np.maximum(np.abs(self._log_signal(step)).max(axis=1, keepdims=True), 1)
        # The Student-t weights follow the residuals, so only their rejection of outliers belongs in the covariance.
        weights = seen * np.minimum(student_weights(residual, variance), 1 / variance) * slope**2
        covariance = np.linalg.inv(self._normal(weights) + precision)
        # Noise lowers a fitted logarithm by half its variance on average, which raises MD (Box, 1971).
        log_variance = np.minimum(
            np.einsum("...ij,...ij->...j", covariance.astype(real) @ self._design.mT, self._design.mT), 0.25
        )
        bias = -(covariance @ self._project(weights * log_variance / 2)[..., None])[..., 0]
        parameters -= np.outer(bias @ _ISOTROPIC / 3, _ISOTROPIC)
        return TensorFit(np.exp(np.clip(parameters[:, 0], -30, 30)), parameters[:, 1:], covariance[:, 1:, 1:])

    def _linear_fit(self, signals: np.ndarray, typical_md: float) -> np.ndarray:
        """Fit the log signal by least squares, weighted by the predicted signal so that noise does not bias it."""
        usable = signals > 0
        logarithm = np.log(np.where(usable, signals, 1))
        centre, precision = _prior(typical_md)
        predicted = self._log_signal(np.broadcast_to(centre, (len(signals), 7)))
        for _ in range(2):
            weights = 1e4 * np.exp(2 * (predicted - predicted.max(axis=1, keepdims=True))) * usable
            right_side = self._project(weights * logarithm) + centre @ precision
            parameters = np.linalg.solve(self._normal(weights) + precision, right_side[..., None])[..., 0]
            predicted = self._log_signal(parameters)
        return parameters

    def _log_signal(self, parameters: np.ndarray) -> np.ndarray:
        return (self._design @ parameters[..., None].astype(self._design.dtype))[..., 0]

    def _project(self, values: np.ndarray) -> np.ndarray:
        return (values[:, None] @ self._design)[:, 0]

    def _normal(self, weights: np.ndarray) -> np.ndarray:
        if self._design.ndim == 3:
            return (self._design.mT * weights[:, None]) @ self._design
        products = self._design[:, :, None] * self._design[:, None, :]
        return (weights @ products.reshape(len(products), -1)).reshape(-1, 7, 7)


def _design(matrices: np.ndarray) -> np.ndarray:
    """Return the log signal's derivatives (..., 7) by the parameters, from b-matrices (..., 6) in s/mm²."""
    # The images lie next to each other in memory, since NumPy is slow along an axis as short as the parameters'.
    design = np.ones((*matrices.shape[:-2], 7, matrices.shape[-2]), matrices.dtype).mT
    np.multiply(matrices, -1e-3, out=design[..., 1:])
    return design


def _prior(typical_md: float, sd: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters' prior mean (7,) and precision (7, 7)."""
    return typical_md * _ISOTROPIC, np.diag([1e-6] + 6 * [(sd or typical_md) ** -2])
