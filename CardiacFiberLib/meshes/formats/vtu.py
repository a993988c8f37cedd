"""Writing a .vtu file.

VTK's own writer ends the process on a full disk. Into memory it needs several times the file's size, and is slow.
"""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..mesh import Mesh

_KINDS = {"f": "Float", "i": "Int", "u": "UInt"}
_CHUNK = 3 * 2**20  # bytes; a multiple of three, so that the encoded pieces join


def write_vtu(mesh: Mesh, path: Path) -> None:
    """Write the mesh as it is, with its arrays in base64. Compression would save a third, at ten times the time."""
    ids = np.int32 if len(mesh.connectivity) < 2**31 else np.int64
    cells = {
        "connectivity": mesh.connectivity.astype(ids),
        "offsets": mesh.offsets[1:].astype(ids),
        "types": mesh.cell_types.astype(np.uint8),
    }
    with path.open("wb") as file:
        file.write(b'<?xml version="1.0"?>\n')
        file.write(b'<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n')
        file.write(b"<UnstructuredGrid>\n")
        if mesh.field_data:
            _write_group(file, "FieldData", mesh.field_data)
        file.write(f'<Piece NumberOfPoints="{len(mesh.points)}" NumberOfCells="{len(mesh.cell_types)}">\n'.encode())
        _write_group(file, "PointData", mesh.point_data)
        _write_group(file, "CellData", mesh.cell_data)
        _write_group(file, "Points", {"Points": mesh.points})
        _write_group(file, "Cells", cells)
        file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def _write_group(file: IO[bytes], group: str, arrays: Mapping[str, Any]) -> None:
    file.write(f"<{group}>\n".encode())
    for name, given in arrays.items():
        values = np.atleast_1d(given)
        if values.dtype.kind == "U":
            element, kind = "Array", "String"
            data = np.frombuffer("".join(f"{text}\0" for text in values.ravel()).encode(), np.uint8)
        else:
            stored = np.dtype(np.uint8) if values.dtype == bool else values.dtype
            element, kind = "DataArray", f"{_KINDS[stored.kind]}{8 * stored.itemsize}"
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
