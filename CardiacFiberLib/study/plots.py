"""A study's dot, paired and Bland-Altman plots, and its profiles. Each dot or thin line is one subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..measures.quantities import COLUMNS, Column
from ..plotting.style import INK, PALE, WIDTH, add_grid, new_figure
from ..result.folder import PROFILE_DEPTHS
from .cases import COLUMN_INDEX, IS_AXIAL, WALL
from .comparisons import GroupResult, paired_values
from .conditions import Condition
from .statistics import LIMITS_OF_AGREEMENT, describe, unwrapped
from .subjects import Study

# Okabe and Ito's colours, which people with a colour vision deficiency can tell apart.
GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a900")

_MIN_SPAN = 0.1  # of a measure's usual range, so that an axis does not magnify a difference of no account
_MANY = 40  # subjects, from which dots and lines are fainter
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def shown_groups(study: Study) -> dict[str, str]:
    """Give the colour of each group that the figures have room for."""
    return dict(zip(study.groups, GROUP_COLOURS, strict=False))


def brief(text: str, most: int = 24) -> str:
    """Shorten a name for a figure."""
    return text if len(text) <= most else text[: most - 1] + "…"


def draw_dots(study: Study, phase: Condition, results: Sequence[GroupResult], columns: Sequence[Column]) -> Figure:
    """Plot the whole wall's value in each subject, with each group's mean and SD. One panel for each column."""
    figure, panels = _grid(len(columns), [result.group for result in results])
    _add_title(figure, phase.name)
    for axes, column in zip(panels, columns, strict=True):
        _plot_dots(axes, study, results, column)
        axes.set_ylabel(_label(column))
    return figure


def draw_series(study: Study, series: Mapping[str, Condition], columns: Sequence[Column], title: str) -> Figure:
    """Join each subject's values over phases, visits or regions, given by name. One panel for each column."""
    figure, panels = _grid(len(columns), list(series))
    _add_title(figure, title)
    for axes, column in zip(panels, columns, strict=True):
        _plot_series(axes, study, list(series.values()), column)
    _add_legend(figure, study)
    return figure


def draw_agreement(
    study: Study, change: Condition, results: Sequence[GroupResult], columns: Sequence[Column]
) -> Figure:
    """Plot each subject's difference between two visits against their mean, with each group's bias and limits."""
    figure, panels = _grid(len(columns), ())
    _add_title(figure, change.name)
    for result in results:
        pairs, colour = paired_values(study, result.group, change)[:, :, WALL], shown_groups(study)[result.group]
        for axes, column in zip(panels, columns, strict=True):
            index = COLUMN_INDEX[column.name]
            axes.plot(pairs[..., index].mean(axis=1), result.values[:, WALL, index], "o", color=colour, mew=0, ms=4)
            bias, sd = result.description.mean[WALL, index], result.description.sd[WALL, index]
            if np.isfinite(sd):
                for side, line in ((-1, "--"), (0, "-"), (1, "--")):
                    axes.axhline(bias + side * LIMITS_OF_AGREEMENT * sd, color=colour, lw=0.9, ls=line)
            axes.set(title=_label(column), xlabel="Mean of the visits", ylabel="Difference")
    _add_legend(figure, study)
    return figure


def draw_mobility(study: Study, mobility: Condition, results: Sequence[GroupResult]) -> Figure:
    """Plot |E2A| from diastole to systole, and beside it the difference."""
    figure, (pairs, dots) = _grid(2, [result.group for result in results], height=2.8)
    _plot_series(pairs, study, mobility.terms, COLUMNS["e2a"])
    pairs.set_xticks([0, 1], ["diastole", "systole"], color=INK, rotation=0, ha="center")
    _plot_dots(dots, study, results, COLUMNS["e2a"])
    pairs.set(
        title=brief(mobility.cells["visit"]).capitalize(), xlim=(-0.55, 1.55), ylim=(0, 90), yticks=range(0, 91, 15)
    )
    dots.set(title="Systole minus diastole", ylabel="E2A mobility (°)")
    low, high = dots.get_ylim()
    dots.set_ylim(min(low, 0), high + 3)
    return figure


def draw_profiles(study: Study, profiles: Mapping[Condition, Mapping[str, np.ndarray]]) -> Figure:
    """Plot each group's mean helix angle against depth, with a band of one SD. One panel for each phase.

    profiles: (subjects, depths) by phase and group.
    """
    figure, panels = _grid(len(profiles), (), height=2.8)
    colours = shown_groups(study)
    reach = max(75, *(np.nanmax(np.abs(own)) + 5 for groups in profiles.values() for own in groups.values()))
    for axes, (phase, groups) in zip(panels, profiles.items(), strict=True):
        for group, own in groups.items():
            summary, depth, colour = describe(own), 100 * PROFILE_DEPTHS, colours[group]
            axes.fill_between(
                depth, summary.mean - summary.sd, summary.mean + summary.sd, color=colour, alpha=0.17, lw=0
            )
            axes.plot(depth, summary.mean, color=colour, label=f" {brief(group)} (n = {len(own)})")
        axes.axhline(0, color=PALE, zorder=0)
        axes.set(
            title=brief(phase.name, 36).capitalize(), xlim=(0, 100), ylim=(-reach, reach), ylabel="Helix angle (°)"
        )
        axes.set_xlabel("Depth (%), from endocardium to epicardium")
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 1.5, 3, 10]))
        axes.legend(loc="upper right")
    return figure


def _grid(count: int, names: Sequence[str], height: float = 1.7) -> tuple[Figure, list[Axes]]:
    """Make a figure of panels with room for these names under each."""
    across = 2 if count in (1, 2, 4) else 3
    longest = max((len(brief(name)) for name in names), default=0)
    slanted = 0.07 * longest * len(names) > WIDTH / across - 0.85
    pitch = height + 0.8 + (0.03 * longest if slanted else -0.2 if names else 0)
    figure = new_figure(pitch * np.ceil(count / across) + 0.15)
    slant: dict[str, Any] = {"rotation": 28, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    for axes in add_grid(figure, count, across):
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        if names:
            axes.set_xticks(range(len(names)), map(brief, names), color=INK, **slant)
            axes.set_xlim(-0.55, len(names) - 0.45)
    return figure, figure.axes


def _add_title(figure: Figure, title: str) -> None:
    figure.suptitle(brief(title, 80).capitalize(), size=10, weight="bold")


def _plot_dots(axes: Axes, study: Study, results: Sequence[GroupResult], column: Column) -> None:
    place, colours = (WALL, COLUMN_INDEX[column.name]), shown_groups(study)
    for position, result in enumerate(results):
        values = result.values[:, *place]
        spread = (np.arange(len(values)) * _GOLDEN_RATIO + 0.5) % 1 - 0.5
        size, alpha = (5, 0.8) if len(values) <= _MANY else (2.5, 0.45)
        axes.plot(
            position - 0.08 + 0.36 * spread, values, "o", color=colours[result.group], mew=0, ms=size, alpha=alpha
        )
        mean, sd = result.description.mean[place], result.description.sd[place]
        if np.isfinite(sd):
            x = position + 0.24
            axes.plot([x, x, np.nan, x - 0.07, x + 0.07], [mean - sd, mean + sd, np.nan, mean, mean], color=INK, lw=1.2)
    _widen(axes, column)


def _plot_series(axes: Axes, study: Study, series: Sequence[Condition], column: Column) -> None:
    place, colours = (WALL, COLUMN_INDEX[column.name]), shown_groups(study)
    subjects = [one for one in study.subjects if one.group in colours]
    values = np.array([[one.values[key][place] if key in one.values else np.nan for key in series] for one in subjects])
    values = unwrapped(values.reshape(-1, 1), IS_AXIAL[place[1:],]).reshape(values.shape)
    paired = np.isfinite(values).sum(axis=1) > 1
    for number, (group, colour) in enumerate(colours.items()):
        own = values[paired & [one.group == group for one in subjects]]
        if not len(own):
            continue
        x, few = np.arange(len(series)) + 0.3 * (number - (len(colours) - 1) / 2) / len(colours), len(own) <= _MANY
        lines = [np.column_stack([x, row])[np.isfinite(row)] for row in own]
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.7, alpha=0.35 if few else 0.08))
        axes.plot(*np.concatenate(lines).T, "o", color=colour, markersize=3 if few else 1.2, mew=0)
        axes.plot(x, describe(own).mean, "o-", color=colour, linewidth=2.4, mec=INK, zorder=3)
    axes.set_ylabel(_label(column))
    _widen(axes, column)


def _add_legend(figure: Figure, study: Study) -> None:
    if len(groups := shown_groups(study)) > 1:
        handles = [Line2D([], [], color=colour, marker="o") for colour in groups.values()]
        figure.legend(handles, [f" {brief(group)}" for group in groups], loc="outside lower center", ncols=4)


def _label(column: Column) -> str:
    title = column.measure.title
    if column.layer:
        title = f"{title}, {column.layer}"
    label = f"{title} ({column.measure.unit})" if column.measure.unit else title
    return label if len(label) <= 26 else column.heading


def _widen(axes: Axes, column: Column) -> None:
    low, high = axes.get_ylim()
    lack = max(_MIN_SPAN * np.ptp(column.measure.range) - (high - low), 0)
    axes.set_ylim(low - lack / 2, high + lack / 2)
