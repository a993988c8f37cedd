"""Pictures of the scan's images: a slice's montage, and the alignment and the residuals of all slices."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ..measures.aligned import AlignedImages
from ..measures.quantities import QUANTITIES, Quantity
from .slice_view import ENDOCARDIUM, SIZE, SliceView
from .slices import name_slices, show_tiles
from .style import BLUE, GREY, PALE, WIDTH, add_colorbar, colours, new_figure

MAX_IN_MONTAGE = 400

_RESIDUAL = Quantity("RMS residual", "noise SDs", (0, 3), QUANTITIES["uncertainty"].colours)
_TILE, _ACROSS = SIZE // 2, 14


def montage(view: SliceView, indices: Sequence[int]) -> bytes:
    """Lay out these images of a slice as a JPEG file, as acquired. Each has its volume, and a red frame if rejected.

    It is drawn without matplotlib, which would take seconds for as many tiles.
    """
    scan, pitch = view.scan, _TILE + 2
    sheet = Image.new("RGB", (_ACROSS * pitch - 2, -(-len(indices) // _ACROSS) * pitch - 2), "white")
    pen, font, where = ImageDraw.Draw(sheet), ImageFont.load_default(), view.where[:, ::2, ::2]
    levels = {shell: view.wall_level(view.mean_of_shell(shell)) for shell in np.unique(scan.shells[list(indices)])}
    for place, index in enumerate(indices):
        x, y = place % _ACROSS * pitch, place // _ACROSS * pitch
        pixels = ndimage.map_coordinates(scan.images[index].pixels, where, order=1)
        sheet.paste(Image.fromarray((255 * view.toned(pixels, levels[scan.shells[index]])).astype(np.uint8)), (x, y))
        label = str(scan.images[index].volume)
        rejected = bool(view.alignment.rejected[index])
        pen.rectangle((x, y, x + 6 * len(label) + 6, y + 13), ENDOCARDIUM if rejected else "black")
        pen.text((x + 3, y + 1), label, "white", font)
        if rejected:
            pen.rectangle((x, y, x + _TILE - 1, y + _TILE - 1), outline=ENDOCARDIUM, width=3)
    stream = io.BytesIO()
    sheet.save(stream, "jpeg", quality=85, subsampling=0)
    return stream.getvalue()


def draw_alignment(views: Sequence[SliceView]) -> Figure:
    """Draw, for each measured slice, its mean image and a line through the heart in every image, before and after."""
    across = 4 if len(views) == 1 else 2 if len(views) <= 4 else 1
    side = min((WIDTH / across - 0.45) / len(views), 1.7)
    figure = new_figure(0.28 + (side + 0.12) * 4 / across)
    panels = figure.subplots(4 // across, across).ravel()
    titles = ("Mean before", "Mean after", "Line before", "Line after")
    rows = zip(*map(_before_and_after, views), strict=True)
    for place, (axes, title, tiles) in enumerate(zip(panels, titles, rows, strict=True)):
        show_tiles(axes, [tile[..., None] for tile in tiles])
        axes.text(-6, SIZE / 2, title, rotation=90, ha="right", va="center", size=8)
        if place < across:
            name_slices(axes, views)
    return figure


def _before_and_after(view: SliceView) -> list[np.ndarray]:
    """Make four tiles of the images in use at the highest b-value. A line runs from top to bottom of the view."""
    assert view.measured is not None
    scan, images = view.scan, AlignedImages.of(view.measures, view.measured)
    shell = scan.shells[images.indices].max()
    chosen = scan.shells[images.indices] == shell
    stack, line = [scan.images[index].pixels for index in images.indices[chosen]], view.where[:, :, SIZE // 2]
    before = np.column_stack([ndimage.map_coordinates(pixels, line, order=1, mode="nearest") for pixels in stack])
    after, level = images.at(line[::-1].T)[:, chosen], view.wall_level(view.mean_of_shell(shell))
    columns = np.arange(SIZE) * len(stack) // SIZE
    tiles = view.resampled(np.mean(stack, axis=0)), view.resampled(view.mean_of_shell(shell))
    return [view.toned(tile, level) for tile in (*tiles, before[:, columns], after[:, columns])]


def draw_residuals(views: Sequence[SliceView]) -> Figure:
    """Map each pixel's RMS residual over the images, and plot each image's over the pixels. The slices have tensors."""
    side = min((WIDTH - 0.95) / len(views), 1.6)
    if len(views) <= 3:
        figure, width = new_figure(side + 0.35), len(views) * side + 0.7
        figure.subfigures(1, 2, width_ratios=(width, WIDTH - width))
    else:
        figure = new_figure(side + 2)
        figure.subfigures(2, height_ratios=(side + 0.3, 1.7))
    maps, plot = (part.add_subplot() for part in figure.subfigs)
    tiles, ticks, start = [], [], 0
    for place, view in enumerate(views):
        assert view.measured is not None
        squares = AlignedImages.of(view.measures, view.measured).residuals() ** 2
        values = view.painted(view.measured.pixels, np.sqrt(squares.mean(axis=1)))
        tiles.append(np.where(np.isfinite(values)[..., None], colours(_RESIDUAL, values), 0.35 * view.image[..., None]))
        count = squares.shape[1]
        plot.plot(start + np.arange(count), np.sqrt(squares.mean(axis=0)), ".", color=BLUE, markersize=4)
        if place % 2:
            plot.axvspan(start - 0.5, start + count - 0.5, color=PALE, alpha=0.6, linewidth=0, zorder=0)
        ticks.append(start + (count - 1) / 2)
        start += count
    show_tiles(maps, tiles)
    name_slices(maps, views)
    add_colorbar([maps], _RESIDUAL, 0.76 * side, side, "right")
    plot.axhline(1, color=GREY, linewidth=0.8)
    plot.set_xticks(ticks, [str(view.number) for view in views])
    plot.set(xlabel="Images in use, slice by slice", ylabel="RMS residual\n(noise SDs)", xlim=(-1, start))
    plot.set_ylim(0, max(2, 1.1 * plot.dataLim.ymax))
    return figure
