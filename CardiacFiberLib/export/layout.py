"""Finding the place in a ventricle that has given wall coordinates."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..field.interpolation import pole_gap
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes

# The layout is a disc or ring of width 1. These lengths are in that unit.
_THICKNESS = 0.2  # about a wall's proportions, so that cells keep their shape
_RIGHT_WALL_HEIGHT = 10.0  # the right wall's disc lies clear of the left wall's
_REACH = 0.08  # how far outside the laid-out wall a place still counts as part of it


class WallLayout:
    """Inverts a ventricle's wall coordinates, by searching its mesh laid out flat as on a bullseye plot."""

    def __init__(self, ventricle: Ventricle) -> None:
        self.ventricle = ventricle

    def matrix(
        self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray, region: np.ndarray
    ) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return interpolation weights (n, nodes) at coordinates, each (n,), and (n,) whether the wall is there."""
        present = np.isin(region, self.ventricle.region) & (np.abs(longitudinal - 0.5) <= 0.52)
        # A place that is absent is looked for in the left wall, where the search ends quickly.
        region = np.where(present, region, LEFT_WALL)
        # Places on a surface, or on the rim between two nodes, would lie just outside, where the search is less exact.
        places = self._flat(circumferential, np.clip(longitudinal, 0, 0.995), np.clip(depth, 1e-4, 1 - 1e-4), region)
        weights, distance = self._locator.matrix(places)
        return weights, present & (distance <= _REACH)

    def grid(self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return the left wall's points (around, along, depths, 3) in RAS mm, at all combinations of coordinates."""
        around, along, through = np.meshgrid(circumferential, longitudinal, depth, indexing="ij")
        weights = self.matrix(around.ravel(), along.ravel(), through.ravel(), np.full(around.size, LEFT_WALL))[0]
        return (weights @ self.ventricle.points).reshape(*around.shape, 3)

    @cached_property
    def _locator(self) -> Locator:
        wall = self.ventricle
        nodes = self._flat(wall.circumferential, wall.longitudinal, wall.depth, wall.region)
        cells = wall.tetrahedra[np.ptp(wall.region[wall.tetrahedra], axis=1) == 0]
        if wall.closed_apex:
            # Stored results can have a node at the apex with the base's coordinate. Its cells would cross the disc.
            cells = cells[np.ptp(wall.longitudinal[cells], axis=1) < 0.5]
        volumes = signed_volumes(nodes, cells)
        cells = np.where(volumes[:, None] < 0, cells[:, [0, 2, 1, 3]], cells)
        return Locator(nodes, cells[np.abs(volumes) > 1e-6 * np.abs(volumes).mean()])

    def _flat(self, around: np.ndarray, along: np.ndarray, depth: np.ndarray, region: np.ndarray) -> np.ndarray:
        plane = (along + pole_gap(self.ventricle)) * np.exp(2j * np.pi * around)
        height = _THICKNESS * depth + np.where(region == LEFT_WALL, 0, _RIGHT_WALL_HEIGHT)
        return np.column_stack([plane.real, plane.imag, height])
