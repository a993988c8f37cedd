"""What drawing needs of a wall's mesh alone."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...field.streamlines import scatter_in_wall
from ...meshes.locator import Locator
from ...meshes.mesh import boundary_triangles
from .. import polydata

_MOST_STREAMLINES = 4400


class WallGeometry:
    """Holds a mesh's locator, surface and streamline seeds.

    It is slow to work out, and most refits have the mesh of the fit before. So `of` keeps the latest.
    """

    latest: ClassVar["WallGeometry | None"] = None

    def __init__(self, ventricle: Ventricle) -> None:
        self._ventricle = ventricle
        self.locator = Locator(ventricle.points, ventricle.tetrahedra)
        self.volume = float(ventricle.node_volumes().sum())
        self.radius = float(np.sqrt(ventricle.points.var(axis=0).sum()))

    @classmethod
    def of(cls, ventricle: Ventricle) -> "WallGeometry":
        if cls.latest is None or not cls.latest._has_mesh_of(ventricle):
            cls.latest = cls(ventricle)
        return cls.latest

    @cached_property
    def seeds(self) -> np.ndarray:
        """(n, 3) where streamlines start. Any number of the first ones fill the wall evenly."""
        return scatter_in_wall(self._ventricle, _MOST_STREAMLINES) @ self._ventricle.points

    @cached_property
    def skin(self) -> Any:
        """The wall's surface, as VTK triangles."""
        return polydata.polygons(self._ventricle.points, boundary_triangles(self._ventricle.tetrahedra))

    def _has_mesh_of(self, other: Ventricle) -> bool:
        own = self._ventricle
        return np.array_equal(own.points, other.points) and np.array_equal(own.tetrahedra, other.tetrahedra)
