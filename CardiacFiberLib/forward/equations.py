"""The Gauss-Newton equations of the fibers, summed over the cells of the surface grid."""

from dataclasses import dataclass, replace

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


def angle_equations(model: SignalModel) -> CellEquations:
    """Linearise for a step in `Myocardium.angles`, flattened to (cells, 2 * DEGREES)."""
    return cell_equations(model, model.attenuation.by_angles())[0]


def cell_equations(model: SignalModel, jacobian: np.ndarray, folds: np.ndarray | None = None) -> list[CellEquations]:
    """Sum the attenuation's `jacobian` (k, n) by cell, apart for each of the pixels' cross-validation `folds` (n,)."""
    samples = model.samples
    fold = np.zeros(len(samples.pixels), int) if folds is None else folds
    count, size, cells = int(fold.max()) + 1, len(jacobian), len(samples.geometry.surface_grid)
    rows = np.flatnonzero((model.weights > 0) & (samples.contents.fractions[:, 0] > 0.02))
    key = (fold[rows] * cells + samples.cell[rows]).astype(np.uint16)
    order = np.argsort(key, kind="stable")
    rows, key = rows[order], key[order]
    root = np.sqrt(model.weights[rows])
    design = np.empty((size + 1, len(rows)), np.float32)
    np.multiply(jacobian.take(rows, axis=1), model.by_attenuation()[rows] * root, out=design[:-1])
    design[-1] = model.residual[rows] * root
    sums = np.zeros((count * cells, size + 1, size + 1))
    for label, run in runs_of(key.astype(int)).items():
        sums[label] = design[:, run] @ design[:, run].T
    return [
        CellEquations(part[:, :-1, :-1], part[:, :-1, -1], float(part[:, -1, -1].sum()), int(pixels))
        for part, pixels in zip(np.split(sums, count), np.bincount(fold[rows], minlength=count), strict=True)
    ]


def uniform_jacobian(model: SignalModel, *, with_angles: bool) -> np.ndarray:
    """Differentiate the prediction by what is the same all over the wall. Returns (13, n), or with the angles (25, n).

    The rows are the wall's three traceless diffusivities, those of its neighbours, and a profile added to every cell's.
    """
    amplitude = model.by_attenuation()
    rows = [model.attenuation.by_traceless(3, 1) * amplitude, model.by_neighbours()]
    return np.vstack([*rows, model.attenuation.by_angles() * amplitude] if with_angles else rows)


def uniform_values(myocardium: Myocardium) -> np.ndarray:
    """(25,) those unknowns, with the cells' mean profile."""
    return np.r_[myocardium.tensor[1:], myocardium.neighbours.ravel(), myocardium.angles.mean(axis=0).ravel()]


def uniform_prior() -> np.ndarray:
    """(25,) their prior precisions, about zero."""
    diffusivities = np.r_[[1.0] * 3, [APPEARANCE.neighbour_mean_anisotropy] * 10]
    return np.r_[diffusivities, np.radians(APPEARANCE.profile_sd_degrees).ravel()] ** -2


def with_uniform_step(myocardium: Myocardium, step: np.ndarray) -> Myocardium:
    """Add a step (13,) or (25,) in those unknowns."""
    angles = myocardium.angles + step[13:].reshape(2, -1) if len(step) > 13 else myocardium.angles
    tensor, neighbours = myocardium.tensor + np.r_[0, step[:3]], myocardium.neighbours + step[3:13].reshape(2, 5)
    return replace(myocardium, angles=angles, tensor=tensor, neighbours=neighbours)
