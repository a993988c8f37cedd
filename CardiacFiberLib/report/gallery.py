"""Figures for a page, which are also saved as files for a paper."""

import gc
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .drawing import png
from .markup import Html, picture

PRINT_DPI = 300

_SVG_DPI = 200  # only for the shaded 3D views; all else is lines, text, or images with their own pixels


@dataclass(frozen=True)
class Gallery:
    """folder: where each figure is also saved, as SVG and as 300 dpi PNG. None for the page alone."""

    folder: Path | None = None

    def show(self, name: str, figure: Figure, description: str, caption: str) -> Html:
        """Save a figure under `name`, and return it as part of the page. `description` is its alternative text."""
        if self.folder is None:
            return picture(png(figure), description, caption)
        gc.collect()  # earlier figures refer to themselves, and each holds tens of megabytes of pixels until then
        self.folder.mkdir(exist_ok=True)
        figure.savefig(self.folder / f"{name}.svg", dpi=_SVG_DPI, metadata={"Date": None, "Title": description})
        figure.set_dpi(PRINT_DPI)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.save(self.folder / f"{name}.png", dpi=(PRINT_DPI, PRINT_DPI), compress_level=2)
        # Halving that image is quicker than drawing the figure once more.
        stream = io.BytesIO()
        image.reduce(2).save(stream, "png", compress_level=3)
        return picture(stream.getvalue(), description, caption)
