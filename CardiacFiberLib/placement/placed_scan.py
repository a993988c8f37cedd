"""A scan placed in an anatomy, which is what every estimator starts from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..forward.geometry import Samples, ScanGeometry
from ..forward.signal_model import SignalModel
from ..forward.wall_lookup import WallLookup
from ..motion.alignment import DROPPED_BY_USER, NO_OUTLINE, Alignment
from ..motion.coarsening import Coarsening
from ..motion.slices import AlignedSlice
from ..progress import Progress, silent
from ..scan.scan import Scan
from .constants import IMAGES
from .image_poses import refine_images, sample_wall, start_images, with_fitted_blur
from .landmarks import UNMOVED, LandmarkTransform
from .poses import SHIFT, Poses
from .slices.locating import place_slices
from .slices.pose_fit import SliceFit

_STAGE = "Following the heart in each image"


@dataclass(frozen=True, eq=False)
class LocatedScan:
    """A scan whose slices are placed, but not yet each of its images. The fields are those of `PlacedScan`."""

    source: Scan
    choices: Mapping[int, bool]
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
    surface_sd: mm by which the wall's surfaces may be off, where they were found automatically.
    """

    source: Scan
    coarse: Coarsening
    transform: LandmarkTransform
    slices: SliceFit
    model: SignalModel
    rejected: tuple[str, ...]
    surface_sd: float = 0.0

    @property
    def poses(self) -> Poses:
        return self.slices.poses

    @property
    def wall(self) -> WallLookup:
        return self.poses.geometry.wall

    def without_slices(self, numbers: Collection[int], surface_sd: float) -> "PlacedScan":
        """Leave out the slices in which no wall was found, and note how far the others' outlines may be off."""
        lost = np.isin(self.source.slices, list(numbers))
        rejected = tuple(NO_OUTLINE if out else reason for out, reason in zip(lost, self.rejected, strict=True))
        model = replace(self.model, trusted=self.model.trusted & ~lost[self.coarse.first_members()])
        return replace(self, model=model, rejected=rejected, surface_sd=surface_sd)

    def with_pixels_of(self, scan: Scan) -> "PlacedScan":
        """Take the same images with other gains, such as those that restore a loss of signal."""
        means = np.array([[image.pixels.mean() for image in each.images] for each in (scan, self.source)])
        gains = (means[0] / np.maximum(means[1], 1e-30))[self.coarse.first_members()].astype(np.float32)
        pixels = self.model.samples.pixels
        samples = replace(self.model.samples, pixels=replace(pixels, values=pixels.values * gains[pixels.image]))
        return replace(self, model=self.model.with_samples(samples))

    def alignment(self, *, with_warps: bool = True) -> Alignment:
        """Say where each image of `source` lies."""
        rigid, owner = self.poses.rigid(self.rejected), self.coarse.owner
        beats = np.asarray(rigid.beats)[owner]
        alignment = self.transform.undone(replace(rigid, shifts=rigid.shifts[owner], beats=beats))
        # A deformation far below a pixel is not worth storing.
        if not with_warps or self.slices.mismatch < 0.2 * self.wall.scale:
            return alignment
        return replace(alignment, warps=self._image_warps())

    def directions(self, others: np.ndarray) -> np.ndarray:
        """Turn other gradient directions (images of `source`, 3) into those of the model's images in the anatomy."""
        return self.poses.directions(others[self.coarse.first_members()] @ self.transform.rotation.T)

    def samples_of(self, wall: WallLookup) -> Samples:
        """Select the pixels on and around another wall of the same heart."""
        geometry = ScanGeometry.of(self.poses.geometry.scan, wall)
        return sample_wall(geometry, self.poses, self.model.trusted, self.model.samples.blur)

    def _image_warps(self) -> dict[int, np.ndarray]:
        """A warp is smooth, so a slice's images whose shifts round to the same millimetre share one."""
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
    choices: Mapping[int, bool] | None = None,
    transform: LandmarkTransform = UNMOVED,
    drawn_on_scan: bool = False,
) -> LocatedScan:
    """Align each slice's images to each other, and place the slices in the anatomy.

    choices: keeps (True) or drops (False) images by index, whatever they look like.
    transform: the start for an anatomy from another frame. drawn_on_scan: the wall was outlined on these images.
    """
    wall, choices = WallLookup(ventricle), choices or {}
    coarse = Coarsening.of(scan, IMAGES.finest_voxel_mm * wall.scale, [k for k, keep in choices.items() if not keep])
    dropped = [index for index, keep in _coarse_choices(coarse, choices).items() if not keep]
    aligned, slices = place_slices(ScanGeometry.of(transform.moved(coarse.scan), wall), dropped, drawn_on_scan)
    return LocatedScan(scan, choices, coarse, transform, aligned, slices)


def refine_placement(located: LocatedScan, progress: Progress = silent) -> PlacedScan:
    """Refine each image's pose against the signal model, and reject the images that do not fit it."""
    progress(_STAGE, 0)
    choices, poses = _coarse_choices(located.coarse, located.choices), located.slices.poses
    images = with_fitted_blur(refine_images(start_images(poses, located.aligned, choices), choices))
    for step in range(IMAGES.most_steps):
        progress(_STAGE, 1 - 0.6 ** (step + 1))
        images = refine_images(images, choices)
        if images.converged:
            break
    owners = enumerate(located.coarse.owner)
    rejected = tuple(images.rejected[own] if located.choices.get(k, True) else DROPPED_BY_USER for k, own in owners)
    slices = replace(located.slices, poses=images.poses)
    return PlacedScan(located.source, located.coarse, located.transform, slices, images.model, rejected)


def _coarse_choices(coarse: Coarsening, choices: Mapping[int, bool]) -> dict[int, bool]:
    """A coarse image is dropped if all that went into it is, and kept if any of that is."""
    remaining = np.delete(coarse.owner, [index for index, keep in choices.items() if not keep])
    dropped = dict.fromkeys(np.setdiff1d(coarse.owner, remaining).tolist(), False)
    return dropped | {int(coarse.owner[index]): True for index, keep in choices.items() if keep}
