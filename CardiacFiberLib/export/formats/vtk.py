"""Directions as arrays of a VTK file: for any viewer, for FEniCS and for svMultiPhysics."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path

import numpy as np

from ...meshes.files import write_mesh
from ...meshes.mesh import Mesh
from ..directions import MARKS, MEASURED, SOURCES, Directions

PLAIN_NAMES = ("fiber", "sheet", "normal")
FENICS_NAMES = ("f0", "s0", "n0")


def with_directions(mesh: Mesh, places: Sequence[Directions], names: Sequence[str] = PLAIN_NAMES) -> Mesh:
    """Add the fiber, sheet and normal to the mesh under these names, and the `MARKS`. Its other arrays stay."""
    arrays = {False: _unmarked(mesh.point_data), True: _unmarked(mesh.cell_data)}
    for directions in places:
        vectors = dict(zip(names, (directions.fiber, directions.sheet, directions.normal), strict=True))
        arrays[directions.per_cell] |= vectors | directions.marks()
    if not any(directions.per_cell for directions in places):
        arrays[True] |= _cell_marks(mesh, places[0].source)
    return replace(mesh, point_data=arrays[False], cell_data=arrays[True])


def write_svmultiphysics(mesh: Mesh, directions: Directions, path: Path) -> None:
    """Write the fiber to `path`, and the sheet and the normal to a file each beside it, all as Float64 `FIB_DIR`."""
    directions = directions.without_zeros()
    for ending, vectors in (("", directions.fiber), ("_sheet", directions.sheet), ("_normal", directions.normal)):
        arrays = {**_unmarked(mesh.cell_data), "FIB_DIR": vectors, **directions.marks()}
        write_mesh(replace(mesh, cell_data=arrays).only(mesh.solid), path.with_stem(path.stem + ending))


def svmultiphysics_lines(path: Path) -> list[str]:
    """Return the lines for `Add_mesh` in the solver's input file. Its materials take only the fiber and the sheet."""
    names = (escape(path.with_stem(path.stem + ending).name) for ending in ("", "_sheet"))
    return [f"<Fiber_direction_file_path> {name} </Fiber_direction_file_path>" for name in names]


def _unmarked(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Drop the `MARKS` of an earlier transfer, which say nothing about the new fibers."""
    stale = MARKS if "fiber_source" in arrays else ()
    return {name: values for name, values in arrays.items() if name not in stale}


def _cell_marks(mesh: Mesh, node_sources: np.ndarray) -> Mapping[str, np.ndarray]:
    """Give each cell the source that most of its nodes have."""
    source = mesh.cell_means((node_sources[:, None] == list(SOURCES)).astype(np.float32)).argmax(axis=1)
    return {"measured": (source == MEASURED).astype(np.uint8), "fiber_source": source.astype(np.uint8)}
