"""A first position of each slice and image in the anatomy, to within a millimetre or two."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, special

from ...forward.geometry import ScanGeometry
from ...motion.slices import AlignedSlice
from ...scan.scan import Scan
from ..constants import SEARCH
from ..poses import SHIFT, Poses
from .templates import Scores, Templates


def search_offsets(
    geometry: ScanGeometry, templates: Sequence[Templates], slices: Sequence[AlignedSlice]
) -> np.ndarray:
    """Find each slice group's offset (groups, 3) in RAS mm: one for the whole scan, and a small one of its own."""
    scale, scan = geometry.wall.scale, geometry.scan
    slack = SEARCH.slice_offset_sd_mm * scale
    scores = [templates[geometry.layout.stacks[each.images[0]]].slice_scores(scan, each) for each in slices]
    _, handedness, common = _common_offset(geometry, scores[:: len(scores) // 16 + 1])
    offsets = []
    for each, (normal, mirrored) in zip(slices, scores, strict=True):
        own, shift = mirrored if handedness else normal, common
        if geometry.is_long_axis[each.images[0]]:
            # Its shape is the same on either side of the axis, but the direction of its mid-wall fibers is not.
            shift = own.best_level(shift, slack, 2 * slack)
        offsets.append(own.best_near(shift, slack))
    return np.array(offsets)


def search_scans(geometry: ScanGeometry, slices: Sequence[AlignedSlice], scans: Sequence[Scan]) -> np.ndarray:
    """Score the best offset of `scans` that differ from the geometry's only in their gradient directions."""
    stacks = geometry.layout.stacks
    templates = Templates(geometry.footprints[stacks[0]], geometry.wall.scale)
    parallel = [each for each in slices if stacks[each.images[0]] == stacks[0]]
    some = [parallel[k] for k in np.unique(np.array([1, 2]) * len(parallel) // 3)]
    return np.array(
        [_common_offset(geometry, [templates.slice_scores(scan, each) for each in some])[0] for scan in scans]
    )


def _common_offset(geometry: ScanGeometry, scores: Sequence[tuple[Scores, Scores]]) -> tuple[float, int, np.ndarray]:
    """Find the offset that suits all slices. Returns its log-posterior, 1 for a mirrored helix or 0, and it (3,)."""
    scale = geometry.wall.scale
    line = np.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, 31) * scale
    candidates = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3) @ geometry.footprints[0].axes
    total = np.tile(-3 * np.log1p(np.sum(candidates**2, axis=1) / (SEARCH.offset_scale_mm * scale) ** 2), (2, 1))
    for pair in scores:
        slack = [each.with_slack(SEARCH.slice_offset_sd_mm * scale) for each in pair]
        total += [ndimage.map_coordinates(values, pair[0].indices(candidates), order=1) for values in slack]
    handedness, best = np.unravel_index(np.argmax(total), total.shape)
    return float(total.max()), int(handedness), candidates[best]


def search_levels(poses: Poses, templates: Sequence[Templates], slices: Sequence[AlignedSlice]) -> np.ndarray:
    """Find how far each image has moved through its slice. Returns `poses.motion` with that added.

    One image shows its level badly. But breathing has one main direction, so the level is a multiple of the shift
    within the slice, and all images of a stack choose that one factor together. Each slice's own level is
    integrated out, or a slice that resembles another level would have the breathing take most of its images there.
    """
    geometry, motion = poses.geometry, poses.motion.copy()
    axis, path = geometry.wall.ventricle.landmarks.axis, None
    for stack, template in sorted(enumerate(templates), key=lambda each: -abs(each[1].footprint.axes[2] @ axis)):
        groups = [group for group, each in enumerate(slices) if geometry.layout.stacks[each.images[0]] == stack]
        images = np.concatenate([slices[group].images for group in groups])
        used = np.concatenate([slices[group].images[slices[group].used] for group in groups])
        direction = np.linalg.eigh(motion[used, SHIFT].T @ motion[used, SHIFT])[1][:, -1]
        factors = np.tan(np.linspace(-1, 1, 61) * np.arctan(SEARCH.steepest_breathing))
        offsets = np.linspace(-3, 3, 25) * SEARCH.level_sd_mm * geometry.wall.scale
        total = -np.log1p(factors**2)
        if path is not None:
            # A long-axis slice looks the same on either side of the axis, but the short-axis ones know the path.
            along, across = path @ direction, path @ template.footprint.axes[2]
            total -= ((across - factors * along) / 0.1) ** 2 / (1 + factors**2) / 2
        for group in groups[:: len(groups) // 8 + 1]:
            each, offset = slices[group], poses.offsets[group]
            members = np.flatnonzero(each.is_main & each.used)[:32]
            if not len(members):
                continue
            match = template.level_scores(
                each, each.pixels[members], geometry.scan.b[each.images[members]].mean(), offset
            )
            levels = poses.levels(each.images[members], each.affine[:3, 3])
            own = np.tile(-(np.linspace(-3, 3, len(offsets)) ** 2) / 2, (len(factors), 1))
            for row, level, along in zip(match, levels, motion[each.images[members], SHIFT] @ direction, strict=True):
                heights = offset @ template.footprint.axes[2] - level + factors[:, None] * along + offsets
                own += np.interp(heights, template.heights(each)[::-1], row[::-1])
            total += special.logsumexp(own, axis=1)
        through = factors @ special.softmax(total) * template.footprint.axes[2]
        motion[images, SHIFT] += np.outer(motion[images, SHIFT] @ direction, through)
        path = (direction + through) / np.linalg.norm(direction + through) if path is None else path
    return motion


def search_lost_images(poses: Poses, templates: Sequence[Templates], slices: Sequence[AlignedSlice]) -> np.ndarray:
    """Seek the images that did not match their slice's others along the path of breathing. Returns `poses.motion`.

    After a deep breath an image shows another level of the heart, which only the anatomy knows.
    """
    geometry, motion, scale = poses.geometry, poses.motion.copy(), poses.geometry.wall.scale
    shifts = motion[np.concatenate([each.images[each.used] for each in slices]), SHIFT]
    variances, directions = np.linalg.eigh(shifts.T @ shifts / len(shifts))
    amplitudes = np.linspace(-3.5, 3.5, 71)
    path = np.outer(amplitudes * np.sqrt(variances[-1]), directions[:, -1])
    for group, each in enumerate(slices):
        template, own = templates[geometry.layout.stacks[each.images[0]]], motion[each.images, SHIFT]
        off_path = np.linalg.norm(own @ directions[:, :-1], axis=1) > 4 * np.sqrt(variances[-2]) + scale
        for member in np.flatnonzero(off_path | ~each.used) if variances[-1] > (2 * scale) ** 2 else ():
            index, normal = each.images[member], template.footprint.axes[2]
            scores = template.edge_scores(each, each.pixels[member], geometry.scan.b[index])
            # The image has been moved by its shift already, and may lie on another plane than the slice's first.
            origin = each.shifts[member] + normal * ((geometry.scan.images[index].affine - each.affine)[:3, 3] @ normal)
            tried = scores.indices(np.vstack([own[member], path]) + poses.offsets[group] - origin)
            stay, *values = ndimage.map_coordinates(scores.values, tried, order=1)
            posterior = np.array(values) - amplitudes**2 / 2
            if posterior.max() > stay + 1:
                motion[index, SHIFT] = path[posterior.argmax()]
    return motion
