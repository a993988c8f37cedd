"""What every estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..anatomy.ventricle import Ventricle
from .angles import angles_from_fibers


@dataclass(frozen=True, eq=False)
class FiberField:
    """Fibers at the nodes of a ventricle.

    fiber: (nodes, 3) unit vectors in RAS, of arbitrary sign.
    tensor: (nodes, 3, 3) measured diffusion tensors in RAS, in 10⁻³ mm²/s; None if the method measures none.
    uncertainty: (nodes,) half-angle in degrees of the cone that holds the true fiber with 95 % probability.
    measured: (nodes,) bool, False where the fiber comes from a rule or an atlas alone; None means all True.
    arrays: further point arrays by name, such as the unweighted signal.
    parameters: what the method fitted, in JSON's types. The patch methods give "aicc_map" (a list of rows, one per
        helix level k_h from 1, with a column per transverse level k_t, and None for a cell not fitted), "patches"
        ([k_h, k_t]) and "diffusivities" (along and across the fiber).
    notes: warnings for the user.
    """

    ventricle: Ventricle
    fiber: np.ndarray
    tensor: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    measured: np.ndarray | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def helix_angle(self) -> np.ndarray:
        """(nodes,) degrees, positive for a right-handed helix."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[0])

    @cached_property
    def transverse_angle(self) -> np.ndarray:
        """(nodes,) Nagler's φ in degrees."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[1])
