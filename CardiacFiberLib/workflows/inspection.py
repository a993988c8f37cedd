"""`inspect`: what a scan's files hold, before any fit."""

from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import InputError, RepairableError
from ..files.staging import check_file, whole_file
from ..progress import Progress, silent
from ..scan import groups
from ..scan.assembly import assemble
from ..scan.gradients import reread
from ..scan.heartbeat.sequence import apply_sequence
from ..scan.reading import Paths, read_groups
from ..scan.scan import Image, Scan
from ..scan.sufficiency import check_fittable
from ..scan.summary import b_values, summarise
from ..scan.tables.image_table import write_table
from ..settings import FitSettings

_MOST_SLICES_SHOWN = 24


@dataclass(frozen=True, eq=False)
class Inspection:
    """What was read; `str` gives it as text.

    groups: a description of each; `--group` counts them from 1.
    scan: None while there are several groups and none is chosen. Its thickness is NaN where unknown.
    problem: why a fit would refuse the scan as it stands; empty if it would not.
    """

    groups: tuple[str, ...]
    scan: Scan | None
    problem: str

    def __str__(self) -> str:
        lines = []
        if len(self.groups) > 1:
            lines += [f"Group {number}: {text}" for number, text in enumerate(self.groups, 1)] + [""]
        if self.scan is not None:
            lines += [summarise(self.scan), "", *_slice_lines(self.scan), ""]
            lines += [f"Note: {note}" for note in self.scan.notes]
        return "\n".join([*lines, self.problem]).strip()


def inspect_scan(
    scans: Paths,
    table: Path | str | None = None,
    *,
    slice_thickness: float | None = None,
    group: int | None = None,
    sequence: str | None = None,
    gradients: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Inspection:
    """Read a scan as a fit would, but show it even if it cannot be fitted. `table` is a CSV file to write."""
    settings = FitSettings(slice_thickness=slice_thickness, group=group, sequence=sequence, gradients=gradients)
    if table is not None:
        check_file(table, overwrite)
    name, found = read_groups(scans, progress)
    descriptions = tuple(groups.describe(found))
    if len(found) > 1 and group is None and table is None:
        problem = "These differ in patient, sequence or cardiac phase, and are not pooled. Pick one with --group N."
        return Inspection(descriptions, None, problem)
    chosen, problem = groups.choose(name, found, settings.group), ""
    try:
        apply_sequence("this scan", chosen, settings.sequence)
    except RepairableError as doubt:
        problem = f"Before a fit: {doubt}"
        chosen = [
            replace(series, exact_b=False, final_b=True, source=replace(series.source, doubt="")) for series in chosen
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
    hidden = len(slices) - _MOST_SLICES_SHOWN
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
