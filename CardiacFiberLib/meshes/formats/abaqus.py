"""Reading the mesh in an Abaqus input file (.inp) through meshio."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..mesh import TAGS, Mesh
from .meshio_cells import mesh_from_blocks, reading

# meshio knows few of the variants that share a shape, such as the hybrid C3D4H that incompressible muscle needs.
_SOLID = re.compile(r"[A-Z]*3D(4|6|8|10|20)[A-Z]*")
_NOT_SOLID = ("R3D", "M3D", "SFM3D", "F3D")  # rigid, membrane, surface and fluid faces
_MOST_INCLUDES = 8


@dataclass(frozen=True, eq=False)
class _Block:
    """A keyword and its options in capitals, and the data lines that follow."""

    keyword: str
    options: dict[str, str]
    data: str


def read_abaqus(path: Path) -> Mesh:
    """Read the volume elements of the file's one part, with their element sets as `region_tag`.

    The sets are numbered from 1 in the order in which they appear. If the file has solid sections, only their sets
    count. An element in several sets gets the smallest, and one in none gets 0.
    """
    import meshio

    with reading(path, "an Abaqus"):
        blocks = list(_mesh_blocks(list(_blocks(path))))
        elements = [block for block in blocks if block.keyword == "ELEMENT" and _solid_type(block)]
        if not elements:
            raise InputError("holds no volume elements of a supported type. Use C3D4, C3D6, C3D8, C3D10 or C3D20.")
        # Sets that only list other sets add no smaller region.
        sets = [block for block in blocks if block.keyword == "ELSET" and block.data.lstrip()[:1].isdigit()]
        # meshio keeps only the last list of nodes, and only the last set of a name.
        text = ["*NODE\n", *(block.data for block in blocks if block.keyword == "NODE")]
        text += [f"*ELEMENT, TYPE={_solid_type(block)}\n{block.data}" for block in elements]
        for number, block in enumerate(sets):
            text.append(f"*ELSET, ELSET={number}{', GENERATE' if 'GENERATE' in block.options else ''}\n{block.data}")
        read = meshio.abaqus.read(io.StringIO("".join(text)))
        mesh = mesh_from_blocks(read.points, read.cells)

        starts = np.cumsum([0, *map(len, read.cells)])
        members = {block: np.arange(starts[k], starts[k + 1]) for k, block in enumerate(elements)}
        for number, block in enumerate(sets):
            parts = zip(starts, read.cell_sets[str(number)], strict=False)
            members[block] = np.concatenate([start + part for start, part in parts])
        return replace(mesh, cell_data={TAGS: _tags(blocks, members, len(mesh.cell_types))})


def _tags(blocks: list[_Block], members: dict[_Block, np.ndarray], count: int) -> np.ndarray:
    """Return each element's region (count,), from the indices of the elements that each block lists."""
    sets = [block for block in blocks if "ELSET" in block.options and len(members.get(block, ()))]
    sections = {block.options.get("ELSET") for block in blocks if block.keyword == "SOLID SECTION"}
    chosen = [block for block in sets if block.options["ELSET"] in sections]
    regions: dict[str, np.ndarray] = {}
    for block in chosen or [block for block in sets if "INTERNAL" not in block.options]:
        name = block.options["ELSET"]
        regions[name] = np.union1d(regions.get(name, members[block]), members[block])
    tags = np.zeros(count, np.int32)
    for tag, cells in sorted(enumerate(regions.values(), 1), key=lambda pair: (len(pair[1]), pair[0]), reverse=True):
        tags[cells] = tag
    return tags


def _text(path: Path, depth: int = 0) -> str:
    """Read the file without comments, and with the files that it includes in their places."""

    def included(line: re.Match) -> str:
        other = path.parent / line[1].strip().strip('"')
        if not other.is_file() or depth == _MOST_INCLUDES:
            raise InputError(f"includes {other}, which is missing or includes itself. Copy that file too.")
        return _text(other, depth + 1)

    text = re.sub(r"\n[ \t]*\*\*.*", "", "\n" + path.read_text(encoding="utf-8-sig", errors="replace"))
    return re.sub(r"(?i)\n[ \t]*\*include\s*,\s*input\s*=(.*)", included, text)


def _blocks(path: Path) -> Iterator[_Block]:
    for text in re.split(r"\n[ \t]*\*", _text(path))[1:]:
        line, _, data = text.partition("\n")
        keyword, *options = line.upper().split(",")
        pairs = (option.partition("=") for option in options)
        yield _Block(keyword.strip(), {key.strip(): value.strip().strip('"') for key, _, value in pairs}, data + "\n")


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
