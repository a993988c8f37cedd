"""An FEBio 4 file with the mesh, a domain for each region and type of element, and each element's material axes."""

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError
from ...files.text import write_numbers
from ...meshes.files import converted
from ...meshes.mesh import HEXAHEDRON, MIRRORED_WEDGE, PYRAMID, TETRAHEDRON, VOXEL, WEDGE, Mesh
from ..directions import Directions
from ..target import Target

# For a VTK cell type: FEBio's name, the number of nodes in its first face, and the two orders of its nodes that are
# each other's mirror image. FEBio needs the one whose first face looks at the rest of the cell.
_ELEMENTS = {
    TETRAHEDRON: ("tet4", 3, range(4), (0, 2, 1, 3)),
    HEXAHEDRON: ("hex8", 4, range(8), (0, 3, 2, 1, 4, 7, 6, 5)),
    VOXEL: ("hex8", 4, (0, 1, 3, 2, 4, 5, 7, 6), (0, 2, 3, 1, 4, 6, 7, 5)),
    WEDGE: ("penta6", 3, range(6), MIRRORED_WEDGE),
    PYRAMID: ("pyra5", 4, range(5), (0, 3, 2, 1, 4)),
    24: ("tet10", 3, range(10), (0, 2, 1, 3, 6, 5, 4, 7, 9, 8)),
    25: ("hex20", 4, range(20), (0, 3, 2, 1, 4, 7, 6, 5, 11, 10, 9, 8, 15, 14, 13, 12, 16, 19, 18, 17)),
}
_CHUNK = 100_000
_PLACEHOLDER = "<density>1</density><E>1</E><v>0.3</v>"


def write_febio(target: Target, directions: Directions, path: Path) -> None:
    """Write a .feb file. Nodes and volume elements keep their order, and each region gets a placeholder material."""
    directions = directions.without_zeros()
    arrays = {"a": directions.fiber, "d": directions.sheet, "tag": target.tags, **directions.marks()}
    mesh = converted(replace(target.mesh, cell_data=arrays)).only(target.mesh.solid)
    if not np.isin(mesh.cell_types, list(_ELEMENTS)).all():
        known = ", ".join(dict.fromkeys(name for name, *_ in _ELEMENTS.values()))
        raise InputError(f"{target.name} has cells that cannot be written for FEBio. Use {known}.")
    domains = {}
    for tag in np.unique(mesh.cell_data["tag"]):
        for kind in np.unique(mesh.cell_types[mesh.cell_data["tag"] == tag]):
            cells = np.flatnonzero((mesh.cell_data["tag"] == tag) & (mesh.cell_types == kind))
            name = "hex8v" if kind == VOXEL else _ELEMENTS[kind][0]
            domains[f"region{tag}_{name}"] = cells

    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="ISO-8859-1"?>\n<febio_spec version="4.0">\n<Module type="solid"/>\n')
        file.write("<!-- FEBio needs a material for each domain. Replace these placeholders. -->\n<Material>\n")
        for number, tag in enumerate(np.unique(mesh.cell_data["tag"]), 1):
            file.write(f'<material id="{number}" name="region{tag}" type="neo-Hookean">{_PLACEHOLDER}</material>\n')
        file.write('</Material>\n<Mesh>\n<Nodes name="heart">\n')
        write_numbers(file, '<node id="%d">%.10g,%.10g,%.10g</node>\n', _numbered(mesh.points))
        file.write("</Nodes>\n")
        for name, cells in domains.items():
            _write_elements(file, mesh, name, cells)
        file.write("</Mesh>\n<MeshDomains>\n")
        file.writelines(f'<SolidDomain name="{name}" mat="{name.split("_")[0]}"/>\n' for name in domains)
        file.write("</MeshDomains>\n<MeshData>\n")
        for name, cells in domains.items():
            _write_data(file, mesh, name, cells)
        file.write("</MeshData>\n</febio_spec>\n")


def _numbered(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.arange(1, len(rows) + 1), rows])


def _write_elements(file: IO[str], mesh: Mesh, name: str, cells: np.ndarray) -> None:
    kind, _, order, _ = _ELEMENTS[mesh.cell_types[cells[0]]]
    file.write(f'<Elements type="{kind}" name="{name}">\n')
    for part in np.array_split(cells, 1 + len(cells) // _CHUNK):
        rows = np.column_stack([part, _oriented_nodes(mesh, part)]) + 1
        write_numbers(file, f'<elem id="%d">{",".join(["%d"] * len(order))}</elem>\n', rows)
    file.write("</Elements>\n")


def _oriented_nodes(mesh: Mesh, cells: np.ndarray) -> np.ndarray:
    """Return the nodes (cells, k) of cells of one type, in the order that gives FEBio a positive volume."""
    kind, face, order, mirrored = _ELEMENTS[mesh.cell_types[cells[0]]]
    given = mesh.nodes_of(cells, len(order))
    nodes = given[:, order]
    corners = mesh.points[nodes[:, : {"tet10": 4, "hex20": 8}.get(kind, len(order))]]
    normal = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3 % face] - corners[:, 1])
    inverted = np.sum(normal * (corners[:, face:].mean(axis=1) - corners[:, :face].mean(axis=1)), axis=1) < 0
    nodes[inverted] = given[inverted][:, mirrored]
    return nodes


def _write_data(file: IO[str], mesh: Mesh, name: str, cells: np.ndarray) -> None:
    file.write(f'<ElementData type="mat_axis" elem_set="{name}">\n')
    axes = _numbered(np.hstack([mesh.cell_data["a"][cells], mesh.cell_data["d"][cells]]))
    write_numbers(file, '<e lid="%d"><a>%.8f,%.8f,%.8f</a><d>%.8f,%.8f,%.8f</d></e>\n', axes)
    for mark in ("measured", "fiber_source"):
        file.write(f'</ElementData>\n<ElementData name="{mark}" elem_set="{name}">\n')
        write_numbers(file, '<e lid="%d">%d</e>\n', _numbered(mesh.cell_data[mark][cells].astype(int)))
    file.write("</ElementData>\n")
