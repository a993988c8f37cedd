"""XDMF files as dolfinx reads them: one grid named "mesh", whose arrays keep their names in the HDF5 file."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError
from ...meshes.files import converted
from ...meshes.mesh import MIRRORED_WEDGE, QUAD, TRIANGLE, UNTAGGED, VOXEL, WEDGE, Mesh
from ..directions import MARKS

# For a VTK cell type, XDMF's name and the order of its nodes.
_SOLIDS = {
    10: ("Tetrahedron", range(4)),
    12: ("Hexahedron", range(8)),
    VOXEL: ("Hexahedron", (0, 1, 3, 2, 4, 5, 7, 6)),
    WEDGE: ("Wedge", MIRRORED_WEDGE),
    24: ("Tetrahedron_10", range(10)),
    25: ("Hexahedron_20", range(20)),
    29: ("Hexahedron_27", range(27)),
}
_FACETS = {
    TRIANGLE: ("Triangle", range(3)),
    QUAD: ("Quadrilateral", range(4)),
    22: ("Triangle_6", range(6)),
    23: ("Quadrilateral_8", range(8)),
    28: ("Quadrilateral_9", range(9)),
}
_NUMBER_TYPES = {"f": "Float", "i": "Int", "u": "UInt"}


def check_cell_types(mesh: Mesh, name: str) -> None:
    """Refuse a mesh that dolfinx could not read from XDMF."""
    kinds = np.unique(mesh.cell_types[mesh.solid])
    if len(kinds) > 1 or kinds[0] not in _SOLIDS:
        raise InputError(
            f"{name} mixes several types of cell, or has a type that dolfinx does not read from XDMF. "
            "Give a mesh of only tetrahedra or only hexahedra, or write a .vtu."
        )


def write_xdmf(mesh: Mesh, path: Path) -> None:
    """Write the volume cells with all their numerical arrays to NAME.xdmf and NAME.h5."""
    solid = mesh.only(mesh.solid).with_oriented_wedges()
    arrays = {name: values for name, values in solid.cell_data.items() if not _is_untagged(values)}
    _write_grid(converted(replace(solid, cell_data=arrays)), *_SOLIDS[solid.cell_types[0]], path)


def write_facet_tags(mesh: Mesh, path: Path) -> None:
    """Write the tagged surface cells, if there are any. They get a file of their own, as meshio reads only one grid."""
    kinds = [kind for kind in _FACETS if kind in mesh.cell_types]
    if len(kinds) != 1:
        return
    facets = mesh.only(mesh.cell_types == kinds[0])
    tags = {
        name: values
        for name, values in facets.cell_data.items()
        if values.dtype.kind in "iu" and values.ndim == 1 and name not in MARKS and not _is_untagged(values)
    }
    if tags:
        _write_grid(converted(replace(facets, point_data={}, cell_data=tags)), *_FACETS[kinds[0]], path)


def _is_untagged(values: np.ndarray) -> bool:
    return values.dtype.kind == "i" and bool(np.all(values == UNTAGGED))


def _write_grid(mesh: Mesh, kind: str, order: Sequence[int], path: Path) -> None:
    import h5py

    root = ElementTree.Element("Xdmf", Version="3.0")
    domain = ElementTree.SubElement(root, "Domain", Name=f"SPACE={mesh.space}")
    grid = ElementTree.SubElement(domain, "Grid", Name="mesh", GridType="Uniform")
    heavy = io.BytesIO()  # HDF5 does not survive a full disk, so only Python touches the file
    with h5py.File(heavy, "w") as numbers:

        def add(tag: str, key: str, values: np.ndarray, **attributes: str) -> None:
            numbers[key] = values
            item = ElementTree.SubElement(ElementTree.SubElement(grid, tag, attributes), "DataItem", Format="HDF")
            item.set("Dimensions", " ".join(map(str, values.shape)))
            item.set("NumberType", _NUMBER_TYPES[values.dtype.kind])
            item.set("Precision", str(values.itemsize))
            item.text = f"{path.stem}.h5:/{key}"

        cells = mesh.connectivity.reshape(len(mesh.cell_types), -1)[:, order].astype(np.int64, copy=False)
        sizes = {"NumberOfElements": str(len(cells)), "NodesPerElement": str(len(order))}
        add("Topology", "mesh/topology", cells, TopologyType=kind, **sizes)
        add("Geometry", "mesh/geometry", mesh.points, GeometryType="XYZ")
        for centre, group, arrays in (("Cell", "cells", mesh.cell_data), ("Node", "nodes", mesh.point_data)):
            for name, given in arrays.items():
                if given.dtype.kind in _NUMBER_TYPES:
                    values = given.reshape(len(given), -1) if given.ndim > 2 else given
                    values = values.astype(np.int32) if values.itemsize < 4 else values  # dolfinx's tags are int32
                    shape = {(): "Scalar", (3,): "Vector", (9,): "Tensor"}.get(values.shape[1:], "Matrix")
                    key = f"{group}/{name.replace(':', '_').replace('/', '_')}"
                    add("Attribute", key, values, Name=name, AttributeType=shape, Center=centre)
    path.with_suffix(".h5").write_bytes(heavy.getbuffer())
    ElementTree.indent(root)
    path.write_bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
