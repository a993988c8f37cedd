"""Placing regions of interest in a fit's wall, from the anatomy's frame or from the scan's."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.label_image import LabelImage
from ..anatomy.rois import rois_at
from ..anatomy.ventricle import Roi, Ventricle
from ..errors import InputError
from ..measures.study import Measures
from ..registration.registered_scan import is_drawn_on, is_on_pixels
from ..scan.scan import Scan

_SKIN = 0.12  # of the wall's depth: about 1 mm, by which a label's voxels and the smooth surface may differ


def is_in_scan(image: LabelImage, ventricle: Ventricle, scan: Scan | None) -> bool:
    """Whether labels were drawn on the scan's pixels, and so in another frame than an anatomy that was not."""
    return scan is not None and is_on_pixels(image.uncropped.affine, scan) and not is_drawn_on(ventricle, scan)


def touching_rois(image: LabelImage, points: np.ndarray, name: object) -> tuple[Roi, ...]:
    """Find the `rois_at` a wall's nodes, and refuse labels of which none touches it. `name` is for that message."""
    rois = rois_at(image, points)
    if not any(roi.nodes.any() for roi in rois):
        raise InputError(
            f"No label of {name} lies in the wall. Draw the regions on the anatomy's image, on another image of the "
            "same examination, or on the scan's own pixels."
        )
    return rois


def placed_rois(image: LabelImage, measures: Measures, name: object) -> tuple[Roi, ...]:
    """Find the nodes of a fit's wall that each label holds. `name` is for messages."""
    ventricle, scan = measures.field.ventricle, measures.scan
    if scan is None or not is_in_scan(image, ventricle, scan):
        return touching_rois(image, _below_surfaces(measures), name)
    return touching_rois(image, nodes_on_maps(measures, lambda index: scan.images[index].affine), name)


def nodes_on_maps(measures: Measures, affine_of: Callable[[int], np.ndarray]) -> np.ndarray:
    """Find where the maps of the nearest slice show each node. Returns (nodes, 3) in RAS mm.

    affine_of: for an image's index, the affine (4, 4) with which its maps are shown.
    """
    scan, alignment, points = measures.scan, measures.alignment, _below_surfaces(measures)
    assert scan is not None and alignment is not None
    shown, nearest = points.copy(), np.full(len(points), np.inf)
    for own in measures.slices:
        if not len(own.wall):
            continue
        index = int(own.images[0])
        distance, pixel = KDTree(own.positions).query(points)
        # From the nearest pixel, which carries the warp, the rest of the way is rigid.
        steps = (points - own.positions[pixel]) @ np.linalg.inv(alignment.affine(scan, index)[:3, :3]).T
        steps[:, :2] += own.wall[pixel]
        affine, closer = affine_of(index), distance < nearest
        shown[closer], nearest[closer] = steps[closer] @ affine[:3, :3].T + affine[:3, 3], distance[closer]
    return shown


def _below_surfaces(measures: Measures) -> np.ndarray:
    """Move the nodes (nodes, 3) near the surfaces into the wall. A label that ends there would miss half of them."""
    ventricle = measures.field.ventricle
    steps = (np.clip(ventricle.depth, _SKIN, 1 - _SKIN) - ventricle.depth) * measures.probe.thickness
    return ventricle.points + steps[:, None] * ventricle.frame[:, 2]
