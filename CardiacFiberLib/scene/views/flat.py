"""Flat, labelled figures, drawn as pictures in a slice view, since Slicer's plots have no heat map and no polar axes.

A picture cannot be tilted, and its labels cannot leave their places. It is drawn anew whenever its view is resized.
"""

import textwrap
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import slicer
from PIL import Image, ImageDraw
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkRenderingCore import vtkTextProperty
from vtkmodules.vtkRenderingFreeType import vtkFreeTypeTools

from ...measures.quantities import Quantity
from ..nodes import NodeGroup, display_of
from .layout import View, pixel_ratio
from .models import INK, Colour, colours_of, legend_ticks, spelled
from .slices import aim, composite_of, follow, show_volumes

Bounds = tuple[float, float, float, float]

# A node without a list of views shows in all of them. Far from any patient, a figure stays clear of such nodes.
_CENTRE = np.array([4000.0, 0.0, 4000.0])
_AXES = np.diag([-1.0, 1.0, 1.0])  # an axial view's right, up and normal
_FINE = 2  # shapes are drawn this much larger and then reduced, which smooths their edges
_WHITE, _GREY = (1.0, 1.0, 1.0), (0.88, 0.89, 0.9)
_LETTER_WIDTH = 0.5  # of a digit, in font sizes
_LEGEND_LETTERS = 7  # the legend's width, in font sizes


class Figure:
    """Collects polygons, lines and labels in its own units, x to the right and y up, and shows them in a view.

    on_click: called with the place (x, y) of a click in the figure.
    """

    def __init__(self, quantity: Quantity, on_click: Callable[[float, float], None] | None = None) -> None:
        self.quantity, self._on_click = quantity, on_click
        self.labels: list[tuple[str, float, float, Colour]] = []
        self._rooms: list[tuple[float, float]] = []
        self._polygons: list[tuple[np.ndarray, np.ndarray]] = []
        self._lines: list[tuple[np.ndarray, Colour, float]] = []
        self._scale, self._origin, self._size = 1.0, np.zeros(2), (0, 0)

    def fill(self, polygons: np.ndarray, values: np.ndarray | float) -> None:
        """Add polygons (n, corners, 2), coloured by their values; grey where those are NaN."""
        values = np.broadcast_to(values, len(polygons))
        colours = np.where(np.isfinite(values)[:, None], colours_of(self.quantity, np.nan_to_num(values)), _GREY)
        self._polygons.append((np.asarray(polygons, float), colours))

    def draw(self, curves: np.ndarray, *, white: bool = False, width: float = 1.5) -> None:
        """Add curves (n, steps, 2), `width` pixels wide."""
        self._lines += [(curve, _WHITE if white else INK, width) for curve in curves]

    def write(self, text: str, x: float, y: float, over: float = np.nan, room: float = np.inf, turn: float = 0) -> None:
        """Add a centred label, legible on the colour of the value `over`.

        One that is wider than `room` even in a small font is turned by `turn` degrees, counter-clockwise.
        """
        is_dark = np.isfinite(over) and colours_of(self.quantity, np.array([over]))[0] @ (0.3, 0.59, 0.11) < 0.5
        self.labels.append((text, x, y, _WHITE if is_dark else INK))
        self._rooms.append((room, turn))

    def show(self, group: NodeGroup, role: str, view: View, bounds: Bounds) -> None:
        """Fill a slice view with the figure. bounds: left, right, bottom and top of what the view must hold."""
        volume = group.node(role, "vtkMRMLVectorVolumeNode")
        display = display_of(volume)
        display.SetInterpolate(False)
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 255)

        def fit_view() -> None:
            width, height = np.maximum(view.node.GetDimensions()[:2], 100).tolist()
            if (width, height) != self._size:
                pose = np.diag([-1.0, -1.0, 1.0, 1.0])
                pose[:3, 3] = _CENTRE + np.array([width / 2, height / 2 - 1, 0])  # on the screen's own pixels
                volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(pose))
                picture = self.picture(width, height, bounds, pixel_ratio(view.node))
                slicer.util.updateVolumeFromArray(volume, picture[None])
            aim(view, _AXES, _CENTRE, min(width, height))

        def is_shown() -> bool:
            return bool(volume.GetScene()) and composite_of(view).GetBackgroundVolumeID() == volume.GetID()

        def clicked(interactor: Any) -> None:
            if self._on_click and is_shown():
                x, y = interactor.GetEventPosition()
                self._on_click(*((np.array([x, self._size[1] - y]) - self._origin) / self._scale * (1, -1)))

        follow(view)
        fit_view()
        show_volumes(view, volume)
        follow(view, lambda: fit_view() if is_shown() else None, clicked)

    def pixel_of(self, points: np.ndarray) -> np.ndarray:
        """Return the (..., 2) column and row in the last picture of points (..., 2)."""
        return self._origin + self._scale * np.asarray(points) * (1, -1)

    def picture(self, width: int, height: int, bounds: Bounds, ratio: float) -> np.ndarray:
        """Draw the figure and its legend, at `ratio` pixels per logical one. Returns (height, width, 3) uint8."""
        left, right, bottom, top = bounds
        font = int(np.clip(min(height / 24, width / 26), 10 * ratio, 18 * ratio))
        room = max(width - _LEGEND_LETTERS * font, 1)
        self._scale, self._size = 0.97 * min(room / (right - left), height / (top - bottom)), (width, height)
        self._origin = np.array([room - self._scale * (left + right), height + self._scale * (bottom + top)]) / 2
        page = Image.new("RGB", (_FINE * width, _FINE * height), "white")
        pen = ImageDraw.Draw(page)
        for polygons, colours in self._polygons:
            for corners, colour in zip(_FINE * self.pixel_of(polygons), colours, strict=True):
                pen.polygon(corners.ravel().tolist(), _bytes(colour))
        for curve, colour, thickness in self._lines:
            corners = (_FINE * self.pixel_of(curve)).ravel().tolist()
            pen.line(corners, _bytes(colour), round(_FINE * ratio * thickness), "curve")
        page = page.reduce(_FINE)
        size = int(np.clip(self._scale * (top - bottom) / 22, 10 * ratio, font + 2))
        for (text, x, y, colour), (widest, turn) in zip(self.labels, self._rooms, strict=True):
            fitting = self._scale * widest / (_LETTER_WIDTH * len(text))
            own = int(np.clip(fitting, min(size, 9 * ratio), size))
            # A white minus sign that strays onto the white page would vanish.
            _write(page, text, self.pixel_of(np.array([x, y])), own, colour, turn if fitting < own else 0)
        self._draw_legend(page, font)
        return np.array(page)

    def _draw_legend(self, page: Image.Image, font: int) -> None:
        low, high = self.quantity.range
        title = textwrap.wrap(spelled(self.quantity.label), 13, break_long_words=False, break_on_hyphens=False)
        middle, top = page.width - _LEGEND_LETTERS * font / 2, round(0.08 * page.height + 1.3 * font * (len(title) + 1))
        length = max(round(0.9 * page.height) - top, 2)
        _write(page, "\n".join(title), (middle, top - 0.65 * font * (len(title) + 1.5)), font, INK)
        bar = np.rint(255 * colours_of(self.quantity, np.linspace(high, low, length))).astype(np.uint8)
        page.paste(Image.fromarray(np.repeat(bar[:, None], font, axis=1)), (round(middle + 0.7 * font), top))
        for share in np.linspace(0, 1, legend_ticks(self.quantity)):
            text = self.quantity.text(high + share * (low - high))
            _write(page, text, (middle - font, top + share * length), font, INK)


def _bytes(colour: Any) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colour)


def _write(page: Image.Image, text: str, centre: Any, size: int, colour: Colour, turn: float = 0) -> None:
    mask = _letters(spelled(text), size, turn)
    page.paste(_bytes(colour), (round(centre[0] - mask.width / 2), round(centre[1] - mask.height / 2)), mask)


@lru_cache(maxsize=1024)
def _letters(text: str, size: int, turn: float) -> Image.Image:
    """Return a text's mask in the font of Slicer's legends. This needs no graphics card."""
    style, image = vtkTextProperty(), vtkImageData()
    style.SetFontSize(size)
    style.SetJustificationToCentered()
    style.SetOrientation(turn)
    vtkFreeTypeTools.GetInstance().RenderString(style, text, 72, image)
    alpha = vtk_to_numpy(image.GetPointData().GetScalars())[:, 3].reshape(image.GetDimensions()[1::-1])
    mask = Image.fromarray(alpha[::-1].copy())
    return mask.crop(mask.getbbox())
