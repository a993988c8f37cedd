"""Reading and writing meshes. Files are LPS, as Slicer's are, unless they are tagged `SPACE=RAS`."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import InputError, MissingPackageError
from .formats.opencarp import CARP_SUFFIXES, read_carp
from .formats.vtu import write_vtu
from .mesh import Mesh

_PACKAGES = {".msh": ("meshio",), ".inp": ("meshio",), ".xdmf": ("meshio", "h5py"), ".xmf": ("meshio", "h5py")}

MESH_SUFFIXES = (".vtu", ".vtk", ".vtp", ".stl", ".obj", ".ply", *_PACKAGES, *CARP_SUFFIXES)
MAX_FILE_BYTES = 4 * 2**30

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}
"""Millimetres in each unit of length that a mesh can have."""
SMALL_HEART = 30.0
"""A mesh shorter than this is a rodent's heart in mm, or a larger one in cm."""

_FLIP = np.array([-1, -1, 1], np.int8)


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
        from .formats.abaqus import input_files

        return input_files(path)
    if suffix in (".xdmf", ".xmf"):
        from .formats.xdmf import data_files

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
        from .formats.gmsh import read_gmsh

        return read_gmsh(path), ""
    if suffix == ".inp":
        from .formats.abaqus import read_abaqus

        return read_abaqus(path), ""
    if suffix in (".xdmf", ".xmf"):
        from .formats.xdmf import read_xdmf

        return read_xdmf(path)
    from .vtk_files import read_vtk

    return read_vtk(path)


def write_mesh(mesh: Mesh, path: Path | str) -> None:
    """Write a RAS mesh to a .vtu or .vtk file, in the space that `mesh.space` names. May raise OSError."""
    path = Path(path)
    if path.suffix.lower() not in (".vtu", ".vtk"):
        raise InputError(f"{path} cannot hold a volume mesh. End its name in .vtu or .vtk.")
    stored = converted(mesh)
    if mesh.space == "RAS":  # LPS goes without saying, and meshio cannot open a file that holds a text
        stored = replace(stored, field_data={**mesh.field_data, "SPACE": mesh.space})
    if path.suffix.lower() == ".vtu":
        write_vtu(stored, path)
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
