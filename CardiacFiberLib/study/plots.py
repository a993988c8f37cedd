"""A study's dot plots, paired plots and transmural profiles. Each dot or thin line is one subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..field.angles import wrapped
from ..measures.quantities import COLUMNS, Column
from ..plotting.style import INK, PALE, WIDTH, add_grid, new_figure
from ..result.folder import PROFILE_DEPTHS
from .cases import COLUMN_INDEX, IS_AXIAL, WALL
from .statistics import describe, unwrapped
from .subjects import MOBILITY, Condition, GroupResult, Study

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


def draw_pairs(study: Study, condition: Condition, columns: Sequence[Column]) -> Figure:
    """Join each subject's values in the two phases of a difference. One panel for each column."""
    figure, panels = _grid(len(columns), _paired_groups(study, condition))
    _add_title(figure, f"{condition.baseline} (left) and {condition.phase} (right)")
    for axes, column in zip(panels, columns, strict=True):
        _plot_pairs(axes, study, condition, column)
    return figure


def draw_mobility(study: Study, results: Sequence[GroupResult]) -> Figure:
    """Plot |E2A| from diastole to systole, and beside it the difference."""
    figure, (pairs, dots) = _grid(2, [result.group for result in results], height=2.8)
    _plot_pairs(pairs, study, MOBILITY, COLUMNS["e2a"])
    _plot_dots(dots, study, results, COLUMNS["e2a"])
    pairs.set(title="Diastole (left) and systole (right)", ylim=(0, 90), yticks=range(0, 91, 15))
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
        axes.set(title=brief(phase.name).capitalize(), xlim=(0, 100), ylim=(-reach, reach), ylabel="Helix angle (°)")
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


def _plot_pairs(axes: Axes, study: Study, condition: Condition, column: Column) -> None:
    place, colours = (WALL, COLUMN_INDEX[column.name]), shown_groups(study)
    groups = _paired_groups(study, condition)
    members = [study.members(group, condition) for group in groups]
    phases = (Condition(condition.baseline or ""), Condition(condition.phase))
    pairs = np.array([[one.values[phase][place] for phase in phases] for own in members for one in own])
    if IS_AXIAL[place[1]]:
        first = unwrapped(pairs[:, :1], np.array([True]))
        pairs = first + wrapped(pairs - first)
    for position, own in enumerate(np.split(pairs, np.cumsum([len(own) for own in members])[:-1])):
        own = own[np.isfinite(own).all(axis=1)]
        if not len(own):
            continue
        x, colour, few = position + np.array([-0.27, 0.27]), colours[groups[position]], len(own) <= _MANY
        lines = np.stack([np.broadcast_to(x, own.shape), own], axis=-1)
        axes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.8, alpha=0.6 if few else 0.12))
        axes.plot(*lines.reshape(-1, 2).T, "o", color=colour, markersize=4 if few else 1.5, mew=0)
        axes.plot(x, own.mean(axis=0), color=INK, linewidth=1.8)
    axes.set_ylabel(_label(column))
    _widen(axes, column)


def _paired_groups(study: Study, condition: Condition) -> list[str]:
    return [group for group in shown_groups(study) if study.members(group, condition)]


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
