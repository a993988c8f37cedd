"""openCARP's text files: NAME.pts, NAME.elem and NAME.lon, with the marks as element data in .dat files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...files.text import write_numbers
from ...meshes.files import converted
from ...meshes.formats.opencarp import CARP_ELEMENTS
from ...meshes.mesh import HEXAHEDRON, VOXEL, Mesh
from ..directions import Directions
from ..target import Target

_CHUNK = 20_000
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10**4)])


def write_opencarp(target: Target, directions: Directions, path: Path, millimetres: float, *, geometry: bool) -> None:
    """Write the .lon, the marks and, with `geometry`, the mesh: as it is if it is openCARP's, else in micrometres.

    millimetres: in one unit of the mesh.
    """
    mesh = _elements(target, {"tag": target.tags, **directions.marks()})
    if not target.is_carp:
        _write_geometry(mesh.with_oriented_wedges(), path, 1000 * millimetres, target.name)
    elif geometry and target.path:
        for suffix in (".pts", ".elem"):
            shutil.copyfile(target.path.with_suffix(suffix), path.with_suffix(suffix))
    write_lon(target, directions, path)
    for name, values in directions.marks().items():
        pattern = "%.4g\n" if values.dtype.kind == "f" else "%d\n"
        with path.with_name(f"{path.stem}_{name}.dat").open("w", newline="\n") as file:
            write_numbers(file, pattern, np.nan_to_num(mesh.cell_data[name], nan=-1)[:, None])


def write_lon(target: Target, directions: Directions, path: Path) -> None:
    """Write each element's fiber and sheet."""
    arrays = _elements(target, {"fiber": directions.fiber, "sheet": directions.sheet}).cell_data
    with path.with_suffix(".lon").open("wb") as file:
        file.write(b"2\n")
        for start in range(0, len(arrays["fiber"]), _CHUNK):
            file.write(_as_text(np.hstack([vectors[start : start + _CHUNK] for vectors in arrays.values()])))


def _as_text(rows: np.ndarray) -> bytes:
    """Format rows (n, k) of numbers from -1 to 1 with eight decimals, in a third of the time that "%.8f" takes."""
    whole, decimals = np.divmod(np.rint(np.abs(rows) * 1e8).astype(np.int32), 10**8)
    starts = np.array([b"0.", b"1.", b"-0.", b"-1."], "S4")[whole + 2 * np.signbit(rows)]
    ends = np.broadcast_to(np.array([b" "] * (rows.shape[1] - 1) + [b"\n"]), rows.shape)
    parts = [starts, _FOUR_DIGITS[decimals // 10**4], _FOUR_DIGITS[decimals % 10**4], ends]
    return np.stack(parts, axis=-1).tobytes().translate(None, b"\0")


def _elements(target: Target, arrays: dict[str, np.ndarray]) -> Mesh:
    """Select the cells that openCARP gets, with these arrays, in the file's space."""
    mesh = converted(replace(target.mesh, point_data={}, cell_data=arrays))
    return mesh if target.is_carp else mesh.only(mesh.solid)


def _write_geometry(mesh: Mesh, path: Path, scale: float, name: str) -> None:
    corners = [0, 1, 3, 2, 4, 5, 7, 6]
    elements = {**CARP_ELEMENTS, VOXEL: ("Hx", [corners[node] for node in CARP_ELEMENTS[HEXAHEDRON][1]])}
    if not np.isin(mesh.cell_types, list(elements)).all():
        raise InputError(f"{name} has cells of a higher order, which openCARP lacks. Give a first-order mesh.")
    with path.with_suffix(".pts").open("w", newline="\n") as file:
        file.write(f"{len(mesh.points)}\n")
        write_numbers(file, "%.10g %.10g %.10g\n", mesh.points * scale)
    with path.with_suffix(".elem").open("w", newline="\n") as file:
        file.write(f"{len(mesh.cell_types)}\n")
        for cells in np.split(np.arange(len(mesh.cell_types)), np.flatnonzero(np.diff(mesh.cell_types)) + 1):
            kind, order = elements[mesh.cell_types[cells[0]]]
            rows = np.column_stack([mesh.nodes_of(cells, len(order))[:, order], mesh.cell_data["tag"][cells]])
            write_numbers(file, kind + " %d" * rows.shape[1] + "\n", rows)
