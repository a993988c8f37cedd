"""Bring a scan into the frame of an anatomy from another examination, by three landmarks."""

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.ventricle import Landmarks
from ..errors import InputError
from ..motion.alignment import Alignment
from ..scan.scan import Scan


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
        beats = None if alignment.beats is None else self.rotation.T @ alignment.beats @ self.rotation
        return replace(alignment, shifts=shifts, rotation=self.rotation.T @ alignment.rotation, beats=beats)


UNMOVED = LandmarkTransform(np.eye(3), np.zeros(3))


def _axes(landmarks: Landmarks) -> np.ndarray:
    side = np.cross(landmarks.axis, landmarks.rv_insertion - landmarks.apex)
    if np.linalg.norm(side) < 0.05 * np.linalg.norm(landmarks.base - landmarks.apex):
        raise InputError("The RV insertion lies on the long axis. Place it on the wall, where the RV joins in front.")
    side /= np.linalg.norm(side)
    return np.stack([landmarks.axis, side, np.cross(landmarks.axis, side)])
