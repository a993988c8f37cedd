"""A Gmsh file as it came, with the directions added as views."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...files.text import write_numbers
from ...meshes.files import converted
from ...meshes.formats.gmsh import ELEMENT_NUMBERS, NODE_NUMBERS, REPEATS
from ...meshes.formats.gmsh_sections import GmshFile, view_name
from ...meshes.mesh import Mesh


def write_gmsh(original: Path, mesh: Mesh, names: Sequence[str], path: Path) -> None:
    """Copy the file that `mesh` was read from, with those of the mesh's arrays that have these names."""
    source, stored = GmshFile(original.read_bytes()), converted(mesh)
    elements = np.column_stack([mesh.cell_data[ELEMENT_NUMBERS], np.arange(len(mesh.cell_types))])
    if REPEATS in mesh.field_data:
        elements = np.concatenate([elements, mesh.field_data[REPEATS]])
        elements = elements[np.argsort(elements[:, 0])]
    with path.open("wb") as file:
        for section, content in source.sections:
            if section not in ("NodeData", "ElementData") or view_name(content) not in names:
                file.writelines([f"${section}\n".encode(), content, f"$End{section}\n".encode()])
        for section, arrays, numbers, rows in (
            ("NodeData", stored.point_data, mesh.point_data[NODE_NUMBERS], slice(None)),
            ("ElementData", stored.cell_data, elements[:, 0], elements[:, 1]),
        ):
            for name in filter(arrays.__contains__, names):
                values = np.nan_to_num(arrays[name][rows], nan=-1).reshape(len(numbers), -1)
                file.write(f'${section}\n1\n"{name}"\n1\n0\n3\n0\n{values.shape[1]}\n{len(values)}\n'.encode())
                file.write(_rows(numbers, values, source.is_binary) + f"$End{section}\n".encode())


def _rows(numbers: np.ndarray, values: np.ndarray, binary: bool) -> bytes:
    if binary:
        records = np.empty(len(values), [("number", "<i4"), ("values", "<f8", values.shape[1:])])
        records["number"], records["values"] = numbers, values
        return records.tobytes() + b"\n"
    text = io.StringIO()
    write_numbers(text, "%d" + " %.9g" * values.shape[1] + "\n", np.column_stack([numbers, values]))
    return text.getvalue().encode()
