"""The images with the anatomy's outline, and the measures on each slice."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from ..field.interpolation import unit
from ..measures.maps import field_at
from ..measures.quantities import QUANTITIES
from ..measures.slices import SliceMeasures
from ..measures.study import Measures
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .drawing import GREY, WIDTH, add_scale, add_sheet, colours, new_figure, paste, png
from .fibers import anatomical_axes

MOST_SLICES = 7

_SIZE = 150  # of a tile, in points that each take their nearest pixel
_UNSMOOTHED = ("helix_angle", "ta", "md", "fa", "e2a")


@dataclass(frozen=True, eq=False)
class _Tile:
    """A slice in the standard view: (size, size) arrays, with its maps by row title and quantity."""

    number: int
    image: np.ndarray
    depth: np.ndarray
    maps: dict[tuple[str, str], np.ndarray]


def shown_slices(measures: Measures) -> list[SliceMeasures]:
    """The slices that cut the wall, or some of them at even steps."""
    slices = [own for own in measures.slices if len(own.wall)]
    if len(slices) <= MOST_SLICES:
        return slices
    return [slices[int((place + 0.5) * len(slices) / MOST_SLICES)] for place in range(MOST_SLICES)]


def draw_slices(measures: Measures, scan: Scan, alignment: Alignment) -> bytes:
    """A column for each of `shown_slices`, of which there must be one. A single slice is laid out in rows of four."""
    slices = shown_slices(measures)
    views = [_view(measures, scan, alignment, own) for own in slices]
    span = 1.25 * max(np.ptp(own.positions @ view.T, axis=0).max() for own, view in zip(slices, views, strict=True))
    span += 2 * scan.images[0].spacing.max()
    tiles = [_tile(measures, scan, alignment, own, view, span) for own, view in zip(slices, views, strict=True)]
    rows = [None, *(row for row in tiles[0].maps if any(np.isfinite(tile.maps[row]).any() for tile in tiles))]

    across = 4 if len(tiles) == 1 else 2 if len(tiles) == 2 else 1
    side = min((WIDTH / across - 0.95) / len(tiles), 2.0)
    pitch = side + (0.05 if across == 1 else 0.3)
    figure = new_figure(0.28 + pitch * np.ceil(len(rows) / across))
    sheet = add_sheet(figure)
    for place, row in enumerate(rows):
        line, column = divmod(place, across)
        left, top = (column + 0.5) * WIDTH / across - side * len(tiles) / 2, 0.26 + line * pitch
        title = "Mean image\nand anatomy" if row is None else f"{QUANTITIES[row[1]].label}\n{row[0]}"
        sheet.text(left - 0.06, top + side / 2, title, rotation=90, ha="right", va="center", ma="center", size=8)
        for step, tile in enumerate(tiles):
            _add_tile(sheet, tile, row, left + step * side, top, side - 0.04)
            if line == 0 and (len(tiles) > 1 or column == 0):
                centre = left + (step + 0.5) * side
                sheet.text(centre, top - 0.06, f"Slice {tile.number}", ha="center", size=9.5, weight="bold")
        right = left + side * len(tiles)
        if row is None:
            _add_ruler(sheet, right + 0.05, top + side / 2, span, side - 0.04)
        else:
            add_scale(sheet, QUANTITIES[row[1]], (right + 0.02, top + 0.1 * side, 0.08, 0.76 * side))
    return png(figure)


def _view(measures: Measures, scan: Scan, alignment: Alignment, own: SliceMeasures) -> np.ndarray:
    """(2, 3) right and up in the slice's plane: as on a bullseye, or for a long-axis slice with the base on top."""
    _, anterior, apex = anatomical_axes(measures.field.ventricle.landmarks)
    normal = unit(alignment.affine(scan, own.images[0])[:3, 2])
    near, up = (apex, anterior) if abs(normal @ apex) > 0.5 else (anterior, -apex)
    normal = normal if normal @ near >= 0 else -normal
    right = unit(np.cross(up, normal))
    return np.array([right, np.cross(normal, right)])


def _tile(
    measures: Measures, scan: Scan, alignment: Alignment, own: SliceMeasures, view: np.ndarray, span: float
) -> _Tile:
    affine, positions = alignment.affine(scan, own.images[0]), alignment.positions(scan, own.images[0])
    flat = own.positions @ view.T
    centre = own.positions[0] + ((flat.min(axis=0) + flat.max(axis=0)) / 2 - flat[0]) @ view
    steps = ((np.arange(_SIZE) + 0.5) / _SIZE - 0.5) * span
    points = centre + steps[None, :, None] * view[0] - steps[:, None, None] * view[1]
    where = np.moveaxis((points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3])[1::-1].T, -1, 0)

    def tiled(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
        plane = np.full(positions.shape[:2], np.nan)
        plane[pixels[:, 1], pixels[:, 0]] = values
        return ndimage.map_coordinates(plane, where, order=0, mode="grid-constant", cval=np.nan)

    inside, field = field_at(measures, own.positions)
    maps = {("3D field", "helix_angle"): tiled(own.wall[inside], field["helix_angle"])}
    for name in _UNSMOOTHED:
        if name in own.samples.values:
            maps["unsmoothed", name] = tiled(own.pixels, own.samples.values[name])

    mean = _mean_image(scan, alignment, own.images)
    mean /= max(1.5 * np.median(mean[own.wall[:, 1], own.wall[:, 0]]), 1e-30)
    places = np.stack([ndimage.map_coordinates(axis, where[:, ::2, ::2], order=1, cval=1e9) for axis in positions.T.mT])
    places, probe = np.moveaxis(places, 0, -1), measures.probe
    node = probe.nearest(places)
    depth = np.where(probe.past_base(places, node), np.nan, probe.depth(places, node))
    return _Tile(own.number, ndimage.map_coordinates(mean, where, order=1), depth, maps)


def _mean_image(scan: Scan, alignment: Alignment, images: np.ndarray) -> np.ndarray:
    """The images of the highest b-value, where blood is dark, moved in their plane onto the first and averaged."""
    to_pixels = np.linalg.inv(scan.images[images[0]].affine[:3, :3])[1::-1]
    moved = [
        ndimage.shift(
            scan.images[index].pixels, to_pixels @ (alignment.shifts[images[0]] - alignment.shifts[index]), order=1
        )
        for index in images[scan.shells[images] == scan.shells[images].max()]
    ]
    return np.mean(moved, axis=0)


def _add_tile(sheet: Axes, tile: _Tile, row: tuple[str, str] | None, left: float, top: float, side: float) -> None:
    image = np.repeat(np.clip(tile.image, 0, 1)[..., None], 3, axis=2)
    if row is None:
        steps = (np.arange(0, _SIZE, 2) + 0.5) / _SIZE * side
        sheet.contour(left + steps, top + steps, tile.depth, [0, 1], colors=["#ff5a4d", "#ffd84d"], linewidths=0.7)
    else:
        values = tile.maps[row]
        image = np.where(np.isfinite(values)[..., None], colours(QUANTITIES[row[1]], values), 0.3 * image)
    paste(sheet, (255 * image).astype(np.uint8), (left, top, side, side))


def _add_ruler(sheet: Axes, x: float, y: float, span: float, side: float) -> None:
    """A bar of a round length beside tiles that show `span` mm in `side` inches."""
    length = max(step for step in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if step <= max(span / 2, 0.1))
    half = length / span * side / 2
    sheet.plot([x, x], [y - half, y + half], color=GREY, solid_capstyle="butt", scalex=False, scaley=False)
    sheet.text(x + 0.06, y, f"{length:g} mm", rotation=90, va="center", color=GREY, size=8)
