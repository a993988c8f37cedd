"""The style and the parts that all figures share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import IdentityTransform
from PIL import Image

from ..field.angles import wrapped
from ..measures.quantities import Quantity

WIDTH = 10.0  # inches, of every figure
INK, GREY, PALE, BLUE, RED, GREEN, AMBER = "#1f2933", "#5b6673", "#e8ebef", "#2c63b8", "#c8372d", "#2e8b62", "#d98a00"

_BAR_THICKNESS = 0.09  # inches
_BAR_STEPS = 48  # from 50 on, matplotlib rasterises each bar of an SVG file, which is slow
_STYLE: dict[Any, Any] = {
    "figure.constrained_layout.w_pad": 0.07,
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
    return Figure((WIDTH, height), layout="constrained")


def add_grid(figure: Figure, count: int, across: int, **options: Any) -> list[Axes]:
    """Add `count` axes in rows of `across`. `options` go to each of them."""
    grid = figure.add_gridspec(-(-count // across), across)
    return [figure.add_subplot(grid[place], **options) for place in range(count)]


def colour_map(quantity: Quantity) -> ScalarMappable:
    """Make the mapping from a quantity's values to its colours."""
    return ScalarMappable(Normalize(*quantity.range), LinearSegmentedColormap.from_list("", list(quantity.colours)))


def colours(quantity: Quantity, values: np.ndarray) -> np.ndarray:
    """Look up the values' colours. Returns (..., 3) from 0 to 1: past the range that of its end, and black for NaN."""
    values = wrapped(values) if quantity.colours[0] == quantity.colours[-1] else values
    mapping = colour_map(quantity)
    return np.asarray(mapping.cmap(mapping.norm(values)))[..., :3]


def legible_on(colour: np.ndarray) -> str:
    """Choose dark or white text for this background."""
    return INK if colour[:3] @ [0.3, 0.59, 0.11] > 0.52 else "white"


def add_colorbar(axes: Sequence[Axes], quantity: Quantity, length: float, room: float, side: str = "bottom") -> None:
    """Draw a colour bar below or beside these axes, `length` inches long where they span about `room` inches."""
    ticks = np.linspace(*quantity.range, 5 if length > 2.5 else 3)
    bar = axes[0].figure.colorbar(
        colour_map(quantity),
        ax=axes,
        location=side,
        pad=0.03 if side == "bottom" else 0.005,
        shrink=length / room,
        aspect=length / _BAR_THICKNESS,
        boundaries=np.linspace(*quantity.range, _BAR_STEPS + 1),
        ticks=FixedLocator(ticks.tolist()),
        format=lambda tick, _: f"{tick:z.4g}".replace("-", "−"),
        label=quantity.label if side == "bottom" else "",
    )
    bar.minorticks_off()
    bar.ax.collections[-1].set_edgecolor("face")  # or an SVG viewer shows seams between the steps
    bar.ax.tick_params(length=0, labelsize=8)
    bar.ax.spines[:].set_visible(False)


class _SharpImage(AxesImage):
    """An image that Pillow enlarges. Matplotlib does that in floats, which adds a tenth to a report's time."""

    def make_image(self, renderer: RendererBase, magnification: float = 1.0, unsampled: bool = False) -> Any:
        if unsampled:  # an SVG file keeps the image's own pixels
            return super().make_image(renderer, magnification, unsampled)
        left, top, right, bottom = self.get_window_extent(renderer).extents
        size = round(abs(right - left) * magnification), round(abs(top - bottom) * magnification)
        pixels = Image.fromarray(np.asarray(self.get_array())[::-1]).resize(size, Image.Resampling.NEAREST)
        return np.array(pixels.convert("RGBA")), left, min(top, bottom), IdentityTransform()


def show_image(axes: Axes, image: np.ndarray) -> AxesImage:
    """Show colours (rows, columns, 3) from 0 to 1 with sharp pixels, as `imshow` lays them out."""
    shown = _SharpImage(axes, interpolation="none", origin="upper")
    shown.set_data((255 * image).astype(np.uint8))
    shown.set_extent(shown.get_extent())
    axes.set_aspect("equal")
    return axes.add_image(shown)
