"""A small picture of the outlines on the images, for a study's quality sheet. Needs no matplotlib."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from .slice_view import ENDOCARDIUM, EPICARDIUM, SIZE, SliceView, evenly

_MOST_SLICES = 5
_LINE_WIDTH = 1.8  # points of a view


def write_thumbnail(views: Sequence[SliceView], path: Path) -> None:
    """Write up to five slices side by side as a JPEG file. A slice that was not used has no outline."""
    shown = views if len(views) <= _MOST_SLICES else [view for view in views if view.measured] or views
    strip = np.hstack([_tile(view) for view in evenly(shown, _MOST_SLICES)])
    Image.fromarray(strip.astype(np.uint8)).save(path, quality=70)


def _tile(view: SliceView) -> np.ndarray:
    tile = np.repeat(255 * view.image[..., None], 3, axis=2)
    depth = ndimage.map_coordinates(view.depth, np.indices((SIZE, SIZE)) / 2, order=1, mode="nearest")
    slope = np.maximum(np.hypot(*np.gradient(depth)), 1e-6)
    for level, colour in enumerate((ENDOCARDIUM, EPICARDIUM)):
        distance = np.abs(depth - level) / slope
        ink = np.nan_to_num(np.clip(_LINE_WIDTH / 2 + 0.5 - distance, 0, 1))[..., None]
        tile = (1 - ink) * tile + ink * np.array(ImageColor.getrgb(colour))
    tile[:, -2:] = 255
    return tile
