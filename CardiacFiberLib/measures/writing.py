"""The measures' files in a result folder."""

from pathlib import Path

from ..files.tables import write_rows
from .maps import write_maps
from .study import Measures

SEGMENTS_FILE = "segments.csv"


def write_measures(measures: Measures, folder: Path) -> None:
    """Write segments.csv, maps/ and, if any pixel has a tensor of its own, slices.csv into an existing folder."""
    write_rows(folder / SEGMENTS_FILE, measures.segment_rows)
    if measures.slice_rows:
        write_rows(folder / "slices.csv", measures.slice_rows)
    write_maps(measures, folder / "maps")
