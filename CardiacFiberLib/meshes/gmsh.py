"""Reading Gmsh's .msh files, versions 2.2 and 4.1, as text or binary."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .mesh import TAGS, Mesh
from .number_text import parse_numbers, parse_rows, runs

NODE_NUMBERS = "gmsh_node"
ELEMENT_NUMBERS = "gmsh_element"

_HEXAHEDRON_20 = [*range(9), 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15]
# For Gmsh's type, VTK's, and which of Gmsh's nodes stands at each of VTK's places.
_TYPES = {
    1: (3, range(2)),
    2: (5, range(3)),
    3: (9, range(4)),
    15: (1, range(1)),
    4: (10, range(4)),
    5: (12, range(8)),
    6: (13, range(6)),
    7: (14, range(5)),
    8: (21, range(3)),
    9: (22, range(6)),
    10: (28, range(9)),
    16: (23, range(8)),
    11: (24, [*range(8), 9, 8]),
    17: (25, _HEXAHEDRON_20),
    12: (29, [*_HEXAHEDRON_20, 22, 23, 21, 24, 20, 25, 26]),
}
_INT, _SIZE, _REAL = "<i4", "<u8", "<f8"

Elements = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each element's number, Gmsh type and tag, and all their nodes' numbers, end to end."""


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

    def one(self, kind: str) -> int:
        return int(self.take(kind, 1)[0])


def read_gmsh(path: Path) -> Mesh:
    """The mesh as stored, with each element's physical group as `region_tag`, and its views of vectors."""
    try:
        return _read(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except (ValueError, KeyError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged, cut short or not a Gmsh mesh. Export or copy it again.") from error


def sections(content: bytes) -> Iterator[tuple[str, bytes, slice]]:
    """Each section's name, its content, and where all of it lies in the file."""
    place, opening = 0, re.compile(rb"\$(\w+)[ \t\r]*\n")
    while start := opening.search(content, place):
        end = content.index(b"$End" + start[1], start.end())
        place = end + len(start[1]) + 4
        yield start[1].decode(), content[start.end() : end], slice(start.start(), place)


def is_binary(mesh_format: bytes) -> bool:
    """Whether a file with this MeshFormat section holds its numbers as bytes."""
    return mesh_format.split()[1] == b"1"


def view_name(content: bytes) -> str:
    """The name of a NodeData or ElementData section."""
    return content.split(b"\n", 2)[1].strip().strip(b'"').decode(errors="replace")


def _read(content: bytes) -> Mesh:
    found = [(name, body) for name, body, _ in sections(content)]
    parts = dict(found)
    version, _, size = parts["MeshFormat"].split()[:3]
    binary = is_binary(parts["MeshFormat"])
    if not version.startswith((b"2", b"4.1")) or (binary and (size != b"8" or b"\1\0\0\0" not in parts["MeshFormat"])):
        raise InputError("is in a form of Gmsh's format that is not supported. Save it as version 4.1 or 2.2, ASCII.")
    if version.startswith(b"2"):
        numbers, points = _numbered_rows(
            parts["Nodes"].partition(b"\n")[2], int(parts["Nodes"][:30].split()[0]), binary
        )
        elements = (_binary_elements_2 if binary else _text_elements_2)(parts["Elements"])
    else:
        numbers, points = _nodes_4(_Numbers(parts["Nodes"], binary))
        groups = _physical_groups(_Numbers(parts["Entities"], binary)) if "Entities" in parts else {}
        elements = _elements_4(_Numbers(parts["Elements"], binary), groups)
    mesh = _mesh(numbers, points, elements)
    views = {
        kind: dict(view for name, body in found if name == kind and (view := _view(body, known, binary)))
        for kind, known in (("NodeData", numbers), ("ElementData", elements[0]))
    }
    point_data, cell_data = {**mesh.point_data, **views["NodeData"]}, {**mesh.cell_data, **views["ElementData"]}
    return replace(mesh, point_data=point_data, cell_data=cell_data)


def _mesh(node_numbers: np.ndarray, points: np.ndarray, elements: Elements) -> Mesh:
    numbers, kinds, tags, nodes = elements
    types, sizes = np.zeros(len(kinds), np.uint8), np.zeros(len(kinds), np.int64)
    for kind in np.unique(kinds):
        types[kinds == kind], sizes[kinds == kind] = _type(kind)[0], len(_type(kind)[1])
    offsets = np.r_[0, np.cumsum(sizes)]
    if offsets[-1] != len(nodes) or not len(nodes):
        raise ValueError("elements of the wrong length")
    connectivity = _places(node_numbers, nodes)
    for kind in np.unique(kinds):
        order = np.array(_type(kind)[1])
        starts = offsets[:-1][kinds == kind, None]
        connectivity[starts + np.arange(len(order))] = connectivity[starts + order]
    cell_data = {TAGS: tags.astype(np.int32), ELEMENT_NUMBERS: numbers}
    return Mesh(points.copy(), types, offsets, connectivity, {NODE_NUMBERS: node_numbers}, cell_data)


def _type(kind: int) -> tuple[int, range | list[int]]:
    if kind not in _TYPES:
        raise InputError(f"has elements of Gmsh's type {kind}, which is not supported. Use first-order elements.")
    return _TYPES[kind]  # type: ignore[return-value]


def _places(known: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Where each of `numbers` stands in `known`."""
    if np.array_equal(known, np.arange(1, len(known) + 1)):
        places = numbers - 1
    else:
        order = np.argsort(known)
        places = order[np.searchsorted(known, numbers, sorter=order)]
    if not np.array_equal(known[places], numbers):
        raise ValueError("unknown numbers")
    return places


def _numbered_rows(content: bytes, count: int, binary: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a number and a vector."""
    if binary:
        records = np.frombuffer(content, [("number", _INT), ("vector", _REAL, 3)], count)
        return records["number"].astype(np.int64), records["vector"]
    rows = parse_numbers(content).reshape(count, 4)
    return rows[:, 0].astype(np.int64), rows[:, 1:]


def _text_elements_2(content: bytes) -> Elements:
    values, starts, lengths = parse_rows(content.decode())
    starts, lengths = starts[1:].reshape(values[starts[0]]), lengths[1:]
    labels = values[starts + 2]
    if np.any((labels < 0) | (labels > lengths - 4)):
        raise ValueError("more tags than numbers")
    tags = np.where(labels > 0, values[starts + 3], 0)
    tags = tags if tags.any() else np.where(labels > 1, values[starts + 4], 0)
    return values[starts], values[starts + 1], tags, runs(values, starts + 3 + labels, lengths - 3 - labels)[1]


def _binary_elements_2(content: bytes) -> Elements:
    count, _, body = content.partition(b"\n")
    values = np.frombuffer(body, _INT, len(body) // 4).astype(np.int64)
    blocks, place, left = [], 0, int(count)
    while left > 0:
        kind, length, labels = header = values[place : place + 3]
        if length < 1 or labels < 0:
            raise ValueError("an empty block")
        # Gmsh gives every element a block of its own, so like blocks are taken together.
        step = 3 + length * (1 + labels + len(_type(kind)[1]))
        ahead = values[place : place + step * min((len(values) - place) // step, 10_000)].reshape(-1, step)
        alike = np.argmin(np.r_[(ahead[:, :3] == header).all(axis=1), False])
        rows = ahead[:alike, 3:].reshape(alike * length, -1)
        tags = np.pad(rows[:, 1 : 1 + labels], ((0, 0), (0, 2)))[:, :2]
        blocks.append((rows[:, 0], np.full(len(rows), kind), tags, rows[:, 1 + labels :].ravel()))
        place, left = place + alike * step, left - len(rows)
    numbers, kinds, tags, nodes = map(np.concatenate, zip(*blocks, strict=True))
    return numbers, kinds, tags[:, 0 if tags[:, 0].any() else 1], nodes


def _physical_groups(source: _Numbers) -> dict[tuple[int, int], int]:
    groups = {}
    for dimension, count in enumerate(source.take(_SIZE, 4)):
        for _ in range(count):
            entity = source.one(_INT)
            source.take(_REAL, 6 if dimension else 3)
            physical = source.take(_INT, source.one(_SIZE))
            if len(physical):
                groups[dimension, entity] = int(physical[0])
            if dimension:
                source.take(_INT, source.one(_SIZE))
    return groups


def _nodes_4(source: _Numbers) -> tuple[np.ndarray, np.ndarray]:
    numbers, points = [], []
    for _ in range(source.take(_SIZE, 4)[0]):
        (dimension, _, parametric), count = source.take(_INT, 3), source.one(_SIZE)
        width = 3 + dimension * parametric
        numbers.append(source.take(_SIZE, count))
        points.append(source.take(_REAL, count * width).reshape(count, width)[:, :3])
    return np.concatenate(numbers), np.concatenate(points)


def _elements_4(source: _Numbers, groups: dict[tuple[int, int], int]) -> Elements:
    blocks = []
    for _ in range(source.take(_SIZE, 4)[0]):
        (dimension, entity, kind), count = source.take(_INT, 3), source.one(_SIZE)
        width = 1 + len(_type(kind)[1])
        rows = source.take(_SIZE, count * width).reshape(count, width)
        tag = groups.get((dimension, entity), 0) if groups else entity
        blocks.append((rows[:, 0], np.full(count, kind), np.full(count, tag), rows[:, 1:].ravel()))
    numbers, kinds, tags, nodes = map(np.concatenate, zip(*blocks, strict=True))
    return numbers, kinds, tags, nodes


def _view(content: bytes, known: np.ndarray, binary: bool) -> tuple[str, np.ndarray] | None:
    """A view of vectors by its name, zero where it has no value."""
    rest, lines = content, []
    for _ in ("texts", "reals", "integers"):
        count, rest = rest.split(b"\n", 1)
        *lines, rest = rest.split(b"\n", int(count))
    if int(lines[1]) != 3:
        return None
    numbers, given = _numbered_rows(rest, int(lines[2]), binary)
    vectors = np.zeros((len(known), 3))
    vectors[_places(known, numbers)] = given
    return view_name(content), vectors
