"""Placing the slices: their images are aligned around the heart, and their mean images matched to the anatomy."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...anatomy.ventricle import Ventricle
from ...errors import MismatchError
from ...forward.geometry import ScanGeometry
from ...motion.slices import AlignedSlice, align_slices
from ...scan.scan import Scan
from ..constants import SEARCH
from ..poses import SHIFT, Poses
from .pose_fit import SliceFit, fit_slice_poses
from .search import search_levels, search_lost_images, search_offsets
from .templates import Templates


def is_drawn_on(ventricle: Ventricle, scan: Scan) -> bool:
    """Whether the anatomy's label image lies on the scan's own pixels, or on a subdivision of them."""
    if ventricle.grid is None:
        return False
    for image in scan.images[:: len(scan.images) // 8 + 1]:
        # The corner of the image's first pixel, and the pixels' two sides, in the label image's voxels.
        in_voxels = np.linalg.solve(ventricle.grid[1], image.affine)[:3]
        sides = in_voxels[:, :2]
        in_plane = np.abs(sides).max(axis=1) > 0.5
        corner = (in_voxels[:, 3] - sides.sum(axis=1) / 2 + 0.5)[in_plane]
        whole = np.r_[sides.ravel(), corner]
        if in_plane.sum() == 2 and np.abs(whole - np.rint(whole)).max() < 0.01:
            return True
    return False


def place_slices(
    geometry: ScanGeometry, dropped: Collection[int], drawn_on_scan: bool
) -> tuple[Sequence[AlignedSlice], SliceFit]:
    """Align each slice group's images, and find the group's pose."""
    _check_overlap(geometry)
    scale = geometry.wall.scale
    templates = [Templates(footprint, scale) for footprint in geometry.footprints]
    offsets = np.zeros((geometry.layout.slice_groups.max() + 1, 3))
    slices = align_slices(geometry.scan, _focus(geometry, offsets), dropped)
    if not drawn_on_scan:
        offsets = search_offsets(geometry, templates, slices)
        if np.linalg.norm(offsets, axis=1).max() > SEARCH.focus_mm / 2 * scale:
            slices = align_slices(geometry.scan, _focus(geometry, offsets), dropped)
            offsets = search_offsets(geometry, templates, slices)
    motion = np.zeros((len(geometry.scan.images), 5))
    for each in slices:
        motion[each.images, SHIFT] = each.shifts
    poses = Poses(geometry, motion, offsets)
    if geometry.shows_level:
        poses = replace(poses, motion=search_levels(poses, templates, slices))
        poses = replace(poses, motion=search_lost_images(poses, templates, slices))
    return slices, fit_slice_poses(poses, slices, drawn_on_scan)


def _focus(geometry: ScanGeometry, offsets: np.ndarray) -> dict[int, np.ndarray]:
    """Mark the ventricle and its margin in the first image of each slice group, by slice number."""
    wall, masks = geometry.wall, {}
    for group, index in enumerate(np.unique(geometry.layout.slice_groups, return_index=True)[1]):
        image = geometry.scan.images[index]
        place = (wall.points + offsets[group] - image.affine[:3, 3]) @ np.linalg.inv(image.affine[:3, :3]).T
        # A slice beyond the wall takes the outline of the nearest end.
        away = np.abs(place[:, 2])
        pixels = np.rint(place[away <= away.min() + 10 * wall.scale, 1::-1]).astype(int)
        pixels = pixels[np.all((pixels >= 0) & (pixels < image.pixels.shape), axis=1)]
        if len(pixels):
            outside = np.ones(image.pixels.shape, bool)
            outside[*pixels.T] = False
            distance = ndimage.distance_transform_edt(outside, image.spacing[::-1])
            masks[image.slice] = ndimage.binary_fill_holes(distance <= SEARCH.focus_mm * wall.scale)
    return masks


def _check_overlap(geometry: ScanGeometry) -> None:
    wall, images = geometry.wall, geometry.scan.images
    distance = min(
        np.linalg.norm(image.positions() - wall.centre, axis=-1).min() for image in images[:: len(images) // 50 + 1]
    )
    if distance > np.linalg.norm(wall.points - wall.centre, axis=1).max() + SEARCH.reach_mm * wall.scale:
        raise MismatchError(
            f"The scan and the anatomy do not overlap: the nearest pixel is {distance:.0f} mm from the heart's centre. "
            "Use an anatomy from the same examination, or give the base, the apex and the RV insertion in the scan to "
            "bring in one from another frame."
        )
