"""Gaussian-process regression of what the patches cannot represent: fine variation of the fibers, and lesions.

The two angles, the tensor's diffusivities and the unweighted signal each have a Legendre profile in depth, whose
coefficients are Gaussian fields over the wall. A row is one such coefficient. Each field is a sum of Matérn fields of
several lengths, with strengths that maximise the evidence.

All rows are fitted together, since a voxel confounds them: a scar's weak anisotropy looks like a steeper helix.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...signal.appearance import excess_signal
from ...signal.equations import CellEquations, cell_equations
from ...signal.model import SignalModel
from ...signal.solving import conjugate_gradients
from ...signal.wall import DEGREES
from .patches import wall_kernel
from .smooth_patches import PATCHES


@dataclass(frozen=True)
class CorrectionConstants:
    """The Gaussian-process regression of the residual tensor. Chosen on the dog, the rabbit and the tuning patients."""

    degrees: int = 3  # of the diffusivities' Legendre profiles in depth
    # Of each Matérn field, around the ventricle and along it. The first are the patches' own.
    lengths_mm: tuple[tuple[float, float], ...] = ((22.0, 55.0), (6.0, 12.0))
    typical_shares: tuple[float, ...] = (0.5, 0.2)  # of the typical variance, for each of those
    typical_share: float = 0.1  # typical SD of a diffusivity over the anisotropy, and of the log of the signal
    # How many observations that guess is worth for the angles' finest field. Real hearts have one, also where a scan
    # has too few images to show it.
    typical_worth: float = 1.5
    pooled_worth: float = 3.0  # likewise, what a quantity's other degrees say of one degree's strength
    iterations: int = 10
    max_modes: int = 300


CORRECTION = CorrectionConstants()


QUANTITIES = ("helix", "transverse", "axial", "flat", "tilt", "md", "amplitude")
# Bright blood and fat lie along the surfaces, and would pass for a change of the mean diffusivity with depth.
_DEGREES = [DEGREES, DEGREES, *[CORRECTION.degrees] * 3, 1, CORRECTION.degrees]
_QUANTITY = np.repeat(np.arange(len(QUANTITIES)), _DEGREES)
_DEGREE = np.concatenate([np.arange(count) for count in _DEGREES])
_ANGLES = slice(2 * DEGREES)


@dataclass(frozen=True, eq=False)
class ModeEquations(CellEquations):
    """Equations in the weights of smooth modes, which `projection` (modes, cells) takes from values in the cells."""

    projection: np.ndarray

    def project(self, values: np.ndarray) -> np.ndarray:
        return self.projection @ values


class Correction:
    """The fields' prior, as learnt from the residual of a `signal` model, and their posterior beside any patches.

    The fields are expanded in modes that are orthogonal in the data. Every cell's matrix is nearly a multiple of their
    mean, which makes the modes independent. That approximation gives the evidence and the variances, and it
    preconditions the exact solution.

    strengths: (kernels, rows) the prior variances. The first kernel is constant, and the others have the
        `CORRECTION.lengths_mm`.
    """

    def __init__(self, signal: SignalModel) -> None:
        self._equations = equations = _linearised(signal)
        self._amount = amount = np.einsum("cii->c", equations.hessian[:, _ANGLES, _ANGLES])
        self._seen = seen = amount > 1e-3 * np.quantile(amount[amount > 0], 0.75)
        self._hessians = equations.hessian[seen].astype(np.float32)
        self._mean_hessian = equations.hessian[seen].mean(axis=0)
        positions = signal.samples.geometry.surface_grid.positions
        self._modes, self._projection, self._spectra = _modes(positions, amount * seen / amount[seen].mean())

        angles = signal.myocardium.angles.reshape(len(seen), -1)
        patches = self._projection @ (angles - np.average(angles, axis=0, weights=amount))
        scores = self._modes.T @ (equations.gradient * seen[:, None]) + patches @ self._mean_hessian[_ANGLES]
        self.strengths = self._most_probable(scores, _typical_variances(signal))
        # The patches stand for the angles' mean, and for the broadest variation of their first degrees.
        self.strengths[0, _ANGLES] = 0
        self.strengths[1, _ANGLES] *= _DEGREE[_ANGLES] >= PATCHES.local_degrees
        self._variances = self._spectra.T @ self.strengths
        self._covariances = self._posterior_covariances(self._variances)
        self._tensor, self._alone = signal.myocardium.tensor, self._fields(equations.gradient[seen])

    def angle_equations(self) -> ModeEquations:
        """Integrate the fields out of the equations for a step in the patches' angles."""
        coupling = self._mean_hessian[_ANGLES]
        hessian = coupling[:, _ANGLES] - coupling @ self._covariances @ coupling.T
        gradient = self._equations.gradient[self._seen]
        fields = self._alone[self._seen]
        left = gradient - np.einsum("cij,cj->ci", self._hessians, fields)
        deviance = self._equations.deviance - float(np.sum(fields * gradient))
        scores = self._modes[self._seen].T @ left[:, _ANGLES]
        return ModeEquations(hessian, scores, deviance, self._equations.samples, self._projection)

    def lesion(self) -> np.ndarray:
        """Map (cells,) how diseased the tissue is: its relative rise in diffusivity plus its loss of anisotropy."""
        axial, md = (self._alone[:, np.argmax(QUANTITIES.index(name) == _QUANTITY)] for name in ("axial", "md"))
        return md / max(self._tensor[0], 0.1) - axial / max(self._tensor[1], 0.1)

    def scatter(self) -> float:
        """Measure the variance of the flat component, beyond what a lesion's scaling explains, over the anisotropy's.

        A helix that scatters within voxels spreads the anisotropy in the wall's plane, whereas a lesion only scales it.
        """
        axial, flat = (self._alone[:, QUANTITIES.index(name) == _QUANTITY] for name in ("axial", "flat"))
        mean_axial, mean_flat = max(self._tensor[1], 0.1), self._tensor[2]
        spread = np.cov((flat - axial * mean_flat / mean_axial).T, aweights=self._amount, bias=True)
        return float(np.trace(spread) / (mean_axial**2 + mean_flat**2))

    def beside(self, step: np.ndarray) -> np.ndarray:
        """Fit the fields to what a `step` (cells, 2, DEGREES) in the patches leaves.

        Returns the sum of both, (cells, QUANTITIES, DEGREES) in radians and 10⁻³ mm²/s.
        """
        step = step.reshape(len(step), -1)
        pushed = np.einsum("cij,cj->ci", self._hessians[:, :, _ANGLES], step[self._seen])
        rows = self._fields(self._equations.gradient[self._seen] - pushed)
        rows[:, _ANGLES] += step
        table = np.zeros((len(rows), len(QUANTITIES), DEGREES))
        table[:, _QUANTITY, _DEGREE] = rows
        return table

    def remainder(self, row: int, basis: np.ndarray) -> np.ndarray:
        """Subtract from changes `basis` (cells, k) in one of the angles' rows the part that the fields would undo."""
        share = self._covariances[:, row] @ self._mean_hessian[row]
        return basis - self._modes @ (share[:, None] * (self._projection @ basis))

    def angle_covariances(self) -> np.ndarray:
        """Return the posterior covariances (cells, 2, DEGREES, DEGREES) of the angles' fields, given the patches."""
        blocks = self._covariances[:, _ANGLES, _ANGLES].reshape(-1, 2, DEGREES, 2, DEGREES)
        within = np.tensordot(self._modes**2, np.einsum("maiaj->maij", blocks), 1)
        # What the modes miss of each kernel, between the slices and below the cells, keeps its prior variance.
        missed = np.maximum(1 - self._modes**2 @ self._spectra.T, 0) @ self.strengths[:, _ANGLES]
        return within + missed.reshape(-1, 2, DEGREES, 1) * np.eye(DEGREES)

    def deviations(self) -> np.ndarray:
        """Sum the varying fields' prior SDs over the degrees. Returns (lengths, QUANTITIES)."""
        return np.sqrt([np.bincount(_QUANTITY, variances) for variances in self.strengths[1:]])

    def _posterior_covariances(self, variances: np.ndarray) -> np.ndarray:
        """Return each mode's posterior covariance (modes, rows, rows), given its prior `variances` (modes, rows)."""
        return np.linalg.inv(self._mean_hessian + np.eye(len(_DEGREE)) / variances[:, None])

    def _most_probable(self, scores: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Iterate MacKay's update: each field's fitted power, over the number of its modes that the data determine.

        A few modes say little, so each row leans on the other degrees of its quantity.
        """
        strengths, alike = typical.copy(), _QUANTITY[:, None] == _QUANTITY
        worth = np.full(typical.shape, 1e-3)
        worth[-1, _ANGLES] = CORRECTION.typical_worth
        for _ in range(CORRECTION.iterations):
            variances = self._spectra.T @ strengths
            covariances = self._posterior_covariances(variances)
            weights = np.einsum("mij,mj->mi", covariances, scores) / variances
            power = strengths**2 * (self._spectra @ weights**2) / typical
            determined = strengths * (self._spectra @ ((1 - np.einsum("mii->mi", covariances) / variances) / variances))
            pooled = (power @ alike + worth) / (determined @ alike + worth)
            own = (power + CORRECTION.pooled_worth * pooled) / (determined + CORRECTION.pooled_worth)
            # Over-relaxed, since the update is slow to take a strength that the data do not support to zero.
            strengths[1:] *= (typical * own / strengths)[1:] ** 1.5
        return strengths

    def _fields(self, gradient: np.ndarray) -> np.ndarray:
        """Solve for the fields (cells, rows), given the `gradient` (seen cells, rows) of the equations."""
        modes, prior = self._modes[self._seen], 1 / self._variances

        def apply(weights: np.ndarray) -> np.ndarray:
            return modes.T @ np.einsum("cij,cj->ci", self._hessians, modes @ weights) + prior * weights

        def precondition(scores: np.ndarray) -> np.ndarray:
            return np.einsum("mij,mj->mi", self._covariances, scores)

        return self._modes @ conjugate_gradients(apply, modes.T @ gradient, precondition, maxiter=25)


def _linearised(signal: SignalModel) -> CellEquations:
    """Sum the equations of all rows. With one shell, the mean diffusivity cannot be told from the brightness."""
    myocardium, attenuation, degrees = signal.myocardium, signal.attenuation, CORRECTION.degrees
    amplitude = attenuation.amplitude_jacobian(degrees)
    diffusivity = -signal.samples.b * amplitude[:1] * myocardium.has_diffusivity
    jacobians = attenuation.angle_jacobian(), attenuation.traceless_jacobian(3, degrees), diffusivity, amplitude
    equations = cell_equations(signal, *jacobians, residual=signal.residual + excess_signal(signal))
    # The fields' prior is centred on the uniform wall.
    to_uniform = np.zeros_like(equations.gradient)
    to_uniform[:, np.isin(_QUANTITY, (2, 3, 4)) & (_DEGREE == 0)] = myocardium.tensor[1:] - myocardium.anisotropy
    return equations.after(to_uniform)


def _modes(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the main eigenvectors of the sum of the kernels, over cells that hold data in proportion to `weights`.

    Returns the modes (cells, modes), kriged to the cells without data; the projection (modes, cells) on them; and each
    kernel's variance (kernels, modes) in them.
    """
    seen = weights > 0
    root = np.sqrt(weights[seen])
    varying = [wall_kernel(positions, positions[seen], *lengths) for lengths in CORRECTION.lengths_mm]
    kernels = (np.array([np.ones_like(varying[0]), *varying]) * root).astype(np.float32)
    whitened = kernels[:, seen] * root[:, None].astype(np.float32)
    values, vectors = linalg.eigh(whitened.sum(axis=0), driver="evd")
    values, vectors = values[-CORRECTION.max_modes :], vectors[:, -CORRECTION.max_modes :]
    values, vectors = values[values > 1e-6 * values[-1]], vectors[:, values > 1e-6 * values[-1]]
    projection = np.zeros((len(values), len(seen)))
    projection[:, seen] = vectors.T * root
    spectra = np.maximum(np.sum(whitened @ vectors * vectors, axis=1, dtype=float), 1e-6 * values)
    return (kernels.sum(axis=0) @ vectors / values).astype(float), projection, spectra


def _typical_variances(signal: SignalModel) -> np.ndarray:
    """Return the strengths (kernels, rows) that the evidence starts from. The constant kernel keeps its own."""
    anisotropy = max(float(np.linalg.norm(signal.myocardium.tensor[1:])), 0.1)
    others = CORRECTION.typical_share * np.array([anisotropy] * 4 + [1])[_QUANTITY[_ANGLES.stop :] - 2]
    sd = np.r_[np.radians(PATCHES.typical_sd_degrees).ravel(), others * 0.7 ** _DEGREE[_ANGLES.stop :]]
    return np.outer([1, *CORRECTION.typical_shares], sd**2)
