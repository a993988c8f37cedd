"""Reading the mesh in an Abaqus input file (.inp) through meshio."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .files import mesh_from_blocks, meshio_errors
from .mesh import TAGS, Mesh

# meshio knows few of the variants that share a shape, such as the hybrid C3D4H that incompressible muscle needs.
_SOLID = re.compile(r"[A-Z]*3D(4|6|8|10|20)[A-Z]*")
_NOT_SOLID = ("R3D", "M3D", "SFM3D", "F3D")  # rigid, membrane, surface and fluid faces
_GENERATORS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY")  # they make or move what other lines list
_INPUT = re.compile(r'(?i)(\n[ \t]*\*(?:include|node|element)\s*(?:,.*?)?),\s*input\s*=\s*("[^"\n]*"|[^,\n]*)(.*)')
_MAX_INCLUDES = 8


@dataclass(frozen=True, eq=False)
class _Block:
    """A keyword and its options in capitals, and the data lines that follow."""

    keyword: str
    options: dict[str, str]
    data: str

    def entries(self) -> list[str]:
        """List a set's element numbers and names of other sets."""
        return [_name(entry) for entry in re.split(r"[,\n]", self.data)]


def read_abaqus(path: Path) -> Mesh:
    """Read the volume elements of the file's one part, with their element sets as `region_tag`.

    The sets are numbered from 1 in the order in which they appear. If the file has solid sections, only their sets
    count. An element in several sets gets the smallest, and one in none gets 0.
    """
    import meshio

    with meshio_errors(path, "an Abaqus"):
        blocks = list(_mesh_blocks(list(_blocks(path))))
        elements = [block for block in blocks if block.keyword == "ELEMENT" and _solid_type(block)]
        if not elements:
            raise InputError("holds no volume elements of a supported type. Use C3D4, C3D6, C3D8, C3D10 or C3D20.")
        sets = [block for block in blocks if block.keyword == "ELSET"]
        nodes = [block for block in blocks if block.keyword == "NODE"]
        # meshio keeps only the last list of nodes and the last set of a name, and misreads sets that name others.
        text = ["*NODE\n", *(block.data for block in nodes)]
        text += [f"*ELEMENT, TYPE={_solid_type(block)}\n{block.data}" for block in elements]
        for number, block in enumerate(sets):
            if numbers := ", ".join(filter(str.isdigit, block.entries())):
                text.append(f"*ELSET, ELSET={number}{', GENERATE' * ('GENERATE' in block.options)}\n{numbers}\n")
        read = meshio.abaqus.read(io.StringIO("".join(text)))
        mesh = mesh_from_blocks(read.points, read.cells)

        starts = np.cumsum([0, *map(len, read.cells)])
        members = {block: np.arange(starts[k], starts[k + 1]) for k, block in enumerate(elements)}
        for number, block in enumerate(sets):
            parts = [start + part for start, part in zip(starts, read.cell_sets.get(str(number), ()), strict=False)]
            names = set(block.entries())
            parts += [cells for other, cells in members.items() if other.options.get("ELSET") in names]
            members[block] = np.concatenate([np.empty(0, int), *parts])
        tags = _tags(blocks, members, len(mesh.cell_types))
        return replace(mesh, points=_in_global_axes(mesh.points, blocks), cell_data={TAGS: tags})


def input_files(path: Path) -> list[Path]:
    """List the file and all that it takes lines from."""
    files: list[Path] = []
    with meshio_errors(path, "an Abaqus"):
        _text(path, files)
    return files


def _in_global_axes(points: np.ndarray, blocks: list[_Block]) -> np.ndarray:
    """Convert the nodes (n, 3) from the axes that the last *SYSTEM before each has set."""
    origin, axes, start, moved = np.zeros(3), np.eye(3), 0, points.copy()
    for block in blocks:
        if block.keyword == "SYSTEM":
            origin, axes = _local_axes(block.data)
        elif block.keyword == "NODE":
            end = start + len(re.findall(r"(?m)^[ \t]*\S", block.data))
            moved[start:end], start = origin + points[start:end] @ axes, end
    return moved


def _local_axes(data: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a *SYSTEM. Returns its origin (3,), and its axes (3, 3) as rows.

    The first line has the origin and a point on the x axis, and the second a point in the xy plane. Without the second,
    z stays the global one. Without the point on the x axis, all axes do.
    """
    lines = [line.strip(" \t,").split(",") for line in data.splitlines() if line.strip()]
    first, second, *_ = ([float(cell.strip() or 0) for cell in line] for line in (*lines, [], []))
    origin, on_x, in_plane = np.reshape([*(first + [0] * 6)[:6], *(second + [0] * 3)[:3]], (3, 3))
    if len(first) <= 3:
        return origin, np.eye(3)
    z = np.cross(on_x - origin, in_plane - origin) if second else np.array([0, 0, 1])
    y = np.cross(z, on_x - origin)
    if not y.any():
        raise InputError("has a *SYSTEM whose points do not give its axes. Correct them.")
    axes = np.array([np.cross(y, z), y, z])
    return origin, axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _tags(blocks: list[_Block], members: dict[_Block, np.ndarray], count: int) -> np.ndarray:
    """Return each element's region (count,), from the indices of the elements that each block lists."""
    sets = [block for block in blocks if "ELSET" in block.options and len(members.get(block, ()))]
    sections = {block.options.get("ELSET") for block in blocks if block.keyword == "SOLID SECTION"}
    chosen = [block for block in sets if block.options["ELSET"] in sections]
    regions: dict[str, np.ndarray] = {}
    # Sets that only list other sets add no smaller region.
    plain = [block for block in sets if "INTERNAL" not in block.options and block.data.lstrip()[:1].isdigit()]
    for block in chosen or plain:
        name = block.options["ELSET"]
        regions[name] = np.union1d(regions.get(name, members[block]), members[block])
    tags = np.zeros(count, np.int32)
    for tag, cells in sorted(enumerate(regions.values(), 1), key=lambda pair: (len(pair[1]), pair[0]), reverse=True):
        tags[cells] = tag
    return tags


def _text(path: Path, files: list[Path], depth: int = 0) -> str:
    """Read the file without comments, and with those that INPUT= names in their places. Adds each to `files`."""

    def inserted(line: re.Match) -> str:
        other = path.parent / line[2].strip().strip('"').replace("\\", "/")
        if not other.is_file() or depth == _MAX_INCLUDES:
            raise InputError(f"includes {other}, which is missing or includes itself. Copy that file too.")
        return ("" if line[1].strip().lower() == "*include" else line[1] + line[3]) + _text(other, files, depth + 1)

    files.append(path)
    text = re.sub(r"\n[ \t]*\*\*.*", "", "\n" + path.read_text(encoding="utf-8-sig", errors="replace"))
    text = re.sub(r"(\n[ \t]*\*.*,)[ \t]*\n(?=.*=)(?![ \t]*\*)", r"\1", text)  # options that go on in a second line
    return _INPUT.sub(inserted, text)


def _blocks(path: Path) -> Iterator[_Block]:
    for text in re.split(r"\n[ \t]*\*", _text(path, []))[1:]:
        line, _, data = text.partition("\n")
        keyword, *options = line.upper().split(",")
        pairs = (option.partition("=") for option in options)
        block = _Block(keyword.strip(), {key.strip(): _name(value) for key, _, value in pairs}, data + "\n")
        if block.keyword in _GENERATORS or (block.keyword == "NODE" and block.options.get("SYSTEM", "R") != "R"):
            raise InputError(f"has the line *{line.strip()}. List every node, in Cartesian axes, and every element.")
        yield block


def _name(text: str) -> str:
    """Normalise a set's name. An assembly puts the name of the one instance before it."""
    name = text.strip().upper()
    return name.strip('"') if name.startswith('"') else name.rpartition(".")[2]


def _mesh_blocks(blocks: list[_Block]) -> Iterator[_Block]:
    """Select the part's blocks. An assembly's own nodes are reference points, and are numbered apart."""
    instances = [block for block in blocks if block.keyword == "INSTANCE"]
    moved = any(float(number) for block in instances for number in block.data.replace(",", " ").split())
    if max(len(instances), sum(block.keyword == "PART" for block in blocks)) > 1 or moved:
        raise InputError(
            "has several parts, or a part that the assembly moves. Write it again with the model's attribute "
            "'Do not use parts and assemblies in input files'."
        )
    in_assembly = False
    for block in blocks:
        if block.keyword in ("ASSEMBLY", "INSTANCE", "END INSTANCE", "END ASSEMBLY"):
            in_assembly = block.keyword in ("ASSEMBLY", "END INSTANCE")
        elif not (in_assembly and block.keyword in ("NODE", "ELEMENT")):
            yield block


def _solid_type(block: _Block) -> str | None:
    """Name the plain element type with the same nodes. Returns None for surfaces, lines and points."""
    kind = block.options.get("TYPE", "")
    if kind.startswith(_NOT_SOLID):
        return None
    if solid := _SOLID.fullmatch(kind):
        return f"C3D{solid[1]}"
    if kind.startswith("C3D"):
        raise InputError(f"has elements of the type {kind}. Use C3D4, C3D6, C3D8, C3D10 or C3D20.")
    return None
