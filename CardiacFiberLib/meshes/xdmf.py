"""XDMF meshes. meshio reads them, with the further grids in which dolfinx stores cell and facet tags.

They are written as dolfinx reads them: one grid named "mesh", whose arrays keep their names in the HDF5 file.
"""

import copy
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..errors import InputError
from .files import NUMBER_TYPES, converted, first_equal_rows, mesh_from_blocks, meshio_errors
from .mesh import MAX_COUNT, MIRRORED_WEDGE, QUAD, TRIANGLE, UNTAGGED, VOXEL, WEDGE, Mesh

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


def read_xdmf(path: Path) -> tuple[Mesh, str]:
    """Read the first grid with its arrays. Also returns the text that may name the file's space.

    The tags of each further grid become a cell array under their own name, which is `UNTAGGED` in the cells that the
    grid does not list. Tagged facets become surface cells after the volume cells. Tagged edges and points are left out.
    """
    with meshio_errors(path, "an XDMF"):
        domain = ElementTree.parse(path).findall("Domain")[0]
        first, *others = domain.findall("Grid")
        if first.find("Geometry") is None:
            raise InputError("does not start with a mesh. Give the file that holds the mesh, without time steps.")
        read = _read_grid(path, first, first)
        mesh = replace(
            mesh_from_blocks(read.points, read.cells),
            point_data={name: _squeezed(values) for name, values in read.point_data.items()},
            cell_data={name: _squeezed(np.concatenate(blocks)) for name, blocks in read.cell_data.items()},
        )
        for grid in filter(_holds_tags, others):
            tagged = _read_grid(path, grid, first)
            cells = mesh_from_blocks(read.points, tagged.cells)
            for name, blocks in tagged.cell_data.items():
                mesh = _with_tags(mesh, cells, name, _squeezed(np.concatenate(blocks)))
        return mesh, domain.get("Name", "")


def data_files(path: Path) -> list[Path]:
    """List the files in which an XDMF file keeps its numbers."""
    with meshio_errors(path, "an XDMF"):
        files = (_data_file(path, item) for item in ElementTree.parse(path).iter("DataItem"))
        return sorted({file for file in files if file and file.is_file()})


def _data_file(path: Path, item: ElementTree.Element) -> Path | None:
    text = (item.text or "").strip()
    name = {"HDF": text.rpartition(":")[0], "Binary": text}.get(item.get("Format", ""))
    return None if name is None else path.resolve().parent / name


def _holds_tags(grid: ElementTree.Element) -> bool:
    topology = grid.find("Topology")
    if topology is None or grid.find("Attribute") is None or grid.find("Geometry") is not None:
        return False
    kind = topology.get("TopologyType", "").lower()
    return not kind.startswith(("poly", "edge")) and topology.get("NumberOfElements") != "0"


def _read_grid(path: Path, grid: ElementTree.Element, first: ElementTree.Element) -> Any:
    """Read one grid on the first grid's nodes. meshio reads only documents with a single grid."""
    from meshio.xdmf.main import XdmfReader

    document = ElementTree.Element("Xdmf")
    single = ElementTree.SubElement(ElementTree.SubElement(document, "Domain"), "Grid", Name=first.get("Name", ""))
    attributes = [part for part in grid.findall("Attribute") if part.get("Center") in ("Node", "Cell")]
    single.extend(copy.deepcopy([*first.findall("Geometry"), *grid.findall("Topology"), *attributes]))
    for topology in single.iter("Topology"):
        if "TopologyType" in topology.attrib:  # some writers use small letters
            topology.set("TopologyType", topology.attrib["TopologyType"].capitalize())
    for item in single.iter("DataItem"):
        _check_item(path, item)
    try:
        return XdmfReader(path).read_xdmf3(document)
    except OSError as error:
        raise InputError("has an HDF5 file that is damaged or still being written. Copy it again.") from error


def _check_item(path: Path, item: ElementTree.Element) -> None:
    sizes = [int(size) for size in item.get("Dimensions", "0").split()]
    if sizes[0] > MAX_COUNT:
        raise InputError(f"announces {sizes[0]:,} nodes or cells, and the limit is {MAX_COUNT:,}. Use a coarser mesh.")
    if (file := _data_file(path, item)) and not file.is_file():
        raise InputError(f"keeps its numbers in {file.name}, which is missing. Put that file beside it.")
    if file and item.get("Format") == "Binary":  # meshio would look in the working directory
        item.text = str(file)


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _with_tags(mesh: Mesh, tagged: Mesh, name: str, tags: np.ndarray) -> Mesh:
    """Add a cell array of tags. Tagged cells are known by their nodes, and added if the mesh lacks them."""
    size, count = int(tagged.offsets[1]), len(mesh.cell_types)
    alike = np.flatnonzero(mesh.cell_types == tagged.cell_types[0])
    rows = np.concatenate([mesh.nodes_of(alike, size), tagged.connectivity.reshape(-1, size)])
    first = first_equal_rows(np.sort(rows, axis=1))[len(alike) :]
    known = first < len(alike)
    if tagged.solid.any() and not known.all():
        raise InputError(f"has the tags '{name}' on cells that its mesh lacks. Write the mesh and its tags together.")
    added = tagged.only(~known)
    values = np.full(count, UNTAGGED, np.int32)
    values[alike[first[known]]] = tags[known]
    return replace(
        mesh,
        cell_types=np.r_[mesh.cell_types, added.cell_types],
        offsets=np.r_[mesh.offsets, mesh.offsets[-1] + added.offsets[1:]],
        connectivity=np.r_[mesh.connectivity, added.connectivity],
        cell_data={
            **{key: _padded(array, len(added.cell_types)) for key, array in mesh.cell_data.items()},
            name: np.r_[values, tags[~known]].astype(np.int32),
        },
    )


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    filler = UNTAGGED if values.dtype.kind == "i" else 0
    return np.concatenate([values, np.full((count, *values.shape[1:]), filler, values.dtype)])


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


def write_facet_tags(mesh: Mesh, path: Path, not_tags: Sequence[str]) -> None:
    """Write the tagged surface cells, if there are any. They get a file of their own, as meshio reads only one grid."""
    kinds = [kind for kind in _FACETS if kind in mesh.cell_types]
    if len(kinds) != 1:
        return
    facets = mesh.only(mesh.cell_types == kinds[0])
    tags = {
        name: values
        for name, values in facets.cell_data.items()
        if values.dtype.kind in "iu" and values.ndim == 1 and name not in not_tags and not _is_untagged(values)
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
            item.set("NumberType", NUMBER_TYPES[values.dtype.kind])
            item.set("Precision", str(values.itemsize))
            item.text = f"{path.stem}.h5:/{key}"

        cells = mesh.connectivity.reshape(len(mesh.cell_types), -1)[:, order].astype(np.int64, copy=False)
        sizes = {"NumberOfElements": str(len(cells)), "NodesPerElement": str(len(order))}
        add("Topology", "mesh/topology", cells, TopologyType=kind, **sizes)
        add("Geometry", "mesh/geometry", mesh.points, GeometryType="XYZ")
        for centre, group, arrays in (("Cell", "cells", mesh.cell_data), ("Node", "nodes", mesh.point_data)):
            for name, given in arrays.items():
                if given.dtype.kind in NUMBER_TYPES:
                    values = given.reshape(len(given), -1) if given.ndim > 2 else given
                    values = values.astype(np.int32) if values.itemsize < 4 else values  # dolfinx's tags are int32
                    shape = {(): "Scalar", (3,): "Vector", (9,): "Tensor"}.get(values.shape[1:], "Matrix")
                    key = f"{group}/{name.replace(':', '_').replace('/', '_')}"
                    add("Attribute", key, values, Name=name, AttributeType=shape, Center=centre)
    path.with_suffix(".h5").write_bytes(heavy.getbuffer())
    ElementTree.indent(root)
    path.write_bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
