"""A scan placed in an anatomy, which is what every estimator starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..forward.geometry import Samples, ScanGeometry
from ..forward.signal_model import SignalModel
from ..forward.wall_lookup import WallLookup
from ..motion.alignment import DROPPED_BY_USER, Alignment
from ..motion.coarsening import Coarsening
from ..progress import Progress, silent
from ..scan.scan import Scan
from .constants import IMAGES
from .image_poses import refine_images, sample_wall, start_images, with_fitted_blur
from .landmarks import UNMOVED, LandmarkTransform
from .poses import SHIFT, Poses
from .slice_poses import SliceFit
from .slices import place_slices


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


def place_scan(
    scan: Scan,
    ventricle: Ventricle,
    progress: Progress = silent,
    choices: Mapping[int, bool] | None = None,
    transform: LandmarkTransform = UNMOVED,
    drawn_on_scan: bool = False,
) -> PlacedScan:
    """Align each slice's images, place the slices in the anatomy, and refine each image's pose.

    choices: keeps (True) or drops (False) images by index, whatever they look like.
    transform: the start for an anatomy from another frame. drawn_on_scan: the wall was outlined on these images.
    """
    progress("Aligning each slice's images", 0)
    wall, choices = WallLookup(ventricle), choices or {}
    dropped = [index for index, keep in choices.items() if not keep]
    coarse = Coarsening.of(scan, IMAGES.finest_voxel_mm * wall.scale, dropped)
    coarse_choices = dict.fromkeys(np.setdiff1d(coarse.owner, np.delete(coarse.owner, dropped)).tolist(), False)
    coarse_choices |= {int(coarse.owner[index]): True for index, keep in choices.items() if keep}

    geometry = ScanGeometry.of(transform.moved(coarse.scan), wall)
    aligned, slices = place_slices(geometry, [k for k, keep in coarse_choices.items() if not keep], drawn_on_scan)
    progress("Following the heart in each image", 0.4)
    images = refine_images(start_images(slices.poses, aligned, coarse_choices), coarse_choices)
    images = with_fitted_blur(images)
    for step in range(IMAGES.most_steps):
        progress("Following the heart in each image", 1 - 0.5 * 0.6**step)
        images = refine_images(images, coarse_choices)
        if images.last_step < IMAGES.converged_mm * wall.scale:
            break
    slices, model = replace(slices, poses=images.poses), images.model
    reasons = [images.rejected[own] for own in coarse.owner]
    rejected = tuple(DROPPED_BY_USER if index in dropped else reason for index, reason in enumerate(reasons))
    return PlacedScan(scan, coarse, transform, slices, model, rejected)
