"""A result's numbers as the text of its table and of its key figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...measures.quantities import QUANTITIES

_COLUMNS = {
    "helix_angle_endo": ("HA endo (°)", "helix_angle"),
    "helix_angle_mid": ("HA mid (°)", "helix_angle"),
    "helix_angle_epi": ("HA epi (°)", "helix_angle"),
    "helix_slope": ("Slope (°/%)", "helix_slope"),
    "md": ("MD", "md"),
    "fa": ("FA", "fa"),
    "e2a": ("|E2A| (°)", "e2a"),
    "uncertainty": ("Cone (°)", "uncertainty"),
}


def segment_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """The main columns of segments.csv, with their 95 % intervals."""
    columns = {"Segment": [f"{row['segment']} {row['name']}".removeprefix("0 ") for row in rows]}
    if any(row["source"] != "no scan" for row in rows):
        columns["Coverage"] = [f"{100 * float(row['coverage'] or 0):.0f} %" for row in rows]
    for name, (title, quantity) in _COLUMNS.items():
        numbers = [[row[key] for key in (name, f"{name}_ci95") if row.get(key)] for row in rows]
        if any(numbers):
            columns[title] = [" ± ".join(QUANTITIES[quantity].text(float(one)) for one in cell) for cell in numbers]
    return columns


def key_figures(description: Mapping[str, Any]) -> dict[str, str]:
    """From results.json: what to read first, by label."""
    summary, images, parameters = description["summary"], description["images"], description["parameters"]
    figures = {}
    helix = [summary.get(f"helix_angle_{layer}") for layer in ("endo", "mid", "epi")]
    if None not in helix:
        figures["Helix angle, endo / mid / epi"] = " / ".join(f"{QUANTITIES['helix_angle'].text(a)}°" for a in helix)
    for name in ("uncertainty", "md", "fa", "e2a"):
        if summary.get(name) is not None:
            quantity = QUANTITIES[name]
            figures[quantity.title] = f"{quantity.text(summary[name])} {quantity.unit}".replace(" °", "°").strip()
    if "patches" in parameters:
        figures["Patch levels, helix / transverse"] = "{} / {}".format(*parameters["patches"])
    if images:
        figures["Images used"] = f"{images['used']} of {images['count']}"
    return figures
