"""Regions of interest: from a label image on any grid to sets of a ventricle's nodes, and to one tag for each node."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import InputError
from .label_files import IMAGE_SUFFIXES, are_frames, read_layers
from .label_image import LabelImage, Segment, label_image
from .ventricle import LEFT_WALL, Roi, Ventricle

ROI_TAGS = "roi"
"""The name of a mesh's array of `roi_tags`."""

MAX_ROIS = 64

_RENUMBERING = 100
_COLOURS = ("#d55e00", "#e6a700", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#7a4fc2", "#8c6d31")


def read_rois(source: Any) -> LabelImage:
    """Read regions from the path of a label image or a .seg.nrrd, or from a nibabel image."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        if not (path.is_file() and path.name.lower().endswith(IMAGE_SUFFIXES)):
            raise InputError(
                f"{path} is not a file of labels. Give a .nii, .nii.gz, .nrrd, .seg.nrrd or .mha as `roi=`."
            )
        name, (layers, affine, names, _) = str(path), read_layers(path)
    elif getattr(source, "affine", None) is not None and hasattr(source, "dataobj"):
        voxels = np.atleast_3d(np.asanyarray(source.dataobj))
        layers = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), -1, 0)
        name, affine, names = "The label image", source.affine, {}
    else:
        raise InputError(
            f"This {type(source).__name__} has no position. Give the regions as a file, or as "
            "nibabel.Nifti1Image(labels, affine)."
        )
    if not np.any(np.abs(layers) > 0.5):
        raise InputError(f"{name} is empty. Draw a region in it, or leave out `roi=`.")
    if not names and are_frames(layers):
        raise InputError(f"{name} has {len(layers)} time frames. Save the regions of one of them as a 3D image.")
    try:
        image = label_image(layers, affine, names)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(image.segments) > MAX_ROIS:
        raise InputError(
            f"{name} has {len(image.segments)} labels, and there may be {MAX_ROIS} regions. "
            "Give a label map, in which each region has one number."
        )
    return image


def rois_at(image: LabelImage, points: np.ndarray, segments: Iterable[Segment] | None = None) -> tuple[Roi, ...]:
    """Make a region of each of the image's `segments`, by default of all, for nodes (n, 3) in its RAS mm.

    Overlapping segments of a Slicer segmentation can share a label value. All are then numbered in order, from 1.
    """
    codes, segments = _codes_at(image, points), list(image.segments if segments is None else segments)
    numbers = [segment.number or 0 for segment in segments]
    if len(set(numbers)) < len(numbers):
        numbers = list(range(1, len(numbers) + 1))
    return tuple(
        Roi(number, " ".join((segment.name or "").split()) or f"label {number}", np.isin(codes, list(segment.codes)))
        for number, segment in zip(numbers, segments, strict=True)
    )


def wall_rois(image: LabelImage, wall: frozenset[int], ventricle: Ventricle) -> tuple[Roi, ...]:
    """Make a region of each label that lies mostly in the left wall, which has the codes `wall`, if there are several.

    The surfaces are smooth and bridge the gaps between slices, so a node outside the wall's voxels takes the nearest's.
    """
    segments = [segment for segment in image.segments if segment.codes & wall]
    if len(segments) > 1:
        sizes = np.bincount(image.codes.ravel("K"))
        segments = [one for one in segments if 2 * sizes[list(one.codes & wall)].sum() > sizes[list(one.codes)].sum()]
    if len(segments) < 2:
        return ()
    mask, points, left = image.mask(wall), ventricle.points.copy(), ventricle.region == LEFT_WALL
    skin = image.grid.world(np.argwhere(mask & ~ndimage.binary_erosion(mask)))
    outside = ~np.isin(_codes_at(image, points), list(wall))
    points[outside] = skin[KDTree(skin).query(points[outside])[1]]
    # A mesh may give its ordinary muscle the tag 0, which stands for no region.
    return tuple(replace(roi, nodes=roi.nodes & left) for roi in rois_at(image, points, segments) if roi.number > 0)


def _codes_at(image: LabelImage, points: np.ndarray) -> np.ndarray:
    voxels = np.rint(image.grid.indices(points)).astype(int)
    inside = np.all((voxels >= 0) & (voxels < image.codes.shape), axis=1)
    codes = np.zeros(len(points), np.uint8)
    codes[inside] = image.codes[*voxels[inside].T]
    return codes


def merged(first: Sequence[Roi], second: Sequence[Roi]) -> tuple[Roi, ...]:
    """Join two lists of regions, without repeats. In the second, 100 is added to a number that is taken."""
    rois = list(first)
    for roi in second:
        if any(own.number == roi.number and np.array_equal(own.nodes, roi.nodes) for own in first):
            continue
        number = roi.number
        while any(own.number == number for own in rois):
            number += _RENUMBERING
        rois.append(replace(roi, number=number))
    return tuple(rois)


def roi_colours(rois: Sequence[Roi]) -> list[str]:
    """Choose the colour in which every figure and view shows each region."""
    return [_COLOURS[place % len(_COLOURS)] for place in range(len(rois))]


def roi_tags(rois: Sequence[Roi]) -> np.ndarray:
    """Give each node (nodes,) the number of the smallest of one or more regions that holds it, or 0."""
    tags = np.zeros(len(rois[0].nodes), np.int32)
    for roi in sorted(rois, key=lambda roi: -roi.nodes.sum()):
        tags[roi.nodes] = roi.number
    return tags
