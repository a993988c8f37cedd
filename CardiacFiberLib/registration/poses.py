"""The heart's pose in every slice and image, and the mapping of pixels into the anatomy that follows from it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..anatomy.ventricle import Landmarks
from ..errors import InputError
from ..meshes.grid import principal_axis
from ..motion.alignment import Alignment
from ..scan.planes import sample_image
from ..scan.scan import Scan
from ..signal.geometry import ScanGeometry
from ..signal.pixels import Pixels
from ..signal.wall import HUMAN_RADIUS


@dataclass(frozen=True, eq=False)
class LandmarkTransform:
    """A scan's point p lies at `rotation @ p + offset` in the anatomy, in RAS mm."""

    rotation: np.ndarray
    offset: np.ndarray

    @classmethod
    def between(cls, in_scan: Landmarks, in_anatomy: Landmarks) -> "LandmarkTransform":
        """Match the long axes' midpoints and directions, and the side on which the RV inserts."""
        rotation = _axes(in_anatomy).T @ _axes(in_scan)
        return cls(rotation, (in_anatomy.base + in_anatomy.apex - rotation @ (in_scan.base + in_scan.apex)) / 2)

    def moved(self, scan: Scan) -> Scan:
        matrix = np.block([[self.rotation, self.offset[:, None]], [np.zeros(3), 1]])
        images = (
            replace(image, affine=matrix @ image.affine, direction=self.rotation @ image.direction)
            for image in scan.images
        )
        return replace(scan, images=tuple(images))

    def undone(self, alignment: Alignment) -> Alignment:
        """Express the moved scan's `alignment` as one of the scan itself."""
        shifts = (alignment.centre + alignment.shifts - self.offset) @ self.rotation - alignment.centre
        rotation, inplane = self.rotation.T @ alignment.rotation, alignment.inplane_transforms
        inplane = None if inplane is None else self.rotation.T @ inplane @ self.rotation
        return replace(alignment, shifts=shifts, rotation=rotation, inplane_transforms=inplane)


UNMOVED = LandmarkTransform(np.eye(3), np.zeros(3))


def _axes(landmarks: Landmarks) -> np.ndarray:
    side = np.cross(landmarks.axis, landmarks.rv_insertion - landmarks.apex)
    if np.linalg.norm(side) < 0.05 * np.linalg.norm(landmarks.base - landmarks.apex):
        raise InputError("The RV insertion lies on the long axis. Place it on the wall, where the RV joins in front.")
    side /= np.linalg.norm(side)
    return np.stack([landmarks.axis, side, np.cross(landmarks.axis, side)])


SHIFT, TURN = slice(0, 3), 3
"""Columns of `Poses.motion`. The last one is the squeeze."""


@dataclass(frozen=True, eq=False)
class WarpImage:
    """A slice's deformation: `displacement` (rows, columns, 3) in mm, on the grid `affine` of its mean image."""

    affine: np.ndarray
    displacement: np.ndarray

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Interpolate at RAS positions (..., 3) of the mean image. Returns (..., 3)."""
        return sample_image(self.displacement, self.affine, positions)


@dataclass(frozen=True, eq=False)
class Poses:
    """The unknowns of the registration, in RAS mm. Its outcome, which results store, is an `Alignment`.

    motion: (images, 5) each image's shift from its slice's mean position, and the heart's turn and squeeze within the
        slice, both in mm at `HUMAN_RADIUS`.
    offsets: (slice groups, 3) that mean position's displacement from the anatomy.
    turn: (3,) rotation vector of the heart in the scan against the anatomy, about the wall's centre.
    warps: by slice group, where the heart in the scan has another shape than the anatomy.
    """

    geometry: ScanGeometry
    motion: np.ndarray
    offsets: np.ndarray
    turn: np.ndarray = field(default_factory=lambda: np.zeros(3))
    warps: dict[int, WarpImage] = field(default_factory=dict)

    @property
    def rotation(self) -> np.ndarray:
        return Rotation.from_rotvec(self.turn).as_matrix()

    @property
    def shifts(self) -> np.ndarray:
        """(images, 3) the heart's whole displacement in each image."""
        return self.motion[:, SHIFT] + self.offsets[self.geometry.layout.slice_groups]

    def inplane_modes(self) -> np.ndarray:
        """Differentiate `inplane_transforms` by the turn and by the squeeze. Returns (images, 2, 3, 3)."""
        first, second = self.geometry.axes[:, 0, :, None], self.geometry.axes[:, 1, :, None]
        turn = first * second.swapaxes(1, 2) - second * first.swapaxes(1, 2)
        squeeze = first * first.swapaxes(1, 2) + second * second.swapaxes(1, 2)
        return np.stack([turn, squeeze], axis=1) / (HUMAN_RADIUS * self.geometry.wall.scale)

    def inplane_transforms(self) -> np.ndarray:
        """Build the matrices (images, 3, 3) of `Alignment.inplane_transforms`."""
        return np.eye(3) + np.einsum("nk,nkij->nij", self.motion[:, TURN:], self.inplane_modes())

    def rigid(self, images: np.ndarray | slice = slice(None), rejected: tuple[str, ...] = ()) -> Alignment:
        """Express the poses of some `images` (indices), without their warps, as an alignment."""
        centre, transforms = self.geometry.wall.centre, self.inplane_transforms()[images]
        return Alignment(self.shifts[images], rejected, self.rotation, centre, inplane_transforms=transforms)

    def from_slice(self, group: int, positions: np.ndarray) -> np.ndarray:
        """Map positions (n, 3) in a slice group's mean image into the anatomy, without the warp."""
        centre = self.geometry.wall.centre
        return (positions - self.offsets[group] - centre) @ self.rotation + centre

    def points(self, pixels: Pixels) -> np.ndarray:
        """Map pixels into the anatomy. Returns (n, 3) float32."""
        centre = self.geometry.wall.centre
        linear = (self.inplane_transforms().swapaxes(1, 2) @ self.rotation).astype(np.float32)
        origins, points = (self.shifts + centre).astype(np.float32), np.empty_like(pixels.positions)
        for index, run in pixels.runs.items():
            points[run] = (pixels.positions[run] - origins[index]) @ linear[index]
        points += centre.astype(np.float32)
        for group, run in pixels.runs_by(self.geometry.layout.slice_groups).items():
            if group in self.warps:
                points[run] += self.warps[group].at(pixels.positions[run] - self.motion[pixels.image[run], SHIFT])
        return points

    def directions(self, directions: np.ndarray | None = None) -> np.ndarray:
        """Turn the scan's gradient directions (images, 3), or others, into the anatomy's frame."""
        directions = self.geometry.scan.directions if directions is None else directions
        turned = np.einsum("n,nij,nj->ni", self.motion[:, TURN], self.inplane_modes()[:, 0], directions)
        return (directions + turned) @ self.rotation

    def breathing(self, used: np.ndarray) -> np.ndarray:
        """Project the shifts on the direction in which the `used` images move most. Returns (images,) mm."""
        shifts = self.motion[:, SHIFT]
        return shifts @ principal_axis(shifts[used])

    def levels(self, images: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """Measure how far past the point `plane` (3,) the heart's section in `images` lies. Returns (k,) mm."""
        origins = np.array([self.geometry.scan.images[index].affine[:3, 3] for index in images])
        return (origins - plane - self.motion[images, SHIFT]) @ self.geometry.axes[images[0], 2]
