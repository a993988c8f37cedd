"""Meshes as VTK objects and in the file formats that VTK reads. Nothing here converts between LPS and RAS."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import (
    VTK_ID_TYPE,
    vtkLogger,
    vtkOutputWindow,
    vtkPoints,
    vtkStringArray,
    vtkStringOutputWindow,
)
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkUnstructuredGrid

from ..errors import InputError
from .mesh import MAX_COUNT, Mesh

READERS = {
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGridReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
    ".vtk": ("vtkIOLegacy", "vtkDataSetReader"),
    ".stl": ("vtkIOGeometry", "vtkSTLReader"),
    ".obj": ("vtkIOGeometry", "vtkOBJReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
}

_POLYHEDRON = 42
_SPARE_BYTES = 2**25
_READER_BYTES = 80  # for each cell of a compressed file
_COUNT = re.compile(rb"(?:NumberOf(?:Points|Cells|Polys) *= *[\"'] *|\nPOINTS +|\nelement (?:vertex|face) +)(\d{1,30})")


def check_memory(size: int) -> None:
    """Raise MemoryError unless this many bytes can be had. VTK ends the process when an allocation fails."""
    np.empty(size + _SPARE_BYTES, np.uint8)  # never written to, so it costs no time


def to_vtk(mesh: Mesh) -> vtkUnstructuredGrid:
    """Copy a mesh, with its arrays, into a VTK grid."""
    arrays = (mesh.points, mesh.offsets, mesh.connectivity, *mesh.point_data.values(), *mesh.cell_data.values())
    check_memory(2 * sum(np.asarray(values).nbytes for values in arrays))
    grid, points, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(mesh.points, deep=True))
    cells.SetData(*(numpy_to_vtk(ids, deep=True, array_type=VTK_ID_TYPE) for ids in (mesh.offsets, mesh.connectivity)))
    grid.SetPoints(points)
    grid.SetCells(numpy_to_vtk(mesh.cell_types.astype(np.uint8), deep=True), cells)
    _add_arrays(grid.GetPointData(), mesh.point_data)
    _add_arrays(grid.GetCellData(), mesh.cell_data)
    _add_arrays(grid.GetFieldData(), mesh.field_data)
    return grid


def from_vtk(data: Any) -> Mesh:
    """Copy any VTK data set that has at least one cell."""
    grid = data
    if not data.IsA("vtkUnstructuredGrid"):
        from vtkmodules.vtkFiltersCore import vtkAppendFilter

        append = vtkAppendFilter()
        append.AddInputData(data)
        append.Update()
        grid = append.GetOutput()
    try:
        types = grid.GetCellTypes()
    except TypeError:  # before VTK 9.6
        types = grid.GetCellTypesArray()
    return Mesh(
        vtk_to_numpy(grid.GetPoints().GetData()).astype(float),
        vtk_to_numpy(types).copy(),
        vtk_to_numpy(grid.GetCells().GetOffsetsArray()).astype(np.int64),
        vtk_to_numpy(grid.GetCells().GetConnectivityArray()).astype(np.int64),
        _arrays(grid.GetPointData()),
        _arrays(grid.GetCellData()),
        _arrays(data.GetFieldData()),
    )


def read_vtk(path: Path) -> tuple[Mesh, str]:
    """Read a mesh as it is stored. Also returns the text in which Slicer names the file's space."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(2**20)
    # VTK allocates what a file announces, and ends the process if it cannot.
    if (count := max(map(int, _COUNT.findall(start)), default=0)) > MAX_COUNT:
        raise InputError(
            f"{path} announces {count:,} nodes or cells, and the limit is {MAX_COUNT:,}. Use a coarser mesh."
        )
    module, name = READERS[suffix]
    reader = getattr(import_module(f"vtkmodules.{module}"), name)()
    reader.SetFileName(str(path))
    if suffix == ".vtk":
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    check_memory(2 * path.stat().st_size + _READER_BYTES * count)
    with _messages() as messages:
        reader.Update()
    data = reader.GetOutput()
    # The legacy reader only warns of a file that ends early.
    if "ERROR" in messages.GetOutput() or "Error reading" in messages.GetOutput() or data is None:
        raise InputError(f"{path} is damaged, cut short or not a {suffix} mesh. Export or copy it again.")
    if not data.GetNumberOfCells() or not data.GetNumberOfPoints():
        raise InputError(f"{path} holds no cells. Give a mesh of tetrahedra, hexahedra or triangles.")
    mesh = from_vtk(data)
    if np.any(mesh.cell_types == _POLYHEDRON):
        raise InputError(f"{path} has general polyhedra, which are not supported. Split them into tetrahedra.")
    if suffix in (".vtu", ".vtp"):
        return mesh, f"SPACE={mesh.field_data.get('SPACE')}"
    return mesh, start[:400].decode("latin-1") + f" SPACE={mesh.field_data.get('SPACE')}"


def write_legacy_vtk(mesh: Mesh, path: Path) -> None:
    """Write a .vtk file. Raises OSError if that fails, as on a full disk."""
    writer = import_module("vtkmodules.vtkIOLegacy").vtkUnstructuredGridWriter()
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(42)  # many simulators' readers do not know version 5
    writer.SetHeader(f"CardiacFiber output. SPACE={mesh.space}")
    writer.SetInputData(grid := to_vtk(mesh))
    check_memory(4 * 1024 * grid.GetActualMemorySize())
    writer.WriteToOutputStringOn()  # VTK would not say why a file could not be written
    with _messages() as messages:
        if not writer.Write():
            raise OSError(f"{path} could not be written. {messages.GetOutput().strip()}")
    content = writer.GetOutputStdString()
    # VTK returns a text if the content happens to be valid UTF-8.
    path.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def _messages() -> Iterator[vtkStringOutputWindow]:
    """Collect what VTK would print, since its readers raise nothing."""
    usual, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield window
    finally:
        vtkLogger.SetStderrVerbosity(verbosity)
        vtkOutputWindow.SetInstance(usual)


def _arrays(data: Any) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for array in map(data.GetAbstractArray, range(data.GetNumberOfArrays())):
        if array.IsA("vtkStringArray"):
            texts = [array.GetValue(k) for k in range(array.GetNumberOfValues())]
            arrays[array.GetName()] = texts[0] if len(texts) == 1 else np.array(texts)
        elif array.IsA("vtkDataArray") and array.GetName() and not array.IsA("vtkBitArray"):
            arrays[array.GetName()] = vtk_to_numpy(array).copy()
    return arrays


def _add_arrays(data: Any, arrays: Mapping[str, Any]) -> None:
    for name, given in arrays.items():
        values = np.atleast_1d(given)
        if values.dtype.kind == "U":
            array = vtkStringArray()
            for text in values.tolist():
                array.InsertNextValue(text)
        else:
            values = values.astype(np.uint8) if values.dtype == bool else values
            array = numpy_to_vtk(values.reshape(len(values), -1) if values.ndim > 2 else values, deep=True)
        array.SetName(name)
        data.AddArray(array)
