"""A diffusion scan as a set of 2D images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .thresholds import WEIGHTING

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Image:
    """One 2D magnitude image.

    pixels: (rows, columns), float32 and finite.
    affine: (4, 4), from (column, row, 0, 1) to RAS mm. Its third column is the unit slice normal.
    thickness: of the excited slab, in mm.
    b: in s/mm².
    direction: (3,) unit gradient direction in RAS; zero where the image has none.
    slice, volume: its plane, and its place among that plane's images, both from 0.
    table_axes: (3, 3), whose columns are the RAS directions in which the x, y and z of the file's gradient table
        were read; None for an image that came from no table.
    """

    pixels: np.ndarray
    affine: np.ndarray
    thickness: float
    b: float
    direction: np.ndarray
    slice: int
    volume: int
    table_axes: np.ndarray | None = None

    def __repr__(self) -> str:
        rows, columns = self.pixels.shape
        return f"<Image: slice {self.slice}, volume {self.volume}, b = {self.b:g} s/mm², {columns} x {rows} pixels>"

    @property
    def normal(self) -> np.ndarray:
        return self.affine[:3, 2]

    @property
    def spacing(self) -> np.ndarray:
        """The distances between columns and between rows, (2,) in mm."""
        return np.linalg.norm(self.affine[:3, :2], axis=0)

    def positions(self) -> np.ndarray:
        """Compute the pixels' centres, (rows, columns, 3) in RAS mm."""
        indices = np.indices(self.pixels.shape)[..., None]
        return self.affine[:3, 3] + indices[1] * self.affine[:3, 0] + indices[0] * self.affine[:3, 1]


@dataclass(frozen=True, eq=False)
class Scan:
    """Images ordered by slice, then volume. The images of one slice share their shape and affine.

    exact_b: False where the b-values are only nominal (STEAM without RR intervals), which rules out MD.
    notes: what the user should know about the reading. They reach the result, so they name no patient or path.
    synthetic: whether the scan was simulated.
    """

    images: tuple[Image, ...]
    exact_b: bool = True
    notes: tuple[str, ...] = ()
    synthetic: bool = False

    @staticmethod
    def from_arrays(
        data: ArrayLike, affine: ArrayLike, *, bvals: ArrayLike, bvecs: ArrayLike, thickness: float
    ) -> "Scan":
        """Make a scan from arrays as nibabel and DIPY hold them. They are copied, and checked as a NIfTI file's are.

        data: (i, j, k, volumes) magnitudes. affine: (4, 4) from (i, j, k, 1) to RAS mm.
        bvals: (volumes,) in s/mm². They are taken as true, so a STEAM scan's must allow for the heart rate.
        bvecs: (volumes, 3) in FSL's axes: the array's, with x negated if the affine's determinant is positive.
        thickness: of a slice in mm. The affine holds only their spacing, and cardiac stacks have gaps.
        """
        from .reading import scan_from_arrays

        return scan_from_arrays(data, affine, bvals, bvecs, thickness)

    def __repr__(self) -> str:
        from .summary import summarise

        return f"<Scan: {summarise(self) if self.images else 'no images'}>"

    @cached_property
    def b(self) -> np.ndarray:
        """The b-values, (images,) in s/mm²."""
        return np.array([image.b for image in self.images], dtype=float)

    @cached_property
    def directions(self) -> np.ndarray:
        """The gradient directions, (images, 3) in RAS."""
        return np.array([image.direction for image in self.images], dtype=float)

    @cached_property
    def slices(self) -> np.ndarray:
        """Each image's slice number, (images,)."""
        return np.array([image.slice for image in self.images])

    @cached_property
    def shells(self) -> np.ndarray:
        """Each image's shell, (images,). A shell is a group of similar b-values, and the lowest is 0."""
        levels = np.unique(self.b)
        starts = levels[1:][np.diff(levels) > np.maximum(WEIGHTING.shell_share * levels[1:], WEIGHTING.shell_step)]
        return np.searchsorted(starts, self.b, side="right")
