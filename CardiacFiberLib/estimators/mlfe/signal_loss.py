"""Confirming a loss of signal that the pixels' tensors suggest, before any image is corrected for it.

A helix that turns fast at mid-wall, or at a depth that changes around the wall, looks the same to single pixels. The
signal model knows that helix, so it shows the loss only if that is real.
"""

import numpy as np

from ...registration.registered_scan import RegisteredScan
from ...signal.equations import uniform_jacobian, uniform_prior, uniform_values
from .estimator import fit_patches

_MIN_SHARE = 1 / 3
"""Of the pixels' estimate. Simulated losses reach 0.6 to 0.9 of it, since the registration has absorbed a part."""


def is_confirmed(loss: float, registered: RegisteredScan) -> bool:
    """Whether the signal model also finds a `loss`, an apparent diffusivity along the long axis in 10⁻³ mm²/s.

    It takes one Gauss-Newton step in the loss, together with the wall's tensor, its mean angles and its brightness.
    """
    model = fit_patches(registered).signal
    samples, amplitude = model.samples, model.attenuation_jacobian()
    nearness = (samples.directions @ registered.wall.ventricle.landmarks.axis) ** 2 - 1 / 3
    by_loss = -samples.b * nearness[samples.pixels.image] * amplitude * model.attenuation.mean
    own = np.vstack([model.attenuation.amplitude_jacobian(4) * amplitude, by_loss])
    jacobian = np.vstack([uniform_jacobian(model, with_angles=True), own])
    prior = np.r_[uniform_prior(), np.ones(len(own))]
    values = np.r_[uniform_values(model.myocardium), np.zeros(len(own))]
    weighted = jacobian * (model.weights * samples.is_main * (samples.contents.fractions[:, 0] > 0.5))
    step = np.linalg.solve(weighted @ jacobian.T + np.diag(prior), weighted @ model.residual - prior * values)
    return bool(step[-1] > _MIN_SHARE * loss)
