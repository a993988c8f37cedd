"""One short-axis slice of a drawn wall: its cavity and outline, and their smooth signed distances."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...meshes.grid import edge_indices, largest_part, smooth_distance, unit, within_hull
from .rim import SECTORS, around, polar
from .thresholds import SECTION


@dataclass(frozen=True, eq=False)
class Section:
    """Masks on a slice's own pixels.

    cavity: empty where the slice is solid. solid: the wall and the cavity.
    drawn: (SECTORS,) the directions from `centre` in which there was a wall; in the others it has been bridged.
    """

    cavity: np.ndarray
    solid: np.ndarray
    drawn: np.ndarray


def read_section(wall: np.ndarray) -> Section | None:
    """Clean a slice's wall of islands and holes, and close it if it is a C. Returns None if too little is there."""
    parts = ndimage.label(wall, np.ones((3, 3)))[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    if sizes.max() < 3:
        return None
    everywhere = np.ones(SECTORS, bool)
    main = parts == sizes.argmax()
    solid = ndimage.binary_fill_holes(main)
    cavity = ndimage.binary_fill_holes(largest_part(solid & ~main))
    if np.sum(solid) > SECTION.closed_ring * np.sum(within_hull(edge_indices(main), wall.shape)):
        return Section(cavity, solid, everywhere)
    wall = (sizes > SECTION.least_piece * sizes.max())[parts]
    pixels = np.argwhere(wall)
    # The circle through a C's pixels: x² + y² is linear in x and y on it.
    centre = np.linalg.lstsq(np.column_stack([2 * pixels, np.ones(len(pixels))]), np.sum(pixels**2, axis=1))[0][:2]
    angles = 2 * np.pi * (np.arange(SECTORS) + 0.5) / SECTORS
    steps = np.arange(0, max(wall.shape), 0.25)
    rays = centre + steps[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    hits = ndimage.map_coordinates(wall.astype(np.float32), rays.T, order=1) > 0.45
    drawn = hits.any(axis=1)
    # The tips of a C thin out, and do not show the wall's thickness.
    trusted = ndimage.minimum_filter1d(drawn, 3, mode="wrap")
    if trusted.mean() < SECTION.least_arc:
        return None
    radius, angle = polar(wall.shape, centre)
    inner = around(np.where(trusted, steps[hits.argmax(axis=1)], np.nan), angle)
    outer = around(np.where(trusted, steps[::-1][hits[:, ::-1].argmax(axis=1)], np.nan), angle)
    gap = ~trusted[angle.astype(int) % SECTORS]
    wall = wall | (gap & (radius >= inner) & (radius <= np.maximum(outer, inner + 1.5)))
    solid = largest_part(ndimage.binary_fill_holes(wall | (radius < (inner + outer) / 2)))
    cavity = ndimage.binary_fill_holes(largest_part(solid & ~wall & (radius < (inner + outer) / 2)))
    return Section(cavity, solid, everywhere if drawn.mean() > SECTION.full_arc else drawn)


def plane_distance(fraction: np.ndarray, pixel: np.ndarray) -> np.ndarray | None:
    """Return the signed distance (i, j) to a region's smooth outline; None if the region is too small for one.

    fraction: its share of each pixel. pixel: (2,) the size of the pixels that it was drawn on.
    """
    if not np.any(fraction > 0.5):
        return None
    # A small region has too few steps in its outline to average over.
    blur = float(np.clip(0.35 * np.sqrt(fraction.sum() / np.pi) / max(pixel.max(), 1), 0.6, 1.8))
    near = smooth_distance(fraction, pixel, blur)
    if near.min() > -0.3:
        return None
    # Each pixel takes its distance from the foot, on the outline, of the nearest pixel that lies close to it.
    nearest = ndimage.distance_transform_edt(np.abs(near) >= 0.8, return_distances=False, return_indices=True)
    normals = unit(np.stack([along[*nearest] for along in np.gradient(near)], axis=-1))
    feet = nearest - near[*nearest] * np.moveaxis(normals, -1, 0)
    return np.sign(near) * np.linalg.norm(np.indices(near.shape) - feet, axis=0)
