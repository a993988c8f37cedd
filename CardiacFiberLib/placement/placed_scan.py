"""A scan placed in an anatomy, which is what every estimator starts from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from ..forward.geometry import Samples, ScanGeometry
from ..forward.signal_model import SignalModel
from ..forward.wall_lookup import WallLookup
from ..motion.alignment import DROPPED_BY_USER, MISSES_HEART, NO_OUTLINE, Alignment
from ..motion.coarsening import Coarsening
from ..motion.slices import AlignedSlice
from ..progress import Progress, silent
from ..scan.scan import Scan
from .constants import EDGES, IMAGES
from .image_poses import refine_images, sample_wall, start_images
from .landmarks import UNMOVED, LandmarkTransform
from .poses import SHIFT, Poses
from .slices.locating import place_slices
from .slices.pose_fit import SliceFit

_STAGE = "Following the heart in each image"


@dataclass(frozen=True, eq=False)
class LocatedScan:
    """A scan whose slices are placed, but not yet each of its images. The fields are as in `PlacedScan`."""

    source: Scan
    dropped: Collection[int]
    coarse: Coarsening
    transform: LandmarkTransform
    aligned: Sequence[AlignedSlice]
    slices: SliceFit


@dataclass(frozen=True, eq=False)
class PlacedScan:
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

    def without_slices(self, numbers: Collection[int]) -> "PlacedScan":
        """Leave out the slices in which no wall was found."""
        lost = np.isin(self.source.slices, list(numbers))
        rejected = tuple(NO_OUTLINE if out else reason for out, reason in zip(lost, self.rejected, strict=True))
        model = replace(self.model, trusted=self.model.trusted & ~lost[self.coarse.first_members()])
        return replace(self, model=model, rejected=rejected)

    def with_kept(self, kept: Collection[int]) -> "PlacedScan":
        """Use these images of `source` whatever they look like, unless they show no wall."""
        kept = [index for index in kept if self.rejected[index] not in (MISSES_HEART, NO_OUTLINE)]
        rejected = tuple("" if index in kept else reason for index, reason in enumerate(self.rejected))
        trusted = self.model.trusted.copy()
        trusted[self.coarse.owner[kept]] = True
        return replace(self, model=replace(self.model, trusted=trusted), rejected=rejected)

    def alignment(self, *, with_warps: bool = True) -> Alignment:
        """Say where each image of `source` lies."""
        rigid, owner = self.poses.rigid(self.rejected), self.coarse.owner
        beats = np.asarray(rigid.beats)[owner]
        alignment = self.transform.undone(replace(rigid, shifts=rigid.shifts[owner], beats=beats))
        # A deformation far below a pixel is not worth storing.
        if not with_warps or self.slices.mismatch < EDGES.least_warp_mm * self.wall.scale:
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
                positions = image.positions().reshape(-1, 3) @ self.transform.rotation.T + self.transform.offset
                shared[key] = warp.at(positions - shift).reshape(*image.pixels.shape, 3)
            warps[index] = shared[key]
        return warps


def locate_slices(
    scan: Scan,
    ventricle: Ventricle,
    dropped: Collection[int] = (),
    transform: LandmarkTransform = UNMOVED,
    drawn_on_scan: bool = False,
) -> LocatedScan:
    """Align each slice's images to each other, and place the slices in the anatomy.

    dropped: the indices of images to leave out.
    transform: the start for an anatomy from another frame. drawn_on_scan: the wall was outlined on these images.
    """
    if len(dropped) == len(scan.images):
        raise InputError("No image is left to fit, since all are dropped. Keep some in the table of --images.")
    wall = WallLookup(ventricle)
    coarse = Coarsening.of(scan, IMAGES.finest_voxel_mm * wall.scale, dropped)
    # A coarse image is dropped only if all that went into it is.
    empty = np.setdiff1d(coarse.owner, np.delete(coarse.owner, list(dropped))).tolist()
    aligned, slices = place_slices(ScanGeometry.of(transform.moved(coarse.scan), wall), empty, drawn_on_scan)
    return LocatedScan(scan, dropped, coarse, transform, aligned, slices)


def refine_placement(located: LocatedScan, progress: Progress = silent) -> PlacedScan:
    """Refine each image's pose against the signal model, and reject the images that do not fit it."""
    progress(_STAGE, 0)
    images = refine_images(start_images(located.slices.poses, located.aligned))
    for step in range(IMAGES.most_steps):
        progress(_STAGE, 1 - 0.6 ** (step + 1))
        images = refine_images(images)
        if images.converged:
            break
    owners = enumerate(located.coarse.owner)
    rejected = tuple(DROPPED_BY_USER if index in located.dropped else images.rejected[own] for index, own in owners)
    slices = replace(located.slices, poses=images.poses)
    return PlacedScan(located.source, located.coarse, located.transform, slices, images.model, rejected)
