"""An incompressible thick-walled tube, whose fibers are known in closed form at every stage of its contraction."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from CardiacFiberLib.anatomy.ventricle import LEFT_WALL, Landmarks, Ventricle
from CardiacFiberLib.field.field import FiberField
from CardiacFiberLib.meshes.mesh import signed_volumes

INNER, OUTER, LENGTH = 25.0, 34.0, 50.0
"""The relaxed tube, in mm. Its helix runs from 60° to -60°, and its fibers tilt 10° out of the wall."""
SHEET_ANGLE = 20.0


@dataclass(frozen=True)
class Tube:
    """The tube along z with this inner radius and axial stretch: r² = inner² + (R² - INNER²) / stretch."""

    inner: float = INNER
    stretch: float = 1.0

    @property
    def outer(self):
        return np.sqrt(self.inner**2 + (OUTER**2 - INNER**2) / self.stretch)

    def frame(self, points):
        radial = points * [1, 1, 0] / np.hypot(points[:, :1], points[:, 1:2])
        along = np.broadcast_to([0.0, 0.0, 1.0], points.shape)
        return np.stack([np.cross(along, radial), along, radial], axis=1)

    def fiber(self, points):
        r = np.hypot(points[:, 0], points[:, 1])
        relaxed = np.sqrt(INNER**2 + self.stretch * (r**2 - self.inner**2))
        helix, tilt = np.radians(60 - 120 * (relaxed - INNER) / (OUTER - INNER)), np.radians(10)
        local = np.column_stack(
            [np.cos(helix) * r / relaxed, np.sin(helix) * self.stretch, np.tan(tilt) * relaxed / (r * self.stretch)]
        )
        return np.einsum("ni,nij->nj", local / np.linalg.norm(local, axis=1, keepdims=True), self.frame(points))

    def ventricle(self, shape=(48, 7, 7)):
        """The wall with its exact coordinates, on a grid of nodes (around, along, through)."""
        axes = np.arange(shape[0]) / shape[0], np.linspace(0, 1, shape[1]), np.linspace(0, 1, shape[2])
        around, along, depth = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
        plane, length = (self.inner + depth * (self.outer - self.inner)) * np.exp(2j * np.pi * around), self._length
        points = np.column_stack([plane.real, plane.imag, along * length])
        first = np.indices((shape[0], shape[1] - 1, shape[2] - 1)).reshape(3, -1, 1)
        paths = [np.cumsum([[0, 0, 0], *order], axis=0).T[:, None] for order in permutations(np.eye(3, dtype=int))]
        cells = np.concatenate([np.ravel_multi_index(tuple(first + path), shape, mode="wrap") for path in paths])
        cells = np.where(signed_volumes(points, cells)[:, None] < 0, cells[:, [0, 2, 1, 3]], cells)
        marks = Landmarks(np.array([0, 0, length]), np.zeros(3), np.array([self.outer, 0, length / 2]), "user")
        labels = np.zeros(len(points), int), np.full(len(points), LEFT_WALL)
        return Ventricle(points, cells, depth, around, along, self.frame(points), *labels, marks, closed_apex=False)

    def field(self, shape=(48, 7, 7)):
        """The true fibers, with sheetlets at `SHEET_ANGLE` and a cone of 10°."""
        ventricle = self.ventricle(shape)
        fiber = self.fiber(ventricle.points)
        in_wall = np.cross(ventricle.frame[:, 2], fiber)
        in_wall /= np.linalg.norm(in_wall, axis=1, keepdims=True)
        sheet = np.cos(np.radians(SHEET_ANGLE)) * in_wall + np.sin(np.radians(SHEET_ANGLE)) * np.cross(fiber, in_wall)
        tensor = np.eye(3) + fiber[:, :, None] * fiber[:, None] + 0.4 * sheet[:, :, None] * sheet[:, None]
        return FiberField(ventricle, fiber, tensor=tensor, uncertainty=np.full(len(fiber), 10.0))

    @property
    def _length(self):
        return LENGTH * self.stretch
