"""A scan from files, folders or an array."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..progress import Progress, silent
from . import groups
from .assembly import assemble
from .formats.files import find_series
from .formats.voxels import check_grid
from .scan import Scan
from .series import Series, cut_volume
from .sufficiency import check_fittable

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_scan(
    paths: Paths,
    *,
    slice_thickness: float | None = None,
    group: int | None = None,
    sequence: str | None = None,
    phase: str | None = None,
    progress: Progress = silent,
) -> Scan:
    """Read NIfTI files, diffusion NRRDs, PAR/REC pairs, DICOM folders or saved scans as one scan that can be fitted.

    slice_thickness: in mm, in place of what the files say. `UnknownThicknessError` asks for it.
    group: which of `list_groups`, from 1, or 0 to pool them. A `RepairableError` asks for it.
    sequence: "steam" or "spin-echo", in place of what the files say. A `RepairableError` asks for it.
    phase: such as "systole". It picks the group, if none is given and the files show which one it is.
    """
    name, found = read_groups(paths, progress)
    scan = assemble(name, groups.choose(name, found, group, phase), slice_thickness, sequence)
    check_fittable(name, scan)
    return scan


def list_groups(paths: Paths) -> list[str]:
    """Describe each set of images that is a scan of its own, without patient identifiers."""
    return groups.describe(read_groups(paths)[1])


def read_groups(paths: Paths, progress: Progress = silent) -> tuple[str, groups.Groups]:
    """Read the files. Returns a name for them in messages, and their images by group."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not given:
        raise InputError("No scan was given. Give a NIfTI file, a diffusion NRRD or a DICOM folder.")
    name = str(given[0]) if len(given) == 1 else f"the scan ({given[0]} and {len(given) - 1} more)"
    return name, groups.split(find_series(name, given, progress))


def scan_from_array(
    voxels: np.ndarray,
    affine: np.ndarray,
    b: np.ndarray,
    directions: np.ndarray,
    thickness: float | None,
    *,
    name: str = "the diffusion volume",
    table_axes: np.ndarray | None = None,
) -> Scan:
    """Make a scan from a copy of a volume in memory, and check it as a file is checked.

    voxels: (i, j, k, volumes). affine: (4, 4) from (i, j, k, 1) to RAS mm.
    b: (volumes,) in s/mm². directions: (volumes, 3) in RAS, of any length. thickness: in mm; None if unknown.
    table_axes: as `Image.table_axes`, such as the volume's measurement frame; by default RAS.
    """
    voxels, affine, b, directions = np.asarray(voxels), *(np.asarray(one, float) for one in (affine, b, directions))
    if voxels.ndim != 4 or affine.shape != (4, 4) or b.ndim != 1 or directions.shape[1:] != (3,):
        raise InputError(
            f"{name} needs voxels (i, j, k, n), an affine (4, 4), b-values (n,) and directions (n, 3), "
            f"not {voxels.shape}, {affine.shape}, {b.shape} and {directions.shape}."
        )
    check_grid(name, voxels.shape)
    axes = np.eye(3) if table_axes is None else np.asarray(table_axes, float)
    copy = np.array(voxels.T, dtype=np.float32, order="C")
    images = cut_volume(name, copy, affine, b, directions @ np.linalg.inv(axes).T, axes, np.nan)
    scan = assemble(name, [Series(name, images)], thickness)
    check_fittable(name, scan)
    return scan
