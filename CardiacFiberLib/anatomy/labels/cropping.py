"""Recognising a wall that the edge of its label image cuts off."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...meshes.grid import Grid, bounds, unit
from .roles import Regions
from .thresholds import ROLES


class Face(NamedTuple):
    """A side of a label image: its outward normal (3,), and a point (3,) on it, in RAS mm."""

    normal: np.ndarray
    point: np.ndarray


def cut_faces(regions: Regions, image: Grid, *, planar: bool) -> list[Face]:
    """Return the faces of the label `image` that cut into the wall.

    planar: the regions are a stack of slices across their last axis, whose first and last slices are no cuts.

    An image that was cropped tightly only touches the wall. There the square of the wall's cross-section grows at least
    linearly from zero with the distance from the face, so extrapolating it to zero bounds the depth of the cut.
    """
    box = bounds(regions.wall)
    wall, grid = regions.wall[box], regions.grid.cropped(box)
    dimensions = 2 if planar else 3
    size = float(np.max((grid.spacings * wall.shape)[:dimensions]))
    faces = []
    for axis, sign in product(range(dimensions), (-1, 1)):
        beyond = (np.array(wall.shape) - 1) / 2
        beyond[axis] = -1 if sign < 0 else wall.shape[axis]
        index = image.indices(grid.world(beyond)) + 0.5
        if np.all((index > 0) & (index < image.shape)):
            continue
        planes, spacing = np.moveaxis(wall, axis, 0)[::-sign], grid.spacings[axis]
        inward = min(max(round(0.06 * size / spacing), 2), len(planes) - 1)
        first, later = (float(_section(planes[k], planar)) ** 2 for k in (0, inward))
        depth = spacing * (inward * first / (later - first) - 1) if later > first else np.inf
        if depth > ROLES.harmless_cut * size:
            faces.append(Face(sign * unit(grid.affine[:3, axis]), grid.world(beyond)))
    return faces


def cut_message(face: Face) -> str:
    """Return the refusal of a wall that is cut off by this face."""
    axis = int(np.argmax(np.abs(face.normal)))
    side = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))[axis][int(face.normal[axis] > 0)]
    return (
        f"The edge of the label image cuts off the wall on its {side} side. "
        "Export the segmentation again with a box that holds the whole left ventricle."
    )


def _section(plane: np.ndarray, planar: bool) -> int:
    """Count the voxels of a plane through the wall that lie within the epicardium."""
    if not planar:
        return int(ndimage.binary_fill_holes(plane).sum())
    return int(np.sum(np.logical_or.accumulate(plane) & np.logical_or.accumulate(plane[::-1])[::-1]))
