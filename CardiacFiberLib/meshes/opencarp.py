"""Reading openCARP's text meshes: NAME.pts, NAME.elem and, if it is there, NAME.lon."""

import re
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files.text import parse_numbers
from .mesh import HEXAHEDRON, LINE, PYRAMID, QUAD, TAGS, TETRAHEDRON, TRIANGLE, WEDGE, Mesh

CARP_SUFFIXES = (".pts", ".elem", ".lon")

CARP_ELEMENTS = {
    TETRAHEDRON: ("Tt", [0, 1, 2, 3]),
    HEXAHEDRON: ("Hx", [7, 6, 5, 4, 3, 0, 1, 2]),
    WEDGE: ("Pr", [0, 1, 2, 3, 5, 4]),
    PYRAMID: ("Py", [0, 1, 2, 3, 4]),
    TRIANGLE: ("Tr", [0, 1, 2]),
    QUAD: ("Qd", [0, 1, 2, 3]),
    LINE: ("Ln", [0, 1]),
}
"""For a VTK cell type, openCARP's name, and which of VTK's nodes stands at each of its places, as meshtool has it."""


def read_carp(path: Path) -> Mesh:
    """Read the mesh that any of its three files belongs to, with `region_tag` and any `fiber` and `sheet`."""
    points = _points(path.with_suffix(".pts"))
    types, offsets, connectivity, tags = _elements(path.with_suffix(".elem"))
    if connectivity.min() < 0 or connectivity.max() >= len(points):
        raise InputError(
            f"{path.with_suffix('.elem')} names nodes that {path.with_suffix('.pts').name} does not have. "
            f"They count from 0 to {len(points) - 1}. Check that the two files belong together."
        )
    for cell_type in (HEXAHEDRON, WEDGE):
        order = np.argsort(CARP_ELEMENTS[cell_type][1])
        places = offsets[:-1][types == cell_type, None] + np.arange(len(order))
        # Converters often leave VTK's order in the file. The wrong order twists a cell, and so lengthens its sides.
        connectivity[places] = min(
            connectivity[places][:, order], connectivity[places], key=lambda c: _sides(points[c])
        )
    directions = _directions(path.with_suffix(".lon"), len(types)) if path.with_suffix(".lon").exists() else {}
    return Mesh(points, types, offsets, connectivity, cell_data={TAGS: tags, **directions})


def _sides(corners: np.ndarray) -> float:
    bottom, top = np.split(corners, 2, axis=1)
    return float(np.sum((top - bottom) ** 2))


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is missing. An openCARP mesh needs its .pts and .elem files side by side.")
    return re.sub("#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))


def _numbers(path: Path) -> np.ndarray:
    try:
        return parse_numbers(_text(path))
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} must hold only numbers, with decimal points and spaces between them.") from None


def _points(path: Path) -> np.ndarray:
    numbers = _numbers(path)
    if len(numbers) < 4 or len(numbers) != 1 + 3 * numbers[0]:
        raise InputError(f"{path} is cut short or no .pts file: it needs a count, and then x y z for that many nodes.")
    return numbers[1:].reshape(-1, 3)


def _elements(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    text, corners = _text(path).lower(), np.zeros(256, int)
    for cell_type, (name, order) in CARP_ELEMENTS.items():
        text, corners[cell_type] = text.replace(name.lower(), f"-{cell_type}"), len(order)
    names = ", ".join(name for name, _ in CARP_ELEMENTS.values())
    malformed = InputError(f"{path} must hold a count, and then rows of a type ({names}), its nodes and a region tag.")
    try:
        values, starts, lengths = _parse_rows(text)
    except ValueError:
        raise malformed from None
    if len(starts) < 2 or lengths[0] != 1:
        raise malformed
    if values[starts[0]] != len(starts) - 1:
        raise InputError(f"{path} announces {values[starts[0]]} elements but holds {len(starts) - 1}. Copy it again.")
    starts, lengths = starts[1:], lengths[1:]
    types = np.clip(-values[starts], 0, 255).astype(np.uint8)
    sizes = corners[types]
    if np.any((sizes == 0) | (lengths < sizes + 1) | (lengths > sizes + 2)):
        raise malformed
    tags = np.where(lengths == sizes + 2, values[starts + lengths - 1], 0)
    return types, *_runs(values, starts + 1, sizes), tags.astype(np.int32)


def _directions(path: Path, cells: int) -> dict[str, np.ndarray]:
    numbers = _numbers(path)
    count = len(numbers) // (3 * cells)
    # Old files have no first line.
    if count not in (1, 2) or numbers[: len(numbers) - 3 * cells * count].tolist() not in ([], [count]):
        raise InputError(f"{path} does not hold one row for each of the mesh's {cells} elements. Replace or remove it.")
    vectors = numbers[-3 * cells * count :].reshape(cells, count, 3)
    return dict(zip(("fiber", "sheet"), vectors.transpose(1, 0, 2), strict=False))


def _parse_rows(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read rows of whole numbers that differ in length. Returns all values, and each row's start and length."""
    values = parse_numbers(("\n" + text + "\n").replace("\n", " nan "))
    breaks = np.flatnonzero(np.isnan(values))
    values[breaks] = 0
    if not np.all((np.abs(values) < 2**53) & (values == np.floor(values))):
        raise ValueError("not a whole number")
    lengths = np.diff(breaks) - 1
    return values.astype(np.int64), breaks[:-1][lengths > 0] + 1, lengths[lengths > 0]


def _runs(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay n runs of `values` end to end. Returns their offsets (n + 1,) and their values."""
    offsets = np.r_[0, np.cumsum(lengths)]
    return offsets, values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]
