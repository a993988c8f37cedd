"""What a scan holds: as text before any fit, and as the table of images in which a user can drop some."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import InputError, RepairableError
from ..files.staging import check_file, whole_file
from ..files.tables import Row, read_rows
from ..progress import Progress, silent
from ..settings import FitSettings, keywords
from . import groups
from .assembly import assemble
from .gradients import reread
from .reading import Paths, read_groups
from .scan import Image, Scan, b_values, check_fittable, summarise
from .sequence import apply_sequence
from .series import Series

_MAX_SLICES_SHOWN = 24

COLUMNS = ("slice", "volume", "b", "gx", "gy", "gz", "thickness")
USED = "used"

_KEEP = {"1", "1.0", "1,0", "yes", "y", "true", "keep", "used", "wahr", "vrai", "verdadero", "vero", "ja", "oui"}
_DROP = {"0", "0.0", "0,0", "no", "n", "false", "drop", "rejected", "falsch", "faux", "falso", "nein", "non"}


@dataclass(frozen=True, eq=False)
class Inspection:
    """What was read; `str` gives it as text.

    groups: a description of each; `group` counts them from 1.
    scan: None while there are several groups and none is chosen. Its thickness is NaN where unknown.
    problem: why a fit would refuse the scan as it stands; empty if it would not.
    """

    groups: tuple[str, ...]
    scan: Scan | None
    problem: str

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        lines = []
        if len(self.groups) > 1:
            lines += [f"Group {number}: {text}" for number, text in enumerate(self.groups, 1)] + [""]
        if self.scan is not None:
            lines += [summarise(self.scan), "", *_slice_lines(self.scan), ""]
            lines += [f"Note: {note}" for note in self.scan.notes]
        return "\n".join([*lines, self.problem]).strip()


@keywords()
def inspect_scan(
    scans: Paths | Scan,
    table: Path | str | None = None,
    *,
    slice_thickness: float | None = None,
    group: int | None = None,
    sequence: str | None = None,
    gradients: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Inspection:
    """Read a scan as a fit would, but show it even if it cannot be fitted.

    scans: files or folders, or a `Scan`. table: a CSV file to write, with a row for each image.
    gradients: another reading of the gradient table, such as "-x,y,z". The rest is as in `read_scan`.
    """
    settings = FitSettings(slice_thickness=slice_thickness, group=group, sequence=sequence, gradients=gradients)
    if table is not None:
        check_file(table, overwrite)
    if isinstance(scans, Scan):
        name, found = "the scan", groups.split([Series.of_scan(scans, "the scan")])
    else:
        name, found = read_groups(scans, progress)
    descriptions = tuple(groups.describe(found))
    if len(found) > 1 and group is None and table is None:
        problem = "These differ in patient, sequence or cardiac phase, and are not pooled. Pick one with `group=`."
        return Inspection(descriptions, None, problem)
    chosen, problem = groups.choose(name, found, settings.group), ""
    try:
        apply_sequence("this scan", chosen, settings.sequence)
    except RepairableError as error:
        problem = f"Before a fit: {error}"
        chosen = [
            replace(series, exact_b=False, final_b=True, source=replace(series.source, ambiguity=""))
            for series in chosen
        ]
    scan = assemble(name, chosen, settings.slice_thickness, settings.sequence)
    if gradients:
        scan = reread(scan, gradients)
    if table is not None:
        with whole_file(table, overwrite) as partial:
            write_table(partial, scan)
    try:
        check_fittable("this scan", scan)
    except InputError as error:
        problem = f"{problem}\nBefore a fit: {error}".strip()
    return Inspection(descriptions, scan, problem)


def _slice_lines(scan: Scan) -> list[str]:
    slices = [tuple(images) for _, images in groupby(scan.images, key=lambda image: image.slice)]
    hidden = len(slices) - _MAX_SLICES_SHOWN
    shown = slices if hidden <= 0 else slices[:3] + slices[-3:]
    rows: list[tuple[str, ...]] = [
        ("slice", "images", "matrix", "voxel (mm)", "centre (RAS mm)", "normal (RAS)", "b (s/mm²)")
    ]
    rows += [_slice_row(images) for images in shown]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    if hidden > 0:
        lines.insert(4, f"... {len(slices) - len(shown)} more")
    return lines


def _slice_row(images: tuple[Image, ...]) -> tuple[str, ...]:
    first = images[0]
    rows, columns = first.pixels.shape
    centre = first.affine[:3] @ [(columns - 1) / 2, (rows - 1) / 2, 0, 1]
    return (
        str(first.slice),
        str(len(images)),
        f"{columns} x {rows}",
        " x ".join("?" if np.isnan(size) else f"{size:.3g}" for size in (*first.spacing, first.thickness)),
        " ".join(f"{value:z6.1f}" for value in centre),
        " ".join(f"{value:z5.2f}" for value in first.normal),
        b_values(Scan(images)),
    )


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
