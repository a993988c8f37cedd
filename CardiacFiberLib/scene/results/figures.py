"""A result's numbers as its key figures, its table, its AHA bullseyes and its map of the AICc."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np

from ...anatomy.aha import BULLSEYE
from ...measures import quantities
from ...measures.quantities import COLUMNS, QUANTITIES, Quantity
from ...measures.samples import WallSamples
from ...measures.wall import bullseye_values, column_values
from ...plotting.scales import Z_LEVEL, Z_SCORE
from ...result.reference import ZScores
from ...result.result import Result
from ..nodes import NodeGroup
from ..views.flat import Figure
from ..views.layout import AICC

_LAYERS = {"endo": "Endocardium", "mid": "Mid-wall", "epi": "Epicardium"}
PITCH = 2.15
"""The distance between two bullseyes, whose radius is 1."""

BOUNDS = (-PITCH - 1, PITCH + 1, -1.45, 1.45)

_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def rows_with_numbers(rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Leave out the segments that have no value at all, such as those far from a single slice."""
    return [row for row in rows if any(row.get(name) is not None for name in quantities.MAIN_COLUMNS)]


def segment_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return the main columns of segments.csv as text, with their 95 % intervals."""
    texts = {"Segment": [f"{row['segment']} {row['name']}".removeprefix("0 ") for row in rows]}
    if any(row.get("caution") for row in rows):
        texts["Caution"] = [row.get("caution") or "" for row in rows]
    for name, column in (quantities.MAIN_COLUMNS | {name: COLUMNS[name] for name in quantities.SHARES}).items():
        cells = [[value for key in (name, f"{name}_ci95") if (value := row.get(key)) is not None] for row in rows]
        if any(cells):
            texts[column.heading] = [" ± ".join(map(column.measure.text, cell)) for cell in cells]
    if any(row["source"] != "no scan" for row in rows):
        texts["Coverage"] = [f"{100 * (row.get('coverage') or 0):.0f} %" for row in rows]
    return texts


def key_figures(result: Result) -> dict[str, str]:
    """Return what to read first, by label."""
    figures = quantities.key_figures(result.summary)
    if result.alignment is not None:
        figures["Images used"] = f"{result.alignment.used.sum()} of {len(result.alignment.used)}"
    return figures


def bullseyes(
    wall: WallSamples,
    rows: Sequence[Mapping[str, Any]],
    name: str,
    quantity: Quantity,
    title: str,
    marked: int | None,
    on_segment: Callable[[int], Any],
) -> Figure:
    """Draw a quantity by segment. Segments that no slice passes through are hatched, and carry no number.

    rows: those of segments.csv. The numbers are theirs where they have the quantity, so that the two agree.
    marked: a segment to outline. on_segment: called with the number of a segment that is clicked.
    """

    def clicked(x: float, y: float) -> None:
        place = np.round(x / PITCH)
        if abs(place) <= 1 and (segment := _segment_at(x - PITCH * place, y)):
            on_segment(segment)

    figure = Figure(quantity, clicked)
    by_number = {int(row["segment"]): row for row in rows}
    segments = [by_number.get(number, {}) for number in range(1, 18)]
    covered = np.array([row.get("source") == "scan" for row in segments])
    layers: Mapping[Any, str] = _LAYERS
    if name in COLUMNS and not COLUMNS[name].measure.layered:
        layers = {None: "Whole wall"}
    for place, (layer, heading) in enumerate(layers.items()):
        values, column = bullseye_values(wall, name, layer), f"{name}_{layer}" if layer else name
        if column in rows[0]:
            values = np.where(covered, column_values(rows, column), values)
        centre = np.array([PITCH * (place - (len(layers) - 1) / 2), 0.0])
        _add_bullseye(figure, centre, values, covered, marked)
        figure.write(heading, centre[0], 1.12)
    if title:
        figure.write(title, 0, 1.36)
    if not wall.segment.any():
        figure.write("No AHA segments: the slices' level is unknown.", 0, -1.17)
        return figure
    figure.write("Anterior on top, septum on the left. Click a segment to go to it.", 0, -1.15)
    if not covered.all():
        figure.write("Hatched: no slice passes through.", 0, -1.34)
    return figure


def z_score_bullseyes(scores: ZScores, columns: Sequence[str]) -> Figure:
    """Draw the z-scores of up to three columns of segments.csv."""
    figure = Figure(Z_SCORE)
    for place, name in enumerate(columns):
        centre, z = np.array([PITCH * (place - (len(columns) - 1) / 2), 0.0]), scores.z[name][1:]
        _add_bullseye(figure, centre, z, np.isfinite(z), None, np.flatnonzero(scores.p[name][1:] < Z_LEVEL) + 1)
        figure.write(COLUMNS[name].short_title, centre[0], 1.12)
    figure.write("Standard deviations from normal", 0, 1.36)
    figure.write("* Outside the reference group's 95 % prediction interval.", 0, -1.15)
    figure.write("Hatched: not measured.", 0, -1.34)
    return figure


def _segment_at(x: float, y: float) -> int | None:
    radius, angle = np.hypot(x, y), np.degrees(np.arctan2(y, x))
    for number, (inner, outer, first, last) in enumerate(BULLSEYE, 1):
        if inner <= radius <= outer and (angle - first) % 360 < last - first:
            return number
    return None


def _add_bullseye(
    figure: Figure,
    centre: np.ndarray,
    values: np.ndarray,
    covered: np.ndarray,
    marked: int | None,
    starred: Container[int] = (),
) -> None:
    outlines = []
    for (inner, outer, first, last), value, is_covered in zip(BULLSEYE, values, covered, strict=True):
        turn = np.radians(np.arange(first, last + 1, 3))
        arc = np.column_stack([np.cos(turn), np.sin(turn)])
        outlines.append(
            centre + (np.concatenate([outer * arc, inner * arc[::-1], outer * arc[:1]]) if inner else outer * arc)
        )
        figure.fill(outlines[-1][None], value)
        figure.draw(outlines[-1][None], white=True)
        if not is_covered:
            spokes = arc[2::4] if inner else arc[2::10]
            figure.draw(centre + np.stack([inner * spokes, outer * spokes], axis=1), white=True, width=1)
        else:
            x, y = centre + ((inner + outer) / 2 * arc[len(arc) // 2] if inner else 0)
            along = (first + last) / 2 % 180 - 90 if inner else 0
            text = figure.quantity.text(value) if np.isfinite(value) else "n/a"
            figure.write(text + "*" * (len(outlines) in starred), x, y, value, outer - inner, along)
    if marked:
        figure.draw(outlines[marked - 1][None], width=2.5)


def show_aicc(group: NodeGroup, parameters: Mapping[str, Any]) -> None:
    """Show the AICc with a row per helix level and a column per transverse level, and frame the chosen cell."""
    criterion = np.array(parameters["aicc_map"], float)
    excess = criterion - np.nanmin(criterion)
    # The coarsest levels can be worse by orders of magnitude, and would leave one colour for all the others.
    top = max(float(np.nanpercentile(excess, 75)), 4.0)
    unit = 4 * 10 ** np.floor(np.log10(top / 4))
    scale = (0, float(unit * np.ceil(top / unit)))
    figure = Figure(Quantity("Excess AICc", "", scale, QUANTITIES["depth"].colours[::-1]))
    rows, columns = criterion.shape
    cell = 1 / max(rows, columns)
    centres = np.stack(np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5), axis=-1).reshape(-1, 1, 2)
    figure.fill(cell * (centres + 0.96 * _SQUARE), excess.ravel())
    every = 1 + max(rows, columns) // 13
    for level in range(0, columns, every):
        figure.write(str(level + 1), cell * (level + 0.5), -0.06)
    for level in range(0, rows, every):
        figure.write(str(level + 1), -0.06, cell * (level + 0.5))
    figure.write("Transverse level kt", cell * columns / 2, -0.17)
    figure.write("Helix\nlevel\nkh", -0.22, cell * rows / 2)
    helix, transverse = parameters["patches"]
    figure.draw(cell * (np.array([transverse, helix]) - 0.5 + _SQUARE[[0, 1, 2, 3, 0]])[None], width=2.5)
    figure.write(f"Chosen: kh = {helix}, kt = {transverse}", cell * columns / 2, cell * rows + 0.08)
    figure.show(group, "AICc map", AICC, (-0.32, 1.0, -0.22, 1.13))
