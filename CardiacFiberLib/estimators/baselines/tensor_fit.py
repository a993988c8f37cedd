"""A diffusion tensor for each voxel, by robust nonlinear least squares on Rician magnitudes."""

import numpy as np

from ...forward.noise import rician_mean, robust_deviation, student_weights

_ROWS, _COLUMNS = np.array([0, 1, 2, 0, 0, 1]), np.array([0, 1, 2, 1, 2, 2])
_SCALES = np.sqrt([1, 1, 1, 2, 2, 2])
_ROUNDS = 5


def to_vectors(tensors: np.ndarray) -> np.ndarray:
    """(..., 6) xx, yy, zz, √2 xy, √2 xz, √2 yz of symmetric (..., 3, 3), whose length is the Frobenius norm."""
    return tensors[..., _ROWS, _COLUMNS] * _SCALES


def to_tensors(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `to_vectors`."""
    return (vectors / _SCALES)[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]


class TensorModel:
    """The signal of voxels that share their b-values (images,) in s/mm² and unit or zero directions (images, 3).

    Signals are (voxels, images), NaN where an image does not show the voxel. Parameters are (voxels, 7): the log of
    the unweighted signal, then the tensor as `to_vectors` has it, in 10⁻³ mm²/s.
    """

    def __init__(self, b: np.ndarray, directions: np.ndarray) -> None:
        matrices = directions[:, :, None] * directions[:, None, :]
        matrices[~directions.any(axis=1)] = np.eye(3) / 3
        self._design = np.column_stack([np.ones(len(b)), -1e-3 * b[:, None] * to_vectors(matrices)])
        self._products = (self._design[:, :, None] * self._design[:, None, :]).reshape(len(b), -1)

    @property
    def sees_directions(self) -> bool:
        """Whether the images determine a tensor's anisotropic part. Its trace also needs a second b-value."""
        with_trace = np.vstack([self._design, [0, 1, 1, 1, 0, 0, 0]])
        return bool(np.linalg.matrix_rank(with_trace, rtol=1e-3) == 7)

    def without_gaps(self, signals: np.ndarray, typical_md: float) -> np.ndarray:
        """The signals with NaN for values darker than any fiber direction explains: the wall had left the voxel.

        There can be too many of them for robust weights, which only resist a few.
        """
        decay = np.exp(typical_md * self._design[:, 1:4].sum(axis=1))
        unweighted = np.nan_to_num(signals) / decay
        usual = np.quantile(unweighted, 0.7, axis=1, keepdims=True)
        return np.where(unweighted > 0.5 * decay**0.7 * usual, signals, np.nan)

    def noise(self, signals: np.ndarray, typical_md: float) -> float:
        """σ from the residuals of a linear fit; 0 if there are too few images to leave any."""
        spare = len(self._design) - 7
        residuals = signals - np.exp(self._linear_fit(signals, typical_md) @ self._design.T)
        return robust_deviation(residuals[np.isfinite(residuals)]) * np.sqrt(1 + 7 / spare) if spare > 0 else 0.0

    def fit(self, signals: np.ndarray, noise: float, typical_md: float) -> tuple[np.ndarray, np.ndarray]:
        """Tensors (voxels, 3, 3), and the summed variance (voxels,) of their anisotropic parts.

        A weak pull towards `typical_md` settles what the images leave open, such as the trace of a single shell.
        """
        seen, measured = np.isfinite(signals), np.nan_to_num(signals)
        parameters = self._linear_fit(signals, typical_md)
        centre, precision = _prior(typical_md)
        counts = seen.sum(axis=1, keepdims=True)
        variance = np.full((len(signals), 1), noise**2)
        for _ in range(_ROUNDS):
            signal = np.exp(np.clip(parameters @ self._design.T, -30, 30))
            mean, slope = rician_mean(signal, noise)
            residual, slope = (measured - mean) * seen, slope * signal
            if len(self._design) > 7:
                # Motion through the plane makes some voxels noisier than others. A few degrees of freedom at the
                # common level keep a voxel's own estimate from collapsing.
                own = np.minimum(residual**2, 9 * variance).sum(axis=1, keepdims=True)
                variance = (own + 8 * noise**2) / (np.maximum(counts - 7, 0) + 8)
            weights = seen * student_weights(residual, variance)
            normal = ((weights * slope**2) @ self._products).reshape(-1, 7, 7) + precision
            load = (weights * slope * residual) @ self._design + (centre - parameters) @ precision
            step = np.linalg.solve(normal, load[..., None])[..., 0]
            parameters += step / np.maximum(np.abs(step @ self._design.T).max(axis=1, keepdims=True), 1)
        covariance = np.linalg.inv(normal)[:, 1:, 1:]
        spread = np.trace(covariance, axis1=1, axis2=2) - covariance[:, :3, :3].sum(axis=(1, 2)) / 3
        return to_tensors(parameters[:, 1:]), spread

    def _linear_fit(self, signals: np.ndarray, typical_md: float) -> np.ndarray:
        """Least squares on the logarithm, weighted by the predicted signal so that noise does not bias it."""
        usable = np.nan_to_num(signals) > 0
        logarithm = np.log(np.where(usable, signals, 1))
        centre, precision = _prior(typical_md)
        predicted = np.broadcast_to(self._design @ centre, signals.shape)
        for _ in range(2):
            weights = 1e4 * usable * np.exp(2 * (predicted - predicted.max(axis=1, keepdims=True)))
            normal = (weights @ self._products).reshape(-1, 7, 7) + precision
            load = (weights * logarithm) @ self._design + centre @ precision
            parameters = np.linalg.solve(normal, load[..., None])[..., 0]
            predicted = parameters @ self._design.T
        return parameters


def _prior(typical_md: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean (7,) and precision (7, 7) of parameters: isotropic, give or take the typical MD."""
    return typical_md * np.array([0, 1, 1, 1, 0, 0, 0]), np.diag([1e-6] + 6 * [typical_md**-2])
