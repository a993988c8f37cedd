"""The measures' files in a result folder."""

import csv
from pathlib import Path

from .maps import write_maps
from .study import Measures
from .tables.segments import Row

SEGMENTS_FILE = "segments.csv"


def write_measures(measures: Measures, folder: Path) -> None:
    """Write segments.csv, maps/ and, if any pixel has a tensor of its own, slices.csv into an existing folder."""
    write_rows(folder / SEGMENTS_FILE, measures.segment_rows)
    if measures.slice_rows:
        write_rows(folder / "slices.csv", measures.slice_rows)
    write_maps(measures, folder / "maps")


def write_rows(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows([round(cell, 4) if isinstance(cell, float) else cell for cell in row.values()] for row in rows)
