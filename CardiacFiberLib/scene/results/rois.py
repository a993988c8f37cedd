"""Regions of interest from a node in the scene, or from a curve that is drawn on a slice's maps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.label_image import label_image
from ...anatomy.rois import rois_at
from ...anatomy.ventricle import Roi
from ...anatomy.voxelising import polygon_interior
from ...errors import InputError
from ...result.result import Result
from ...result.rois import completed_rois, nodes_on_maps
from ..inputs.anatomy_nodes import segment_names, write_anatomy
from ..nodes import title_of
from ..packing import scratch_folder

_SIDE = 256  # of the mask that a curve fills


def with_labels(result: Result, source: Any) -> tuple[Roi, ...]:
    """Return a result's regions with those of a segmentation or a label map, as a node or a file."""
    if isinstance(source, str | Path):
        return result.measure(source).field.ventricle.rois
    if not segment_names(source):
        raise InputError(f"'{title_of(source)}' has no labels. Draw a region in it, or choose another one.")
    with scratch_folder() as folder:
        path = write_anatomy(source, folder)
        try:
            return result.measure(path).field.ventricle.rois
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"'{title_of(source)}'")) from None


def with_curve(result: Result, name: str, curve: np.ndarray) -> tuple[Roi, ...]:
    """Return a result's regions with the slab within a closed curve (n, 3), in RAS mm on the maps of a slice.

    It joins the region of the same `name`, if there is one.
    """
    scan, alignment, slices = result.scan, result.alignment, result.measures.slices
    if scan is None or alignment is None or not slices:
        raise InputError("This result has no maps to draw on, since no scan was fitted.")
    affines = {index: alignment.affine(scan, index) for index in (int(own.images[0]) for own in slices)}
    places = {index: np.linalg.solve(one[:3, :3], (curve - one[:3, 3]).T).T for index, one in affines.items()}
    index = min(places, key=lambda index: np.abs(places[index][:, 2]).max())
    thickness, pixels = scan.images[index].thickness, places[index][:, :2]
    if np.abs(places[index][:, 2]).max() > thickness / 2:
        raise InputError("The curve does not lie on one slice that is in use. Draw it again, on one slice's maps.")
    low, step = pixels.min(axis=0), max(np.ptp(pixels, axis=0).max(), 1) / (_SIDE - 2)
    mask = polygon_interior((pixels - low) / step, np.array([_SIDE, _SIDE]))
    to_pixels = np.diag([step, step, thickness, 1])
    to_pixels[:2, 3] = low
    fitted = result.measures.field.ventricle
    nodes = np.zeros(len(fitted.points), bool)
    if mask.any():
        drawn = label_image(mask, affines[index] @ to_pixels)
        nodes = rois_at(drawn, nodes_on_maps(result.measures, affines.__getitem__))[0].nodes
    if not nodes.any():
        raise InputError("The curve holds none of the wall. Draw it around a part of the wall.")
    rois, name = result.field.ventricle.rois, " ".join(name.split()) or "Region"
    new = Roi(1 + max((roi.number for roi in rois), default=0), name, nodes)
    if result.ring_field is not None:
        (new,) = completed_rois([new], fitted, result.field.ventricle)
    if all(roi.name != name for roi in rois):
        return *rois, new

    def joined(roi: Roi, own: Roi) -> Roi:
        return replace(
            roi, nodes=roi.nodes | new.nodes, ring_nodes=None if new.ring_nodes is None else own.nodes | nodes
        )

    return tuple(joined(roi, own) if roi.name == name else roi for roi, own in zip(rois, fitted.rois, strict=True))
