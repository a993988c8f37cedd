"""The style and the parts that all figures share. Layout is in inches, as automatic layout draws a figure twice."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from PIL import Image

from ..field.angles import wrapped
from ..measures.quantities import Quantity

WIDTH = 10.0
INK, GREY, PALE, BLUE, RED, GREEN, AMBER = "#1f2933", "#5b6673", "#e8ebef", "#2c63b8", "#c8372d", "#2e8b62", "#d98a00"

Box = tuple[float, float, float, float]
"""Left, top, width and height, in inches from a figure's top left corner."""

_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titley": 1.0,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, which an editor can change
    "svg.hashsalt": "CardiacFiber",
    "image.composite_image": False,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": GREY,
    "ytick.color": GREY,
}


def house_style() -> AbstractContextManager:
    """Set the figures' style within a `with` block. The user's own matplotlib settings are restored afterwards."""
    return mpl.rc_context({key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"} | _STYLE)


def new_figure(height: float) -> Figure:
    """Make a figure as wide as the page, and `height` inches tall."""
    return Figure((WIDTH, height))


def add_axes(figure: Figure, box: Box, **options: Any) -> Axes:
    """Add axes for a plot. `options` go to matplotlib."""
    left, top, width, height = box
    tall = figure.get_figheight()
    return figure.add_axes((left / WIDTH, 1 - (top + height) / tall, width / WIDTH, height / tall), **options)


def add_sheet(figure: Figure) -> Axes:
    """Add a sheet: invisible axes over the whole figure, whose coordinates are inches from the top left corner.

    Drawing all panels on one sheet is far quicker than giving each its own axes.
    """
    sheet = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(figure.get_figheight(), 0))
    sheet.set_axis_off()
    return sheet


class _Pixels(Artist):
    """An image with sharp pixels. Matplotlib's own images are enlarged as floats, which is several times slower."""

    def __init__(self, image: np.ndarray, box: Box) -> None:
        super().__init__()
        left, top, width, height = box
        self._image = Image.fromarray((255 * image).astype(np.uint8)).convert("RGBA")
        self._corners = [(left, top), (left + width, top + height)]

    def draw(self, renderer: RendererBase) -> None:
        (left, top), (right, bottom) = self.get_transform().transform(self._corners)  # y points up
        context = renderer.new_gc()
        context.set_clip_path(self.get_clip_path())  # type: ignore[arg-type]
        if renderer.option_scale_image():  # an SVG file keeps the image's own pixels
            stretch = Affine2D().scale(right - left, bottom - top)
            renderer.draw_image(context, left, top, np.asarray(self._image), stretch)
        else:
            size = round(right) - round(left), round(top) - round(bottom)
            enlarged = np.array(self._image.resize(size, Image.Resampling.NEAREST))
            renderer.draw_image(context, round(left), round(bottom), enlarged[::-1])


def paste(sheet: Axes, image: np.ndarray, box: Box) -> Artist:
    """Show colours (rows, columns, 3) from 0 to 1, the first row on top."""
    return sheet.add_artist(_Pixels(image, box))


def colours(quantity: Quantity, values: np.ndarray) -> np.ndarray:
    """Look up the values' colours. Returns (..., 3) from 0 to 1: past the range that of its end, and black for NaN."""
    low, high = quantity.range
    values = wrapped(values) if quantity.colours[0] == quantity.colours[-1] else values
    return LinearSegmentedColormap.from_list("", list(quantity.colours))((values - low) / (high - low))[..., :3]


def legible_on(colour: np.ndarray) -> str:
    """Choose dark or white text for this background."""
    return INK if colour[:3] @ [0.3, 0.59, 0.11] > 0.52 else "white"


def add_scale(sheet: Axes, quantity: Quantity, box: Box, label: str = "") -> None:
    """Draw a colour scale: upright with its numbers on the right, or level with its numbers and `label` below."""
    left, top, width, height = box
    ramp = colours(quantity, np.linspace(*quantity.range, 128))
    paste(sheet, ramp[None] if width > height else ramp[::-1, None], box)
    for share in np.linspace(0, 1, 5 if width > 2.5 else 3):
        text = f"{np.interp(share, [0, 1], quantity.range):.4g}".replace("-", "−")
        if width > height:
            sheet.text(left + share * width, top + height + 0.04, text, ha="center", va="top", color=GREY, size=8)
        else:
            sheet.text(left + width + 0.05, top + (1 - share) * height, text, va="center", color=GREY, size=8)
    sheet.text(left + width / 2, top + height + 0.2, label, ha="center", va="top")
