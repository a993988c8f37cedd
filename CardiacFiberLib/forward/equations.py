"""The Gauss-Newton equations of the fibers, summed over the cells of the surface grid."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from .attenuation import Myocardium
from .constants import APPEARANCE
from .pixels import runs_of
from .signal_model import SignalModel


@dataclass(frozen=True, eq=False)
class CellEquations:
    """For a step d (cells, k) in each cell's coefficients, the deviance becomes `deviance` + Σ (d·H·d - 2 g·d).

    hessian: (cells, k, k) H. gradient: (cells, k) g. samples: how many pixels went in.
    """

    hessian: np.ndarray
    gradient: np.ndarray
    deviance: float
    samples: int

    def project(self, values: np.ndarray) -> np.ndarray:
        """Express `values` (cells, k) in the unknowns of these equations, which here are the cells themselves."""
        return values

    def after(self, step: np.ndarray) -> "CellEquations":
        """Move the point of linearisation by a `step` (cells, k)."""
        step = self.project(step)
        pushed = np.einsum("cij,cj->ci", self.hessian, step)
        deviance = self.deviance + float(np.sum(step * (pushed - 2 * self.gradient)))
        return replace(self, gradient=self.gradient - pushed, deviance=deviance)


def angle_equations(model: SignalModel) -> CellEquations:
    """Linearise for a step in `Myocardium.angles`, flattened to (cells, 2 * DEGREES)."""
    return cell_equations(model, model.attenuation.by_angles())


def cell_equations(model: SignalModel, *jacobians: np.ndarray, residual: np.ndarray | None = None) -> CellEquations:
    """Sum the normal equations over each cell's pixels. The attenuation's `jacobians` are blocks of rows (k, n)."""
    samples, size = model.samples, sum(map(len, jacobians))
    rows = np.flatnonzero((model.weights > 0) & (samples.contents.fractions[:, 0] > 0.02))
    # NumPy sorts 16-bit keys in linear time.
    rows = rows[np.argsort(samples.cell[rows].astype(np.uint16), kind="stable")]
    root = np.sqrt(model.weights[rows])
    design = np.empty((size + 1, len(rows)), np.float32)
    factor = model.by_attenuation()[rows] * root
    for derivative, out in zip(chain(*jacobians), design[:-1], strict=True):
        np.multiply(derivative[rows], factor, out=out)
    design[-1] = (model.residual if residual is None else residual)[rows] * root
    sums = np.zeros((len(samples.geometry.surface_grid), size + 1, size + 1))
    for cell, run in runs_of(samples.cell[rows]).items():
        sums[cell] = design[:, run] @ design[:, run].T
    return CellEquations(sums[:, :-1, :-1], sums[:, :-1, -1], float(sums[:, -1, -1].sum()), len(rows))


def uniform_jacobian(model: SignalModel, *, with_angles: bool) -> np.ndarray:
    """Differentiate the prediction by what is the same all over the wall. Returns (13, n), or with the angles (25, n).

    The rows are the wall's three traceless diffusivities, those of its neighbours, and a profile added to every cell's.
    """
    amplitude = model.by_attenuation()
    rows = [model.attenuation.by_traceless(3, 1) * amplitude, model.by_neighbours()]
    return np.vstack([*rows, model.attenuation.by_angles() * amplitude] if with_angles else rows)


def uniform_values(myocardium: Myocardium) -> np.ndarray:
    """Return the present values (25,) of the unknowns of `uniform_jacobian`, with the cells' mean profile."""
    return np.r_[myocardium.tensor[1:], myocardium.neighbours.ravel(), myocardium.angles.mean(axis=0).ravel()]


def uniform_prior() -> np.ndarray:
    """Return the prior precisions (25,) of those unknowns, whose prior mean is zero."""
    diffusivities = np.r_[[1.0] * 3, [APPEARANCE.neighbour_mean_anisotropy] * 10]
    return np.r_[diffusivities, np.radians(APPEARANCE.profile_sd_degrees).ravel()] ** -2


def with_uniform_step(myocardium: Myocardium, step: np.ndarray) -> Myocardium:
    """Add a step (13,) or (25,) in those unknowns."""
    angles = myocardium.angles + step[13:].reshape(2, -1) if len(step) > 13 else myocardium.angles
    tensor, neighbours = myocardium.tensor + np.r_[0, step[:3]], myocardium.neighbours + step[3:13].reshape(2, 5)
    return replace(myocardium, angles=angles, tensor=tensor, neighbours=neighbours)
