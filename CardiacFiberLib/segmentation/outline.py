"""The wall's outline in one slice."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Outline:
    """Closed curves (n, 3) in RAS mm, in the plane of a slice and with the heart at rest.

    slice: the number of that slice in the scan, from 0.
    endocardium: it leaves papillary muscles and trabeculae in the cavity.
    doubt: the SD of both surfaces' position across the wall, in mm.
    right_ventricle: the free side of the right cavity, from one insertion to the other; None if none is seen.
    insertion_sd: of those insertions, in degrees around the wall; 0 if it is not known.
    """

    slice: int
    endocardium: np.ndarray
    epicardium: np.ndarray
    doubt: float
    right_ventricle: np.ndarray | None = None
    insertion_sd: float = 0.0

    @property
    def centre(self) -> np.ndarray:
        """(3,) the mean of the epicardium's points."""
        return self.epicardium.mean(axis=0)

    @property
    def normal(self) -> np.ndarray:
        """(3,) the unit normal of its plane, of either sign."""
        return np.linalg.svd(self.epicardium - self.centre, full_matrices=False)[2][2]

    @property
    def radius(self) -> float:
        """The epicardium's mean distance from `centre`, in mm."""
        return float(np.linalg.norm(self.epicardium - self.centre, axis=1).mean())

    @property
    def curves(self) -> tuple[np.ndarray, ...]:
        """The curves that it has, as `labels_from_contours` takes them."""
        both = (self.endocardium, self.epicardium)
        return both if self.right_ventricle is None else (*both, self.right_ventricle)

    def moved(self, offset: np.ndarray) -> "Outline":
        """Translate it by an offset (3,) in RAS mm."""
        right = None if self.right_ventricle is None else self.right_ventricle + offset
        inner, outer = self.endocardium + offset, self.epicardium + offset
        return replace(self, endocardium=inner, epicardium=outer, right_ventricle=right)
