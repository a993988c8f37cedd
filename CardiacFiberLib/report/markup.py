"""Building HTML pages. Every plain string is escaped; only the type `Html`, which this module makes, is markup."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from ..cores import side_by_side
from ..messages import in_words
from ..plotting.style import house_style
from ..processes import share_calls
from ..version import __version__

RESEARCH_USE = "For research use only. Not a medical device, and not for diagnosis or treatment."

# The page may load nothing and run nothing, whatever it holds.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


PRINT_DPI = 300
PAGE_DPI = 150

_SVG_DPI = 200  # only for the shaded 3D views; all else is lines, text, or images with their own pixels


class Html(str):
    """Finished markup."""


def tag(name: str, *children: str, kind: str = "", **attributes: str) -> Html:
    """Make an element of the CSS class `kind`. Children that are not `Html` are escaped."""
    attributes |= {"class": kind} if kind else {}
    start = "".join([name, *(f' {key}="{escape(value)}"' for key, value in attributes.items())])
    content = "".join(child if isinstance(child, Html) else escape(in_words(child)) for child in children)
    return Html(f"<{start}>" if name in ("img", "meta") else f"<{start}>{content}</{name}>")


def image(content: bytes, description: str, form: str = "png") -> Html:
    """Embed an image file's bytes in the page. `description` is its alternative text."""
    return tag("img", src=f"data:image/{form};base64,{base64.b64encode(content).decode()}", alt=description)


def picture(png: bytes, description: str, caption: str) -> Html:
    """Make a figure of an embedded image and its caption."""
    return tag("figure", image(png, description), tag("figcaption", caption))


def table(head: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "numbers") -> Html:
    """Make a table whose first column names its rows."""
    body = (tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows)
    top = [tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in head)))] if head else []
    return tag("div", tag("table", *top, tag("tbody", *body), kind=kind), kind="scroll")


def facts(rows: Iterable[Sequence[str]]) -> Html:
    """Make a table of names and values."""
    return table((), rows, "facts")


def bullets(items: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def warnings_box(warnings: Sequence[str]) -> Html:
    """Make the box of warnings at the top of a page, or nothing if there are none."""
    return tag("section", tag("h2", "Warnings"), bullets(warnings), kind="verdict caution") if warnings else Html()


def cards(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Lay out key figures, each a name, a value and a remark."""
    return tag(
        "div",
        *(tag("div", tag("span", name), tag("b", value), tag("small", remark)) for name, value, remark in figures),
        kind="cards",
    )


def anchor(title: str) -> str:
    """Name a section, for links to it."""
    return "-".join(title.lower().split())


def section(title: str, *parts: str) -> Html:
    """Make a titled part of the page, or nothing if its parts are empty."""
    return tag("section", tag("h2", title, id=anchor(title)), *parts) if any(parts) else Html()


def document(title: str, subtitle: str, badges: Sequence[str], *sections: str) -> str:
    """Assemble a whole page."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Html(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))),
    )
    marks = tag("p", *(tag("span", badge) for badge in (*badges, "Research use only")), kind="badges")
    header = tag("header", tag("div", tag("h1", title), tag("p", subtitle)), marks)
    footer = tag("footer", f"{RESEARCH_USE} Made by CardiacFiber {__version__}.")
    return (
        "<!DOCTYPE html>\n" + tag("html", head, tag("body", header, tag("main", *sections), footer), lang="en") + "\n"
    )


Drawing = Callable[[], list[Html]]
"""Draws some parts of a page."""


def draw_all(drawings: Sequence[Drawing]) -> dict[Drawing, list[Html]]:
    """Make the drawings in the house style. A `second_process` takes its share, from the front."""
    return dict(zip(drawings, share_calls([partial(_in_house_style, one) for one in drawings]), strict=True))


def _in_house_style(drawing: Drawing) -> list[Html]:
    with house_style():
        return drawing()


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
        png, svg = (self.folder / f"{name}.{ending}" for ending in ("png", "svg"))

        def compress() -> bytes:  # Pillow does so without Python's lock
            image.save(png, dpi=(PRINT_DPI, PRINT_DPI), compress_level=1)
            return _png(image.reduce(PRINT_DPI // PAGE_DPI))  # quicker than drawing once more

        metadata = {"Date": None, "Title": description}
        embedded, _ = side_by_side(compress, lambda: figure.savefig(svg, dpi=_SVG_DPI, metadata=metadata))
        FigureCanvasAgg(figure)  # frees the pixels now, and not when the figure is garbage-collected
        return picture(embedded, description, caption)


def _render(figure: Figure, dpi: int) -> Image.Image:
    """Lay out and draw a figure. Its layout then stays, so that another format need not work it out again."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    figure.set_layout_engine(None)
    return Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")


def _png(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "png", compress_level=2)
    return stream.getvalue()
