"""Slices that cut the outflow tract, and closed rings that could be taken for such, as the product traces them."""

import numpy as np

from CardiacFiberLib.segmentation.outlines import Outline
from CardiacFiberLib.segmentation.slice_maps import SliceMaps
from CardiacFiberLib.segmentation.tracing import Candidate, trace

from .canvas import SIZE, Canvas
from .surroundings import paint_organs
from .ventricles import Ventricles

KINDS = {
    "outflow tract": {"outflow": True},
    "thinned infarct": {"outflow": False, "thinned": True},
    "any closed ring": {"outflow": False},
}

_PIXEL = 2.4  # mm


def traced_slice(kind: str, seed: int, turns: int = 8) -> tuple[SliceMaps, Outline | None]:
    """Draw a slice of one of `KINDS`, and trace it from its true place. The outline is None if it is refused."""
    canvas = Canvas(np.random.default_rng([list(KINDS).index(kind), seed]))
    heart = Ventricles(canvas, **KINDS[kind])
    paint_organs(canvas, heart.outside)
    heart.paint(alone=False)
    image = canvas.image()
    maps = SliceMaps((0,), np.diag([_PIXEL, _PIXEL, 1, 1]), 8.0, np.eye(3), image[0], image[1], image)
    rows, columns = np.indices((SIZE, SIZE))[:, canvas.at_pixels(heart.epicardium) < 0]
    start = Candidate(_PIXEL * np.array([columns.mean(), rows.mean(), 0]), _PIXEL * np.sqrt(len(rows) / np.pi), 1.0)
    return maps, trace(maps, start, turns).outline
