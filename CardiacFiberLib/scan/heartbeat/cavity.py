"""The size of the left ventricle's cavity in a slice, which tells cardiac phases apart where the headers do not.

In a mean of diffusion-weighted images the cavity is dark and has bright muscle on all sides. Breathing moves it and
blurs it, but hardly changes its width, whereas contraction takes a third or more of that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..scan import Image


@dataclass(frozen=True)
class CavitySearch:
    """Lengths are in mm. They follow from the size of adult hearts and of breathing.

    The score's form and `darkest_sectors` were chosen by how often it found the heart in nine simulated patients.
    """

    pixel: float = 2.5  # of the grid that is searched
    radii: tuple[float, ...] = (10, 12.5, 15, 17.5, 20, 23, 26, 29, 32, 36, 40)  # of the middle of the wall
    reach: float = 20.0  # how far breathing can move the heart between two files
    sectors: int = 16
    darkest_sectors: int = 3  # that stand for the wall; with more, fat around a vessel wins
    same_shape: float = 0.85  # the correlation that means one shape; there, two phases gave 0.76 at most
    least_contrast: float = 0.2  # (wall - cavity) / (wall + cavity), below which a place is no ventricle


SEARCH = CavitySearch()


@dataclass(frozen=True, eq=False)
class _Rings:
    """For every pixel of an image, the best ring around it: its score, its radius in pixels, and its contrast."""

    image: np.ndarray
    score: np.ndarray
    radius: np.ndarray
    contrast: np.ndarray


def mean_on_grid(images: Sequence[Image], grid: Image) -> np.ndarray:
    """Average the images of one slice, and project the mean onto the pixels (rows, columns) of a slice near it."""
    mean = np.mean([image.pixels for image in images], axis=0)
    columns, rows, _ = np.linalg.solve(
        images[0].affine[:3, :3], (grid.positions() - images[0].affine[:3, 3]).reshape(-1, 3).T
    )
    return ndimage.map_coordinates(mean, [rows, columns], order=1, mode="nearest").reshape(grid.pixels.shape)


def cavity_radii(means: Sequence[np.ndarray], spacing: np.ndarray) -> np.ndarray:
    """Measure the cavity in several images of one slice. Returns (images,) radii in mm, NaN where none is seen.

    means: (rows, columns) each. spacing: (2,) mm between columns and between rows.
    """
    rings = [_find_rings(_resampled(mean, spacing)) for mean in means]
    window = 2 * round(SEARCH.reach / SEARCH.pixel) + 1
    nearby = np.mean([ndimage.maximum_filter(one.score, window) for one in rings], axis=0)
    # The clearest ring that the other images bear out marks the heart in all of them.
    lead = max(rings, key=lambda one: np.max(one.score + nearby))
    place = np.unravel_index(np.argmax(lead.score + nearby), nearby.shape)
    near = _distances(nearby.shape, place) <= SEARCH.reach / SEARCH.pixel
    centres = [np.unravel_index(np.argmax(np.where(near, one.score, -np.inf)), near.shape) for one in rings]
    radii = np.full(len(rings), np.nan)
    for index, (one, centre) in enumerate(zip(rings, centres, strict=True)):
        if one.contrast[centre] >= SEARCH.least_contrast:
            radii[index] = _dark_radius(one, centre)
    if np.isnan(radii).all():
        return radii
    # Two rings can score alike, so a difference in size counts only if the images really differ there.
    widest = int(np.nanargmax(radii))
    for index, one in enumerate(rings):
        is_narrower = radii[index] < radii[widest]
        if is_narrower and _best_correlation(rings[widest], centres[widest], one.image) >= SEARCH.same_shape:
            radii[index] = radii[widest]
    return SEARCH.pixel * radii


def _best_correlation(rings: _Rings, centre: tuple[np.intp, ...], other: np.ndarray) -> float:
    """Return the best correlation, over the shifts that breathing allows, of a ring's inside with another image."""
    rows, columns = np.nonzero(_distances(other.shape, centre) <= rings.radius[centre])
    reach = round(SEARCH.reach / SEARCH.pixel)
    down, across = np.indices((2 * reach + 1, 2 * reach + 1)).reshape(2, -1, 1)
    # The square root keeps bright fat at the rim from deciding.
    own = np.sqrt(rings.image[rows, columns])
    moved = np.pad(np.sqrt(other), reach, "edge")[rows + down, columns + across]
    own, moved = own - own.mean(), moved - moved.mean(axis=1, keepdims=True)
    return float(np.max(moved @ own / (np.linalg.norm(moved, axis=1) * np.linalg.norm(own) + 1e-30)))


def _resampled(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    zoom = spacing[::-1] / SEARCH.pixel
    return ndimage.zoom(ndimage.gaussian_filter(np.abs(image), 0.5 / zoom), zoom, order=1)


def _find_rings(image: np.ndarray) -> _Rings:
    """Score each centre and radius by how much brighter the ring's darker sectors are than what it encloses."""
    margin = int(1.2 * max(SEARCH.radii) / SEARCH.pixel)
    padded = np.pad(image, margin)
    angles = np.linspace(0, 2 * np.pi, SEARCH.sectors, endpoint=False)

    def around(radius: float) -> np.ndarray:
        corners = margin + np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(int)
        return np.array([padded[top : top + image.shape[0], left : left + image.shape[1]] for top, left in corners])

    walls, cavities = [], []
    radii = np.array(SEARCH.radii) / SEARCH.pixel
    for radius in radii:
        # A ventricle is not quite round, so each sector looks a little inwards and outwards.
        sectors = np.max([around(radius * factor) for factor in (0.88, 1, 1.12)], axis=0)
        walls.append(np.sort(sectors, axis=0)[: SEARCH.darkest_sectors].mean(axis=0))
        cavities.append(ndimage.uniform_filter(image, 2 * int(0.4 * radius) + 1))
    wall, cavity = np.array(walls), np.array(cavities)
    # The mean signal in the denominator keeps rings of noise from scoring, and large rings seldom arise by chance.
    scores = (wall - cavity) / (wall + cavity + 0.25 * image.mean() + 1e-30) * radii[:, None, None] ** 0.25
    best = scores.argmax(axis=0)[None]
    contrast = (wall - cavity) / (wall + cavity + 1e-30)
    score, contrast = (np.take_along_axis(values, best, axis=0)[0] for values in (scores, contrast))
    return _Rings(image, score, radii[best[0]], contrast)


def _dark_radius(rings: _Rings, centre: tuple[np.intp, ...]) -> float:
    """Return the cavity's radius in pixels, as the median over rays of where the signal has risen halfway."""
    angles = np.linspace(0, 2 * np.pi, 4 * SEARCH.sectors, endpoint=False)
    steps = np.arange(0, 1.3 * rings.radius[centre], 0.1)
    points = np.array(centre)[:, None, None] + np.array([np.sin(angles), np.cos(angles)])[..., None] * steps
    rays = ndimage.map_coordinates(rings.image, points, order=1)
    floor = np.quantile(rays[:, steps < 0.5 * rings.radius[centre]], 0.25)
    halfway = (floor + rays.max(axis=1, keepdims=True)) / 2
    edges = steps[np.argmax(rays >= halfway, axis=1)]
    # Opposite rays together give a diameter, which an error in the centre hardly changes.
    return max(float(np.median(edges + np.roll(edges, len(edges) // 2))) / 2, 1.0)


def _distances(shape: tuple[int, ...], centre: tuple[np.intp, ...]) -> np.ndarray:
    rows, columns = np.indices(shape)
    return np.hypot(rows - centre[0], columns - centre[1])
