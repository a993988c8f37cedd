"""Reading and writing meshes. Files are LPS, as Slicer's are, unless they are tagged `SPACE=RAS`.

Only `read_mesh`, `write_mesh` and `converted` convert between the two. The formats' own readers and writers do not.
"""

import io
import threading
import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError, MissingPackageError
from .mesh import TRIANGLE, Mesh
from .opencarp import CARP_SUFFIXES, read_carp

_PACKAGES = {".msh": ("meshio",), ".inp": ("meshio",), ".xdmf": ("meshio", "h5py"), ".xmf": ("meshio", "h5py")}

MESH_SUFFIXES = (".vtu", ".vtk", ".vtp", ".stl", ".obj", ".ply", *_PACKAGES, *CARP_SUFFIXES)
MAX_FILE_BYTES = 4 * 2**30

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}
"""Millimetres in each unit of length that a mesh can have."""
SMALL_HEART = 30.0
"""A mesh shorter than this is a rodent's heart in mm, or a larger one in cm."""

_FLIP = np.array([-1, -1, 1], np.int8)

NUMBER_TYPES = {"f": "Float", "i": "Int", "u": "UInt"}
_CHUNK = 3 * 2**20  # bytes; a multiple of three, so that the encoded pieces join

_VTK_TYPES = {
    "vertex": 1,
    "line": 3,
    "triangle": 5,
    "quad": 9,
    "tetra": 10,
    "hexahedron": 12,
    "wedge": 13,
    "pyramid": 14,
    "line3": 21,
    "triangle6": 22,
    "quad8": 23,
    "tetra10": 24,
    "hexahedron20": 25,
    "quad9": 28,
    "hexahedron27": 29,
}

_READING = threading.Lock()  # the readers catch their libraries' messages by redirecting those of the whole process


def is_mesh_file(path: Path | str) -> bool:
    """Tell whether the name is that of a mesh, as opposed to an image."""
    return Path(path).suffix.lower() in MESH_SUFFIXES


def packages_for(path: Path | str) -> tuple[str, ...]:
    """List the import names of the packages that a mesh file needs and that Slicer does not bundle."""
    return _PACKAGES.get(Path(path).suffix.lower(), ())


def check_packages(path: Path | str) -> None:
    """Refuse a mesh file whose format needs a package that is missing."""
    for name in packages_for(path):
        if find_spec(name) is None:
            raise MissingPackageError(f"{path} needs the Python package {name}. Install it with 'pip install {name}'.")


def mesh_path(path: Path | str) -> Path:
    """Return the path as given or, for the bare name by which openCARP knows a mesh, that of its .pts file."""
    points = Path(f"{path}.pts")
    return points if points.is_file() and not Path(path).is_file() else Path(path)


def mesh_files(path: Path) -> list[Path]:
    """List the files that `read_mesh` reads: the one that is given, and those that hold its numbers."""
    suffix = path.suffix.lower()
    if suffix in CARP_SUFFIXES:
        return [path, *filter(Path.is_file, map(path.with_suffix, CARP_SUFFIXES))]
    if suffix == ".inp":
        from .abaqus import input_files

        return input_files(path)
    if suffix in (".xdmf", ".xmf"):
        from .xdmf import data_files

        return [path, *data_files(path)]
    return [path]


def read_mesh(path: Path | str, space: str | None = None) -> Mesh:
    """Read a volume or surface mesh into RAS, with its arrays, in the file's order and unit.

    space: "LPS" or "RAS", if the user knows better than the file.
    """
    path = mesh_path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path of the mesh.")
    if not is_mesh_file(path):
        raise InputError(f"{path} is not a known kind of mesh. Give one of {', '.join(MESH_SUFFIXES)}.")
    for part in map(path.with_suffix, CARP_SUFFIXES) if path.suffix.lower() in CARP_SUFFIXES else [path]:
        if part.is_file() and part.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{part} is larger than the limit of {MAX_FILE_BYTES >> 30} GB. Use a coarser mesh.")
    check_packages(path)
    with _READING:
        mesh, header = _read_as_stored(path)
    if not mesh.is_consistent():
        raise InputError(f"{path} has cells whose nodes are missing. Export the mesh again.")
    if not np.isfinite(mesh.points).all():
        raise InputError(f"{path} has nodes whose coordinates are not numbers. Export the mesh again.")
    if path.suffix.lower() not in (".vtu", ".vtk"):
        mesh = mesh.with_oriented_wedges()
    described = {name: value for name, value in mesh.field_data.items() if name != "SPACE"}
    return converted(replace(mesh, field_data=described, space=space or ("RAS" if "SPACE=RAS" in header else "LPS")))


def _read_as_stored(path: Path) -> tuple[Mesh, str]:
    """Read a mesh in the file's own space, and the text that may name it. Each reader is imported when needed."""
    suffix = path.suffix.lower()
    if suffix in CARP_SUFFIXES:
        return read_carp(path), ""
    if suffix == ".msh":
        from .gmsh import read_gmsh

        return read_gmsh(path), ""
    if suffix == ".inp":
        from .abaqus import read_abaqus

        return read_abaqus(path), ""
    if suffix in (".xdmf", ".xmf"):
        from .xdmf import read_xdmf

        return read_xdmf(path)
    from .vtk_files import read_vtk

    return read_vtk(path)


def write_mesh(mesh: Mesh, path: Path | str) -> None:
    """Write a RAS mesh to a .vtu or .vtk file, in the space that `mesh.space` names. May raise OSError.

    A mesh of triangles may also be written to a .vtp file.
    """
    path = Path(path)
    is_surface = path.suffix.lower() == ".vtp" and np.all(mesh.cell_types == TRIANGLE)
    if path.suffix.lower() not in (".vtu", ".vtk") and not is_surface:
        raise InputError(f"{path} cannot hold a volume mesh. End its name in .vtu or .vtk.")
    stored = converted(mesh)
    if mesh.space == "RAS":  # LPS goes without saying, and meshio cannot open a file that holds a text
        stored = replace(stored, field_data={**mesh.field_data, "SPACE": mesh.space})
    if path.suffix.lower() != ".vtk":
        _write_xml(stored, path)
    else:
        from .vtk_files import write_legacy_vtk

        write_legacy_vtk(stored, path)


def in_millimetres(mesh: Mesh, unit: str | None = None) -> Mesh:
    """Scale a heart's mesh to mm from one of `UNITS`, by default the one that its size shows."""
    scale = UNITS[unit or unit_by_size(mesh)]
    return mesh if scale == 1 else replace(mesh, points=mesh.points * scale)


def unit_by_size(mesh: Mesh) -> str:
    """Choose the one of `UNITS` that gives a mesh the size of a heart.

    Centimetres do not show, since a man's heart in cm is as large as a mouse's in mm.
    """
    size = np.ptp(mesh.points, axis=0).max()
    return "m" if size < 1 else "um" if size > 2000 else "mm"


def converted(mesh: Mesh) -> Mesh:
    """Convert points, vectors and tensors from RAS to the file's space, or back, which is the same turn."""
    if mesh.space == "RAS":
        return mesh
    return replace(
        mesh, points=mesh.points * _FLIP, point_data=_flipped(mesh.point_data), cell_data=_flipped(mesh.cell_data)
    )


def _flipped(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    tensor = np.outer(_FLIP, _FLIP)
    signs = {(3,): _FLIP, (9,): tensor.ravel(), (3, 3): tensor}
    return {
        name: values * signs[values.shape[1:]]
        if isinstance(values, np.ndarray) and values.dtype.kind == "f" and values.shape[1:] in signs
        else values
        for name, values in arrays.items()
    }


def _write_xml(mesh: Mesh, path: Path) -> None:
    """Write the mesh as it is, with its arrays in base64. Compression would save a third, at ten times the time.

    VTK's own writer ends the process on a full disk. Into memory it needs several times the file's size, and is slow.
    """
    ids = np.int32 if len(mesh.connectivity) < 2**31 else np.int64
    cells = {"connectivity": mesh.connectivity.astype(ids), "offsets": mesh.offsets[1:].astype(ids)}
    kind, group = "PolyData", "Polys"
    if path.suffix.lower() == ".vtu":
        kind, group, cells["types"] = "UnstructuredGrid", "Cells", mesh.cell_types.astype(np.uint8)
    with path.open("wb") as file:
        file.write(b'<?xml version="1.0"?>\n')
        file.write(f'<VTKFile type="{kind}" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'.encode())
        file.write(f"<{kind}>\n".encode())
        if mesh.field_data:
            _write_group(file, "FieldData", mesh.field_data)
        file.write(f'<Piece NumberOfPoints="{len(mesh.points)}" NumberOf{group}="{len(mesh.cell_types)}">\n'.encode())
        _write_group(file, "PointData", mesh.point_data)
        _write_group(file, "CellData", mesh.cell_data)
        _write_group(file, "Points", {"Points": mesh.points})
        _write_group(file, group, cells)
        file.write(f"</Piece>\n</{kind}>\n</VTKFile>\n".encode())


def _write_group(file: IO[bytes], group: str, arrays: Mapping[str, Any]) -> None:
    file.write(f"<{group}>\n".encode())
    for name, given in arrays.items():
        values = np.atleast_1d(given)
        if values.dtype.kind == "U":
            element, kind = "Array", "String"
            data = np.frombuffer("".join(f"{text}\0" for text in values.ravel()).encode(), np.uint8)
        else:
            stored = np.dtype(np.uint8) if values.dtype == bool else values.dtype
            element, kind = "DataArray", f"{NUMBER_TYPES[stored.kind]}{8 * stored.itemsize}"
            data = np.ascontiguousarray(values, stored.newbyteorder("<")).reshape(-1).view(np.uint8)
        attributes = f'type="{kind}" Name="{escape(name)}" format="binary"'
        if values.ndim > 1:
            attributes += f' NumberOfComponents="{np.prod(values.shape[1:])}"'
        if group == "FieldData":
            attributes += f' NumberOfTuples="{len(values)}"'
        file.write(f"<{element} {attributes}>".encode())
        # The data follow their length in bytes. With their first byte that makes nine, which needs no padding.
        file.write(b64encode(len(data).to_bytes(8, "little") + data[:1].tobytes()))
        for start in range(1, len(data), _CHUNK):
            file.write(b64encode(data[start : start + _CHUNK].data))
        file.write(f"</{element}>\n".encode())
    file.write(f"</{group}>\n".encode())


@contextmanager
def meshio_errors(path: Path, kind: str) -> Iterator[None]:
    """Name the file in any error of the block, and keep meshio's remarks off the console."""
    import meshio

    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except (meshio.ReadError, ValueError, LookupError, TypeError, AttributeError, OverflowError, SyntaxError) as error:
        raise InputError(f"{path} is damaged, cut short or not {kind} mesh. Export or copy it again.") from error


def mesh_from_blocks(points: np.ndarray, blocks: Sequence[Any]) -> Mesh:
    """Join points (nodes, 3) and meshio's cell blocks, in their order, into a mesh without arrays."""
    if not sum(map(len, blocks)):
        raise InputError("holds no cells. Give a mesh of tetrahedra, hexahedra or triangles.")
    if np.shape(points)[1] != 3:
        raise InputError("is a flat mesh, with two coordinates for each node. Give a mesh in three dimensions.")
    for block in blocks:
        if block.type not in _VTK_TYPES:
            raise InputError(f"has elements of the type {block.type}, which is not supported. Use first-order ones.")
    counts = [len(block) for block in blocks]
    return Mesh(
        np.array(points, float),
        np.repeat([_VTK_TYPES[block.type] for block in blocks], counts).astype(np.uint8),
        np.r_[0, np.cumsum(np.repeat([block.data.shape[1] for block in blocks], counts))],
        np.concatenate([block.data.ravel() for block in blocks], dtype=np.int64, casting="unsafe"),
    )


def first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """Return, for each row of whole numbers (n, k), the index (n,) of the first row that equals it."""
    order = np.lexsort(rows.T)
    starts = np.r_[True, np.diff(rows[order], axis=0).any(axis=1)]
    first = np.empty(len(rows), np.int64)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first
