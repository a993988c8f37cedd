"""The right ventricle's free wall, fitted on the left wall's registration."""

from dataclasses import replace

import numpy as np

from ..anatomy.ventricle import RIGHT_WALL
from ..forward.attenuation import Myocardium
from ..forward.chart import DEGREES
from ..forward.signal_model import SignalModel
from ..forward.wall_lookup import WallLookup
from ..motion.alternation import improve_fibers
from ..motion.registration import Registration
from .smooth_patches import SmoothPatches
from .wall_fit import WallFit, finish_wall

_RULE_SLOPE = np.radians(60) / 3**0.5
"""The first Legendre coefficient of a helix from 60° to -60°."""
RULE_DOUBT = 20.0
"""Degrees by which each coefficient of a real right wall may differ from the rule's."""


def fit_right_wall(registration: Registration, level: int, phi_max: float, cell_size: float) -> WallFit | None:
    """None if the images do not show it. The prior is the rule, with the left wall's handedness, so where the images
    say little the fibers fall back on it."""
    left = registration.model
    signal = SignalModel(left.scan, WallLookup(left.wall.ventricle, RIGHT_WALL), cell_size)
    pixels = registration.pixels_near(signal.wall)
    if len(pixels) < 200:
        return None
    signal.trusted = left.trusted
    signal.watch(pixels)
    signal.set_blur(left.blur)
    rule = rule_profile(left.myocardium)
    signal.myocardium = Myocardium(np.tile(rule, (len(signal.chart), 1, 1)), left.myocardium.tensor * [1, 1, 0, 0])
    signal.place(registration.points_of(pixels), registration.directions())
    patches = SmoothPatches(signal.chart, (level, level), rule, RULE_DOUBT)
    signal.fit_nuisance()
    for _ in range(5):
        signal.fit_nuisance()
        improve_fibers(signal, patches)
        # A thin wall's own anisotropy is too weak a measurement to set the step's length.
        signal.set_myocardium(replace(signal.myocardium, tensor=left.myocardium.tensor * [1, 1, 0, 0]))
    return finish_wall(signal, patches, phi_max, None)


def rule_profile(left: Myocardium) -> np.ndarray:
    """(2, DEGREES) the rule's helix and transverse angle."""
    profile = np.zeros((2, DEGREES))
    profile[0, 1] = np.copysign(_RULE_SLOPE, left.angles[:, 0, 1].mean())
    return profile
