"""What every reader returns, images that are not yet numbered, and the steps that the readers share."""

import hashlib
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .scan import SLICES, Image, Scan, check_size

STEAM, SPIN_ECHO = "steam", "spin-echo"


@dataclass(frozen=True, kw_only=True)
class Source:
    """The facts that decide whether images may be pooled. Empty or None where the files do not say.

    patient, study, label: only ever compared, never shown. The label is the series' description.
    form: the file format. number: the scanner's series number. Times are in ms.
    echo: `STEAM` or `SPIN_ECHO`; empty where `ambiguity` says why it is unknown.
    gain: differs between series whose pixel values are in different units. flip_angle: in degrees.
    shape: how the heart looks beside that of other series, once they have been compared.
    """

    form: str = ""
    patient: str = ""
    study: str = ""
    sequence: str = ""
    label: str = ""
    echo: str = SPIN_ECHO
    ambiguity: str = ""
    shape: str = ""
    gain: str = ""
    echo_time: float | None = None
    repetition_time: float | None = None
    flip_angle: float | None = None
    trigger_time: float | None = None
    number: int | None = None


@dataclass(frozen=True)
class SteamValues:
    """The b-value in s/mm² that each image of a series has if it is a STEAM scan, and notes on how that is known."""

    b: tuple[float, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Series:
    """Images in stored order. Their thickness is NaN where unknown, and `slice` and `volume` are provisional.

    Their directions have the lengths that the files give them.
    name: the file or folder, for error messages only.
    steam: None where the files do not give the heartbeats. The images have nominal b-values until they are assembled.
    final_b: whether the sequence has been allowed for already, as in a saved scan.
    """

    name: str
    images: tuple[Image, ...]
    source: Source = Source()
    exact_b: bool = True
    notes: tuple[str, ...] = ()
    steam: SteamValues | None = None
    final_b: bool = False
    synthetic: bool = False

    @classmethod
    def of_scan(cls, scan: Scan, name: str) -> "Series":
        """Make the series from which the same scan is assembled again."""
        return cls(name, scan.images, exact_b=scan.exact_b, notes=scan.notes, final_b=True, synthetic=scan.synthetic)


def with_note(series: list[Series], note: str) -> list[Series]:
    """Put a note on every series, since any one of them may end up in the scan."""
    return [replace(one, notes=(*one.notes, note)) for one in series]


def cluster(values: Sequence[float], gap: float) -> list[int]:
    """Return, for each value, the rank of its cluster. Clusters are more than `gap` apart."""
    levels = np.unique(values)
    return np.searchsorted(levels[1:][np.diff(levels) > gap], values, side="right").tolist()


def digest(pixels: np.ndarray) -> bytes:
    """Identify an image by its pixels."""
    return hashlib.sha256(pixels.tobytes()).digest()


def unit_directions(vectors: np.ndarray) -> np.ndarray:
    """Scale a header's vectors (..., 3) to length 1. Those that are only a rounded zero become zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(lengths > 1e-3, vectors / np.maximum(lengths, 1e-3), 0.0)


def main_direction(b_matrix: np.ndarray) -> np.ndarray:
    """Return the unit gradient direction (3,) of a b-matrix that is stored as xx, xy, xz, yy, yz, zz."""
    return np.linalg.eigh(b_matrix[[0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(3, 3))[1][:, -1]


def plane_affine(name: str, origin: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Build an `Image.affine` from the first pixel's centre and the steps to the next column and row, in RAS mm."""
    normal = np.cross(across, down)
    area = np.linalg.norm(normal)
    if not (np.isfinite(origin).all() and np.isfinite(area) and area > 1e-12):
        raise InputError(f"{name} has no valid position and orientation. Export it again with its geometry.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([across, down, normal / area, origin])
    return affine


def slice_axis(shape: tuple[int, ...], affine: np.ndarray, declared: int = 2) -> int:
    """Find which of (i, j, k) runs across the slices. Tools that reorient a volume move it from the last place."""
    if min(shape) == 1:
        return max(axis for axis in range(3) if shape[axis] == 1)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return int(spacing.argmax()) if spacing.max() > SLICES.coarse_axis * np.median(spacing) else declared


def cut_volume(
    name: str,
    voxels: np.ndarray,
    affine: np.ndarray,
    b: np.ndarray,
    vectors: np.ndarray,
    table_axes: np.ndarray,
    thickness: float,
    declared_axis: int = 2,
) -> tuple[Image, ...]:
    """Cut a volume into images, which are views of it, ordered by slice and then by volume.

    voxels: (volumes, k, j, i). affine: from (i, j, k, 1) to RAS mm.
    b, vectors: (volumes,) and (volumes, 3); `table_axes` turns the vectors into RAS.
    """
    for values, what in ((b, "b-value"), (vectors, "gradient direction")):
        if len(values) != len(voxels):
            raise InputError(
                f"{name} has {len(voxels)} volumes but {len(values)} {what}s. The counts must match: "
                "images may have been dropped in conversion, or the table belongs to another scan."
            )
    # Some converters write NaN for the direction of an unweighted image.
    vectors = np.where((b == 0)[:, None] & np.isnan(vectors), 0.0, vectors)
    broken = ~np.isfinite(b) | (b < 0) | ~np.isfinite(vectors).all(axis=1)
    if broken.any():
        raise InputError(
            f"The gradient table of {name} has a NaN, an infinite number or a negative b-value for volume "
            f"{broken.argmax()} (counted from 0). Correct the table or convert the scan again."
        )
    through = slice_axis(voxels.shape[:0:-1], affine, declared_axis)
    across, down = (axis for axis in range(3) if axis != through)
    step = affine[:3, through]
    first = plane_affine(name, affine[:3, 3], affine[:3, across], affine[:3, down])
    stack = voxels.transpose(3 - through, 0, 3 - down, 3 - across)
    if not np.isfinite(step).all() or (len(stack) > 1 and abs(step @ first[:3, 2]) < 1e-6):
        raise InputError(f"{name} has no valid distance between its slices. Export it again with its geometry.")
    if step @ first[:3, 2] < 0:
        first[:3, 2] *= -1
    directions = vectors @ table_axes.T
    images = []
    for number, plane in enumerate(stack):
        pose = first.copy()
        pose[:3, 3] += number * step
        images += [
            Image(pixels, pose, thickness, float(b[volume]), directions[volume], number, volume, table_axes)
            for volume, pixels in enumerate(plane)
        ]
    return tuple(images)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure to read or unpack `path` into an `InputError`."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or export it again.") from error


def check_grid(name: str, sizes: Sequence[int], volume_axis: int = 3) -> None:
    """Refuse a 4D grid that is empty or past the limits."""
    if min(sizes) < 1:
        raise InputError(f"{name} holds no images: its size is {' x '.join(map(str, sizes))}. Export it again.")
    space = [size for axis, size in enumerate(sizes) if axis != volume_axis]
    check_size(name, min(space) * sizes[volume_axis], math.prod(sizes), max(space))


def magnitudes(values: np.ndarray) -> np.ndarray:
    """Convert stored values to float32. Complex ones give their magnitude, and those that overflow, infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.abs(values) if values.dtype.kind == "c" else values, np.float32)
