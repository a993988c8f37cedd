"""A scan registered to an anatomy, which is what every estimator starts from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..anatomy.ventricle import Ventricle
from ..cores import side_by_side
from ..errors import InputError, MismatchError
from ..motion.alignment import DROPPED_BY_USER, MISSES_HEART, NO_OUTLINE, Alignment
from ..motion.coarsening import Coarsening
from ..motion.layout import Layout
from ..motion.slices import AlignedSlice, align_slices
from ..progress import Progress, silent
from ..scan.scan import Image, Scan
from ..signal.geometry import Samples, ScanGeometry
from ..signal.model import SignalModel
from ..signal.wall import WallLookup, heart_scale
from .edges import EDGES
from .images import IMAGES, refine_images, refit_brightness, sample_wall, start_images
from .poses import SHIFT, UNMOVED, LandmarkTransform, Poses
from .search import SEARCH, Templates, search_levels, search_offsets
from .slices import SliceFit, fit_slice_poses


def is_drawn_on(ventricle: Ventricle, scan: Scan) -> bool:
    """Whether the anatomy's label image lies on the scan's own pixels, or on a subdivision of them."""
    return ventricle.grid is not None and is_on_pixels(ventricle.grid[1], scan)


def is_on_pixels(affine: np.ndarray, scan: Scan) -> bool:
    """Whether the grid of this affine (4, 4) is that of the scan's pixels, or a subdivision of it."""
    for image in scan.images[:: len(scan.images) // 8 + 1]:
        # The corner of the image's first pixel, and the pixels' two sides, in the label image's voxels.
        in_voxels = np.linalg.solve(affine, image.affine)[:3]
        sides = in_voxels[:, :2]
        in_plane = np.abs(sides).max(axis=1) > 0.5
        corner = (in_voxels[:, 3] - sides.sum(axis=1) / 2 + 0.5)[in_plane]
        whole = np.r_[sides.ravel(), corner]
        if in_plane.sum() == 2 and np.abs(whole - np.rint(whole)).max() < 0.01:
            return True
    return False


def _align_and_fit(
    scan: Scan, wall: WallLookup, dropped: Collection[int], drawn_on_scan: bool
) -> tuple[Sequence[AlignedSlice], SliceFit]:
    """Align each slice group's images, and find the group's pose."""
    _check_overlap(scan, wall)
    firsts = np.unique(Layout.of(scan).slice_groups, return_index=True)[1]
    offsets = np.zeros((len(firsts), 3))

    def aligned(around: np.ndarray) -> Sequence[AlignedSlice]:
        return align_slices(scan, _focus([scan.images[index] for index in firsts], wall, around), dropped)

    def tabulated() -> tuple[ScanGeometry, list[Templates]]:
        geometry = ScanGeometry.of(scan, wall)
        return geometry, [Templates(footprint, wall.scale) for footprint in geometry.footprints]

    slices, tables = side_by_side(partial(aligned, offsets), tabulated)
    geometry, templates = tables
    if not drawn_on_scan:
        offsets = search_offsets(geometry, templates, slices)
        if np.linalg.norm(offsets, axis=1).max() > SEARCH.focus_mm / 2 * wall.scale:
            slices = aligned(offsets)
            offsets = search_offsets(geometry, templates, slices)
    motion = np.zeros((len(geometry.scan.images), 5))
    for each in slices:
        motion[each.images, SHIFT] = each.shifts
    poses = Poses(geometry, motion, offsets)
    if geometry.shows_level:
        poses = replace(poses, motion=search_levels(poses, templates, slices))
    return slices, fit_slice_poses(poses, slices, drawn_on_scan)


def _focus(firsts: Sequence[Image], wall: WallLookup, offsets: np.ndarray) -> dict[int, np.ndarray]:
    """Mark the ventricle and its margin in the first image of each slice group, by slice number."""
    masks = {}
    for image, offset in zip(firsts, offsets, strict=True):
        place = (wall.points + offset - image.affine[:3, 3]) @ np.linalg.inv(image.affine[:3, :3]).T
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


def _check_overlap(scan: Scan, wall: WallLookup) -> None:
    images = scan.images
    distance = min(
        np.linalg.norm(image.positions() - wall.centre, axis=-1).min() for image in images[:: len(images) // 50 + 1]
    )
    if distance > np.linalg.norm(wall.points - wall.centre, axis=1).max() + SEARCH.reach_mm * wall.scale:
        raise MismatchError(
            f"The scan and the anatomy do not overlap: the nearest pixel is {distance:.0f} mm from the heart's centre. "
            "Use an anatomy from the same examination, or give the base, the apex and the RV insertion in the scan to "
            "bring in one from another frame."
        )


_STAGE = "Following the heart in each image"


@dataclass(frozen=True, eq=False)
class RegisteredSlices:
    """A scan whose slices are registered, but not yet each of its images. The fields are as in `RegisteredScan`."""

    source: Scan
    dropped: Collection[int]
    coarse: Coarsening
    transform: LandmarkTransform
    aligned: Sequence[AlignedSlice]
    slices: SliceFit


@dataclass(frozen=True, eq=False)
class RegisteredScan:
    """source: the scan as given, to which `alignment` refers.

    coarse: the scan in the voxels that are fitted. transform: brings it into the anatomy's frame.
    slices: the poses of the coarse images, and how well their edges matched the anatomy.
    model: their pixels near the left wall, with the brightness, the noise and a first helix.
    rejected: for each image of `source`, why it is not used; empty where it is.
    """

    source: Scan
    coarse: Coarsening
    transform: LandmarkTransform
    slices: SliceFit
    model: SignalModel
    rejected: tuple[str, ...]

    @property
    def poses(self) -> Poses:
        return self.slices.poses

    @property
    def wall(self) -> WallLookup:
        return self.poses.geometry.wall

    def without_slices(self, numbers: Collection[int]) -> "RegisteredScan":
        """Leave out the slices in which no wall was found."""
        lost = np.isin(self.source.slices, list(numbers))
        rejected = tuple(NO_OUTLINE if out else reason for out, reason in zip(lost, self.rejected, strict=True))
        model = replace(self.model, trusted=self.model.trusted & ~lost[self.coarse.first_members()])
        return replace(self, model=model, rejected=rejected)

    def with_kept(self, kept: Collection[int]) -> "RegisteredScan":
        """Use these images of `source` whatever they look like, unless they show no wall."""
        kept = [index for index in kept if self.rejected[index] not in (MISSES_HEART, NO_OUTLINE)]
        rejected = tuple("" if index in kept else reason for index, reason in enumerate(self.rejected))
        trusted = self.model.trusted.copy()
        trusted[self.coarse.owner[kept]] = True
        return replace(self, model=replace(self.model, trusted=trusted), rejected=rejected)

    def alignment(self, *, with_warps: bool = True) -> Alignment:
        """Say where each image of `source` lies."""
        alignment = self.transform.undone(self.poses.rigid(self.coarse.owner, self.rejected))
        # A deformation far below a pixel is not worth storing.
        if not with_warps or self.slices.mismatch < EDGES.min_warp_mm * self.wall.scale:
            return alignment
        return replace(alignment, warps=self._image_warps())

    def directions(self, others: np.ndarray) -> np.ndarray:
        """Turn other gradient directions (images of `source`, 3) into those of the model's images in the anatomy."""
        return self.poses.directions(others[self.coarse.first_members()] @ self.transform.rotation.T)

    def samples_of(self, wall: WallLookup) -> Samples:
        """Select the pixels on and around another wall of the same heart."""
        geometry = ScanGeometry.of(self.poses.geometry.scan, wall)
        return sample_wall(geometry, self.poses, self.model.trusted)

    def _image_warps(self) -> dict[int, np.ndarray]:
        """Sample the slices' warps on each image's pixels.

        A warp is smooth, so a slice's images whose shifts round to the same millimetre share one.
        """
        shared: dict[tuple[float, ...], np.ndarray] = {}
        warps = {}
        for index, (image, own) in enumerate(zip(self.source.images, self.coarse.owner, strict=True)):
            warp = self.poses.warps.get(int(self.poses.geometry.layout.slice_groups[own]))
            if warp is None:
                continue
            shift = np.rint(self.poses.motion[own, SHIFT] / self.wall.scale) * self.wall.scale
            if (key := (image.slice, *shift)) not in shared:
                positions = image.positions() @ self.transform.rotation.T + self.transform.offset
                shared[key] = warp.at(positions - shift)
            warps[index] = shared[key]
        return warps


def register_slices(
    scan: Scan,
    ventricle: Ventricle,
    dropped: Collection[int] = (),
    transform: LandmarkTransform = UNMOVED,
    drawn_on_scan: bool = False,
) -> RegisteredSlices:
    """Align each slice's images to each other, and register the slices to the anatomy.

    dropped: the indices of images to leave out.
    transform: the start for an anatomy from another frame. drawn_on_scan: the wall was outlined on these images.
    """
    if len(dropped) == len(scan.images):
        raise InputError("No image is left to fit, since all are dropped. Keep some in the table of `images=`.")
    voxel = IMAGES.finest_voxel_mm * heart_scale(ventricle)
    wall, coarse = side_by_side(lambda: WallLookup(ventricle), lambda: Coarsening.of(scan, voxel, dropped))
    # A coarse image is dropped only if all that went into it is.
    empty = np.setdiff1d(coarse.owner, np.delete(coarse.owner, list(dropped))).tolist()
    aligned, slices = _align_and_fit(transform.moved(coarse.scan), wall, empty, drawn_on_scan)
    return RegisteredSlices(scan, dropped, coarse, transform, aligned, slices)


def register_images(start: RegisteredSlices, progress: Progress = silent) -> RegisteredScan:
    """Refine each image's pose against the signal model, and reject the images that do not fit it."""
    progress(_STAGE, 0)
    images = start_images(start.slices.poses, start.aligned)
    for step in range(IMAGES.max_steps):
        images = refit_brightness(images)
        images = refine_images(images, start.coarse.is_volume)
        if step > 0 and images.converged:
            break
        progress(_STAGE, 1 - 0.6 ** (step + 1))
    owners = enumerate(start.coarse.owner)
    rejected = tuple(DROPPED_BY_USER if index in start.dropped else images.rejected[own] for index, own in owners)
    slices = replace(start.slices, poses=images.poses)
    return RegisteredScan(start.source, start.coarse, start.transform, slices, images.model, rejected)
