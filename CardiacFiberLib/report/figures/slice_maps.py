"""The maps of the measures on each slice."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...measures.maps import field_at
from ...measures.quantities import PLOTTED
from ..drawing import GREY, WIDTH, add_scale, add_sheet, colours, new_figure, paste
from ..scales import Scales
from .images import add_outlined
from .slice_view import SliceView

MOST_SLICES = 7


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
