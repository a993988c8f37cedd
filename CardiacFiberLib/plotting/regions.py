"""The regions of interest on the slices, and the histograms of the main measures in the wall and in each region."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..anatomy.rois import roi_colours, roi_tags
from ..anatomy.ventricle import LEFT_WALL, Roi
from ..measures.quantities import MEASURES, SHARES
from ..measures.samples import WallSamples
from ..measures.study import Measures
from ..measures.tables import MIN_PIXELS
from .scales import Scales
from .slice_view import SliceView
from .slices import name_slices, show_tiles
from .style import GREY, WIDTH, new_figure

MAX_DRAWN_ROIS = 8

_HISTOGRAMS = ("helix_angle", "md", "fa", "e2a")
_BINS = 18
_WALL = "#c5ccd4"


def draw_rois(views: Sequence[SliceView], rois: Sequence[Roi]) -> Figure:
    """Tint the pixels that each region's measures come from, on the mean images of measured slices."""
    tags, tiles = roi_tags(rois), []
    for view in views:
        assert view.measured is not None
        shown = view.painted(view.measured.pixels, tags[view.measured.samples.values["node"]])
        tiles.append(np.repeat(view.image[..., None], 3, axis=2))
        for roi, colour in zip(rois, roi_colours(rois), strict=True):
            tiles[-1][shown == roi.number] = 0.3 * tiles[-1][shown == roi.number] + 0.7 * np.array(to_rgb(colour))
    figure = new_figure(min(WIDTH / len(views), 2.2) + 0.6)
    axes = figure.add_subplot()
    show_tiles(axes, tiles)
    name_slices(axes, views)
    _add_legend(figure, rois, [])
    return figure


def draw_histograms(measures: Measures, rois: Sequence[Roi], scales: Scales) -> Figure | None:
    """Plot how the left wall's pixels, and each region's, spread over the main measures. None if there are none."""
    if (pixels := measures.pixels) is None:
        return None
    names = [name for name in _HISTOGRAMS if len(pixels.known(name)[0])]
    figure = new_figure(2.4 if rois else 2.1)
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    wall = pixels.where(pixels.region == LEFT_WALL)
    parts = [pixels.where(roi.nodes[pixels.values["node"]]) for roi in rois]
    for axes, name in zip(panels, names, strict=True):
        low, high = scales[name].range
        values = pixels.known(name)[0]
        if name in ("md", "fa"):  # a dense scar can lie beyond the colour scale
            low, high = min(low, np.quantile(values, 0.005)), max(high, np.quantile(values, 0.995))
        edges = np.linspace(low, high, _BINS + 1 if MEASURES[name].unit == "°" else 2 * _BINS + 1)
        axes.stairs(_percentages(wall, name, edges), edges, fill=True, color=_WALL)
        for part, colour in zip(parts, roi_colours(rois), strict=True):
            if len(part) >= MIN_PIXELS:
                axes.stairs(_percentages(part, name, edges), edges, color=colour, linewidth=1.3)
        axes.set(xlabel=scales[name].label, xlim=(low, high))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        if MEASURES[name].unit == "°":
            axes.set_xticks(np.linspace(low, high, 4))
    for name in SHARES[:2]:
        panels[0].axvline(MEASURES[name].helix_band[0], color=GREY, linewidth=0.8, linestyle=":")
    panels[0].set_ylabel("Pixels (%)")
    if rois:
        _add_legend(figure, rois, [Patch(color=_WALL, label="left wall")])
    return figure


def _percentages(pixels: WallSamples, name: str, edges: np.ndarray) -> np.ndarray:
    values, weights = pixels.known(name)
    return 100 * np.histogram(values, edges, weights=weights)[0] / max(weights.sum(), 1e-30)


def _add_legend(figure: Figure, rois: Sequence[Roi], first: list[Patch]) -> None:
    patches = [Patch(color=colour, label=roi.title[:30]) for roi, colour in zip(rois, roi_colours(rois), strict=True)]
    figure.legend(handles=first + patches, loc="outside lower center", ncols=5, handlelength=1)
