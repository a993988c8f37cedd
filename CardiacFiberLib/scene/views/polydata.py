"""VTK geometry from arrays."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_ID_TYPE, vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals, vtkTubeFilter


def polygons(points: np.ndarray, corners: np.ndarray) -> vtkPolyData:
    """Build a surface from points (m, 3) and the indices (n, k) of its faces' corners."""
    data = set_points(vtkPolyData(), points)
    data.SetPolys(_cells(corners.shape[1] * np.arange(len(corners) + 1), corners.ravel()))
    return data


def polylines(points: np.ndarray, joined: np.ndarray) -> tuple[vtkPolyData, np.ndarray]:
    """Build curves through points (lines, steps, 3), broken where `joined` (lines, steps - 1) is False.

    Also returns the flat indices of the points that remain.
    """
    onward, back = np.pad(joined, ((0, 0), (0, 1))).ravel(), np.pad(joined, ((0, 0), (1, 0))).ravel()
    used = np.flatnonzero(onward | back)
    data = set_points(vtkPolyData(), points.reshape(-1, 3)[used])
    data.SetLines(_cells(np.append(np.flatnonzero(~back[used]), len(used)), np.arange(len(used))))
    return data, used


def tubes(lines: vtkPolyData, radius: float) -> vtkPolyData:
    """Build closed tubes around curves, with their point values."""
    if not lines.GetNumberOfLines():
        return lines
    thicken = vtkTubeFilter()
    thicken.SetRadius(radius)
    thicken.SetNumberOfSides(6)
    thicken.CappingOn()
    return filtered(thicken, lines)


def smooth_shaded(surface: vtkPolyData) -> vtkPolyData:
    """Give a surface normals at its points, and keep its sharp edges."""
    normals = vtkPolyDataNormals()
    normals.SetFeatureAngle(50)
    return filtered(normals, surface)


def filtered(algorithm: Any, data: Any) -> Any:
    """Run a VTK filter, and return its output free of the pipeline."""
    algorithm.SetInputData(data)
    algorithm.Update()
    output = algorithm.GetOutput().NewInstance()
    output.ShallowCopy(algorithm.GetOutput())
    return output


def set_scalars(attributes: Any, name: str, values: np.ndarray) -> None:
    """Make values (n,) the active array of a data set's point or cell data."""
    array = numpy_to_vtk(np.asarray(values, np.float32), deep=True)
    array.SetName(name)
    attributes.AddArray(array)
    attributes.SetActiveScalars(name)


def points_of(data: Any) -> np.ndarray:
    """Return a data set's points (n, 3)."""
    return vtk_to_numpy(data.GetPoints().GetData()).astype(float) if data.GetNumberOfPoints() else np.empty((0, 3))


def set_points(data: vtkPolyData, points: np.ndarray) -> vtkPolyData:
    """Give a data set these points (n, 3), and return it."""
    holder = vtkPoints()
    holder.SetData(numpy_to_vtk(np.ascontiguousarray(points, np.float32), deep=True))
    data.SetPoints(holder)
    return data


def _cells(offsets: np.ndarray, connectivity: np.ndarray) -> vtkCellArray:
    cells = vtkCellArray()
    cells.SetData(*(numpy_to_vtk(ids, deep=True, array_type=VTK_ID_TYPE) for ids in (offsets, connectivity)))
    return cells
