"""Confirming a loss of signal that the pixels' tensors suggest, before any image is corrected for it.

A helix that turns fast at mid-wall, or at a depth that changes around the wall, looks the same to single pixels. The
signal model knows that helix, so it fits the restored images better only if the loss is real.
"""

import numpy as np

from ...estimators.fiber_fit import fit_fibers
from ...estimators.mlfe.smooth_patches import SmoothPatches
from ...forward.image_quality import fit_noise
from ...forward.signal_model import SignalModel
from ...placement.placed_scan import PlacedScan


def is_better_fitted(restored: PlacedScan, placed: PlacedScan) -> bool:
    """Whether the `restored` images are more probable under the signal model than those that were read."""
    samples = placed.model.samples
    in_wall = (placed.model.weights > 0) & samples.is_main & (samples.contents.fractions[:, 0] > 0.5)
    gains = (restored.model.samples.pixels.values + 1e-20) / (samples.pixels.values + 1e-20)
    before, after = _fitted(placed.model), _fitted(restored.model)
    # Residuals are compared in the units that were read, since a gain scales the noise too.
    weights = np.minimum(before.weights, after.weights)[in_wall]
    return bool(weights @ (after.residual / gains)[in_wall] ** 2 < weights @ before.residual[in_wall] ** 2)


def _fitted(model: SignalModel) -> SignalModel:
    return fit_noise(fit_fibers(model, SmoothPatches(model.samples.geometry.surface_grid)))
