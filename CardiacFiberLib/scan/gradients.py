"""Other ways to read a gradient table, for when it does not fit the heart.

A reading is three signed axes, which say what to take for x, y and z, with an optional prefix:

    -x,y,z          the table's own numbers, in the frame that its file format gives them
    scanner:x,y,z   the numbers, taken as the scanner's LPS
    image:x,y,z     the numbers, taken along the image's columns, rows and slices
    slice:-x,y,z    the directions as they were read, flipped or swapped along those three axes
"""

import re
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from ..errors import InputError
from .scan import LPS_TO_RAS, Scan
from .series import unit_vectors
from .thresholds import WEIGHTING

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
    note = f"The gradient table was read differently on request: {describe(reading)}."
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
        return unit_vectors((axes @ (matrix @ numbers))[..., 0])
