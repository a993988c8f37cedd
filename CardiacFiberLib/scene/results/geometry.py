"""What drawing needs of a wall's mesh alone."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from vtkmodules.vtkFiltersCore import vtkContourFilter

from ...anatomy.ventricle import Ventricle
from ...field.streamlines import scatter_in_wall
from ...meshes.locator import CellWalker, Locator
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import to_vtk
from ..views import polydata

_MOST_STREAMLINES = 4400


class WallGeometry:
    """Holds a mesh's search structures, surfaces and streamline seeds.

    They are slow to work out, and most refits have the mesh of the fit before. So `of` keeps the latest.
    """

    latest: ClassVar["WallGeometry | None"] = None

    def __init__(self, ventricle: Ventricle) -> None:
        self._points, self._tetrahedra, self._depth = ventricle.points, ventricle.tetrahedra, ventricle.depth
        self._layer: tuple[float, Any] | None = None
        self.locator = Locator(ventricle.points, ventricle.tetrahedra)
        self.walker = CellWalker(ventricle.points, ventricle.tetrahedra)
        self.radius = float(np.sqrt(ventricle.points.var(axis=0).sum()))

    @classmethod
    def of(cls, ventricle: Ventricle) -> "WallGeometry":
        if cls.latest is None or not cls.latest._has_mesh_of(ventricle):
            cls.latest = cls(ventricle)
        return cls.latest

    @cached_property
    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """Where streamlines start, as `scatter_in_wall` gives it. Any number of the first ones fill the wall evenly."""
        return scatter_in_wall(self._points, self._tetrahedra, _MOST_STREAMLINES)

    @cached_property
    def skin(self) -> Any:
        """The wall's surface, as VTK triangles."""
        return polydata.polygons(self._points, self.walker.boundary_triangles())

    def layer(self, depth: float) -> Any:
        """Return the surface at a depth from 0 to 1, as VTK triangles with normals."""
        depth = min(max(depth, 0.005), 0.995)
        if self._layer is None or self._layer[0] != depth:
            below = sum((self._depth < depth).astype(np.uint8)[self._tetrahedra.T])
            crossed = self._tetrahedra[(below > 0) & (below < 4)]
            grid = to_vtk(Mesh.from_cells(self._points, crossed, point_data={"depth": self._depth}))
            grid.GetPointData().SetActiveScalars("depth")
            contour = vtkContourFilter()
            contour.SetValue(0, depth)
            contour.ComputeScalarsOff()
            contour.ComputeNormalsOff()
            self._layer = depth, polydata.smooth_shaded(polydata.filtered(contour, grid))
        return self._layer[1]

    def _has_mesh_of(self, other: Ventricle) -> bool:
        pairs = (self._points, other.points), (self._depth, other.depth), (self._tetrahedra, other.tetrahedra)
        return all(np.array_equal(*pair) for pair in pairs)
