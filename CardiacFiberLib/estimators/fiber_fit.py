"""Fitting fibers to registered pixels. Any model of the fiber angles can take part."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from ..progress import Progress, silent
from ..signal.appearance import fit_gains, fit_levels, fit_noise, fit_texture, with_neighbour_variance
from ..signal.equations import (
    CellEquations,
    angle_equations,
    uniform_jacobian,
    uniform_prior,
    uniform_values,
    with_uniform_step,
)
from ..signal.model import SignalModel

_MAX_STEPS, _TOLERANCE_DEGREES = 8, 1.0


class AngleModel(Protocol):
    def update(self, angles: np.ndarray, equations: CellEquations) -> np.ndarray:
        """Return the most probable table (cells, 2, DEGREES), given the `equations` for a step away from `angles`.

        `angles` need not be a table that the model can represent.
        """


def improve_fibers(signal: SignalModel, angles: AngleModel) -> tuple[SignalModel, float]:
    """Take a Gauss-Newton step in the fibers, halved until it lowers the loss. Also returns its size in degrees.

    The loss is the deviance plus the penalty of the angles' prior. The full step d minimises the loss's quadratic
    model, so a share a of it lowers that model by at least a (2 - a) d·H·d. The penalty is quadratic, so the loss falls
    if the deviance exceeds its own quadratic model by less than that.
    """
    before, equations = signal.myocardium, angle_equations(signal)
    step = angles.update(before.angles, equations) - before.angles
    flat = step.reshape(len(step), -1)
    curvature = np.einsum("ci,cij,cj", flat, equations.hessian, flat, optimize=True)
    slope = np.sum(flat * equations.gradient)
    size = np.degrees(np.sqrt(np.average(np.sum(flat**2, axis=1), weights=equations.hessian[:, 0, 0] + 1e-30)))
    for share in 0.5 ** np.arange(4):
        trial = signal.with_myocardium(replace(before, angles=before.angles + share * step))
        excess = trial.deviance() - signal.deviance() - (share**2 * curvature - 2 * share * slope)
        if excess <= share * (2 - share) * curvature:
            return trial, float(share * size)
    return signal, 0.0


def improve_anisotropy(signal: SignalModel) -> SignalModel:
    """Take a Gauss-Newton step in the traceless diffusivities of the wall and its neighbours, if it lowers the loss."""
    jacobian = uniform_jacobian(signal, with_angles=False)
    values, prior = uniform_values(signal.myocardium)[: len(jacobian)], uniform_prior()[: len(jacobian)]
    weighted = jacobian * signal.weights
    step = np.linalg.solve(weighted @ jacobian.T + np.diag(prior), weighted @ signal.residual - prior * values)
    trial = signal.with_myocardium(with_uniform_step(signal.myocardium, step))
    return trial if trial.deviance() + prior @ (values + step) ** 2 < signal.deviance() + prior @ values**2 else signal


def improve_appearance(signal: SignalModel) -> SignalModel:
    """Refit the brightness and the noise, which the fibers' contrast may have leaked into."""
    return with_neighbour_variance(fit_noise(fit_gains(fit_texture(fit_levels(signal), with_breathing=True))))


def fit_fibers(signal: SignalModel, angles: AngleModel, progress: Progress = silent) -> SignalModel:
    """Fit `angles`, the wall's anisotropy and the brightness in turn. Returns the signal model with all of them."""
    for step in range(_MAX_STEPS):
        progress("Fitting the fibers", 1 - 0.6**step)
        signal = improve_appearance(signal) if step in (0, 2) else fit_texture(signal, with_breathing=True)
        signal, turned = improve_fibers(signal, angles)
        signal = improve_anisotropy(signal)
        if step >= 2 and turned < _TOLERANCE_DEGREES:
            break
    return signal
