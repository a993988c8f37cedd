"""Reading Gmsh's .msh files, versions 2.2 and 4.1, as text or binary.

meshio reads the nodes and the elements. It cannot read the physical groups of a partitioned or partly grouped mesh, and
it drops the numbers to which views refer, so those come from `gmsh_sections`.
"""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..mesh import MAX_COUNT, TAGS, Mesh
from .gmsh_sections import GmshFile
from .meshio_cells import first_equal_rows, mesh_from_blocks, reading

NODE_NUMBERS = "gmsh_node"
ELEMENT_NUMBERS = "gmsh_element"
REPEATS = "gmsh_repeats"
"""Field data (n, 2): the number of each element that only repeats another, and the index of that cell."""


def read_gmsh(path: Path) -> Mesh:
    """Read a mesh as stored, with its views of vectors, and with each element's physical group as `region_tag`.

    An element in several groups gets the smallest. A file without groups is tagged by its geometrical entities.
    """
    with reading(path, "a Gmsh"):
        file = GmshFile(path.read_bytes())
        if (count := file.largest_count()) > MAX_COUNT:
            raise InputError(f"announces {count:,} nodes or cells, and the limit is {MAX_COUNT:,}. Use a coarser mesh.")
        nodes = file.node_numbers()
        read = _nodes_and_elements(file)
        mesh = mesh_from_blocks(read.points, read.cells)
        elements = file.element_numbers([block.data.shape for block in read.cells])
        mesh = replace(
            mesh,
            point_data={NODE_NUMBERS: nodes, **file.vector_views("NodeData", nodes)},
            cell_data={ELEMENT_NUMBERS: elements, **file.vector_views("ElementData", elements)},
        )
        return _tagged_2(mesh, read) if file.is_version_2 else _tagged_4(mesh, read, file.physical_groups())


def _nodes_and_elements(file: GmshFile) -> Any:
    import meshio

    with tempfile.TemporaryFile() as plain:  # meshio needs a real file
        for name in ("MeshFormat", "Nodes", "Elements"):
            plain.writelines([f"${name}\n".encode(), file.parts[name], f"$End{name}\n".encode()])
        plain.seek(0)
        return meshio.gmsh.main.read_buffer(plain)


def _with_tags(mesh: Mesh, tags: np.ndarray) -> Mesh:
    return replace(mesh, cell_data={TAGS: tags.astype(np.int32), **mesh.cell_data})


def _tagged_4(mesh: Mesh, read: Any, groups: dict[tuple[int, int], list[int]]) -> Mesh:
    """Version 4 lists the groups of each entity, and a block of elements for each entity."""
    entities = [tags[0] if len(tags) else 0 for tags in read.cell_data["gmsh:geometrical"]]
    blocks = [(block.dim, entity, len(block)) for block, entity in zip(read.cells, entities, strict=True)]
    sizes: Counter = Counter()
    for dimension, entity, count in blocks:
        sizes.update({(dimension, group): count for group in groups.get((dimension, entity), ())})
    tags = [
        min((sizes[dimension, group], group) for group in groups.get((dimension, entity)) or [0])[1]
        for dimension, entity, _ in blocks
    ]
    return _with_tags(mesh, np.repeat(tags if groups else entities, [count for *_, count in blocks]))


def _tagged_2(mesh: Mesh, read: Any) -> Mesh:
    """Version 2 writes an element once for each group that holds it."""
    none = [np.zeros(len(mesh.cell_types), int)]
    groups, entities = (np.concatenate(read.cell_data.get(f"gmsh:{key}", none)) for key in ("physical", "geometrical"))
    tags = (groups if groups.any() else entities).reshape(len(mesh.cell_types)).copy()
    kept, repeats = np.ones(len(tags), bool), []
    for kind in np.unique(mesh.cell_types):
        cells = np.flatnonzero(mesh.cell_types == kind)
        _, group, sizes = np.unique(tags[cells], return_inverse=True, return_counts=True)
        if len(sizes) > 1:
            first = cells[first_equal_rows(mesh.nodes_of(cells, np.diff(mesh.offsets)[cells[0]]))]
            order = np.lexsort([group, sizes[group], first])
            smallest = order[np.r_[True, np.diff(first[order]) > 0]]
            tags[first[smallest]] = tags[cells[smallest]]
            kept[cells] = first == cells
            repeats.append(np.column_stack([cells, first])[first != cells])
    mesh = _with_tags(mesh, tags)
    if kept.all():
        return mesh
    copies, originals = np.concatenate(repeats).T
    numbered = np.column_stack([mesh.cell_data[ELEMENT_NUMBERS][copies], np.cumsum(kept)[originals] - 1])
    return replace(mesh.only(kept), field_data={REPEATS: numbered})
