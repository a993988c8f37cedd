"""Where each image lies on the anatomy, and the part of the images that shows the heart."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..anatomy.ventricle import Ventricle
from ..scan.planes import resample_image
from ..scan.scan import Scan

# Why an image is not used.
DROPPED_BY_USER = "dropped by the user"
MISSES_HEART = "misses the heart"
NO_MATCH = "does not match the others"
DROPOUT = "signal dropout"
NO_OUTLINE = "no wall was found in its slice"
TOO_BRIGHT = "too bright"

_MARGIN = 0.3  # of the wall's size on each side, which shows the right ventricle


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where each image lies. With T = `inplane_transforms[n]`, a point p of image n maps to

        centre + rotation.T @ T @ (p - shifts[n] - centre) + warp

    shifts: (images, 3) the heart's displacement in RAS mm.
    rejected: for each image, why it is not used; empty where it is.
    rotation, centre: (3, 3) and (3,), how the heart in the scan is turned against the anatomy.
    warps: for an image's index, (rows, columns, 3) mm to add to its pixels' positions in the anatomy, where the
        heart in the scan has another shape than the anatomy.
    inplane_transforms: (images, 3, 3) undo the small turn and squeeze within the slice by which heartbeats differ;
        None if they do not.
    """

    shifts: np.ndarray
    rejected: tuple[str, ...]
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    warps: dict[int, np.ndarray] = field(default_factory=dict)
    inplane_transforms: np.ndarray | None = None

    @property
    def used(self) -> np.ndarray:
        """(images,) bool."""
        return np.array([not reason for reason in self.rejected])

    @property
    def left_out(self) -> set[int]:
        """The indices of the images that are not used."""
        return {index for index, reason in enumerate(self.rejected) if reason}

    def affine(self, scan: Scan, index: int) -> np.ndarray:
        """Return the affine (4, 4) from an image's (column, row, 0, 1) to the anatomy's RAS mm, without its warp."""
        back = np.eye(4)
        back[:3, :3] = self._linear(index)
        back[:3, 3] = self.centre - back[:3, :3] @ (self.centre + self.shifts[index])
        return back @ scan.images[index].affine

    def positions(self, scan: Scan, index: int) -> np.ndarray:
        """Map an image's pixel centres to the anatomy's RAS mm. Returns (rows, columns, 3)."""
        rigid = (scan.images[index].positions() - self.shifts[index] - self.centre) @ self._linear(index).T
        return rigid + self.centre + self.warps.get(index, 0.0)

    def directions(self, scan: Scan) -> np.ndarray:
        """Turn the gradient directions (images, 3) into the anatomy's frame."""
        return scan.directions @ self.rotation

    def mean_image(self, scan: Scan, images: np.ndarray, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Average `images` (indices), without their warps, on a grid in the anatomy. Returns (rows, columns)."""
        moved = [resample_image(scan.images[k].pixels, self.affine(scan, k), affine, shape) for k in images.tolist()]
        return np.mean(moved, axis=0)

    def _linear(self, index: int) -> np.ndarray:
        return self.rotation.T if self.inplane_transforms is None else self.rotation.T @ self.inplane_transforms[index]


def crop_to_heart(scan: Scan, alignment: Alignment, ventricle: Ventricle) -> tuple[Scan, Alignment]:
    """Crop the images to the heart. The pixels keep their places, and a slice's images keep one shape."""
    wall = ventricle.points[:: max(len(ventricle.points) // 2000, 1)]
    margin = _MARGIN * np.ptp(wall, axis=0).max()
    images, warps, used = list(scan.images), {}, alignment.used
    for number in np.unique(scan.slices):
        indices = np.flatnonzero(scan.slices == number)
        first = images[indices[0]]
        trusted = indices[used[indices]] if used[indices].any() else indices
        back = np.linalg.inv([alignment.affine(scan, index) for index in trusted.tolist()])[:, :2]
        pixels, shifts = wall @ back[0, :, :3].T, back[:, :, 3]
        size = np.array(first.pixels.shape[::-1])
        low = np.nan_to_num(pixels.min(axis=0) + shifts.min(axis=0) - margin / first.spacing)
        high = np.nan_to_num(pixels.max(axis=0) + shifts.max(axis=0) + margin / first.spacing, nan=size.max())
        low = np.clip(low, 0, np.maximum(size - 2, 0)).astype(int)
        high = np.maximum(np.minimum(high + 2, size), low + 2).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        affine = first.affine.copy()
        affine[:3, 3] += affine[:3, :2] @ low
        for index in indices.tolist():
            images[index] = replace(images[index], pixels=images[index].pixels[window], affine=affine)
            if index in alignment.warps:
                warps[index] = alignment.warps[index][window]
    return replace(scan, images=tuple(images)), replace(alignment, warps=warps)
