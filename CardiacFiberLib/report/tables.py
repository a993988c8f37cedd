"""The page's tables: the acquisition, rejected images, checks and measures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..measures.quantities import QUANTITIES
from ..measures.segments import Row
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .markup import Html, counted, facts, table, tag

_MOST_LISTED = 30
_UNITS = {"mm": "mm", "degrees": "°", "percent": "%", "ml": "ml"}
_COLUMNS = {
    "helix_angle_endo": ("HA endo (°)", "helix_angle"),
    "helix_angle_mid": ("HA mid (°)", "helix_angle"),
    "helix_angle_epi": ("HA epi (°)", "helix_angle"),
    "helix_slope": ("Slope (°/%)", "helix_slope"),
    "ta": ("TA (°)", "ta"),
    "md": ("MD", "md"),
    "fa": ("FA", "fa"),
    "e2a": ("|E2A| (°)", "e2a"),
}


def acquisition_table(scan: Scan, alignment: Alignment) -> Html:
    planes = {image.slice: image for image in scan.images}
    spacing = np.array([image.spacing for image in planes.values()])
    thickness = _span([image.thickness for image in planes.values()])
    rows = [
        ("Images", f"{len(scan.images)} in {counted(len(planes), 'slice')}; {alignment.used.sum()} used"),
        ("Voxel", f"{_span(spacing[:, 0])} × {_span(spacing[:, 1])} mm in plane, {thickness} mm thick"),
    ]
    normals = np.array([image.normal for image in planes.values()])
    if np.abs(normals @ normals[0]).min() < np.cos(np.radians(2)):
        rows.append(("Slices", "in more than one orientation"))
    elif len(planes) > 1:
        heights = np.sort([image.affine[:3, 3] @ normals[0] for image in planes.values()])
        rows.append(("Slices", f"parallel, {_span(np.diff(heights))} mm apart"))
    for shell in np.unique(scan.shells):
        own = scan.shells == shell
        directions = _distinct_lines(scan.directions[own])
        weighting = f"b = {_span(scan.b[own], 0)} s/mm²" + ("" if scan.exact_b else " (nominal)")
        rows.append(
            (weighting, counted(own.sum(), "image") + (f", {counted(directions, 'direction')}" if directions else ""))
        )
    shifts = alignment.shifts[alignment.used]
    usual = np.median(shifts, axis=0)
    moves = np.linalg.norm(shifts - usual, axis=1)
    rows.append(("Offset from the anatomy", f"{np.linalg.norm(usual):.1f} mm"))
    rows.append(("Motion about that offset", f"median {np.median(moves):.1f} mm, at most {moves.max():.1f} mm"))
    return facts(rows)


def _span(values: Sequence[float] | np.ndarray, decimals: int = 2) -> str:
    return " to ".join(dict.fromkeys(f"{round(float(value), decimals):g}" for value in (min(values), max(values))))


def _distinct_lines(directions: np.ndarray) -> int:
    count, left = 0, directions[directions.any(axis=1)]
    while len(left):
        count, left = count + 1, left[1:][np.abs(left[1:] @ left[0]) < np.cos(np.radians(1))]
    return count


def rejected_table(scan: Scan, alignment: Alignment) -> Html:
    """The images that were not used, by reason."""
    reasons: dict[str, list[str]] = {}
    for image, reason in zip(scan.images, alignment.rejected, strict=True):
        if reason:
            reasons.setdefault(reason, []).append(f"{image.slice}/{image.volume}")
    if not reasons:
        return tag("p", "No image was rejected.")
    rows = [
        (
            reason,
            str(len(names)),
            ", ".join(names[:_MOST_LISTED]) + " and more, listed in images.csv" * (len(names) > _MOST_LISTED),
        )
        for reason, names in reasons.items()
    ]
    return table(("Reason", "Images", "Slice/volume, each from 0"), rows, "facts")


def measure_table(rows: Sequence[Row], leading: Mapping[str, Sequence[str]]) -> Html:
    """The main measures that any row has, with their intervals, after the `leading` columns."""
    columns = {key: column for key, column in _COLUMNS.items() if any(row[key] is not None for row in rows)}
    cells = [[_cell(row, key, name) for key, (_, name) in columns.items()] for row in rows]
    lines = [[*first, *rest] for first, rest in zip(zip(*leading.values(), strict=True), cells, strict=True)]
    return table([*leading, *(title for title, _ in columns.values())], lines)


def _cell(row: Mapping[str, Any], key: str, name: str) -> str:
    if row[key] is None:
        return ""
    quantity, interval = QUANTITIES[name], row.get(f"{key}_ci95")
    if interval is None:
        return quantity.text(row[key])
    # Rounded up, so that a narrow interval never reads as none.
    interval = np.ceil(interval * 10**quantity.decimals) / 10**quantity.decimals
    return tag("span", quantity.text(row[key]), tag("small", f" ±{quantity.text(interval)}"))


def record_tables(record: Mapping[str, Any]) -> list[Html]:
    """Values in JSON's types under self-explaining keys: one list of facts, then a table for each list of records."""
    flat = _flattened(record)
    lists = {
        key: value for key, value in flat.items() if isinstance(value, list) and value and isinstance(value[0], Mapping)
    }
    simple = [
        (_heading(key), plain_text(value))
        for key, value in flat.items()
        if key not in lists and value not in (None, [], "")
    ]
    parts = [facts(simple)] if simple else []
    for key, records in lists.items():
        parts += [tag("h3", _heading(key)), records_table(records)]
    return parts


def records_table(records: Sequence[Mapping[str, Any]]) -> Html:
    keys = list(dict.fromkeys(key for record in records for key in record))
    return table([_heading(key) for key in keys], [[plain_text(record.get(key)) for key in keys] for record in records])


def _flattened(record: Mapping[str, Any], start: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        flat |= _flattened(value, f"{start}{key}: ") if isinstance(value, Mapping) else {start + key: value}
    return flat


def _heading(key: str) -> str:
    *words, last = key.split("_")
    text = " ".join([*words, f"({_UNITS[last]})" if words and last in _UNITS else last])
    return text[:1].upper() + text[1:]


def plain_text(value: Any) -> str:
    """Any of JSON's values, briefly."""
    if isinstance(value, list | tuple):
        return ", ".join(map(plain_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.0f}" if abs(value) >= 100 else f"{value:z.3g}"
    return "" if value is None else str(value)
