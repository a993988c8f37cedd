"""Gradient tables in FSL's two files, .bval and .bvec."""

import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..series import slice_axis
from ..tables.text import parse_number, read_text


def table_axes(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Compute the matrix (3, 3) from FSL's vectors to RAS: the voxel axes, with x reversed if they are right-handed."""
    axes = affine[:3, :3].copy()
    # A stack whose slices are offset in plane has a slanted third axis, but gradients are orthogonal.
    through = slice_axis(shape, affine)
    normal = np.cross(axes[:, through - 2], axes[:, through - 1])
    axes[:, through] = normal if normal @ axes[:, through] >= 0 else -normal
    axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-30)
    return axes * [-1, 1, 1] if np.linalg.det(axes) > 0 else axes


def read_bval(path: Path) -> np.ndarray:
    """Read (volumes,) b-values from one row, one column, or a wrapped row."""
    return np.concatenate(_read_numbers(path))


def read_bvec(path: Path) -> np.ndarray:
    """Read (volumes, 3) vectors from three rows or columns. A 3 x 3 table has FSL's layout, a row per axis."""
    rows = _read_numbers(path)
    widths = sorted({len(row) for row in rows})
    if len(widths) == 1 and len(rows) == 3:
        return np.array(rows).T
    if widths == [3]:
        return np.array(rows)
    raise InputError(
        f"{path} must have three equally long rows or three columns (x, y, z), but it has {len(rows)} rows of "
        f"{' or '.join(map(str, widths))} numbers. It may be truncated; convert the scan again."
    )


def _read_numbers(path: Path) -> list[list[float]]:
    """Read the numbers on each line that has any. Comments, a title, a header and row names are passed over."""
    lines = [line.partition("#")[0].replace('"', " ") for line in read_text(path).splitlines()]
    numeric = "\n".join(line for line in lines if not re.search(r"[a-zA-Z]{2}", line))
    # Commas are decimal where something else separates the numbers: "0,5 0,7" but not "0,5,7" or "0, 5".
    other_separator = re.search(r"\d[\s;|]+[-+−]?\d", numeric)
    decimal_comma = other_separator and not re.search(r"\.|,[-+]?\d*,|,\s|,[-+]|,$", numeric)
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        cells = re.findall(r"[^\s;|\[\]]+" if decimal_comma else r"[^\s,;|\[\]]+", line)
        if cells and re.fullmatch(r"[a-zA-Z_]+[:=]?", cells[0]) and cells[0].lower() not in ("nan", "inf"):
            cells = cells[1:]
        try:
            values = [parse_number(cell) for cell in cells]
        except ValueError:
            if rows or sum(bool(re.match(r"[-+−.]?\d", cell)) for cell in cells) > len(cells) / 2:
                raise InputError(f"{path}, line {number}: '{line.strip()[:60]}' is not a list of numbers.") from None
            continue
        if values:
            rows.append(values)
    if not rows:
        raise InputError(f"{path} holds no numbers. Convert the scan again.")
    return rows
