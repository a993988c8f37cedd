"""Gradient tables: FSL's files, shells coded in the vectors' lengths, and other ways to read a table.

A reading is three signed axes, which say what to take for x, y and z, with an optional prefix:

    -x,y,z          the table's own numbers, in the frame that its file format gives them
    scanner:x,y,z   the numbers, taken as the scanner's LPS
    image:x,y,z     the numbers, taken along the image's columns, rows and slices
    slice:-x,y,z    the directions as they were read, flipped or swapped along those three axes
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files.text import parse_number, read_text
from ..messages import Note
from .scan import LPS_TO_RAS, WEIGHTING, Scan, span
from .series import Series, slice_axis, unit_directions, with_note

_FLIPS = ("x,y,z", "-x,y,z", "x,-y,z", "x,y,-z")
# A direction's sign does not matter, so one minus sign at most covers every case.
_ORDERS = tuple(
    ",".join(f"-{axis}" if place == flipped else axis for place, axis in enumerate(order))
    for order, flipped in product(permutations("xyz"), (None, 0, 1, 2))
)
_CANDIDATES = (
    *_ORDERS,
    *(f"scanner:{flip}" for flip in ("x,y,z", "-x,-y,z", "-x,y,z", "x,-y,z")),
    *(f"image:{flip}" for flip in _FLIPS),
    *(f"slice:{order}" for order in _ORDERS),
)


def fsl_axes(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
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


def apply_lengths(series: Sequence[Series]) -> list[Series]:
    """Scale the gradient vectors of one scan to length 1, and the b-values with them where the lengths code shells.

    Then b = stated b * length², in every format.
    """
    images = [image for one in series for image in one.images]
    b, vectors = np.array([image.b for image in images]), np.array([image.direction for image in images])
    lengths = np.linalg.norm(vectors, axis=1)
    # Those of a saved scan stay as they are, to the last digit.
    directions = np.where(np.abs(lengths - 1)[:, None] < 1e-12, vectors, unit_directions(vectors))
    weighted = (b > 0) & directions.any(axis=1)
    factors, note = np.ones(len(b)), ""
    if np.any(odd := weighted & (np.abs(lengths - 1) >= WEIGHTING.length_tolerance)):
        name = [one.name for one in series for _ in one.images][odd.argmax()]
        if code_shells(name, b[weighted], lengths[weighted]):
            factors[odd] = lengths[odd] ** 2
            note = Note(
                "b_scaled_by_length",
                "The gradient vectors differ in length, so each b-value was multiplied by its vector's squared length.",
            )
        else:
            text = "The gradient vectors were not of unit length and were normalised; the b-values are as given."
            note = Note("vectors_normalised", text)
    scaled, start = [], 0
    for one in series:
        own = slice(start, start := start + len(one.images))
        scaled.append(_scaled(one, factors[own], directions[own]))
    return with_note(scaled, note) if note else scaled


def code_shells(name: str, b: np.ndarray, lengths: np.ndarray) -> bool:
    """Tell whether lengths (n,) that are not all 1 code shells. Refuses a table that can be read either way."""
    tolerance, longest = WEIGHTING.length_tolerance, lengths.max()
    relative, by_b = lengths / longest, np.sqrt(b / b.max())
    is_redundant = np.all(np.abs(relative - by_b) < tolerance) or np.all(relative > 1 - tolerance)
    # Short vectors under one b-value are what remains of a coded table whose top shell was removed.
    may_lack_top = longest < 1 and np.all(by_b > 1 - tolerance)
    if is_redundant and not may_lack_top:
        return False
    if abs(longest - 1) < tolerance:
        return True
    raise InputError(
        f"The gradient vectors of {name} are {span([lengths.min(), longest])} long, so its b-value of {b.max():g} may "
        f"stand for {b.max():g} or for {b.max() * longest**2:.0f} s/mm², as when a shell has been removed. Scale them "
        "to length 1 and give each volume's true b-value in the .bval file; convert DICOM or PAR/REC to NIfTI for "
        "that. In a NRRD, scale all vectors so that the longest is 1, and give its true b-value as DWMRI_b-value."
    )


def _scaled(series: Series, factors: np.ndarray, directions: np.ndarray) -> Series:
    rows = zip(series.images, factors.tolist(), directions, strict=True)
    images = tuple(replace(image, b=image.b * factor, direction=direction) for image, factor, direction in rows)
    steam = series.steam and replace(series.steam, b=tuple((factors * series.steam.b).tolist()))
    return replace(series, images=images, steam=steam)


def readings(scan: Scan) -> list[str]:
    """List the readings that change the scan's directions, each outcome once, the simplest first."""
    table = _Table(scan)
    keys = np.column_stack([scan.directions, table.image_axes.reshape(-1, 9)])
    sample = np.unique(keys, axis=0, return_index=True)[1]
    sample = sample[scan.directions[sample].any(axis=1)]
    seen, found = [scan.directions[sample]], []
    for reading in _CANDIDATES:
        directions = table.directions(reading)[sample]
        if not any(np.all(np.abs(np.sum(directions * other, axis=1)) > WEIGHTING.same_direction) for other in seen):
            seen.append(directions)
            found.append(reading)
    return found


def directions_of(scan: Scan, reading: str) -> np.ndarray:
    """Compute the unit directions (images, 3) in RAS under a reading. They are zero where an image has none."""
    return _Table(scan).directions(reading)


def reread(scan: Scan, reading: str) -> Scan:
    """Apply a reading to a scan, with a note that says so. The pixels are shared."""
    pairs = zip(scan.images, directions_of(scan, reading), strict=True)
    note = Note("gradients_reread", f"The gradient table was read differently on request: {describe(reading)}.")
    return replace(scan, images=tuple(replace(image, direction=new) for image, new in pairs), notes=(*scan.notes, note))


def describe(reading: str) -> str:
    """Put a reading in plain words, such as "swap x and y, then flip z"."""
    frame, matrix = _parse(reading)
    order = np.abs(matrix).argmax(axis=1)
    negative = matrix.sum(axis=1) < 0
    negative ^= negative.sum() > 1
    moved = ["xyz"[axis] for axis in range(3) if order[axis] != axis]
    if frame == "scanner" and not moved and negative.tolist() == [False, False, True]:
        return "take the table in the scanner's frame (RAS)"
    steps = [f"swap {moved[0]} and {moved[1]}"] if len(moved) == 2 else []
    if len(moved) == 3:
        steps.append(f"take {', '.join('xyz'[axis] for axis in order)} for x, y, z")
    steps += [f"flip {'xyz'[axis]}" for axis in np.flatnonzero(negative)]
    if frame == "scanner":
        steps.append("take the table in the scanner's frame (LPS)")
    elif frame == "image":
        steps.append("take the table along the image's axes")
    if not steps:
        return "leave the table as it is"
    return ", then ".join(steps) + (" in the image's axes" if frame == "slice" else "")


def _parse(reading: str) -> tuple[str, np.ndarray]:
    axis = r"([-+]?)([xyz])"
    text = re.sub(r"\s", "", reading.lower().replace("−", "-"))
    match = re.fullmatch(rf"(?:(scanner|image|slice):)?{axis},?{axis},?{axis}", text)
    if match is None or len(set(match.groups()[2::2])) < 3:
        raise InputError(
            f"'{reading}' is not a reading of the gradient table. Name x, y and z once each, as in '-x,y,z' or "
            "'y,x,z', with 'scanner:', 'image:' or 'slice:' in front for another frame."
        )
    frame, *parts = match.groups("")
    signs = [[-1.0 if sign == "-" else 1.0] for sign in parts[::2]]
    return frame, np.eye(3)[["xyz".index(name) for name in parts[1::2]]] * signs


class _Table:
    """A scan's gradient vectors as its files hold them, with the frames that they can be read in."""

    def __init__(self, scan: Scan) -> None:
        poses = np.array([image.affine[:3, :3] for image in scan.images])
        self.image_axes = poses / np.linalg.norm(poses, axis=1, keepdims=True)
        pairs = zip(scan.images, self.image_axes, strict=True)
        self.table_axes = np.array([own if image.table_axes is None else image.table_axes for image, own in pairs])
        self.read = scan.directions[..., None]
        self.numbers = np.linalg.solve(self.table_axes, self.read)

    def directions(self, reading: str) -> np.ndarray:
        frame, matrix = _parse(reading)
        axes = {"": self.table_axes, "scanner": LPS_TO_RAS}.get(frame, self.image_axes)
        numbers = np.linalg.solve(self.image_axes, self.read) if frame == "slice" else self.numbers
        return unit_directions((axes @ (matrix @ numbers))[..., 0])
