"""Pictures of the slices: the outlines on the images, the rejected images, and the maps of the measures."""

from collections.abc import Mapping, Sequence
from textwrap import shorten, wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..measures.maps import field_at
from ..measures.quantities import PLOTTED
from .scales import Scales
from .slice_view import ENDOCARDIUM, EPICARDIUM, INSERTION, SIZE, SliceView
from .style import GREY, RED, WIDTH, add_scale, add_sheet, colours, new_figure, paste

MOST_OUTLINES = 120
MOST_REJECTED = 32

_GAP = 0.05  # inches between tiles
_PAIRS_ACROSS = 4


MOST_SLICES = 7


def draw_outlines(views: Sequence[SliceView], remarks: Mapping[int, str]) -> Figure:
    """Draw each slice's mean image with its outlines and RV insertion. `remarks` stand under their slices."""
    across = min(len(views), 5 if len(views) <= 15 else 10)
    side = min(WIDTH / across, 2.5)
    pitch = side + 0.42
    figure = new_figure(pitch * np.ceil(len(views) / across))
    sheet = add_sheet(figure)
    for place, view in enumerate(views):
        line, column = divmod(place, across)
        left, top = (WIDTH - side * across + _GAP) / 2 + column * side, 0.22 + line * pitch
        add_outlined(sheet, view, left, top, side - _GAP)
        if (insertion := view.insertion) is not None:
            down, right = (2 * insertion + 0.5) / SIZE * (side - _GAP)
            sheet.plot(left + right, top + down, "o", color=INSERTION, markeredgecolor="black", markersize=2.8 * side)
        centre = left + (side - _GAP) / 2
        sheet.text(centre, top - 0.05, f"Slice {view.number}", ha="center", weight="bold")
        remark = remarks.get(view.number, "") if view.measured else "not used"
        sheet.text(centre, top + side - 0.02, remark, ha="center", va="top", color=GREY if view.measured else RED)
    return figure


def add_outlined(sheet: Axes, view: SliceView, left: float, top: float, side: float) -> None:
    """Show a slice's mean image with the endocardium and the epicardium. Lengths are inches."""
    _add_grey(sheet, view.image, left, top, side)
    if np.isfinite(view.depth).any():
        steps = (np.arange(0, SIZE, 2) + 0.5) / SIZE * side
        sheet.contour(left + steps, top + steps, view.depth, [0, 1], colors=[ENDOCARDIUM, EPICARDIUM], linewidths=0.9)


def draw_rejected(views: Sequence[SliceView], rejected: Sequence[int]) -> Figure:
    """Draw each of these images of the scan beside the mean of its slice and b-value, with the same grey scale."""
    scan, alignment, by_number = views[0].scan, views[0].alignment, {view.number: view for view in views}
    step = WIDTH / _PAIRS_ACROSS
    side = (step - 0.2) / 2
    pitch = side + 0.62
    figure = new_figure(pitch * np.ceil(len(rejected) / _PAIRS_ACROSS))
    sheet = add_sheet(figure)
    means: dict[tuple[int, float], np.ndarray] = {}
    for place, index in enumerate(rejected):
        image, shell = scan.images[index], scan.shells[index]
        view = by_number[image.slice]
        if (image.slice, shell) not in means:
            means[image.slice, shell] = view.mean_of_shell(shell)
        mean = means[image.slice, shell]
        line, column = divmod(place, _PAIRS_ACROSS)
        left, top = column * step + 0.02, 0.2 + line * pitch
        for offset, pixels in ((0, image.pixels), (side + 0.02, mean)):
            _add_grey(sheet, view.grey(pixels, mean), left + offset, top, side)
        sheet.text(left, top - 0.05, f"Slice {image.slice}, volume {image.volume}, b = {image.b:.0f}", size=8)
        reason = "\n".join(wrap(shorten(alignment.rejected[index], 76, placeholder="…"), 42))
        sheet.text(left, top + side + 0.04, reason, va="top", color=RED, size=7.5)
    return figure


def _add_grey(sheet: Axes, image: np.ndarray, left: float, top: float, side: float) -> None:
    grey = np.clip(np.nan_to_num(image), 0, 1)
    paste(sheet, np.repeat(grey[..., None], 3, axis=2), (left, top, side, side))


def draw_maps(views: Sequence[SliceView], scales: Scales) -> Figure:
    """Draw a column of maps for each slice, all of which were measured. One or two slices are laid out in rows."""
    maps = [_maps(view) for view in views]
    rows = [None, *(row for row in maps[0] if any(np.isfinite(own[row]).any() for own in maps))]
    across = {1: 4, 2: 2}.get(len(views), 1)
    side = min((WIDTH / across - 0.95) / len(views), 1.6)
    pitch = side + (0.05 if across == 1 else 0.3)
    figure = new_figure(0.28 + pitch * np.ceil(len(rows) / across))
    sheet = add_sheet(figure)
    for place, row in enumerate(rows):
        line, column = divmod(place, across)
        left, top = (column + 0.5) * WIDTH / across - side * len(views) / 2, 0.26 + line * pitch
        title = "Mean image\nand anatomy" if row is None else f"{scales[row[1]].label}\n{row[0]}"
        sheet.text(left - 0.06, top + side / 2, title, rotation=90, ha="right", va="center", ma="center", size=8)
        for step, (view, own) in enumerate(zip(views, maps, strict=True)):
            if row is None:
                add_outlined(sheet, view, left + step * side, top, side - 0.04)
            else:
                known = np.isfinite(own[row])[..., None]
                image = np.where(known, colours(scales[row[1]], own[row]), 0.35 * view.image[..., None])
                paste(sheet, image, (left + step * side, top, side - 0.04, side - 0.04))
            if line == 0 and (len(views) > 1 or column == 0):
                centre = left + (step + 0.5) * side
                sheet.text(centre, top - 0.06, f"Slice {view.number}", ha="center", size=9.5, weight="bold")
        right = left + side * len(views)
        if row is None:
            _add_ruler(sheet, right + 0.05, top + side / 2, views[0].span, side - 0.04)
        else:
            add_scale(sheet, scales[row[1]], (right + 0.02, top + 0.1 * side, 0.08, 0.76 * side))
    return figure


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


def _add_ruler(sheet: Axes, x: float, y: float, span: float, side: float) -> None:
    """Draw a bar of a round length beside tiles that show `span` mm in `side` inches."""
    length = max(step for step in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if step <= max(span / 2, 0.1))
    half = length / span * side / 2
    sheet.plot([x, x], [y - half, y + half], color=GREY, solid_capstyle="butt", scalex=False, scaley=False)
    sheet.text(x + 0.06, y, f"{length:g} mm", rotation=90, va="center", color=GREY, size=8)
