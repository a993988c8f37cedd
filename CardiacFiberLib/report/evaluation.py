"""An atlas's evaluation as one self-contained page."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..estimators.lowrank.evaluation import BASELINES, LABELS, SERIES, Evaluation
from ..plotting.style import BLUE, GREY, INK, RED, house_style, new_figure
from .markup import Gallery, document, section, table, tag, warnings_box

_COLOURS = {"pgd": BLUE, "pod": RED, "mean": INK, "rule": GREY}
_MEASURES = {"median": "Median fiber error (°)", "helix_median": "Median helix error (°)"}

_METHOD = (
    "Each heart was fitted with an atlas built from the other hearts alone, and compared with its own fibers over its "
    "whole wall. The left plots fit the heart's whole field. The right plot fits only evenly spread short-axis slices, "
    "whose voxels average the fibers in them without added noise. The training mean is the other hearts' mean field "
    "in wall coordinates. The models follow Stimm et al., Proc. ISMRM 2020."
)


def write_evaluation_page(evaluation: Evaluation, path: Path) -> None:
    """Write the table of errors and their plots."""
    caption = "Lines are means over the hearts; bands run from the best heart to the worst."
    with house_style():
        plots = Gallery().show("errors", _draw(evaluation), "Errors against the number of modes and of slices", caption)
    rows = [
        [LABELS[method], *(f"{value:.1f}" for value in row.values())] for method, row in evaluation.summary().items()
    ]
    hearts = "synthetic hearts" if evaluation.synthetic else "hearts"
    page = document(
        "Fiber atlas evaluation",
        f"{evaluation.hearts} {hearts}, each left out in turn",
        ["Synthetic"] if evaluation.synthetic else [],
        warnings_box(evaluation.notes),
        section("Error on a heart left out", table(["", *_MEASURES.values(), "Mean fiber error (°)"], rows)),
        section("Modes and slices", plots),
        section("Method", tag("p", _METHOD)),
    )
    path.write_text(page, encoding="utf-8")


def _draw(evaluation: Evaluation) -> Figure:
    shown = [series for series in SERIES if any(score.series == series for score in evaluation.scores)]
    figure = new_figure(5.3)
    grid = figure.subplots(len(_MEASURES), len(shown), squeeze=False)
    # A curve's columns are the count, and the mean, the least and the largest error.
    peaks = [evaluation.curve(series, method)[:, 3] for series in shown for method in LABELS]
    top = 1.05 * np.concatenate([*peaks, *(evaluation.curve("unfitted", method)[:, 1] for method in BASELINES)]).max()
    for row, (measure, label) in enumerate(_MEASURES.items()):
        for column, series in enumerate(shown):
            axes = grid[row, column]
            _plot_curves(axes, evaluation, series, measure)
            axes.set(ylim=(0, top), xlabel=SERIES[series] if row == 1 else "", ylabel=label if column == 0 else "")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _plot_curves(axes: Axes, evaluation: Evaluation, series: str, measure: str) -> None:
    for method, label in LABELS.items():
        colour = _COLOURS[method]
        if method in BASELINES:
            level = evaluation.curve("unfitted", method, measure)[0, 1]
            axes.axhline(level, color=colour, linestyle="--" if method == "mean" else ":", linewidth=1.2, label=label)
        elif len(curve := evaluation.curve(series, method, measure)):
            axes.fill_between(curve[:, 0], curve[:, 2], curve[:, 3], color=colour, alpha=0.14, linewidth=0)
            axes.plot(curve[:, 0], curve[:, 1], "o-", color=colour, markersize=3.5, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(11, integer=True, min_n_ticks=1))
