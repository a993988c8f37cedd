"""Gmsh's .msh files, versions 2.2 and 4.1, as text or binary: reading one, and copying it with new views.

meshio reads the nodes and the elements. It cannot read the physical groups of a partitioned or partly grouped mesh, and
it drops the numbers to which views refer, so those come from `GmshFile`.
"""

import io
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.text import parse_numbers, write_numbers
from .files import converted, first_equal_rows, mesh_from_blocks, meshio_errors
from .mesh import MAX_COUNT, TAGS, Mesh

_INT, _SIZE, _REAL = "<i4", "<u8", "<f8"

NODE_NUMBERS = "gmsh_node"
ELEMENT_NUMBERS = "gmsh_element"
REPEATS = "gmsh_repeats"
"""Field data (n, 2): the number of each element that only repeats another, and the index of that cell."""


class GmshFile:
    """A file's sections. Methods raise ValueError or LookupError if it is damaged.

    sections: each one's name and content, in the file's order. parts: the same by name.
    """

    def __init__(self, content: bytes) -> None:
        self.sections: list[tuple[str, bytes]] = []
        place, opening = 0, re.compile(rb"\$(\w+)[ \t\r]*\n")
        while start := opening.search(content, place):
            end = content.index(b"$End" + start[1], start.end())
            place = end + len(start[1]) + 4
            self.sections.append((start[1].decode(), content[start.end() : end]))
        self.parts = dict(self.sections)
        header = self.parts["MeshFormat"]
        version, binary, size = header.split()[:3]
        self.is_version_2, self.is_binary = version.startswith(b"2"), binary == b"1"
        usual_bytes = size == b"8" and b"\1\0\0\0" in header
        if not version.startswith((b"2", b"4.1")) or (self.is_binary and not usual_bytes):
            raise InputError("is in a form of Gmsh's format that is not supported. Save it as 4.1 or 2.2, ASCII.")

    def largest_count(self) -> int:
        """Return the largest count or node number that the file announces. meshio allocates that many rows."""
        if self.is_binary and not self.is_version_2:
            nodes, elements = (np.frombuffer(self.parts[name], _SIZE, 4) for name in ("Nodes", "Elements"))
        else:
            nodes, elements = (parse_numbers(self.parts[name].split(b"\n", 1)[0]) for name in ("Nodes", "Elements"))
        return int(max(*nodes, *elements[:2]))

    def node_numbers(self) -> np.ndarray:
        """Return the nodes' numbers (nodes,) in the file's order."""
        if self.is_version_2:
            return self._first_column("Nodes")
        source, numbers = _Numbers(self.parts["Nodes"], self.is_binary), []
        for _ in range(source.take(_SIZE, 4)[0]):
            if source.take(_INT, 3)[2]:
                raise InputError("has parametric coordinates. Save it with Gmsh's Mesh.SaveParametric set to 0.")
            numbers.append(source.counted(_SIZE))
            source.take(_REAL, 3 * len(numbers[-1]))
        return np.concatenate(numbers)

    def element_numbers(self, blocks: Sequence[tuple[int, int]]) -> np.ndarray:
        """Return the elements' numbers in the file's order, given each block's count of elements and of their nodes."""
        if self.is_version_2:
            return self._first_column("Elements")
        source, numbers = _Numbers(self.parts["Elements"], self.is_binary), []
        source.take(_SIZE, 4)
        for count, size in blocks:
            source.take(_INT, 3)
            source.take(_SIZE, 1)
            numbers.append(source.take(_SIZE, count * (1 + size))[:: 1 + size])
        return np.concatenate(numbers)

    def physical_groups(self) -> dict[tuple[int, int], list[int]]:
        """Read the groups of each entity of version 4 that has any, by its dimension and number.

        If none has, each is a group of its own, which a partitioned entity shares with its parent.
        """
        groups, parents = {}, {}
        for name in filter(self.parts.__contains__, ("Entities", "PartitionedEntities")):
            source, partitioned = _Numbers(self.parts[name], self.is_binary), name != "Entities"
            if partitioned:
                ghosts = source.take(_SIZE, 2)[1]
                source.take(_INT, 2 * ghosts)
            for dimension, count in enumerate(source.take(_SIZE, 4)):
                for _ in range(count):
                    entity = source.take(_INT, 1)[0]
                    parent_dimension, parent = source.take(_INT, 2) if partitioned else (dimension, entity)
                    parents[dimension, entity] = [int(parent)]
                    if partitioned:
                        source.counted(_INT)  # its partitions
                    source.take(_REAL, 6 if dimension else 3)  # its bounding box
                    physical = source.counted(_INT).tolist()
                    if physical and parent_dimension == dimension:  # not just a border between partitions
                        groups[dimension, entity] = physical
                    if dimension:
                        source.counted(_INT)  # its boundary
        return groups or parents

    def vector_views(self, section: str, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """Read the vectors of "NodeData" or "ElementData" by name, each (len(numbers), 3) and zero where missing."""
        views: dict[str, np.ndarray] = {}
        for content in (content for name, content in self.sections if name == section):
            rest = content
            for _ in ("texts", "reals", "integers"):
                count, rest = rest.split(b"\n", 1)
                *lines, rest = rest.split(b"\n", int(count))
            if int(lines[1]) != 3:
                continue
            if self.is_binary:
                records = np.frombuffer(rest, [("number", _INT), ("vector", _REAL, 3)], int(lines[2]))
                given, vectors = records["number"], records["vector"]
            else:
                rows = parse_numbers(rest).reshape(int(lines[2]), 4)
                given, vectors = rows[:, 0], rows[:, 1:]
            order = np.argsort(numbers)
            places = order[np.searchsorted(numbers, given, sorter=order)]
            if not np.array_equal(numbers[places], given):
                raise ValueError("unknown numbers")
            views.setdefault(view_name(content), np.zeros((len(numbers), 3)))[places] = vectors
        return views

    def _first_column(self, section: str) -> np.ndarray:
        count, rows = self.parts[section].split(b"\n", 1)
        if self.is_binary:  # Gmsh numbers these from 1 as it writes them
            return np.arange(1, int(count) + 1)
        return np.loadtxt(io.BytesIO(rows), np.int64, usecols=0, ndmin=1).reshape(int(count))


def view_name(content: bytes) -> str:
    """Return the name of a NodeData or ElementData section."""
    return content.split(b"\n", 2)[1].strip().strip(b'"').decode(errors="replace")


class _Numbers:
    """A section's numbers, taken in turn."""

    def __init__(self, content: bytes, binary: bool) -> None:
        self._content, self._place = content, 0
        self._parsed = None if binary else parse_numbers(content)

    def take(self, kind: str, count: int) -> np.ndarray:
        if self._parsed is None:
            values = np.frombuffer(self._content, kind, count, self._place)
            self._place += values.nbytes
        else:
            values = self._parsed[self._place : self._place + count].reshape(count)
            self._place += count
        return values if kind == _REAL else values.astype(np.int64)

    def counted(self, kind: str) -> np.ndarray:
        """Read a list that starts with its length."""
        return self.take(kind, int(self.take(_SIZE, 1)[0]))


def read_gmsh(path: Path) -> Mesh:
    """Read a mesh as stored, with its views of vectors, and with each element's physical group as `region_tag`.

    An element in several groups gets the smallest. A file without groups is tagged by its geometrical entities.
    """
    with meshio_errors(path, "a Gmsh"):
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
                file.write(_view_rows(numbers, values, source.is_binary) + f"$End{section}\n".encode())


def _view_rows(numbers: np.ndarray, values: np.ndarray, binary: bool) -> bytes:
    if binary:
        records = np.empty(len(values), [("number", "<i4"), ("values", "<f8", values.shape[1:])])
        records["number"], records["values"] = numbers, values
        return records.tobytes() + b"\n"
    text = io.StringIO()
    write_numbers(text, "%d" + " %.9g" * values.shape[1] + "\n", np.column_stack([numbers, values]))
    return text.getvalue().encode()
