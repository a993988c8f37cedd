"""A result's numbers as the text of its table and of its key figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...measures import quantities


def number_in(row: Mapping[str, Any], name: str) -> float | None:
    """Return a cell of segments.csv, which may be text; None if it is empty or the table lacks that column."""
    return None if row.get(name) in (None, "") else float(row[name])


def rows_with_numbers(rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Leave out the segments that have no value at all, such as those far from a single slice."""
    return [row for row in rows if any(number_in(row, name) is not None for name in quantities.MAIN_COLUMNS)]


def segment_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return the main columns of segments.csv as text, with their 95 % intervals."""
    texts = {"Segment": [f"{row['segment']} {row['name']}".removeprefix("0 ") for row in rows]}
    if any(row.get("caution") for row in rows):
        texts["Caution"] = [row.get("caution") or "" for row in rows]
    for name, column in quantities.MAIN_COLUMNS.items():
        cells = [
            [value for key in (name, f"{name}_ci95") if (value := number_in(row, key)) is not None] for row in rows
        ]
        if any(cells):
            texts[column.heading] = [" ± ".join(map(column.measure.text, cell)) for cell in cells]
    if any(row["source"] != "no scan" for row in rows):
        texts["Coverage"] = [f"{100 * (number_in(row, 'coverage') or 0):.0f} %" for row in rows]
    return texts


def key_figures(description: Mapping[str, Any]) -> dict[str, str]:
    """Return what to read first in results.json, by label."""
    figures, images = quantities.key_figures(description["summary"]), description["images"]
    if images:
        figures["Images used"] = f"{images['used']} of {images['count']}"
    return figures
