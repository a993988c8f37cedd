"""Recognising a segmentation that was drawn on thick or separate short-axis slices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...meshes.grid import Grid
from ..labels.label_image import LabelImage
from ..labels.thresholds import STACK


@dataclass(frozen=True, eq=False)
class Stack:
    """The drawn slices alone, across the last axis of `image`, whose grid has them evenly spaced.

    planes: (slices,) where each really lies, as an index along that axis.
    thickness: in mm, where a slice fills several planes of the image; else None.
    gaps: whether it shows undrawn space between slices.
    """

    image: LabelImage
    planes: np.ndarray
    thickness: float | None
    gaps: bool


def find_stack(image: LabelImage) -> Stack | None:
    """Return an image's slices if they are too far apart for a volume and show the wall as rings; else None."""
    for axis in np.argsort(-image.grid.spacings, kind="stable"):
        order = [*(other for other in range(3) if other != axis), int(axis)]
        codes, affine = image.codes.transpose(order), image.grid.affine[:, [*order, 3]]
        spacings = image.grid.spacings[order]
        areas = (codes > 0).sum(axis=(0, 1), dtype=np.int32)
        width = np.sqrt(areas.max() * spacings[0] * spacings[1])
        least_step = max(STACK.step_in_pixels * spacings[:2].max(), width / STACK.most_slices)
        starts, lengths = _drawn_slices(codes, areas, thick=spacings[2] >= least_step)
        middles = starts + (lengths - 1) / 2
        step = float(np.median(np.diff(middles))) if len(starts) > 1 else float(lengths[0])
        gaps = bool(np.any(np.diff(starts) > lengths[:-1]))
        few = len(starts) <= STACK.few_slices
        if not few and (step * spacings[2] < least_step or (len(starts) > STACK.most_slices and not gaps)):
            continue
        slices = np.ascontiguousarray(codes[:, :, starts])
        if not few and np.mean([_has_ring(plane) for plane in np.moveaxis(slices, 2, 0)]) < STACK.ring_share:
            continue
        grid = Grid(codes.shape, affine).part(np.array([0, 0, middles[0]]), slices.shape, np.array([1, 1, step]))
        return Stack(
            replace(image, codes=slices, grid=grid),
            (middles - middles[0]) / step,
            float(np.median(lengths) * spacings[2]) if np.median(lengths) > 1 else None,
            gaps,
        )
    return None


def _drawn_slices(codes: np.ndarray, areas: np.ndarray, *, thick: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each drawn slice's first plane and its number of planes. `thick`: a plane could be a whole slice.

    A slice that was resampled to a finer grid repeats itself. So does an outline that was copied to the next slice,
    which makes its run of equal planes a multiple of the usual one.
    """
    starts = np.flatnonzero(np.r_[True, np.any(codes[:, :, 1:] != codes[:, :, :-1], axis=(0, 1))])
    drawn = areas[starts] > STACK.least_area * areas.max()
    starts, lengths = starts[drawn], np.diff(starts, append=len(areas))[drawn]
    usual = 1 if thick and (lengths.min() == 1 or len(starts) < 3) else np.quantile(lengths, 0.5, method="lower")
    copies = np.maximum(np.floor(lengths / usual + 0.25), 1).astype(int)
    edges = [start + length * np.arange(n + 1) // n for start, length, n in zip(starts, lengths, copies, strict=True)]
    return np.concatenate([part[:-1] for part in edges]), np.concatenate([np.diff(part) for part in edges])


def _has_ring(codes: np.ndarray) -> bool:
    """Tell whether any label of a slice, or all but one of them, surrounds a hole."""
    masks = [codes > 0, *(codes == code for code in np.unique(codes) if code)]
    # Blood that touches only wall is enclosed, even if the wall has several labels.
    masks += [(codes > 0) & ~mask for mask in masks[1:]]
    return any(np.sum(ndimage.binary_fill_holes(mask) & ~mask) > 0.01 * mask.sum() for mask in masks)
