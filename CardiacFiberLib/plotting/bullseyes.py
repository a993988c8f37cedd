"""AHA bullseye plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ..anatomy.aha import BULLSEYE
from ..measures.quantities import Quantity
from .style import GREY, PALE, WIDTH, add_scale, add_sheet, colours, legible_on, new_figure, paste

HEIGHT = 3.2
THIRDS = ("Endocardial third", "Middle third", "Epicardial third")

_RADIUS = 1.06
_CENTRE = 1.52
_ACROSS = 4
_GAP = 0.15
_STEP = WIDTH / _ACROSS


@dataclass(frozen=True, eq=False)
class Bullseye:
    """A value for each AHA segment.

    values: (17,), NaN for a blank segment.
    inferred: (17,) True where no slice covers a segment, which is then pale and in brackets.
    starred: (17,) True where the number gets a star.
    """

    title: str
    quantity: Quantity
    values: np.ndarray
    inferred: np.ndarray | None = None
    starred: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class UnrolledWall:
    """A map on a bullseye's disc. values: (size, size) around it, the first row on top; NaN where there is none."""

    title: str
    quantity: Quantity
    values: np.ndarray


def draw_bullseyes(*rows: Sequence[Bullseye | UnrolledWall]) -> Figure:
    """Draw rows of plots, each centred. A row of more than four goes on below."""
    lines = [row[start : start + _ACROSS] for row in rows for start in range(0, len(row), _ACROSS)]
    figure = new_figure((HEIGHT + _GAP) * len(lines) - _GAP)
    sheet = add_sheet(figure)
    for place, line in enumerate(lines):
        add_bullseyes(sheet, line, (WIDTH - _STEP * len(line)) / 2, place * (HEIGHT + _GAP))
    return figure


def add_bullseyes(sheet: Axes, plots: Sequence[Bullseye | UnrolledWall], left: float, top: float = 0) -> None:
    """Draw plots side by side, from `left` and `top` in inches. Neighbours with the same quantity share a scale."""
    middle = top + _CENTRE
    for place, plot in enumerate(plots):
        centre = left + (place + 0.5) * _STEP
        if isinstance(plot, Bullseye):
            _add_segments(sheet, plot, centre, middle)
        else:
            _add_map(sheet, plot, centre, middle)
        sheet.text(centre, top + 0.06, plot.title, ha="center", va="top", size=9.5, weight="bold")
        sheet.text(centre, middle - _RADIUS - 0.03, "anterior", ha="center", va="bottom", color=GREY, size=7)
        sheet.text(centre - _RADIUS - 0.02, middle, "septal", ha="right", va="center", rotation=90, color=GREY, size=7)
    for quantity, run in groupby(plot.quantity for plot in plots):
        span = _STEP * len(list(run))
        width = min(0.66 * span, 3.0)
        add_scale(sheet, quantity, (left + (span - width) / 2, middle + _RADIUS + 0.16, width, 0.09), quantity.label)
        left += span


def _add_map(sheet: Axes, plot: UnrolledWall, centre: float, middle: float) -> None:
    image = np.where(np.isfinite(plot.values)[..., None], colours(plot.quantity, plot.values), to_rgb(PALE))
    shown = paste(sheet, image, (centre - _RADIUS, middle - _RADIUS, 2 * _RADIUS, 2 * _RADIUS))
    shown.set_clip_path(sheet.add_patch(Circle((centre, middle), _RADIUS, fill=False, color=GREY, linewidth=0.5)))


def _add_segments(sheet: Axes, plot: Bullseye, centre: float, middle: float) -> None:
    def position(radius: np.ndarray | float, degrees: np.ndarray | float) -> np.ndarray:
        turn = np.radians(degrees)
        return np.stack([centre + _RADIUS * radius * np.cos(turn), middle - _RADIUS * radius * np.sin(turn)], axis=-1)

    known = np.isfinite(plot.values)
    inferred = known & (False if plot.inferred is None else plot.inferred)
    fills = colours(plot.quantity, plot.values)
    fills[inferred] = 0.55 + 0.45 * fills[inferred]
    outlines = []
    for segment, (inner, outer, first, last) in enumerate(BULLSEYE):
        arc = np.linspace(first, last, 40)
        outlines.append(np.concatenate([position(outer, arc), position(inner, arc[::-1])[: 40 if inner else 0]]))
        x, y = position((inner + outer) / 2 if inner else 0.0, (first + last) / 2)
        if not known[segment]:
            sheet.text(x, y, "–", ha="center", va="center", color=GREY)
        else:
            text = plot.quantity.text(plot.values[segment])
            if plot.starred is not None and plot.starred[segment]:
                text += "*"
            # The rings are narrow, so at the sides a long number runs along its ring.
            slant = (first + last) / 2 % 180 - 90 if inner and len(text) > 3 else 0
            style = {"ha": "center", "va": "center", "rotation": slant, "color": legible_on(fills[segment])}
            sheet.text(x, y, f"({text})" if inferred[segment] else text, style, size=7.5)
    faces = [tuple(fill) if shown else PALE for fill, shown in zip(fills, known, strict=True)]
    sheet.add_collection(PolyCollection(outlines, facecolors=faces, edgecolors="white", linewidths=1), autolim=False)
