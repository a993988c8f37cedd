"""The file that holds a scan's outlines below the pixel, as JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..scan.scan import Scan
from .outline import Outline
from .wall import FoundWall

OUTLINES_FILE = "outlines.json"

_FORMAT, _VERSION = "CardiacFiber outlines", 1
_MAX_BYTES = 20_000_000
_CURVES = ("endocardium", "epicardium", "right_ventricle")


def write_outlines(path: Path, wall: FoundWall) -> None:
    """Write the outlines in RAS mm, and why other slices have none."""
    outlines = [
        {"slice": outline.slice, "doubt_mm": round(outline.doubt, 3), "insertion_sd": round(outline.insertion_sd, 1)}
        | {name: curve.round(3).tolist() for name, curve in zip(_CURVES, outline.curves, strict=False)}
        for outline in wall.outlines
    ]
    left_out = [{"slice": number, "reason": reason} for number, reason in sorted(wall.left_out.items())]
    content = {"format": _FORMAT, "version": _VERSION, "space": "RAS", "left_out": left_out, "outlines": outlines}
    path.write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_outlines(path: Path, scan: Scan) -> FoundWall:
    """Read outlines, and check that each lies on its slice of the scan. The result holds no mean images."""
    remedy = "Write it anew with `cardiacfiber segment`."
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the {_MAX_BYTES // 10**6} MB of any outlines file. {remedy}")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT or content["space"] != "RAS":
            raise ValueError
        if content["version"] > _VERSION:
            raise InputError(f"{path} was written by a later version of CardiacFiber. Update the program.")
        outlines = sorted((_outline(entry) for entry in content["outlines"]), key=lambda outline: outline.slice)
        left_out = {int(entry["slice"]): str(entry["reason"]) for entry in content.get("left_out", [])}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not an outlines file, or is damaged. {remedy}") from None
    if not outlines:
        raise InputError(f"{path} holds no outline. {remedy}")
    planes = {image.slice: image for image in scan.images}
    for outline in outlines:
        image = planes.get(outline.slice)
        if image is None or np.abs((outline.epicardium - image.affine[:3, 3]) @ image.normal).max() > image.thickness:
            raise InputError(
                f"The outline of slice {outline.slice} in {path} does not lie on that slice of the scan, so the file "
                f"may belong to another scan. {remedy}"
            )
    drawn = {outline.slice for outline in outlines}
    return FoundWall(tuple(outlines), {key: left_out[key] for key in left_out if key in planes.keys() - drawn}, ())


def _outline(entry: dict[str, Any]) -> Outline:
    inner, outer = (_curve(entry[name]) for name in _CURVES[:2])
    right = _curve(entry[_CURVES[2]]) if entry.get(_CURVES[2]) else None
    doubt, insertion_sd = (float(entry.get(name, 0.0)) for name in ("doubt_mm", "insertion_sd"))
    if not (0 <= doubt < np.inf and 0 <= insertion_sd < np.inf):
        raise ValueError
    return Outline(int(entry["slice"]), inner, outer, doubt, right, insertion_sd)


def _curve(points: list[list[float]]) -> np.ndarray:
    curve = np.array(points, float)
    if curve.shape[1:] != (3,) or len(curve) < 3 or not np.isfinite(curve).all():
        raise ValueError
    return curve
