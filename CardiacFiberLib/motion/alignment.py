"""Where each image lies on the anatomy."""

from dataclasses import dataclass, field

import numpy as np

from ..scan.scan import Scan

# Why an image is not used.
DROPPED_BY_USER = "dropped by the user"
MISSES_HEART = "misses the heart"
NO_MATCH = "does not match the others"
DROPOUT = "signal dropout"
NO_OUTLINE = "no wall was found in its slice"
TOO_BRIGHT = "too bright"


@dataclass(frozen=True, eq=False)
class Alignment:
    """A point p of image n lies at `centre + rotation.T @ beats[n] @ (p - shifts[n] - centre)`, before any warp.

    shifts: (images, 3) the heart's displacement in RAS mm.
    rejected: for each image, why it is not used; empty where it is.
    rotation, centre: (3, 3) and (3,), how the heart in the scan is turned against the anatomy.
    warps: for an image's index, (rows, columns, 3) mm to add to its pixels' positions in the anatomy, where the
        heart in the scan has another shape than the anatomy.
    beats: (images, 3, 3) undoes the small turn and squeeze within the slice by which heartbeats differ; None if they
        do not.
    """

    shifts: np.ndarray
    rejected: tuple[str, ...]
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    warps: dict[int, np.ndarray] = field(default_factory=dict)
    beats: np.ndarray | None = None

    @property
    def used(self) -> np.ndarray:
        """(images,) bool."""
        return np.array([not reason for reason in self.rejected])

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

    def _linear(self, index: int) -> np.ndarray:
        return self.rotation.T if self.beats is None else self.rotation.T @ self.beats[index]
