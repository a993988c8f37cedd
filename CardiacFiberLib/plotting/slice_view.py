"""Slices resampled into the standard view: from the apex, with the anterior wall on top. Needs no matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from ..anatomy.ventricle import Landmarks
from ..measures.slices import SliceMeasures
from ..measures.study import Measures
from ..meshes.grid import unit
from ..motion.alignment import Alignment
from ..scan.scan import Scan

SIZE = 150
"""Points along each side of a view."""

ENDOCARDIUM, EPICARDIUM, INSERTION = "#ff3b30", "#ffd000", "#00e5ff"

Item = TypeVar("Item")


_MAX_SLICES = 5
_LINE_WIDTH = 1.8  # points of a view


@dataclass(frozen=True, eq=False)
class SliceView:
    """One slice, on a square around the heart.

    number: the slice's.
    measured: its measures; None if it has no image in use or misses the wall.
    reference: the index in the scan of the image whose pixels `where` refers to.
    where: (2, SIZE, SIZE) the row and column in that image of each point, the top row first.
    span: the square's side in mm.
    """

    measures: Measures
    scan: Scan
    alignment: Alignment
    number: int
    measured: SliceMeasures | None
    reference: int
    where: np.ndarray
    span: float

    def resampled(self, pixels: np.ndarray) -> np.ndarray:
        """Interpolate an image of this slice (rows, columns). Returns (SIZE, SIZE)."""
        return ndimage.map_coordinates(pixels, self.where, order=1)

    def painted(self, pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Show values (n,) at pixels (n, 2), given by column and row. Returns (SIZE, SIZE), NaN elsewhere."""
        plane = np.full(self.scan.images[self.reference].pixels.shape, np.nan)
        plane[pixels[:, 1], pixels[:, 0]] = values
        return ndimage.map_coordinates(plane, self.where, order=0, mode="grid-constant", cval=np.nan)

    def mean_of_shell(self, shell: float) -> np.ndarray:
        """Average the aligned images of one of `Scan.shells`; those in use, if any. Returns (rows, columns)."""
        if shell not in self._means:
            self._means[shell] = self._aligned_mean(shell)
        return self._means[shell]

    @cached_property
    def _means(self) -> dict[float, np.ndarray]:
        return {}

    def _aligned_mean(self, shell: float) -> np.ndarray:
        scan, alignment = self.scan, self.alignment
        own = (scan.slices == self.number) & (scan.shells == shell)
        used = np.flatnonzero(own & alignment.used)
        if not len(used):  # the poses of rejected images mean nothing
            return np.mean([scan.images[index].pixels for index in np.flatnonzero(own)], axis=0)
        return alignment.mean_image(
            scan, used, alignment.affine(scan, self.reference), scan.images[used[0]].pixels.shape
        )

    def grey(self, pixels: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Show an image so that the wall of `mean` is mid-grey. Returns (SIZE, SIZE) from 0 to 1."""
        return self.toned(self.resampled(pixels), self.wall_level(mean))

    def wall_level(self, mean: np.ndarray) -> float:
        """Find the wall's typical value in a mean image (rows, columns)."""
        if self.measured is None:
            return float(np.percentile(self.resampled(mean), 75))
        return float(np.median(mean[self.measured.wall[:, 1], self.measured.wall[:, 0]]))

    @staticmethod
    def toned(values: np.ndarray, level: float) -> np.ndarray:
        """Map values to greys from 0 to 1. Fat and blood can be far above the wall's `level`, so the scale flattens."""
        return np.tanh(0.5 * np.maximum(values, 0) / max(level, 1e-30))

    @cached_property
    def image(self) -> np.ndarray:
        """(SIZE, SIZE) from 0 to 1: the mean image of the highest b-value, where blood is dark."""
        images = self.scan.slices == self.number if self.measured is None else self.measured.images
        mean = self.mean_of_shell(self.scan.shells[images].max())
        return self.grey(mean, mean)

    @cached_property
    def depth(self) -> np.ndarray:
        """(SIZE / 2, SIZE / 2) the wall's depth at every other point; NaN away from the wall."""
        if self.measured is None:
            return np.full((SIZE // 2, SIZE // 2), np.nan)
        probe, (places, node) = self.measures.probe, self._places_and_nodes
        return np.where(probe.past_base(places, node), np.nan, probe.depth(places, node))

    @property
    def insertion(self) -> np.ndarray | None:
        """(2,) the row and column in `depth` at which the segments start on the epicardium; None if not shown."""
        if self.measured is None:
            return None
        turn = self.measures.field.ventricle.circumferential[self._places_and_nodes[1]]
        near = (np.abs(self.depth - 1) < 0.2) & (np.minimum(turn, 1 - turn) < 0.015)
        return np.argwhere(near).mean(axis=0) if near.any() else None

    @cached_property
    def _places_and_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The points of `depth` in the anatomy, in RAS mm, and the nearest node of each."""
        where, probe = self.where[:, ::2, ::2], self.measures.probe
        positions = np.moveaxis(self.alignment.positions(self.scan, self.reference), -1, 0)
        places = np.stack([ndimage.map_coordinates(axis, where, order=1, cval=1e9) for axis in positions], axis=-1)
        # A contour needs points on both of its sides.
        return places, probe.nearest(places, margin=4 * self.span / SIZE)


def anatomical_axes(landmarks: Landmarks) -> np.ndarray:
    """Find the directions to the lateral wall, the anterior wall and the apex. Returns (3, 3) RAS rows.

    These are right, up and towards the viewer on a bullseye.
    """
    insertion = landmarks.rv_insertion - landmarks.apex
    outward = unit(insertion - landmarks.axis * (insertion @ landmarks.axis))
    anterior = np.cos(np.pi / 6) * outward + np.sin(np.pi / 6) * np.cross(landmarks.axis, outward)
    return np.array([np.cross(landmarks.axis, anterior), anterior, -landmarks.axis])


def slice_views(measures: Measures) -> list[SliceView]:
    """Make a view of every slice of the scan, all at one scale. Their pictures are computed when they are wanted."""
    scan, alignment, ventricle = measures.scan, measures.alignment, measures.field.ventricle
    if scan is None or alignment is None:
        return []
    measured = {own.number: own for own in measures.slices if len(own.wall)}
    placed = []
    for number in np.unique(scan.slices).tolist():
        own, images = measured.get(number), np.flatnonzero(scan.slices == number)
        reference = int(own.images[0] if own else images[np.argmax(alignment.used[images])])
        affine = alignment.affine(scan, reference)
        axes = _right_and_up(ventricle.landmarks, affine[:3, 2])
        wall = (own.positions if own else ventricle.points) @ axes.T
        placed.append((number, own, reference, affine, axes, wall))
    widths = [np.ptp(wall, axis=0).max() for _, own, *_, wall in placed if own or not measured]
    span = float(1.25 * max(widths) + 2 * scan.images[0].spacing.max())
    steps = ((np.arange(SIZE, dtype=np.float32) + 0.5) / SIZE - 0.5) * span
    views = []
    for number, own, reference, affine, axes, wall in placed:
        right, up = (wall.min(axis=0) + wall.max(axis=0)) / 2 - axes @ affine[:3, 3]
        to_pixels = np.linalg.inv(affine[:3, :3])[1::-1] @ axes.T
        where = np.tensordot(to_pixels, np.meshgrid(right + steps, up - steps), 1).astype(np.float32)
        views.append(SliceView(measures, scan, alignment, number, own, reference, where, span))
    return views


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """Take all items, or `most` of them at even steps."""
    if len(items) <= most:
        return list(items)
    return [items[int((place + 0.5) * len(items) / most)] for place in range(most)]


def _right_and_up(landmarks: Landmarks, normal: np.ndarray) -> np.ndarray:
    """Choose a slice's axes (2, 3): as on a bullseye, or for a long-axis slice with the base on top."""
    _, anterior, apex = anatomical_axes(landmarks)
    normal = unit(normal)
    near, up = (apex, anterior) if abs(normal @ apex) > 0.5 else (anterior, -apex)
    normal = normal if normal @ near >= 0 else -normal
    right = unit(np.cross(up, normal))
    return np.array([right, np.cross(normal, right)])


def write_thumbnail(views: Sequence[SliceView], path: Path) -> None:
    """Write up to five slices side by side as a JPEG file. A slice that was not used has no outline."""
    shown = views if len(views) <= _MAX_SLICES else [view for view in views if view.measured] or views
    strip = np.hstack([_tile(view) for view in evenly(shown, _MAX_SLICES)])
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
