"""The Gauss-Newton equations of the fibers, summed over the cells of the surface grid."""

from dataclasses import dataclass

import numpy as np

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
    count, size, cells = int(fold.max()) + 1, len(jacobian), len(samples.geometry.chart)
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


def fitted_anisotropy(model: SignalModel) -> np.ndarray:
    """(4,) `Myocardium.tensor` after one Gauss-Newton step in its traceless part."""
    jacobian = model.attenuation.by_traceless(3, 1) * model.by_attenuation()
    weighted = jacobian * model.weights
    step = np.linalg.lstsq((weighted @ jacobian.T).astype(float), (weighted @ model.residual).astype(float))[0]
    return model.myocardium.tensor + np.r_[0, step]
