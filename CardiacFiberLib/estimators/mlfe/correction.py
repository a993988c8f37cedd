"""Gaussian-process regression of the residual tensor, which adds what the patches cannot represent.

Each of the tensor's components, and the unweighted signal, has a short Legendre profile in depth whose coefficients
are Gaussian fields over the wall. The evidence sets each field's strength.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg

from ...forward.equations import CellEquations, cell_equations
from ...forward.signal_model import SignalModel
from ...forward.solving import conjugate_gradients
from .constants import CORRECTION
from .kernels import wall_kernel
from .roughness import mean_variance


@dataclass(frozen=True, eq=False)
class Correction:
    """coefficients: (cells, 6, degrees) to add to the components of `attenuation`, in 10⁻³ mm²/s.
    covariances: (cells, 6, degrees, degrees) their posterior's.
    strengths: (6,) each component's prior standard deviation.
    sizes: (6,) the root mean square of each component where the images show it, from its mean and its slope in depth.
        The higher degrees mostly take up errors of the voxel model at the surfaces.
    """

    coefficients: np.ndarray
    covariances: np.ndarray
    strengths: np.ndarray
    sizes: np.ndarray


def fit_correction(signal: SignalModel, with_diffusivity: bool) -> Correction:
    """Regress `signal`'s residual. With one shell, the mean diffusivity cannot be told from the brightness."""
    degrees = CORRECTION.degrees
    amplitude = signal.attenuation.by_amplitude(degrees)
    diffusivity = -signal.samples.b * amplitude * with_diffusivity
    equations = cell_equations(signal, amplitude, diffusivity, signal.attenuation.by_traceless(5, degrees))
    regression = _Regression(equations, signal.samples.geometry.surface_grid.positions)

    # No component varies more than the anisotropy itself; without a cap, noise in a profile's barely visible
    # high degrees would pass for structure.
    size = max(float(np.linalg.norm(signal.myocardium.tensor[1:])), 0.1)
    caps = np.outer(
        np.r_[CORRECTION.most_amplitude_sd, [CORRECTION.most_tensor_sd * size] * 6] ** 2, 0.5 ** np.arange(degrees)
    ).ravel()
    # Bright blood and fat lie along the surfaces, and would pass for a change of the mean diffusivity with depth.
    caps[degrees + 1 : 2 * degrees] = 1e-6
    variances = CORRECTION.variance_factor * regression.prior_variances(caps)

    profiles = regression.rotation.reshape(7, degrees, -1)[1:]
    coefficients = np.einsum("ajr,cr->caj", profiles, regression.posterior_mean(variances))
    return Correction(
        coefficients,
        np.einsum("ajr,akr,cr->cajk", profiles, profiles, regression.posterior_variance(variances), optimize=True),
        np.sqrt(np.einsum("ajr,r->a", profiles**2, variances)),
        np.sqrt(np.mean(coefficients[regression.seen, :, :2] ** 2, axis=0).sum(axis=1)),
    )


class _Regression:
    """Fields over the cells that hold data, one per row of the cells' equations.

    Every cell's matrix is nearly a multiple of their mean. That approximation has closed forms for the evidence and
    the variances, and it preconditions the exact solution.
    """

    def __init__(self, equations: CellEquations, positions: np.ndarray) -> None:
        amount = np.einsum("cii->c", equations.hessian[:, 2 * CORRECTION.degrees :, 2 * CORRECTION.degrees :])
        self.seen = amount > 1e-3 * np.quantile(amount[amount > 0], 0.75)
        root = np.sqrt(amount[self.seen] / amount[self.seen].mean())
        mean = equations.hessian[self.seen].mean(axis=0)
        self.rotation = _decoupling(mean)
        self._hessians = (self.rotation.T @ equations.hessian[self.seen] @ self.rotation).astype(np.float32)

        kernel = wall_kernel(positions, positions[self.seen], CORRECTION.length_mm) * root
        spectrum, vectors = linalg.eigh((root[:, None] * kernel[self.seen]).astype(np.float32), driver="evd")
        kept = spectrum > 1e-5 * spectrum[-1]
        self._modes = (kernel @ (vectors[:, kept] / np.sqrt(spectrum[kept]))).astype(np.float32)
        # Both are (modes, rows).
        self._information = spectrum[kept, None] * np.einsum("ir,ij,jr->r", self.rotation, mean, self.rotation) + 1e-30
        self._gradient = self._modes[self.seen].T @ (equations.gradient[self.seen] @ self.rotation)

    def prior_variances(self, caps: np.ndarray) -> np.ndarray:
        """Estimate each field's variance (rows,) from the evidence, up to its cap."""
        candidates = caps * np.logspace(-5, 0, 31)[:, None]
        return mean_variance(self._gradient**2 / self._information, self._information, candidates)

    def posterior_mean(self, variances: np.ndarray) -> np.ndarray:
        """Solve for the fields (cells, rows), given their prior `variances` (rows,)."""
        modes, prior = self._modes[self.seen], (1 / variances).astype(np.float32)

        def apply(weights: np.ndarray) -> np.ndarray:
            return modes.T @ (self._hessians @ (modes @ weights)[:, :, None])[:, :, 0] + prior * weights

        gradient, diagonal = self._gradient.astype(np.float32), (self._information + prior).astype(np.float32)
        return self._modes @ conjugate_gradients(apply, gradient, diagonal, steps=25)

    def posterior_variance(self, variances: np.ndarray) -> np.ndarray:
        """Approximate the fields' remaining variances (cells, rows)."""
        exposure = self._information * variances
        learnt = self._modes**2 @ (exposure / (1 + exposure))
        return variances * np.maximum(1 - learnt, 0)


def _decoupling(mean: np.ndarray) -> np.ndarray:
    """Make each row orthogonal, in the data, to its component's earlier ones. Returns (rows, rows), unit triangular.

    The signal's amplitude and the mean diffusivity count as one component.
    """
    bounds = np.r_[0, 2:8] * CORRECTION.degrees
    blocks = []
    for start, end in pairwise(bounds):
        block = mean[start:end, start:end]
        upper = linalg.cholesky(block + (1e-6 * np.trace(block) + 1e-12) * np.eye(end - start))
        blocks.append(np.linalg.inv(upper / np.diag(upper)[:, None]))
    return linalg.block_diag(*blocks)
