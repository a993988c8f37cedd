"""What meshio leaves out of a Gmsh file: the numbers of its nodes and elements, its entities' groups, and its views."""

import io
import re
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...files.text import parse_numbers

_INT, _SIZE, _REAL = "<i4", "<u8", "<f8"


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
