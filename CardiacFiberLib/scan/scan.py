"""A diffusion scan as a set of 2D images: its description, its limits, and whether it can be fitted.

The thresholds are set by judgement, for the reasons given.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, MissingPackageError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])

ONLY_TRACE = (
    "{name} holds only trace images or maps such as ADC, in which the directions are averaged away. "
    "Ask for an export of the original diffusion (DTI) series, with one image for each direction."
)
STRIPPED = (
    "{name} holds a diffusion series whose gradient directions have been stripped, as archives and anonymisers do "
    "when they remove private tags. Ask for an export straight from the scanner with private tags kept, or as "
    "enhanced DICOM."
)

MAX_PIXELS = 2_000_000_000  # 8 GB in float32
MAX_IMAGES = 200_000
MAX_SIDE = 4096
MAX_FILES = 200_000


@dataclass(frozen=True)
class Weighting:
    """Limits on the b-values, in s/mm², and on the gradient directions."""

    unweighted_b: float = 50.0  # up to this, an image needs no direction
    highest_reference_b: float = 150.0  # nor does it up to this, if it is of the scan's lowest shell
    highest_b: float = 50_000.0  # a higher value must be in another unit
    # The heart rate spreads a STEAM shell, so only a step in b that exceeds both of these starts a new one.
    shell_step: float = 40.0
    shell_share: float = 0.25  # of the higher b
    min_directions: int = 6  # a tensor has as many components
    same_direction: float = np.cos(np.radians(1))  # the cosine above which two directions count as one
    # The tensor design's least singular value over its largest, below which the directions lie in a plane or on a cone.
    min_conditioning: float = 0.02
    length_tolerance: float = 0.03  # vectors typed with two decimals are this close to unit length


@dataclass(frozen=True)
class SliceTolerances:
    """When images show one slice of one scan."""

    rounding: float = 0.15  # pixels by which the corners of one grid may differ between files
    same_slice: float = 0.25  # the share of a slice's thickness within which two planes are one
    parallel: float = np.cos(np.radians(2))  # the cosine above which two normals are parallel
    overlapping: float = 0.9  # the share within which they show some of the same tissue, unlike neighbours in a stack
    aligned: float = np.cos(np.radians(20))  # the cosine above which two slices are one view, planned twice
    usual_aspect: float = 4.0  # thickness over pixel size, which stands in for an unknown thickness in comparisons
    thickest: float = 50.0  # mm; a thicker slice is a fault in the header
    coarse_axis: float = 1.5  # an axis with this many times the median voxel size runs across the slices
    same_slice_echo: float = 0.5  # ms between the echo times of one slice
    same_scan_echo: float = 5.0  # ms between those of different slices, as the shortest one changes with their tilt


WEIGHTING = Weighting()
SLICES = SliceTolerances()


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


def summarise(scan: Scan) -> str:
    """Describe a scan in one line, such as "5 slices, 15 directions, b = 50 and 450 s/mm², 8 mm thick"."""
    thicknesses = [image.thickness for image in scan.images]
    return ", ".join(
        [
            counted(len(np.unique(scan.slices)), "slice"),
            counted(len(distinct_directions(scan)), "direction"),
            f"b = {b_values(scan)} s/mm²{'' if scan.exact_b else ' (nominal)'}",
            "thickness unknown" if np.isnan(thicknesses).any() else f"{span(thicknesses)} mm thick",
            counted(len(scan.images), "image"),
        ]
    )


def b_values(scan: Scan) -> str:
    """List each shell's b-value, or its range where the heart rate spreads it."""
    *others, last = (span(np.round(scan.b[scan.shells == shell]), "–") for shell in np.unique(scan.shells))
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    """Write a number with its noun in the singular or the plural."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def span(values: Iterable[float], between: str = " to ") -> str:
    """Write the one value, or the lowest and the highest, to two decimals at most."""
    ordered = sorted(values)
    return between.join(dict.fromkeys(f"{round(value, 2):g}" for value in (ordered[0], ordered[-1])))


class UnknownThicknessError(InputError):
    """No file gives the slice thickness. Read again with `slice_thickness`."""


class MissingConverterError(MissingPackageError):
    """The DICOM files need dcm2niix, which is not installed."""


class NoDiffusionError(InputError):
    """The files hold no images with gradient directions."""


def check_size(name: str, images: int, pixels: int, longest_side: int = 0) -> None:
    """Refuse a scan, or a part of one, that is past a limit."""
    for count, limit, what in (
        (longest_side, MAX_SIDE, "voxels along one axis"),
        (images, MAX_IMAGES, "2D images"),
        (pixels, MAX_PIXELS, "pixels in all"),
    ):
        if count > limit:
            raise InputError(
                f"{name} is too large: it has {count:,} {what}, and the limit is {limit:,}. "
                "Crop the scan to the heart or, if it cannot be that large, export it again."
            )


def distinct_directions(scan: Scan) -> np.ndarray:
    """List the weighted images' directions as (n, 3) in RAS. A direction and its opposite count once."""
    remaining = scan.directions[(scan.b > WEIGHTING.unweighted_b) & scan.directions.any(axis=1)]
    found = []
    while len(remaining):
        found.append(remaining[0])
        remaining = remaining[np.abs(remaining @ remaining[0]) < WEIGHTING.same_direction]
    return np.reshape(found, (-1, 3))


def check_fittable(name: str, scan: Scan) -> None:
    """Refuse a scan whose b-values or directions cannot determine a tensor, or whose thickness is unknown."""
    highest = scan.b.max()
    if not WEIGHTING.unweighted_b < highest <= WEIGHTING.highest_b:
        raise InputError(
            f"The highest b-value of {name} is {highest:g}, which is no usable diffusion weighting in s/mm². "
            "Give the weighted images too or, if the b-values are in another unit, convert them."
        )
    x, y, z = distinct_directions(scan).T
    if len(x) < WEIGHTING.min_directions:
        raise InputError(
            f"{name} has too few gradient directions: {len(x)}, where fibers need at least 6. "
            "Give all the series of the scan, or ask for a tensor (DTI) protocol."
        )
    singular = np.linalg.svd([x * x, y * y, z * z, 2**0.5 * x * y, 2**0.5 * x * z, 2**0.5 * y * z], compute_uv=False)
    if singular[-1] < WEIGHTING.min_conditioning * singular[0]:
        raise InputError(
            f"{name} has too few independent gradient directions: its {len(x)} lie in a plane or on a cone, and "
            "cannot show a fiber in 3D. Check that the gradient table is whole and belongs to this scan."
        )
    if any(np.isnan(image.thickness) for image in scan.images):
        raise UnknownThicknessError(
            f"The slice thickness of {name} is unknown, and the distance between slices does not give it, as cardiac "
            "stacks have gaps. Take it from the protocol and give it in mm with `slice_thickness=`."
        )


def scan_digest(scan: Scan) -> str:
    """Digest a scan's pixels, so that a conversion's other order, orientation and signal units change nothing."""
    # Multiples of the golden ratio lie far from all fractions, so rounding moves no stored integer across a level.
    levels = np.arange(1, 5) * (5**0.5 - 1) / 2 % 1
    counts = []
    for image in scan.images:
        low, high = float(image.pixels.min()), float(image.pixels.max())
        counts.append([int(np.count_nonzero(image.pixels > low + level * (high - low))) for level in levels])
    return hashlib.sha256(str(sorted(counts)).encode()).hexdigest()
