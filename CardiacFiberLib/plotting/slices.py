"""Pictures of the slices: the outlines on the images, the rejected images, and the maps of the measures."""

from collections.abc import Mapping, Sequence
from textwrap import shorten, wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..measures.quantities import PLOTTED
from ..measures.writing import field_at
from .scales import Scales
from .slice_view import ENDOCARDIUM, EPICARDIUM, INSERTION, SIZE, SliceView
from .style import GREY, RED, WIDTH, add_colorbar, add_grid, colours, new_figure, show_image

MAX_OUTLINES = 120
MAX_REJECTED = 32
MAX_SLICES = 7

_PAIRS_ACROSS = 4
_STEP = SIZE + 4  # points from one tile of a row to the next


def draw_outlines(views: Sequence[SliceView], remarks: Mapping[int, str]) -> Figure:
    """Draw each slice's mean image with its outlines and RV insertion. `remarks` stand under their slices."""
    across = min(len(views), 5 if len(views) <= 15 else 10)
    side = min(WIDTH / across, 2.5)
    figure = new_figure((side + 0.42) * np.ceil(len(views) / across))
    for axes, view in zip(add_grid(figure, len(views), across), views, strict=True):
        plot_outlines(axes, [view])
        if (insertion := view.insertion) is not None:
            axes.plot(*2 * insertion[::-1], "o", color=INSERTION, markeredgecolor="black", markersize=2.8 * side)
        axes.set_title(f"Slice {view.number}", size=8.5, weight="bold", pad=4)
        remark = remarks.get(view.number, "") if view.measured else "not used"
        axes.text((SIZE - 1) / 2, 1.02 * SIZE, remark, ha="center", va="top", color=GREY if view.measured else RED)
    return figure


def plot_outlines(axes: Axes, views: Sequence[SliceView]) -> None:
    """Show the slices' mean images side by side, each with the endocardium and the epicardium."""
    show_tiles(axes, [view.image[..., None] for view in views])
    steps = np.arange(0, SIZE, 2)
    for place, view in enumerate(views):
        if np.isfinite(view.depth).any():
            x = place * _STEP + steps
            axes.contour(x, steps, view.depth, [0, 1], colors=[ENDOCARDIUM, EPICARDIUM], linewidths=0.9)


def draw_rejected(views: Sequence[SliceView], rejected: Sequence[int]) -> Figure:
    """Draw each of these images of the scan beside the mean of its slice and b-value, with the same grey scale."""
    scan, alignment, by_number = views[0].scan, views[0].alignment, {view.number: view for view in views}
    figure = new_figure((WIDTH / _PAIRS_ACROSS / 2 + 0.5) * np.ceil(len(rejected) / _PAIRS_ACROSS))
    for axes, index in zip(add_grid(figure, len(rejected), _PAIRS_ACROSS), rejected, strict=True):
        image, shell = scan.images[index], scan.shells[index]
        view = by_number[image.slice]
        mean = view.mean_of_shell(shell)
        show_tiles(axes, [view.grey(pixels, mean)[..., None] for pixels in (image.pixels, mean)])
        axes.set_title(f"Slice {image.slice}, volume {image.volume}, b = {image.b:.0f}", loc="left", size=8, pad=4)
        reason = "\n".join(wrap(shorten(alignment.rejected[index], 76, placeholder="…"), 42))
        axes.text(0, 1.03 * SIZE, reason, va="top", color=RED, size=7.5)
    return figure


def draw_maps(views: Sequence[SliceView], scales: Scales) -> Figure:
    """Draw a column of maps for each slice, all of which were measured. Up to three slices are laid out in rows."""
    maps = [_maps(view) for view in views]
    rows = [row for row in maps[0] if any(np.isfinite(own[row]).any() for own in maps)]
    across = {1: 4, 2: 2, 3: 2}.get(len(views), 1)
    side = min((WIDTH / across - 0.95) / len(views), 1.6)
    figure = new_figure(0.28 + (side + 0.06) * np.ceil((1 + len(rows)) / across))
    panels = add_grid(figure, 1 + len(rows), across)
    plot_outlines(panels[0], views)
    _plot_ruler(panels[0], len(views) * _STEP + 3, views[0].span)
    for axes, row in zip(panels[1:], rows, strict=True):
        scale = scales[row[1]]
        tiles = [
            np.where(np.isfinite(own[row])[..., None], colours(scale, own[row]), 0.35 * view.image[..., None])
            for view, own in zip(views, maps, strict=True)
        ]
        show_tiles(axes, tiles)
        add_colorbar([axes], scale, 0.76 * side, side, "right")
    titles = ["Mean image\nand anatomy", *(f"{scales[name].label}\n{source}" for source, name in rows)]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_anchor("E")  # next to its colour bar
        axes.text(-6, SIZE / 2, title, rotation=90, ha="right", va="center", ma="center", size=8)
    for axes in panels[: across if len(views) > 1 else 1]:
        name_slices(axes, views)
    return figure


def name_slices(axes: Axes, views: Sequence[SliceView]) -> None:
    """Write each slice's number above its tile."""
    for place, view in enumerate(views):
        axes.text(place * _STEP + SIZE / 2, -6, f"Slice {view.number}", ha="center", size=9.5, weight="bold")


def show_tiles(axes: Axes, tiles: Sequence[np.ndarray]) -> None:
    """Show grey (SIZE, SIZE, 1) or coloured (SIZE, SIZE, 3) tiles side by side, `_STEP` points apart."""
    strip = np.ones((SIZE, (len(tiles) - 1) * _STEP + SIZE, 3))
    for place, tile in enumerate(tiles):
        strip[:, place * _STEP : place * _STEP + SIZE] = np.clip(np.nan_to_num(tile), 0, 1)
    show_image(axes, strip)
    axes.autoscale(False)
    axes.set_axis_off()


def _maps(view: SliceView) -> dict[tuple[str, str], np.ndarray]:
    """Compute a slice's maps (size, size), by their source and measure."""
    own = view.measured
    assert own is not None
    inside, field = field_at(view.measures, own.positions)
    maps = {("3D field", "helix_angle"): view.painted(own.wall[inside], field["helix_angle"])}
    for name in ("helix_angle", *PLOTTED):
        if name in own.samples.values:
            maps["unsmoothed", name] = view.painted(own.pixels, own.samples.values[name])
    return maps


def _plot_ruler(axes: Axes, x: float, span: float) -> None:
    """Draw a bar of a round length beside tiles that show `span` mm."""
    length = max(step for step in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if step <= max(span / 2, 0.1))
    ends = SIZE / 2 * (1 + np.array([-1, 1]) * length / span)
    axes.plot([x, x], ends, color=GREY, solid_capstyle="butt", clip_on=False)
    axes.text(x + 6, SIZE / 2, f"{length:g} mm", rotation=90, va="center", color=GREY, size=8)
