"""What the readers that use meshio share: its cell blocks as a `Mesh`, and its errors as ours."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..mesh import Mesh

_VTK_TYPES = {
    "vertex": 1,
    "line": 3,
    "triangle": 5,
    "quad": 9,
    "tetra": 10,
    "hexahedron": 12,
    "wedge": 13,
    "pyramid": 14,
    "line3": 21,
    "triangle6": 22,
    "quad8": 23,
    "tetra10": 24,
    "hexahedron20": 25,
    "quad9": 28,
    "hexahedron27": 29,
}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in any error of the block, and keep meshio's remarks off the console."""
    import meshio

    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except (meshio.ReadError, ValueError, LookupError, TypeError, AttributeError, OverflowError, SyntaxError) as error:
        raise InputError(f"{path} is damaged, cut short or not {kind} mesh. Export or copy it again.") from error


def mesh_from_blocks(points: np.ndarray, blocks: Sequence[Any]) -> Mesh:
    """Join points (nodes, 3) and meshio's cell blocks, in their order, into a mesh without arrays."""
    if not sum(map(len, blocks)):
        raise InputError("holds no cells. Give a mesh of tetrahedra, hexahedra or triangles.")
    if np.shape(points)[1] != 3:
        raise InputError("is a flat mesh, with two coordinates for each node. Give a mesh in three dimensions.")
    for block in blocks:
        if block.type not in _VTK_TYPES:
            raise InputError(f"has elements of the type {block.type}, which is not supported. Use first-order ones.")
    counts = [len(block) for block in blocks]
    return Mesh(
        np.array(points, float),
        np.repeat([_VTK_TYPES[block.type] for block in blocks], counts).astype(np.uint8),
        np.r_[0, np.cumsum(np.repeat([block.data.shape[1] for block in blocks], counts))],
        np.concatenate([block.data.ravel() for block in blocks], dtype=np.int64, casting="unsafe"),
    )


def first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """Return, for each row of whole numbers (n, k), the index (n,) of the first row that equals it."""
    order = np.lexsort(rows.T)
    starts = np.r_[True, np.diff(rows[order], axis=0).any(axis=1)]
    first = np.empty(len(rows), np.int64)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first
