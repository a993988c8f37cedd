"""A segmentation that was drawn on thick or separate short-axis slices, and the levels that the user gives them.

The thresholds were chosen by judgement, and are checked on the phantoms and on the reference segmentations and hearts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..meshes.grid import Grid, unit
from .ends import PROFILE
from .label_image import LabelImage

SLICE_LEVELS = {"apical": 1 / 6, "mid": 1 / 2, "basal": 5 / 6}
"""The middle of each third of the cavity, from 0 at its tip to 1 at the base."""

CONTRADICTION = (
    "The slice levels do not run from the apex to the base, as the wall's shape and the patient's orientation "
    "show them. Name the slices in their order, or leave `slice_levels=` out."
)


@dataclass(frozen=True)
class StackThresholds:
    """When a label image counts as a stack of slices, and not as a volume."""

    step_in_pixels: float = 1.9  # slices lie at least this many pixels apart
    max_slices: int = 22  # and at most this many span the heart's width; more without gaps resolve it as a volume
    few_slices: int = 4  # up to this many planes are always slices
    ring_share: float = 0.5  # of more slices, this share must show a ring
    min_area: float = 0.01  # of the largest slice's area; a plane with less counts as empty


STACK = StackThresholds()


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
        min_step = max(STACK.step_in_pixels * spacings[:2].max(), width / STACK.max_slices)
        starts, lengths = _drawn_slices(codes, areas, thick=spacings[2] >= min_step)
        middles = starts + (lengths - 1) / 2
        step = float(np.median(np.diff(middles))) if len(starts) > 1 else float(lengths[0])
        gaps = bool(np.any(np.diff(starts) > lengths[:-1]))
        few = len(starts) <= STACK.few_slices
        if not few and (step * spacings[2] < min_step or (len(starts) > STACK.max_slices and not gaps)):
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
    drawn = areas[starts] > STACK.min_area * areas.max()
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


@dataclass(frozen=True, eq=False)
class NamedSlices:
    """The drawn slices, with the levels that the user has named.

    points: (slices, 3) in RAS mm, on a line square to the slices. thirds: (slices,) their values in `SLICE_LEVELS`.
    """

    points: np.ndarray
    thirds: np.ndarray

    @property
    def to_base(self) -> np.ndarray | None:
        """The unit direction from the apical slices to the basal ones; None if all have the same name."""
        if np.ptp(self.thirds) == 0:
            return None
        return unit((self.thirds - self.thirds.mean()) @ self.points)

    def sorted_by(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slices' `heights` and their thirds, from the apex to the base."""
        order = np.argsort(heights)
        if np.any(np.diff(self.thirds[order]) < 0):
            raise InputError(CONTRADICTION)
        return heights[order], self.thirds[order]


def named_slices(names: Sequence[str], centres: np.ndarray | None, stack: Stack | None) -> NamedSlices | None:
    """Give the drawn slices their names. Returns None if the wall was not drawn on the named slices.

    centres: (names, 3) a point in RAS mm on each named slice. Without them, the names are those of the drawn slices.
    """
    if unknown := [name for name in names if name not in SLICE_LEVELS]:
        raise InputError(f"A slice's level must be apical, mid or basal, not '{unknown[0]}'. Correct `slice_levels=`.")
    if stack is None:
        return None
    count = len(stack.planes if centres is None else centres)
    if len(names) != count:
        raise InputError(f"`slice_levels=` has {len(names)} names for {count} slices. Give one name for each slice.")
    grid, thirds = stack.image.grid, np.array([SLICE_LEVELS[name] for name in names])
    normal = unit(np.cross(*grid.affine[:3, :2].T))
    heights = grid.world(np.outer(stack.planes, [0, 0, 1])) @ normal
    if centres is not None:
        apart = np.abs(heights[:, None] - np.asarray(centres, float) @ normal)
        if np.any(apart.min(axis=1) > grid.spacings[2] / 4):
            return None
        thirds = thirds[apart.argmin(axis=1)]
    return NamedSlices(np.outer(heights, normal), thirds)


def cavity_level(level: np.ndarray) -> np.ndarray:
    """Convert levels that start at the epicardial apex to those of the AHA thirds, which start at the cavity's tip."""
    return (level - PROFILE.apical_cap) / (1 - PROFILE.apical_cap)


def ventricle_level(level: np.ndarray) -> np.ndarray:
    """Invert `cavity_level`."""
    return PROFILE.apical_cap + level * (1 - PROFILE.apical_cap)
