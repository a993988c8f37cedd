"""Line plots: transmural profiles, uncertainty along the ventricle, motion and the AICc search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ..anatomy.ventricle import LEFT_WALL, RIGHT_WALL
from ..measures.quantities import PLOTTED, QUANTITIES, Quantity
from ..measures.samples import WallSamples, transmural_profile
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .bullseyes import HEIGHT, Bullseye, plot_bullseyes
from .scales import Scales
from .style import AMBER, BLUE, GREEN, GREY, INK, PALE, RED, WIDTH, colours, legible_on, new_figure

_LEVELS = (("basal", 1, 6, RED), ("mid", 7, 12, AMBER), ("apical", 13, 16, GREEN))
_MAX_LABELS = 12


def draw_profiles(wall: WallSamples, pixels: WallSamples | None, scales: Scales) -> Figure:
    """Plot the helix angle against depth, and beside it up to four other measures."""
    sources = [wall, pixels] if pixels else [wall]
    others = [name for name in PLOTTED if any(len(transmural_profile(one, name).depth) for one in sources)][:4]
    figure = new_figure(3.5)
    grid = figure.add_gridspec(2, 3, width_ratios=(2, 1, 1))
    axes = figure.add_subplot(grid[:, 0])
    _plot_profile(axes, wall, pixels, "helix_angle")
    helix = wall.only("helix_angle")
    parts = [(name, (wall.segment >= first) & (wall.segment <= last), colour) for name, first, last, colour in _LEVELS]
    for name, chosen, colour in parts:
        if chosen.any():
            profile = transmural_profile(helix.where(chosen))
            axes.plot(100 * profile.depth, profile.middle, color=colour, linewidth=1, label=name)
    if RIGHT_WALL in helix.measured().region:
        profile = transmural_profile(helix, region=RIGHT_WALL)
        axes.plot(100 * profile.depth, profile.middle, "--", color=GREY, label="right wall")
    axes.axhline(0, color=PALE, zorder=0)
    axes.set(xlabel="Depth (%), from endocardium to epicardium", ylabel=QUANTITIES["helix_angle"].label)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 1.5, 3, 10]))
    axes.legend(loc="upper right" if wall.layer("endo").typical("helix_angle") >= 0 else "upper left")
    for place, name in enumerate(others):
        row, column = divmod(place, 2)
        axes = figure.add_subplot(
            grid[row, 1 + column] if len(others) > 1 else grid[:, 1:], ylabel=QUANTITIES[name].label
        )
        _plot_profile(axes, wall, pixels, name)
        low, high = scales[name].range
        axes.set(xticks=[0, 50, 100], ylim=(np.fmin(low, axes.dataLim.ymin), np.fmax(high, axes.dataLim.ymax)))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 10]))
        axes.set_xlabel("Depth (%)" if place >= len(others) - 2 else "")
    return figure


def _plot_profile(axes: Axes, wall: WallSamples, pixels: WallSamples | None, name: str) -> None:
    profile = transmural_profile(wall, name)
    axes.fill_between(100 * profile.depth, profile.low, profile.high, color=BLUE, alpha=0.16, linewidth=0)
    axes.plot(100 * profile.depth, profile.middle, color=BLUE, linewidth=2, label="left wall")
    if pixels:
        profile = transmural_profile(pixels, name)
        axes.plot(100 * profile.depth, profile.middle, "o", color=INK, markersize=3, label="unsmoothed", zorder=3)
    axes.set_xlim(0, 100)


def draw_uncertainty(wall: WallSamples, bullseyes: list[Bullseye]) -> Figure:
    """Plot the uncertainty and the slice coverage from apex to base, beside up to two bullseyes."""
    figure = new_figure(HEIGHT)
    widths = [4 - len(bullseyes), *[1] * len(bullseyes)]
    axes, *discs = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    plot_bullseyes(discs, bullseyes, WIDTH / 4)
    left = wall.only("uncertainty", "coverage").where(wall.region == LEFT_WALL)
    bands = np.clip((left.longitudinal * 40).astype(int), 0, 39)
    volumes = np.bincount(bands, left.weight)
    means = {
        name: np.bincount(bands, left.weight * values)[volumes > 0] / volumes[volumes > 0]
        for name, values in {**left.values, "longitudinal": left.longitudinal}.items()
    }
    level = 100 * means["longitudinal"]
    if "coverage" in means:
        label, height = "slice coverage, 0 to 1", axes.get_xaxis_transform()
        axes.fill_between(level, means["coverage"], label=label, transform=height, color=GREY, alpha=0.2, linewidth=0)
    if "uncertainty" in means:
        axes.plot(level, means["uncertainty"], color=RED, linewidth=2, label="uncertainty")
        axes.set(ylim=(0, 1.2 * np.nanmax(means["uncertainty"]) + 0.1), ylabel=QUANTITIES["uncertainty"].label)
    else:
        axes.set(ylim=(0, 1), ylabel=QUANTITIES["coverage"].label)
    axes.set(xlim=(0, 100), xlabel="Along the wall (%), from its apical to its basal end")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure


def draw_motion(scan: Scan, alignment: Alignment) -> Figure:
    """Plot the heart's displacement in each image in use, and mark the rejected images."""
    figure = new_figure(2.5)
    axes = figure.add_subplot(ylabel="Shift (mm)", xlim=(-1, len(scan.images)))
    used = alignment.used
    for shifts, name, colour in zip(
        alignment.shifts.T, ("right", "anterior", "superior"), (AMBER, GREEN, BLUE), strict=True
    ):
        axes.plot(np.where(used, shifts, np.nan), ".", color=colour, markersize=5 if len(used) < 400 else 2, label=name)
    if not used.all():
        rejected = np.flatnonzero(~used)
        foot, height = np.full(len(rejected), 0.04), axes.get_xaxis_transform()
        axes.plot(rejected, foot, "x", label="rejected image", transform=height, color=RED, markersize=5)
    numbers, starts, counts = np.unique(scan.slices, return_index=True, return_counts=True)
    step = -(-len(numbers) // _MAX_LABELS)
    if step == 1:
        for start, count in zip(starts[1::2], counts[1::2], strict=True):
            axes.axvspan(start - 0.5, start + count - 0.5, color=PALE, alpha=0.6, linewidth=0, zorder=0)
    axes.set_xticks((starts + (counts - 1) / 2)[::step], map(str, numbers[::step]))
    axes.set_xlabel("Images, slice by slice")
    # A still heart should look still, not have its hundredths of a pixel fill the plot.
    margin = scan.images[0].spacing.min() / 2
    axes.set_ylim(
        alignment.shifts[used].min() - margin - 0.1 * np.ptp(alignment.shifts[used]),
        alignment.shifts[used].max() + margin,
    )
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, handletextpad=0.1, borderaxespad=0.1)
    return figure


def draw_aicc(parameters: Mapping[str, Any]) -> Figure:
    """Plot the AICc map with the chosen cell, and beside it the unweighted signal's curve or a section of the map."""
    aicc = np.array(parameters["aicc_map"], dtype=float)
    excess, (helix, transverse) = aicc - np.nanmin(aicc), parameters["patches"]
    quantity = Quantity("", "", (0, np.log10(1 + max(np.nanmax(excess), 9))), QUANTITIES["md"].colours[::-1])
    fills = np.where(np.isfinite(excess)[..., None], colours(quantity, np.log10(1 + excess)), 0.93)
    figure = new_figure(3.5)
    axes = figure.add_subplot(121, title="AICc above its minimum")
    rows, columns = aicc.shape
    axes.pcolormesh(np.arange(columns + 1) + 0.5, np.arange(rows + 1) + 0.5, fills)
    if max(aicc.shape) <= _MAX_LABELS:
        for row, column in np.argwhere(np.isfinite(excess)):
            value = excess[row, column]
            ink = legible_on(fills[row, column])
            text = f"{value:.0f}" if value < 1e4 else f"{value / 1000:.0f}k"
            axes.text(column + 1, row + 1, text, ha="center", va="center", size=7, color=ink, in_layout=False)
    axes.add_patch(
        Rectangle((transverse - 0.5, helix - 0.5), 1, 1, fill=False, color=RED, linewidth=2, clip_on=False, zorder=5)
    )
    axes.set(xlabel="Patch level of the transverse angle, kₜ", ylabel="Patch level of the helix angle, kₕ")
    axes.set(xticks=range(1, columns + 1, 1 + columns // 13), yticks=range(1, rows + 1, 1 + rows // 13))

    if "unweighted_aicc" in parameters:
        curve, chosen = np.array(parameters["unweighted_aicc"], dtype=float), parameters["unweighted_patches"]
        labels = {"title": "The unweighted signal", "xlabel": "Patch level"}
    else:
        curve, chosen = aicc[:, transverse - 1], helix
        labels = {"title": f"Section at kₜ = {transverse}", "xlabel": "Patch level of the helix angle, kₕ"}
    axes = figure.add_subplot(122, ylabel="AICc above its minimum", **labels)
    curve = curve - np.nanmin(curve)
    axes.plot(np.arange(len(curve)) + 1, curve, "o-", color=BLUE, markersize=4)
    axes.plot(chosen, curve[chosen - 1], "s", markersize=10, fillstyle="none", color=RED, markeredgewidth=1.5)
    axes.set_xticks(range(1, len(curve) + 1, 1 + len(curve) // 13))
    return figure
