"""Fit fibers and motion in turn. Any model of the fiber angles can take part."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from ..forward.profile import TensorProfiles
from ..forward.signal_model import CellEquations, SignalModel
from ..progress import Progress, silent
from .registration import Registration


class AngleModel(Protocol):
    def update(self, angles: np.ndarray, equations: CellEquations) -> np.ndarray:
        """The model's best table (cells, 2, DEGREES), given the data's `equations` for a step away from `angles`.

        `angles` need not be a table that the model can represent.
        """


def improve_fibers(signal: SignalModel, model: AngleModel) -> float:
    """One Gauss-Newton step in the fibers and the anisotropy. Returns the angles' typical change in degrees."""
    before, equations = signal.myocardium, signal.angle_equations()
    angles = model.update(before.angles, equations)
    signal.set_myocardium(replace(before, angles=angles, tensor=signal.fitted_anisotropy()))
    change = np.sum((angles - before.angles) ** 2, axis=(1, 2))
    return float(np.degrees(np.sqrt(np.average(change, weights=equations.hessian[:, 0, 0] + 1e-30))))


def fit_with_motion(registration: Registration, model: AngleModel, progress: Progress = silent) -> None:
    """Leave `model` fitted to the scan, and `registration` refined against its prediction."""
    signal = registration.model
    signal.set_myocardium(TensorProfiles(signal).myocardium(registration.directions()))
    # The gains stood in for the contrast that the fibers now explain.
    signal.brightness.gains[signal.trusted, 0] = 1
    signal.fit_nuisance()
    for step in range(8):
        progress("Fitting fibers and motion", 1 - 0.7**step)
        turned = improve_fibers(signal, model)
        moved = registration.refine(refit_blur=step == 1)
        if step > 1 and turned < 1 and moved < 0.04 * signal.wall.scale:
            break
    signal.fit_diffusivity()
