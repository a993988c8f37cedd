"""Fibers from a rule alone: a helix angle that is linear in depth, and no transverse angle."""

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...field.angles import fibers_from_angles
from ...field.field import FiberField


def fit_rule(ventricle: Ventricle, endo_angle: float = 60.0, epi_angle: float = -60.0) -> FiberField:
    """Turn the helix from `endo_angle` to `epi_angle`, in degrees, across each wall from its own endocardium."""
    if not (abs(endo_angle) <= 180 and abs(epi_angle) <= 180):
        raise InputError(
            f"The rule's helix angles are {endo_angle:g} and {epi_angle:g}. "
            "Give each in degrees from -180 to 180, such as 60 and -60."
        )
    helix = np.radians(endo_angle + (epi_angle - endo_angle) * ventricle.depth)
    return FiberField(
        ventricle,
        fibers_from_angles(ventricle.frame, helix),
        measured=np.zeros(len(helix), dtype=bool),
        parameters={"endo_angle": float(endo_angle), "epi_angle": float(epi_angle)},
    )
