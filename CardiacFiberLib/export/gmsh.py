"""A Gmsh file as it came, with the directions added as views."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..meshes.files import converted
from ..meshes.gmsh import ELEMENT_NUMBERS, NODE_NUMBERS, is_binary, sections, view_name
from ..meshes.mesh import Mesh
from ..meshes.number_text import write_numbers


def write_gmsh(original: Path, mesh: Mesh, names: Sequence[str], path: Path) -> None:
    """Copy the file that `mesh` was read from, with those of the mesh's arrays that have these names."""
    content, stored = original.read_bytes(), converted(mesh)
    with path.open("wb") as file:
        for section, body, place in sections(content):
            if section == "MeshFormat":
                binary = is_binary(body)
            if section not in ("NodeData", "ElementData") or view_name(body) not in names:
                file.write(content[place] + b"\n")
        for section, arrays, numbers in (
            ("NodeData", stored.point_data, NODE_NUMBERS),
            ("ElementData", stored.cell_data, ELEMENT_NUMBERS),
        ):
            for name in filter(arrays.__contains__, names):
                values = np.nan_to_num(arrays[name], nan=-1).reshape(len(arrays[name]), -1)
                file.write(f'${section}\n1\n"{name}"\n1\n0\n3\n0\n{values.shape[1]}\n{len(values)}\n'.encode())
                file.write(_rows(arrays[numbers], values, binary) + f"$End{section}\n".encode())


def _rows(numbers: np.ndarray, values: np.ndarray, binary: bool) -> bytes:
    if binary:
        records = np.empty(len(values), [("number", "<i4"), ("values", "<f8", values.shape[1:])])
        records["number"], records["values"] = numbers, values
        return records.tobytes() + b"\n"
    text = io.StringIO()
    write_numbers(text, "%d" + " %.9g" * values.shape[1] + "\n", np.column_stack([numbers, values]))
    return text.getvalue().encode()
