"""AHA bullseye plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from ..anatomy.aha import BULLSEYE
from ..measures.quantities import Column, Quantity
from ..measures.tables import Row
from ..measures.wall import SEGMENTS, column_values
from .style import GREY, PALE, WIDTH, add_colorbar, colours, legible_on, new_figure, show_image

HEIGHT = 3.2
THIRDS = ("Endocardial third", "Middle third", "Epicardial third")

_ACROSS = 4


@dataclass(frozen=True, eq=False)
class Bullseye:
    """A value for each AHA segment.

    values: (17,), NaN for a blank segment, which is hatched so that it is not taken for a pale colour.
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


def column_bullseye(rows: Sequence[Row], column: Column, scale: Quantity) -> Bullseye:
    """Make the plot of a column of segments.csv, with a star for each segment that has a caution."""
    starred = np.isin(SEGMENTS, [row["segment"] or 0 for row in rows if row.get("caution")])
    title = ", ".join(filter(None, (scale.title, column.layer)))
    return Bullseye(title, scale, column_values(rows, column.name), None, starred)


def draw_bullseyes(*rows: Sequence[Bullseye | UnrolledWall]) -> Figure:
    """Draw rows of plots. A row of more than four goes on below."""
    lines = [row[start : start + _ACROSS] for row in rows for start in range(0, len(row), _ACROSS)]
    figure = new_figure(HEIGHT * len(lines))
    for part, line in zip(figure.subfigures(len(lines), squeeze=False).flat, lines, strict=True):
        plot_bullseyes(list(part.subplots(1, len(line), squeeze=False).flat), line, WIDTH / len(line))
    return figure


def plot_bullseyes(axes: Sequence[Axes], plots: Sequence[Bullseye | UnrolledWall], width: float) -> None:
    """Draw a plot on each of a row of axes, `width` inches wide. Neighbours with one quantity share a colour bar."""
    for own, plot in zip(axes, plots, strict=True):
        plot_bullseye(own, plot)
    for quantity, run in groupby(zip(axes, plots, strict=True), lambda pair: pair[1].quantity):
        sharing = [own for own, _ in run]
        add_colorbar(sharing, quantity, min(1.6 * len(sharing), 3.0), width * len(sharing))


def plot_bullseye(axes: Axes, plot: Bullseye | UnrolledWall) -> None:
    """Draw a plot with its title, but no colour bar. It fills the axes, which may be polar."""
    if isinstance(plot, Bullseye):
        _plot_segments(axes, plot)
    else:
        image = np.where(np.isfinite(plot.values)[..., None], colours(plot.quantity, plot.values), to_rgb(PALE))
        rim = Circle((0.5, 0.5), 0.5, transform=axes.transAxes, fill=False, color=GREY, linewidth=0.5)
        show_image(axes, image).set_clip_path(axes.add_patch(rim))
    axes.set_axis_off()
    if axes.name != "polar":  # which are square already
        axes.set_box_aspect(1)
    axes.set_title(plot.title, weight="bold", y=1, pad=15)
    axes.text(0.5, 1.01, "anterior", transform=axes.transAxes, ha="center", va="bottom", color=GREY, size=7)
    axes.text(-0.01, 0.5, "septal", transform=axes.transAxes, ha="right", va="center", rotation=90, color=GREY, size=7)


def _plot_segments(axes: Axes, plot: Bullseye) -> None:
    known = np.isfinite(plot.values)
    inferred = known & (False if plot.inferred is None else plot.inferred)
    fills = colours(plot.quantity, plot.values)
    fills[inferred] = 0.55 + 0.45 * fills[inferred]
    fills[~known] = to_rgb(PALE)
    wedges = []
    for segment, (inner, outer, first, last) in enumerate(BULLSEYE):
        wedges.append(Wedge((0.5, 0.5), outer / 2, first, last, width=(outer - inner) / 2 if inner else None))
        text = plot.quantity.text(plot.values[segment]) if known[segment] else "–"
        if known[segment] and plot.starred is not None and plot.starred[segment]:
            text += "*"
        radius, angle = (inner + outer) / 4 if inner else 0.0, (first + last) / 2
        axes.text(
            0.5 + radius * np.cos(np.radians(angle)),
            0.5 + radius * np.sin(np.radians(angle)),
            f"({text})" if inferred[segment] else text,
            # The rings are narrow, so at the sides a long number runs along its ring.
            rotation=angle % 180 - 90 if inner and len(text) > 3 else 0,
            color=legible_on(fills[segment]) if known[segment] else GREY,
            transform=axes.transAxes, ha="center", va="center", size=7.5, in_layout=False,
        )  # fmt: skip
    patches = PatchCollection(wedges, facecolors=fills, edgecolors="white", transform=axes.transAxes, in_layout=False)
    axes.add_collection(patches, autolim=False)
    if not known.all():
        blank = [wedge for wedge, is_known in zip(wedges, known, strict=True) if not is_known]
        style: dict[str, Any] = {"facecolors": "none", "edgecolors": "#a3acb7", "linewidths": 0, "hatch": "////"}
        axes.add_collection(PatchCollection(blank, transform=axes.transAxes, in_layout=False, **style), autolim=False)
