"""What every estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from .angles import angles_from_fibers
from .interpolation import interpolate_lines

WALL_REACH = 0.05
"""How far outside a wall its fibers still hold, as a share of its radius. That is about 2 mm, a simulator's element."""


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

    def __repr__(self) -> str:
        parts = [f"{len(self.fiber):,} nodes", f"{self.ventricle.cell_volumes.sum() / 1000:.3g} ml of wall"]
        parts += [f"with {name}" for name in ("tensor", "uncertainty") if getattr(self, name) is not None]
        return f"<FiberField: {', '.join(parts)}>"

    def at(self, points: ArrayLike) -> np.ndarray:
        """Interpolate the fibers at points (..., 3) in RAS mm. Returns unit vectors (..., 3) in RAS.

        They are interpolated as lines, and point along the circumferential direction rather than against it. Up to
        about 2 mm outside a human wall, a point takes the fiber of the nearest surface. Further out the result is NaN.
        """
        points = np.asarray(points, float)
        if points.shape[-1:] != (3,):
            raise InputError(f"points must have the shape (n, 3), in RAS mm, not {points.shape}.")
        finite, reach = np.isfinite(points).all(axis=-1), WALL_REACH * self.ventricle.radius
        weights, distance = self.ventricle.locator.matrix(points[finite], reach)
        lines = interpolate_lines(weights, self.fiber)
        lines[np.sum(lines * (weights @ self.ventricle.frame[:, 0]), axis=1) < 0] *= -1
        lines[(distance > reach) | ~lines.any(axis=1)] = np.nan
        fibers = np.full(points.shape, np.nan)
        fibers[finite] = lines
        return fibers

    @cached_property
    def helix_angle(self) -> np.ndarray:
        """(nodes,) degrees, positive for a right-handed helix."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[0])

    @cached_property
    def transverse_angle(self) -> np.ndarray:
        """(nodes,) Nagler's φ in degrees."""
        return np.degrees(angles_from_fibers(self.ventricle.frame, self.fiber)[1])
