"""Gaussian-process regression of the residual tensor, which adds what the patches cannot represent.

Each of the tensor's components, and the unweighted signal, has a short Legendre profile in depth whose coefficients
are Gaussian fields over the wall. The evidence proposes each field's strength; images held out from the regression
then choose each component's bandwidth and shrinkage.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg

from ...forward.equations import CellEquations, cell_equations
from ...forward.signal_model import SignalModel
from .constants import CORRECTION
from .kernels import matern


@dataclass(frozen=True, eq=False)
class Correction:
    """coefficients: (cells, 6, degrees) to add to the components of `attenuation`, in 10⁻³ mm²/s.
    covariances: (cells, 6, degrees, degrees) their posterior's.
    strengths: (6,) each component's prior standard deviation. bandwidths: (6,).
    sizes: (6,) the root mean square of each component where the images show it, from its mean and its slope in depth.
        The higher degrees mostly take up errors of the voxel model at the surfaces.
    """

    coefficients: np.ndarray
    covariances: np.ndarray
    strengths: np.ndarray
    bandwidths: np.ndarray
    sizes: np.ndarray


def fit_correction(signal: SignalModel, with_diffusivity: bool) -> Correction:
    """Regress `signal`'s residual. With one shell, the mean diffusivity cannot be told from the brightness."""
    degrees = CORRECTION.degrees
    amplitude = signal.attenuation.by_amplitude(degrees)
    diffusivity = -signal.samples.b * amplitude * with_diffusivity
    jacobian = np.vstack([amplitude, diffusivity, signal.attenuation.by_traceless(5, degrees)])
    regression = _Regression(
        cell_equations(signal, jacobian, _folds(signal)), signal.samples.geometry.surface_grid.positions
    )

    # No component varies more than the anisotropy itself; without a cap, noise in a profile's barely visible
    # high degrees would pass for structure.
    size = max(float(np.linalg.norm(signal.myocardium.tensor[1:])), 0.1)
    caps = np.outer(
        np.r_[CORRECTION.most_amplitude_sd, [CORRECTION.most_tensor_sd * size] * 6] ** 2, 0.5 ** np.arange(degrees)
    ).ravel()
    # Bright blood and fat lie along the surfaces, and would pass for a change of the mean diffusivity with depth.
    caps[degrees + 1 : 2 * degrees] = 1e-6
    proposals = np.array([regression.by_evidence(choice, caps) for choice in range(len(CORRECTION.bandwidths_mm))])
    losses = np.array(
        [
            [regression.held_out_loss(choice, proposal * shrinkage) for shrinkage in CORRECTION.shrinkages]
            for choice, proposal in enumerate(proposals)
        ]
    )
    losses = losses.reshape(-1, 7, degrees).sum(axis=2)
    losses[:, :2] = losses[:, :2].sum(axis=1, keepdims=True)
    choices, shrinkages = np.divmod(np.repeat(losses.argmin(axis=0), degrees), len(CORRECTION.shrinkages))
    variances = proposals[choices, np.arange(len(choices))] * np.take(CORRECTION.shrinkages, shrinkages)

    mean, variance = regression.posterior(choices, variances)
    profiles = regression.rotation.reshape(7, degrees, -1)[1:]
    coefficients = np.einsum("ajr,cr->caj", profiles, mean)
    return Correction(
        coefficients,
        np.einsum("ajr,akr,cr->cajk", profiles, profiles, variance, optimize=True),
        np.sqrt(np.einsum("ajr,r->a", profiles**2, variances)),
        np.take(CORRECTION.bandwidths_mm, choices[degrees::degrees]),
        np.sqrt(np.mean(coefficients[regression.seen, :, :2] ** 2, axis=0).sum(axis=1)),
    )


def _folds(signal: SignalModel) -> np.ndarray:
    """Assign each image to a cross-validation fold, in turn within each shell of each slice. Returns (pixels,)."""
    groups = signal.samples.geometry.shell_groups
    order = np.argsort(groups, kind="stable")
    rank = np.empty(len(groups), int)
    rank[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return (rank % CORRECTION.folds)[signal.samples.pixels.image]


class _Regression:
    """Fields over the cells that hold data, one per row of the cells' equations.

    Every cell's matrix is nearly a multiple of their mean. That approximation has closed forms for the evidence and
    the variances, and it preconditions the exact solution.
    """

    def __init__(self, folds: list[CellEquations], positions: np.ndarray) -> None:
        hessians, gradients = np.array([fold.hessian for fold in folds]), np.array([fold.gradient for fold in folds])
        total = hessians.sum(axis=0)
        amount = np.einsum("cii->c", total[:, 2 * CORRECTION.degrees :, 2 * CORRECTION.degrees :])
        self.seen = amount > 1e-3 * np.quantile(amount[amount > 0], 0.75)
        amount = amount[self.seen] / amount[self.seen].mean()
        mean = total[self.seen].mean(axis=0)
        self.rotation = _decoupling(mean)
        self._information = np.einsum("ir,ij,jr->r", self.rotation, mean, self.rotation)
        rotation = self.rotation.astype(np.float32)
        self._hessians = rotation.T @ hessians[:, self.seen].astype(np.float32) @ rotation
        self._gradients = gradients[:, self.seen].astype(np.float32) @ rotation

        self._spectra, self._modes = [], []
        for bandwidth in CORRECTION.bandwidths_mm:
            kernel = (CORRECTION.constant_share + matern(positions, positions[self.seen], bandwidth)) * np.sqrt(amount)
            spectrum, vectors = linalg.eigh(np.sqrt(amount)[:, None] * kernel[self.seen], driver="evd")
            kept = spectrum > 1e-6 * spectrum[-1]
            self._spectra.append(spectrum[kept])
            self._modes.append((kernel @ (vectors[:, kept] / np.sqrt(spectrum[kept]))).astype(np.float32))
        self._seen_modes = [modes[self.seen] for modes in self._modes]

    def by_evidence(self, choice: int, caps: np.ndarray) -> np.ndarray:
        """(rows,) the most probable prior variances up to `caps`, with one bandwidth."""
        exposure = self._spectra[choice][:, None] * np.maximum(self._information, 1e-30)
        scores = (self._seen_modes[choice].T @ self._gradients.sum(axis=0)) ** 2 / exposure
        candidates = caps * np.logspace(-5, 0, 21)[:, None]
        expected = 1 + candidates[:, None] * exposure
        best = np.sum(np.log(expected) + scores / expected, axis=1).argmin(axis=0)
        return candidates[best, np.arange(len(caps))]

    def held_out_loss(self, choice: int, variances: np.ndarray) -> np.ndarray:
        """(rows,) each row's share of the change in the held-out images' deviance."""
        choices, loss = np.full(len(variances), choice), np.zeros(len(variances))
        total_hessian, total_gradient = self._hessians.sum(axis=0), self._gradients.sum(axis=0)
        for hessian, gradient in zip(self._hessians, self._gradients, strict=True):
            weights = self._solve(total_hessian - hessian, total_gradient - gradient, choices, variances, 6)
            fields = self._fields(weights, choices, self._seen_modes)
            loss += np.sum(fields * (_apply(hessian, fields) - 2 * gradient), axis=0)
        return loss

    def posterior(self, choices: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance, each (cells, rows), at every cell; row r has bandwidth `choices[r]`."""
        weights = self._solve(self._hessians.sum(axis=0), self._gradients.sum(axis=0), choices, variances, 25)
        variance = np.empty((len(self.seen), len(choices)))
        for choice in np.unique(choices):
            rows = choices == choice
            exposure = self._spectra[choice][:, None] * (variances * self._information)[rows]
            learnt = self._modes[choice] ** 2 @ (exposure / (1 + exposure))
            variance[:, rows] = variances[rows] * np.maximum(1 + CORRECTION.constant_share - learnt, 0)
        return self._fields(weights, choices, self._modes), variance

    def _solve(
        self, hessian: np.ndarray, gradient: np.ndarray, choices: np.ndarray, variances: np.ndarray, steps: int
    ) -> np.ndarray:
        """(modes, rows) the modes' weights, by preconditioned conjugate gradients."""
        prior = (1 / variances).astype(np.float32)
        diagonal = np.tile(prior, (len(hessian), 1))
        for choice in np.unique(choices):
            spectrum = self._spectra[choice]
            diagonal[: len(spectrum), choices == choice] += spectrum[:, None] * self._information[choices == choice]
        residual = self._project(gradient, choices)
        weights, direction = np.zeros_like(residual), residual / diagonal
        size = np.vdot(residual, direction)
        for _ in range(steps):
            if size < 1e-3:
                break
            fields = self._fields(direction, choices, self._seen_modes)
            pushed = self._project(_apply(hessian, fields), choices) + prior * direction
            step = size / np.vdot(direction, pushed)
            weights += step * direction
            residual -= step * pushed
            size, previous = np.vdot(residual, residual / diagonal), size
            direction = residual / diagonal + size / previous * direction
        return weights

    def _fields(self, weights: np.ndarray, choices: np.ndarray, modes: list[np.ndarray]) -> np.ndarray:
        fields = np.empty((len(modes[0]), len(choices)), np.float32)
        for choice in np.unique(choices):
            fields[:, choices == choice] = modes[choice] @ weights[: modes[choice].shape[1], choices == choice]
        return fields

    def _project(self, fields: np.ndarray, choices: np.ndarray) -> np.ndarray:
        weights = np.zeros_like(fields)
        for choice in np.unique(choices):
            modes = self._seen_modes[choice]
            weights[: modes.shape[1], choices == choice] = modes.T @ fields[:, choices == choice]
        return weights


def _apply(hessian: np.ndarray, fields: np.ndarray) -> np.ndarray:
    return (hessian @ fields[:, :, None])[:, :, 0]


def _decoupling(mean: np.ndarray) -> np.ndarray:
    """(rows, rows) unit triangular: makes each row orthogonal, in the data, to its component's earlier ones.

    The signal's amplitude and the mean diffusivity count as one component.
    """
    bounds = np.r_[0, 2:8] * CORRECTION.degrees
    blocks = []
    for start, end in pairwise(bounds):
        block = mean[start:end, start:end]
        upper = linalg.cholesky(block + (1e-6 * np.trace(block) + 1e-12) * np.eye(end - start))
        blocks.append(np.linalg.inv(upper / np.diag(upper)[:, None]))
    return linalg.block_diag(*blocks)
