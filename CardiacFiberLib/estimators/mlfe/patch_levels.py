"""Choosing the patches' levels by AICc."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ...forward.attenuation import Myocardium
from ...forward.signal_model import SignalModel
from .correction import Correction
from .patches import aicc
from .smooth_patches import SmoothPatches

_OTHER_PARAMETERS = 5
"""The tensor's four components and the noise."""


class PatchLevels:
    """The patches at any level, from `patches` that were fitted to a `signal` model.

    The likelihood is taken as quadratic about that fit, so no level needs the pixels again. The `correction` is
    integrated out of it, since patches that followed finer variation would be wrong between the slices. The images tell
    the two angles apart well, so each is fitted with the other one held.

    covariances: (cells, 2, DEGREES, DEGREES) of the patches and the correction together, in rad². Coarser patches have
        less freedom, but the heart has not, so these hold for every level.
    """

    def __init__(self, signal: SignalModel, patches: SmoothPatches) -> None:
        self.signal, self.correction = signal, Correction(signal)
        fitted, equations = signal.myocardium.angles, self.correction.angle_equations()
        patches = patches.with_lesion(self.correction.lesion())
        angles = patches.update(fitted, equations)
        self.covariances = patches.covariances(self.correction.remainder) + self.correction.angle_covariances()
        self._patches, self._angles = patches, angles
        self._equations = equations.after((angles - fitted).reshape(len(angles), -1))

    def myocardium(self) -> Myocardium:
        """Return the signal model's wall with these patches, and with the correction's local anisotropy."""
        myocardium = self.signal.myocardium
        local = self.correction.beside(self._angles - myocardium.angles)[:, 2:5, 0]
        return replace(myocardium, angles=self._angles, local=local)

    def at_levels(self, levels: tuple[int, int]) -> tuple[np.ndarray, dict[str, Any]]:
        """Fit at the `levels` (k_h, k_t). Returns `Myocardium.angles`, and what to record among the parameters."""
        fits = [self._patches.fit_level(self._angles, self._equations, *pair) for pair in enumerate(levels)]
        parameters = {"patches": list(levels), "effective_parameters": sum(fit.parameters for fit in fits)}
        return np.stack([fit.profiles for fit in fits], axis=1), parameters

    def by_aicc(self, finest: int) -> tuple[np.ndarray, dict[str, Any]]:
        """Average the fits at all levels up to `finest` with their Akaike weights. Returns as `at_levels`.

        Rounding in a file can break a near tie either way, and must not change the fibers.
        """
        helix, transverse = (
            [self._patches.fit_level(self._angles, self._equations, angle, level + 1) for level in range(finest)]
            for angle in range(2)
        )
        counts = np.add.outer([fit.parameters for fit in helix], [fit.parameters for fit in transverse])
        changes = np.add.outer([fit.deviance_change for fit in helix], [fit.deviance_change for fit in transverse])
        deviances = self._equations.deviance + changes
        values = np.vectorize(aicc)(deviances, counts + _OTHER_PARAMETERS, self._equations.samples)
        weights = special.softmax(-np.nan_to_num(values) / 2)
        profiles = [
            np.average([fit.profiles for fit in fits], axis=0, weights=weights.sum(axis=1 - angle))
            for angle, fits in enumerate((helix, transverse))
        ]
        best = np.unravel_index(values.argmin(), values.shape)
        return np.stack(profiles, axis=1), {
            "patches": [int(index) + 1 for index in best],
            "effective_parameters": float(counts[best]),
            "aicc_map": [[float(value) if np.isfinite(value) else None for value in row] for row in values],
        }
