"""Reading XDMF meshes through meshio, with the further grids in which dolfinx stores cell and facet tags."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError
from ..mesh import MAX_COUNT, UNTAGGED, Mesh
from .meshio_cells import first_equal_rows, mesh_from_blocks, reading


def read_xdmf(path: Path) -> tuple[Mesh, str]:
    """Read the first grid with its arrays. Also returns the text that may name the file's space.

    The tags of each further grid become a cell array under their own name, which is `UNTAGGED` in the cells that the
    grid does not list. Tagged facets become surface cells after the volume cells. Tagged edges and points are left out.
    """
    with reading(path, "an XDMF"):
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
    with reading(path, "an XDMF"):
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
