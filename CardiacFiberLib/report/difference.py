"""The page of `compare`: where two fields differ, as maps and bullseyes."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..anatomy.aha import bullseye_angle
from ..anatomy.ventricle import LEFT_WALL
from ..field.angles import doubled, halved
from ..field.comparison import Comparison
from ..measures.quantities import QUANTITIES
from ..measures.samples import LAYERS, WallSamples
from ..measures.wall import bullseye_values, column_values
from ..plotting.bullseyes import THIRDS, Bullseye, UnrolledWall, draw_bullseyes
from ..plotting.scales import study_scales
from ..plotting.style import house_style
from .markup import Gallery, Html, cards, document, section, table, tag, warnings_box

_SIZE = 160  # pixels across a map
_SAMPLES_PER_BLUR = 3
_DIFFERENCES = {"fiber_difference": "Fiber", "helix_difference": "Helix", "transverse_difference": "Transverse"}
_PLACES = ("depth", "circumferential", "longitudinal", "segment", "region")
_COLUMNS = {
    "fiber_mean": "Fiber, mean",
    "fiber_median": "Median",
    "fiber_p95": "95th percentile",
    "helix_mean": "Helix, mean size",
    "helix_bias": "Signed mean",
    "transverse_mean": "Transverse, mean size",
    "transverse_bias": "Signed mean",
    "sheet_mean": "Sheet, mean",
}


def write_comparison(comparison: Comparison, path: Path) -> None:
    """Write one self-contained page of a comparison that has wall coordinates."""
    wall = _samples(comparison)
    ring = comparison.field is not None and not comparison.field.ventricle.closed_apex
    with house_style():
        sections = [
            warnings_box(comparison.notes),
            _key_figures(comparison),
            section("Difference maps", *_maps(wall.where(wall.region == LEFT_WALL), ring)),
            section("By segment", *_bullseyes(wall), *_table(comparison)),
            section("Change in MD, FA and E2A", *_changes(comparison)),
        ]
    subtitle = "Signed differences are the first field minus the second."
    Path(path).write_text(document("Comparison of two fiber fields", subtitle, [], *sections), encoding="utf-8")


def _samples(comparison: Comparison) -> WallSamples:
    values = {name: getattr(comparison, name.removesuffix("_difference")) for name in _DIFFERENCES}
    if comparison.sheet is not None:
        values["sheet_difference"] = comparison.sheet
    places = {name: getattr(comparison, name) for name in _PLACES}
    return WallSamples(comparison.volumes, **places, values=values)


def _key_figures(comparison: Comparison) -> Html:
    whole = {key: _degrees(value) + "°" for key, value in comparison.summary().items()}
    first, second = (f"{100 * share:.0f} %" for share in comparison.overlap)
    figures = [
        ("Mean angle between fibers", whole["fiber_mean"], f"median {whole['fiber_median']}"),
        ("Mean helix difference", whole["helix_mean"], f"signed mean {whole['helix_bias']}"),
        ("Mean transverse difference", whole["transverse_mean"], f"signed mean {whole['transverse_bias']}"),
        ("Wall compared", first, f"of the first; {second} of the second"),
    ]
    if "sheet_mean" in whole:
        figures.insert(3, ("Mean angle between sheets", whole["sheet_mean"], "where both fields have sheets"))
    return cards(figures)


def _maps(wall: WallSamples, ring: bool) -> list[Html]:
    captions = {
        "fiber_difference": "The angle between the two fibers in the left wall, laid out as on a bullseye, with the "
        "apical end inside and the basal end outside. Nothing was compared where it is grey.",
        "helix_difference": "The helix angle of the first field minus that of the second.",
    }
    parts = []
    for name, caption in captions.items():
        layers = zip((*THIRDS, "Whole depth"), (*LAYERS, None), strict=True)
        plots = [
            UnrolledWall(title, QUANTITIES[name], _unrolled(wall.layer(layer), name, ring)) for title, layer in layers
        ]
        description = f"Maps of the {QUANTITIES[name].title.lower()}"
        parts.append(Gallery().show(name, draw_bullseyes(plots), description, caption))
    return parts


def _unrolled(wall: WallSamples, name: str, ring: bool) -> np.ndarray:
    """Average the values locally on the bullseye's disc.

    Returns (size, size), with the first row on top and NaN where no sample is near.
    """
    level = wall.longitudinal
    disc = (0.5 + 0.5 * level if ring else level) * np.exp(1j * np.radians(bullseye_angle(wall.circumferential)))
    places = ((np.stack([-disc.imag, disc.real]) + 1) / 2 * _SIZE).astype(int)
    pixel = np.ravel_multi_index(tuple(places), (_SIZE, _SIZE), mode="clip")
    blur = max(1.5, _SIZE * np.sqrt(_SAMPLES_PER_BLUR / (8 * max(len(wall), 1))))

    def spread(weights: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(np.bincount(pixel, weights, _SIZE**2).reshape(_SIZE, _SIZE), blur, output=float)

    values, total = wall.values[name], spread(wall.weight)
    if name == "helix_difference":
        turns = wall.weight * doubled(values)
        means = halved(spread(turns.real) + 1j * spread(turns.imag))
    else:
        means = spread(wall.weight * values) / np.maximum(total, 1e-300)
    empty = np.bincount(pixel, minlength=_SIZE**2).reshape(_SIZE, _SIZE) == 0
    return np.where((total > 0) & (ndimage.distance_transform_edt(empty) <= 2.5 * blur), means, np.nan)


def _bullseyes(wall: WallSamples) -> list[Html]:
    if not wall.segment.any():
        return []
    titles = _DIFFERENCES | ({"sheet_difference": "Sheet"} if "sheet_difference" in wall.values else {})
    plots = [Bullseye(title, QUANTITIES[name], bullseye_values(wall, name)) for name, title in titles.items()]
    caption = "Means over each AHA segment's volume."
    return [Gallery().show("bullseyes", draw_bullseyes(plots), "Bullseyes of the differences", caption)]


def _table(comparison: Comparison) -> list[Html]:
    rows = comparison.rows()
    columns = {key: title for key, title in _COLUMNS.items() if key in rows[0]}
    lines = [
        [f"{row['segment'] or ''} {row['name']}".strip(), *(_degrees(row[key]) for key in columns)] for row in rows
    ]
    return [table(["Segment", *columns.values()], lines), tag("p", "All values are degrees.", kind="note")]


def _changes(comparison: Comparison) -> list[Html]:
    rows = comparison.rows()
    scales = {name: one for name, one in study_scales({}, {}).items() if name.endswith("_difference")}
    changed = {name: QUANTITIES[name.removesuffix("_difference")] for name in scales if rows[0].get(name) is not None}
    if not changed:
        return []
    plots = [Bullseye(one.title, scales[name], column_values(rows, name)) for name, one in changed.items()]
    caption = "The first result's value minus the second's. Hatched segments were not measured in both."
    return [
        cards((f"Change in {one.label}", one.text(rows[0][name]), "whole wall") for name, one in changed.items()),
        Gallery().show("changes", draw_bullseyes(plots), "Bullseyes of the changes", caption),
    ]


def _degrees(value: float | None) -> str:
    return "–" if value is None else f"{value:z.1f}".replace("-", "−")
