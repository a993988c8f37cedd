"""The images themselves: every slice with the wall's outlines, and the images that were rejected."""

from collections.abc import Mapping, Sequence
from textwrap import shorten, wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..drawing import GREY, RED, WIDTH, add_sheet, new_figure, paste
from .slice_view import ENDOCARDIUM, EPICARDIUM, INSERTION, SIZE, SliceView

MOST_OUTLINES = 120
MOST_REJECTED = 32

_GAP = 0.05  # inches between tiles
_PAIRS_ACROSS = 4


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
