"""Placing regions of interest in a fit's wall, from the anatomy's frame or from the scan's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.label_image import LabelImage, Segment
from ..anatomy.rois import rois_at
from ..anatomy.ventricle import Roi, Ventricle
from ..errors import InputError
from ..field.field import FiberField
from ..measures.study import Measures
from ..registration.registered_scan import is_drawn_on, is_on_pixels
from ..scan.scan import Scan

_SKIN = 0.12  # of the wall's depth: about 1 mm, by which a label's voxels and the smooth surface may differ
_NEIGHBOURS_SHARE = 0.1  # of a label's volume; a thin rim of scar has more than this in the wall


def is_in_scan(image: LabelImage, ventricle: Ventricle, scan: Scan | None) -> bool:
    """Whether labels were drawn on the scan's pixels, and so in another frame than an anatomy that was not."""
    return scan is not None and is_on_pixels(image.uncropped.affine, scan) and not is_drawn_on(ventricle, scan)


def rois_in_wall(image: LabelImage, ventricle: Ventricle, points: np.ndarray, name: object) -> tuple[Roi, ...]:
    """Find the `rois_at` a wall's nodes, which lie at `points` in the labels' frame. Refuse labels that all miss it."""
    rois = _without_neighbours(image, ventricle, points)
    if not any(roi.nodes.any() for roi in rois):
        raise InputError(
            f"No label of {name} lies in the wall. Draw the regions on the anatomy's image, on another image of the "
            "same examination, or on the scan's own pixels."
        )
    return rois


def _without_neighbours(image: LabelImage, ventricle: Ventricle, points: np.ndarray) -> tuple[Roi, ...]:
    """Find the `rois_at` the nodes. That of a neighbour which only overlaps the surface, as blood does, is empty."""
    volumes = ventricle.node_volumes()
    sizes = np.bincount(image.codes.ravel("K")) * abs(np.linalg.det(image.grid.affine[:3, :3]))

    def is_neighbour(roi: Roi, segment: Segment) -> bool:
        if not roi.nodes.any() or volumes[roi.nodes].sum() > _NEIGHBOURS_SHARE * sizes[list(segment.codes)].sum():
            return False
        return not _SKIN < np.median(ventricle.depth[roi.nodes]) < 1 - _SKIN

    return tuple(
        replace(roi, nodes=np.zeros_like(roi.nodes)) if is_neighbour(roi, segment) else roi
        for roi, segment in zip(rois_at(image, points), image.segments, strict=True)
    )


def placed_rois(image: LabelImage, measures: Measures, name: object) -> tuple[Roi, ...]:
    """Find the nodes of a fit's wall that each label holds. `name` is for messages."""
    ventricle, scan = measures.field.ventricle, measures.scan
    on_maps = is_in_scan(image, ventricle, scan)
    if scan is not None and on_maps:
        points = nodes_on_maps(measures, lambda index: scan.images[index].affine)
    else:
        points = _below_surfaces(measures)
    rois = rois_in_wall(image, ventricle, points, name)
    if measures.whole_field is None:
        return rois
    whole = measures.whole_field.ventricle
    rois = completed_rois(rois, ventricle, whole)
    if on_maps:
        return rois
    # Labels in the anatomy's frame, as of an infarct, may go on into the added wall.
    pairs = zip(rois, _without_neighbours(image, whole, _below_surfaces(measures.whole)), strict=True)
    return tuple(replace(roi, nodes=roi.nodes | (own.nodes & whole.added)) for roi, own in pairs)


def completed_rois(rois: Sequence[Roi], ring: Ventricle, whole: Ventricle) -> tuple[Roi, ...]:
    """Lay a ring's regions on the ventricle that was completed from it. They end where the ring does."""
    if not rois:
        return ()
    assert whole.added is not None
    nearest = KDTree(ring.points).query(whole.points, eps=0.1)[1]
    return tuple(replace(roi, nodes=roi.nodes[nearest] & ~whole.added, ring_nodes=roi.nodes) for roi in rois)


def with_regions(
    field: FiberField, ring: FiberField | None, rois: Sequence[Roi]
) -> tuple[FiberField, FiberField | None]:
    """Return a field with these regions, and likewise the `ring` that it was completed from, if any."""
    field = replace(field, ventricle=replace(field.ventricle, rois=tuple(rois)))
    if ring is None:
        return field, None
    own = []
    for roi in rois:
        nodes = roi.ring_nodes
        if nodes is None:
            nodes = roi.nodes[KDTree(field.ventricle.points).query(ring.ventricle.points)[1]]
        own.append(Roi(roi.number, roi.name, nodes))
    return field, replace(ring, ventricle=replace(ring.ventricle, rois=tuple(own)))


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
