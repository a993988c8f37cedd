"""The table of a scan's images: the first columns of images.csv, and a user's choices in an edited copy."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..scan import Scan
from .delimited import Row, read_rows

COLUMNS = ("slice", "volume", "b", "gx", "gy", "gz", "thickness")
USED = "used"

_KEEP = {"1", "1.0", "1,0", "yes", "y", "true", "keep", "used", "wahr", "vrai", "verdadero", "vero", "ja", "oui"}
_DROP = {"0", "0.0", "0,0", "no", "n", "false", "drop", "rejected", "falsch", "faux", "falso", "nein", "non"}


def write_table(path: Path, scan: Scan, extra: Mapping[str, Sequence[object]] | None = None) -> None:
    """Write a row for each image: `COLUMNS`, then the `extra` ones.

    b is in s/mm², the direction in RAS, and the thickness in mm, or empty where it is unknown.
    """
    extra = extra or {}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, *extra])
        for image, *more in zip(scan.images, *extra.values(), strict=True):
            direction = [f"{round(component, 6) + 0.0:.6f}" for component in image.direction]
            thickness = "" if math.isnan(image.thickness) else f"{image.thickness:.6g}"
            writer.writerow([image.slice, image.volume, f"{image.b:.6g}", *direction, thickness, *more])


def read_choices(path: Path, scan: Scan) -> dict[int, bool]:
    """Read the `used` column. Returns, by an image's index in the scan, whether it is kept.

    An image whose cell is empty has no entry: the fit decides. A table of those three columns alone may list only
    some images; in a whole images.csv, a missing row is refused, as the user may have meant it to drop the image.
    """
    indices = {(image.slice, image.volume): index for index, image in enumerate(scan.images)}
    choices: dict[int, bool] = {}
    rows = read_rows(Path(path), ("slice", "volume", USED))
    unlisted = set(indices)
    for row in rows:
        key = row.index("slice"), row.index("volume")
        if key not in indices:
            raise row.error(f"the scan has no slice {key[0]}, volume {key[1]}. Is this table from another scan?")
        index = indices[key]
        unlisted.discard(key)
        _check_same_image(row, scan.images[index].b)
        word = row.cells[USED].lower()
        if not word:
            continue
        if word not in _KEEP | _DROP:
            raise row.error(f"{USED} must be yes or no (or 1 or 0), or empty, not '{row.cells[USED]}'.")
        if choices.setdefault(index, word in _KEEP) != (word in _KEEP):
            raise row.error(f"slice {key[0]}, volume {key[1]} is both kept and dropped. Remove one of its rows.")
    if unlisted and (not rows or "gx" in rows[0].cells):
        number, volume = min(unlisted)
        raise InputError(
            f"{path} has no row for slice {number}, volume {volume}. To drop an image, keep its row and set {USED} "
            "to no. If no row was deleted, the table is from another scan."
        )
    if len(choices) == len(scan.images) and not any(choices.values()):
        raise InputError(f"{path} drops every image. Set {USED} to yes for those to keep.")
    return choices


def _check_same_image(row: Row, b: float) -> None:
    try:
        stated = row.number("b") if row.cells.get("b") else b
    except InputError:
        return  # a column that the user did not edit need not survive a spreadsheet's number formats
    # A thousands separator reads as a decimal one.
    if not np.isclose([stated, 1000 * stated], b, rtol=0.01, atol=1).any():
        raise row.error(f"b is {stated:g}, but that image has b = {b:g}. Is this table from another scan?")
