"""Figures for a page, which are also saved as files for a paper."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from .markup import Html, picture

PRINT_DPI = 300
PAGE_DPI = 150

_SVG_DPI = 200  # only for the shaded 3D views; all else is lines, text, or images with their own pixels


@dataclass(frozen=True)
class Gallery:
    """Turns figures into parts of a page.

    folder: where each figure is also saved, as SVG and as 300 dpi PNG. None for the page alone.
    """

    folder: Path | None = None

    def show(self, name: str, figure: Figure, description: str, caption: str) -> Html:
        """Save a figure under `name`, and return it as part of the page. `description` is its alternative text."""
        if self.folder is None:
            return picture(_png(_render(figure, PAGE_DPI)), description, caption)
        self.folder.mkdir(exist_ok=True)
        image = _render(figure, PRINT_DPI)
        # Pillow compresses without Python's lock, so a second core does that while the first writes the SVG.
        with ThreadPoolExecutor(1) as pool:
            saved = pool.submit(image.save, self.folder / f"{name}.png", dpi=(PRINT_DPI, PRINT_DPI), compress_level=1)
            embedded = pool.submit(_png, image.reduce(PRINT_DPI // PAGE_DPI))  # quicker than drawing once more
            figure.savefig(self.folder / f"{name}.svg", dpi=_SVG_DPI, metadata={"Date": None, "Title": description})
        saved.result()
        return picture(embedded.result(), description, caption)


def _render(figure: Figure, dpi: int) -> Image.Image:
    """Draw a figure. A canvas would keep its tens of megabytes of pixels until the figure is garbage-collected."""
    figure.set_dpi(dpi)
    size = round(figure.bbox.width), round(figure.bbox.height)
    renderer = RendererAgg(*size, dpi)
    figure.draw(renderer)
    return Image.frombytes("RGB", size, renderer.buffer_rgba(), "raw", "RGBX")


def _png(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "png", compress_level=2)
    return stream.getvalue()
