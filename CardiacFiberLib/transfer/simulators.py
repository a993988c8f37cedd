"""The simulators' own formats.

- openCARP: the text files NAME.pts, NAME.elem and NAME.lon, with the marks as element data in .dat files, and a .surf
  and a .vtx file for each surface.
- FEBio 4: the mesh with its surfaces, a domain for each region and type of element, and each element's material axes.
- VTK: arrays for any viewer, for FEniCS and for svMultiPhysics.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import IO

import numpy as np

from ..anatomy.facets import Facets
from ..anatomy.rois import ROI_TAGS
from ..errors import InputError
from ..field.field import MEASURED
from ..files.text import write_numbers
from ..meshes.files import converted, write_mesh
from ..meshes.mesh import HEXAHEDRON, MIRRORED_WEDGE, PYRAMID, TETRAHEDRON, TRIANGLE, VOXEL, WEDGE, Mesh
from ..meshes.opencarp import CARP_ELEMENTS
from .source import MARKS, Directions
from .target import Target

_CHUNK = 20_000
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10**4)])

# For a VTK cell type: FEBio's name, the number of nodes in its first face, and the two orders of its nodes that are
# each other's mirror image. FEBio needs the one whose first face looks at the rest of the cell.
_FEBIO_ELEMENTS = {
    TETRAHEDRON: ("tet4", 3, range(4), (0, 2, 1, 3)),
    HEXAHEDRON: ("hex8", 4, range(8), (0, 3, 2, 1, 4, 7, 6, 5)),
    VOXEL: ("hex8", 4, (0, 1, 3, 2, 4, 5, 7, 6), (0, 2, 3, 1, 4, 6, 7, 5)),
    WEDGE: ("penta6", 3, range(6), MIRRORED_WEDGE),
    PYRAMID: ("pyra5", 4, range(5), (0, 3, 2, 1, 4)),
    24: ("tet10", 3, range(10), (0, 2, 1, 3, 6, 5, 4, 7, 9, 8)),
    25: ("hex20", 4, range(20), (0, 3, 2, 1, 4, 7, 6, 5, 11, 10, 9, 8, 15, 14, 13, 12, 16, 19, 18, 17)),
}
_FIRST_ROI_TAG = 100  # clear of the walls' tags
_ELEMENTS_AT_ONCE = 100_000
_PLACEHOLDER = "<density>1</density><E>1</E><v>0.3</v>"

PLAIN_NAMES = ("fiber", "sheet", "normal")
FENICS_NAMES = ("f0", "s0", "n0")


def write_opencarp(target: Target, directions: Directions, path: Path, millimetres: float, *, geometry: bool) -> None:
    """Write the .lon, the marks and, with `geometry`, the mesh: as it is if it is openCARP's, else in micrometres.

    millimetres: in one unit of the mesh.
    """
    mesh = _carp_elements(target, {"tag": _element_tags(target, directions), **directions.marks()})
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
    for name, surface in target.facets.surfaces() if target.facets else ():
        _write_carp_surface(surface, path.with_stem(f"{path.stem}_{name}"))


def _write_carp_surface(surface: Facets, path: Path) -> None:
    """Write the triangles to a .surf file, and their nodes to a .vtx file, as a stimulus or a support takes them."""
    with path.with_suffix(".surf").open("w", newline="\n") as file:
        file.write(f"{len(surface.triangles)}\n")
        write_numbers(file, "Tr %d %d %d\n", surface.triangles)
    nodes = np.unique(surface.triangles)
    with path.with_suffix(".vtx").open("w", newline="\n") as file:
        file.write(f"{len(nodes)}\nextra\n")  # "extra": numbered as in the whole mesh
        write_numbers(file, "%d\n", nodes[:, None])


def _element_tags(target: Target, directions: Directions) -> np.ndarray:
    """Return the tags (cells,) by which a simulator assigns materials. Those of a user's mesh are never changed."""
    if target.ventricle is None or directions.roi is None:
        return target.tags
    return np.where(directions.roi != 0, _FIRST_ROI_TAG + directions.roi, target.tags)


def write_lon(target: Target, directions: Directions, path: Path) -> None:
    """Write each element's fiber and sheet."""
    arrays = _carp_elements(target, {"fiber": directions.fiber, "sheet": directions.sheet}).cell_data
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


def _carp_elements(target: Target, arrays: dict[str, np.ndarray]) -> Mesh:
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


def write_febio(target: Target, directions: Directions, path: Path) -> None:
    """Write a .feb file. Nodes and volume elements keep their order, and each region gets a placeholder material."""
    directions = directions.without_zeros()
    arrays = {
        "a": directions.fiber,
        "d": directions.sheet,
        "tag": _element_tags(target, directions),
        **directions.marks(),
    }
    mesh = converted(replace(target.mesh, cell_data=arrays)).only(target.mesh.solid)
    if not np.isin(mesh.cell_types, list(_FEBIO_ELEMENTS)).all():
        known = ", ".join(dict.fromkeys(name for name, *_ in _FEBIO_ELEMENTS.values()))
        raise InputError(f"{target.name} has cells that cannot be written for FEBio. Use {known}.")
    domains = {}
    for tag in np.unique(mesh.cell_data["tag"]):
        for kind in np.unique(mesh.cell_types[mesh.cell_data["tag"] == tag]):
            cells = np.flatnonzero((mesh.cell_data["tag"] == tag) & (mesh.cell_types == kind))
            name = "hex8v" if kind == VOXEL else _FEBIO_ELEMENTS[kind][0]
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
        for name, surface in target.facets.surfaces() if target.facets else ():
            file.write(f'<Surface name="{name}">\n')
            write_numbers(file, '<tri3 id="%d">%d,%d,%d</tri3>\n', _numbered(surface.triangles + 1))
            file.write("</Surface>\n")
        file.write("</Mesh>\n<MeshDomains>\n")
        file.writelines(f'<SolidDomain name="{name}" mat="{name.split("_")[0]}"/>\n' for name in domains)
        file.write("</MeshDomains>\n<MeshData>\n")
        for name, cells in domains.items():
            _write_data(file, mesh, name, cells)
        file.write("</MeshData>\n</febio_spec>\n")


def _numbered(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.arange(1, len(rows) + 1), rows])


def _write_elements(file: IO[str], mesh: Mesh, name: str, cells: np.ndarray) -> None:
    kind, _, order, _ = _FEBIO_ELEMENTS[mesh.cell_types[cells[0]]]
    file.write(f'<Elements type="{kind}" name="{name}">\n')
    for part in np.array_split(cells, 1 + len(cells) // _ELEMENTS_AT_ONCE):
        rows = np.column_stack([part, _oriented_nodes(mesh, part)]) + 1
        write_numbers(file, f'<elem id="%d">{",".join(["%d"] * len(order))}</elem>\n', rows)
    file.write("</Elements>\n")


def _oriented_nodes(mesh: Mesh, cells: np.ndarray) -> np.ndarray:
    """Return the nodes (cells, k) of cells of one type, in the order that gives FEBio a positive volume."""
    kind, face, order, mirrored = _FEBIO_ELEMENTS[mesh.cell_types[cells[0]]]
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
    for mark in (mark for mark in ("measured", "fiber_source", ROI_TAGS) if mark in mesh.cell_data):
        file.write(f'</ElementData>\n<ElementData name="{mark}" elem_set="{name}">\n')
        write_numbers(file, '<e lid="%d">%d</e>\n', _numbered(mesh.cell_data[mark][cells].astype(int)))
    file.write("</ElementData>\n")


def with_directions(mesh: Mesh, places: Sequence[Directions], names: Sequence[str] = PLAIN_NAMES) -> Mesh:
    """Add the fiber, sheet and normal to the mesh under these names, and the `MARKS`. Its other arrays stay."""
    arrays = {False: _unmarked(mesh.point_data), True: _unmarked(mesh.cell_data)}
    for directions in places:
        vectors = dict(zip(names, (directions.fiber, directions.sheet, directions.normal), strict=True))
        arrays[directions.per_cell] |= vectors | directions.marks()
    if not any(directions.per_cell for directions in places):
        arrays[True] |= _cell_marks(mesh, places[0])
    return replace(mesh, point_data=arrays[False], cell_data=arrays[True])


def write_svmultiphysics(mesh: Mesh, directions: Directions, facets: Facets | None, path: Path) -> None:
    """Write the fiber to `path`, and the sheet and the normal to a file each beside it, all as Float64 `FIB_DIR`.

    Each surface gets a .vtp file, which names its nodes and elements in the volume mesh by Int32 numbers from 1.
    """
    directions = directions.without_zeros()
    if facets:
        node_ids, cell_ids = (np.arange(1, len(rows) + 1, dtype=np.int32) for rows in (mesh.points, mesh.cell_types))
        cell_data = {**mesh.cell_data, "GlobalElementID": cell_ids}
        mesh = replace(mesh, point_data={"GlobalNodeID": node_ids}, cell_data=cell_data)
        for name, surface in facets.surfaces():
            nodes, corners = np.unique(surface.triangles, return_inverse=True)
            face = Mesh.from_cells(
                mesh.points[nodes],
                corners.reshape(-1, 3),
                TRIANGLE,
                point_data={"GlobalNodeID": node_ids[nodes]},
                cell_data={"GlobalElementID": cell_ids[surface.cells], "ModelFaceID": surface.tags},
            )
            write_mesh(face, path.with_name(f"{path.stem}_{name}.vtp"))
    for ending, vectors in (("", directions.fiber), ("_sheet", directions.sheet), ("_normal", directions.normal)):
        arrays = {**_unmarked(mesh.cell_data), "FIB_DIR": vectors, **directions.marks()}
        write_mesh(replace(mesh, cell_data=arrays).only(mesh.solid), path.with_stem(path.stem + ending))


def svmultiphysics_lines(path: Path, facets: Facets | None) -> list[str]:
    """Return the lines for `Add_mesh` in the solver's input file. Its materials take only the fiber and the sheet."""
    names = (escape(path.with_stem(path.stem + ending).name) for ending in ("", "_sheet"))
    lines = [f"<Fiber_direction_file_path> {name} </Fiber_direction_file_path>" for name in names]
    if facets is None:
        return lines
    faces = [
        f'<Add_face name="{name}"> <Face_file_path> {escape(path.stem)}_{name}.vtp </Face_file_path> </Add_face>'
        for name, _ in facets.surfaces()
    ]
    return [f"<Mesh_file_path> {escape(path.name)} </Mesh_file_path>", *faces, *lines]


def _unmarked(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Drop the `MARKS` of an earlier transfer, which say nothing about the new fibers."""
    stale = MARKS if "fiber_source" in arrays else ()
    return {name: values for name, values in arrays.items() if name not in stale}


def _cell_marks(mesh: Mesh, at_nodes: Directions) -> Mapping[str, np.ndarray]:
    """Give each cell the source and the region of interest that most of its nodes have."""

    def commonest(labels: np.ndarray) -> np.ndarray:
        values = np.unique(labels)
        return values[mesh.cell_means((labels[:, None] == values).astype(np.float32)).argmax(axis=1)]

    source = commonest(at_nodes.source)
    marks = {"measured": (source == MEASURED).astype(np.uint8), "fiber_source": source}
    return marks if at_nodes.roi is None else marks | {ROI_TAGS: commonest(at_nodes.roi)}
