"""A fiber field in 3D: streamlines, glyphs or the wall's surface, peeled to a range of depths."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkContourFilter, vtkTriangleFilter
from vtkmodules.vtkFiltersGeneral import vtkTableBasedClipDataSet
from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...field.field import FiberField, interpolate_lines, nearest_nodes
from ...field.streamlines import Streamlines, scatter_in_wall, trace
from ...measures.quantities import Quantity
from ...measures.samples import LINE_ANGLES
from ...measures.wall import interpolate
from ...meshes.grid import unit
from ...meshes.locator import CellWalker, node_weights
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import to_vtk
from ..nodes import NodeGroup
from ..views import polydata
from ..views.layout import FIBERS, View, clear_view, frame_points, standard_3d_views
from ..views.models import show_coloured, show_legend, show_model

SHAPES = ("streamlines", "glyphs", "surface")
VIEWS = ("maps", "details")

_MAX_GLYPHS = 30_000
_WINDOW = 0.3  # the circumferential coordinate of the cut-away's middle, in the lateral wall
_FLESH = (0.8, 0.78, 0.77)

_MAX_STREAMLINES = 4400


@dataclass(frozen=True, kw_only=True)
class Style:
    """How a result is shown.

    colour: the name of a point array. shape: one of `SHAPES`. depth: the range to show, 0 at the endocardium.
    density: of glyphs and streamlines, up to 1. cutaway: thin the lateral wall, to show every depth at once.
    views: "maps" for a slice's maps side by side, or "details" for single images under the fibers and the AICc.
    image: the index of a diffusion image, whose slice the maps show; None for one through the middle of the heart.
    segment: the AHA segment that is marked.
    """

    colour: str = "helix_angle"
    shape: str = "streamlines"
    depth: tuple[float, float] = (0.0, 1.0)
    density: float = 0.5
    cutaway: bool = True
    views: str = "maps"
    image: int | None = None
    segment: int | None = None


@dataclass(frozen=True, eq=False)
class Colouring:
    """Values (nodes,) to colour by. What is NaN is drawn grey."""

    name: str
    values: np.ndarray
    quantity: Quantity

    def at(self, weights: sparse.csr_matrix) -> np.ndarray:
        """Interpolate the values with weights (n, nodes). Returns (n,)."""
        if self.values.dtype.kind in "biu":
            return self.values[nearest_nodes(weights)].astype(float)
        return interpolate(weights, {self.name: self.values})[self.name]


class FiberView:
    """Draws one field, and keeps what is slow to work out again."""

    def __init__(self, group: NodeGroup, field: FiberField, view: View = FIBERS, role: str = "Fibers") -> None:
        self.group, self.field, self.view, self.role = group, field, view, role
        self.ventricle = field.ventricle
        self.geometry = WallGeometry.of(self.ventricle)
        self._traced: Streamlines | None = None

    def draw(self, colouring: Colouring, style: Style) -> None:
        limit = self._depth_limit(style)
        build = {"streamlines": self._streamlines, "glyphs": self._glyphs, "surface": self._surface}[style.shape]
        coloured, grey = build(colouring, style, limit)
        views = [clear_view(self.view), *(standard_3d_views() if self.view is FIBERS else [])]
        show_coloured(self.group, self.role, coloured, views, colouring.quantity)
        for view in views:
            show_legend(self.group.find(self.role), view, colouring.quantity)
        show_model(self.group, f"{self.role} without a value", grey, views, _FLESH)
        # Without a backing, the far wall's fibers would show between those of the near wall.
        backing = self.geometry.layer(style.depth[0])
        show_model(self.group, f"{self.role} backing", backing, views, _FLESH).SetVisibility(style.shape != "surface")

    def aim_camera(self, segment: int | None = None) -> None:
        """Look at an AHA segment, or else at the cut-away, from a little above the base."""
        ventricle, axis = self.ventricle, self.ventricle.landmarks.axis
        facing = (ventricle.region == LEFT_WALL) & (np.abs(ventricle.circumferential - _WINDOW) < 0.1)
        if segment in range(1, 17) and segment in ventricle.aha_segment:
            facing = ventricle.aha_segment == segment
        outward = ventricle.frame[facing, 2].mean(axis=0)
        frame_points(self.view, ventricle.points, unit(outward - (outward @ axis) * axis) + 0.4 * axis, axis)

    def _depth_limit(self, style: Style) -> np.ndarray:
        """Return (nodes,) the greatest depth that is shown."""
        low, high = style.depth
        away = np.abs((self.ventricle.circumferential - _WINDOW + 0.5) % 1 - 0.5)
        # The cut narrows to the apex, where all circumferential coordinates meet.
        kept = np.maximum(np.interp(away, [0.02, 0.24], [0.12, 1]), 1 - self.ventricle.longitudinal / 0.4)
        kept = np.where(style.cutaway & (self.ventricle.region == LEFT_WALL), kept, 1)
        return low + (high - low) * kept

    def _within(self, weights: sparse.csr_matrix, style: Style, limit: np.ndarray) -> np.ndarray:
        depth = weights @ self.ventricle.depth
        return (depth >= style.depth[0]) & (depth <= weights @ limit + 1e-9)

    def _trace(self, count: int) -> Streamlines:
        """Return at least `count` streamlines. Tracing is slow, so no more are traced than have been asked for."""
        if self._traced is None or len(self._traced.points) < count:
            geometry, (cells, shares) = self.geometry, self.geometry.seeds
            self._traced = trace(self.field, geometry.walker, cells[:count], shares[:count], geometry.radius / 15, 7)
        return self._traced

    def _streamlines(self, colouring: Colouring, style: Style, limit: np.ndarray) -> tuple[Any, Any]:
        count = max(round(style.density * len(self.geometry.seeds[0])), 1)
        traced = self._trace(count)
        points, reached = traced.points[:count], traced.reached[:count]
        weights = traced.weights[: reached.size]
        shown = reached & self._within(weights, style, limit).reshape(reached.shape)
        values = colouring.at(weights).reshape(reached.shape)
        joined = shown[:, 1:] & shown[:, :-1]
        if colouring.name in LINE_ANGLES:  # from 90° to -90° the colours would run through the whole scale
            joined &= ~(np.abs(np.diff(values)) > 90)
        return _tubes(points, values, joined, colouring.name, self.geometry.radius / 104)

    def _glyphs(self, colouring: Colouring, style: Style, limit: np.ndarray) -> tuple[Any, Any]:
        count = max(round(style.density**2 * _MAX_GLYPHS), 100)
        points, tetrahedra = self.ventricle.points, self.ventricle.tetrahedra
        cells, shares = scatter_in_wall(points, tetrahedra, count)
        weights = node_weights(tetrahedra[cells], shares, len(points))
        weights = weights[self._within(weights, style, limit)]
        spacing = float(np.cbrt(self.ventricle.node_volumes().sum() / count))
        reach = 0.75 * spacing * interpolate_lines(weights, self.field.fiber)
        ends = (weights @ points)[:, None] + np.stack([-reach, reach], axis=1)
        values = np.repeat(colouring.at(weights)[:, None], 2, axis=1)
        return _tubes(ends, values, np.ones((len(ends), 1), bool), colouring.name, spacing / 6)

    def _surface(self, colouring: Colouring, style: Style, limit: np.ndarray) -> tuple[Any, Any]:
        depth = self.ventricle.depth
        arrays = {"inner": depth - style.depth[0], "outer": np.where(limit < 1, limit - depth, 1 - depth + 1e-3)}
        solid = to_vtk(Mesh.from_cells(self.ventricle.points, self.ventricle.tetrahedra, point_data=arrays))
        for name in arrays:
            solid.GetPointData().SetActiveScalars(name)
            clip = vtkTableBasedClipDataSet()
            clip.SetValue(-1e-4)
            solid = polydata.filtered(clip, solid)
        skin = polydata.smooth_shaded(
            polydata.filtered(vtkTriangleFilter(), polydata.filtered(vtkDataSetSurfaceFilter(), solid))
        )
        if not skin.GetNumberOfPolys():
            return skin, skin
        points, normals = polydata.points_of(skin), vtk_to_numpy(skin.GetPointData().GetNormals())
        triangles = vtk_to_numpy(skin.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        values = colouring.at(self.geometry.locator.matrix(points)[0])[triangles]
        if colouring.name in LINE_ANGLES:
            values = np.where(np.abs(values - values[:, :1]) > 90, values[:, :1], values)
        known = np.isfinite(values).all(axis=1)
        parts = []
        for chosen in (triangles[known].ravel(), triangles[~known].ravel()):
            parts.append(polydata.polygons(points[chosen], np.arange(len(chosen)).reshape(-1, 3)))
            parts[-1].GetPointData().SetNormals(numpy_to_vtk(normals[chosen], deep=True))
        polydata.set_scalars(parts[0].GetPointData(), colouring.name, values[known].ravel())
        return parts[0], parts[1]


def _tubes(points: np.ndarray, values: np.ndarray, joined: np.ndarray, name: str, radius: float) -> tuple[Any, Any]:
    """Build tubes for the stretches that have values, and for those that have none."""
    known = np.isfinite(values[:, 1:] + values[:, :-1])
    coloured, used = polydata.polylines(points, joined & known)
    polydata.set_scalars(coloured.GetPointData(), name, values.ravel()[used])
    return polydata.tubes(coloured, radius), polydata.tubes(polydata.polylines(points, joined & ~known)[0], radius)


class WallGeometry:
    """Holds a mesh's search structures, surfaces and streamline seeds.

    They are slow to work out, and most refits have the mesh of the fit before. So `of` keeps the latest.
    """

    latest: ClassVar["WallGeometry | None"] = None

    def __init__(self, ventricle: Ventricle) -> None:
        self._points, self._tetrahedra, self._depth = ventricle.points, ventricle.tetrahedra, ventricle.depth
        self._layer: tuple[float, Any] | None = None
        self.locator = ventricle.locator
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
        return scatter_in_wall(self._points, self._tetrahedra, _MAX_STREAMLINES)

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
