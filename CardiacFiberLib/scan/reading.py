"""Reading a scan from files or folders."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..progress import Progress, silent
from . import groups
from .assembly import assemble
from .formats.files import find_series
from .formats.fsl import table_axes
from .formats.voxels import check_grid, magnitudes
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

    paths: one file or folder, or a list of them.
    slice_thickness: in mm, in place of what the files say. `UnknownThicknessError` asks for it.
    group: which of the files' groups, from 1, or 0 to pool them. A `RepairableError` asks for it.
    sequence: "steam" or "spin-echo", in place of what the files say. A `RepairableError` asks for it.
    phase: such as "systole". It picks the group, if none is given and the files show which one it is.
    """
    name, found = read_groups(paths, progress)
    scan = assemble(name, groups.choose(name, found, group, phase), slice_thickness, sequence)
    check_fittable(name, scan)
    return scan


def read_groups(paths: Paths, progress: Progress = silent) -> tuple[str, groups.Groups]:
    """Read the files. Returns a name for them in messages, and their images by group."""
    try:
        given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    except TypeError:
        raise InputError(
            f"A scan is read from a path or a list of paths, not from this {type(paths).__name__}. "
            "For images in memory, use Scan.from_arrays."
        ) from None
    if not given:
        raise InputError("No scan was given. Give a NIfTI file, a diffusion NRRD or a DICOM folder.")
    name = str(given[0]) if len(given) == 1 else f"the scan ({given[0]} and {len(given) - 1} more)"
    return name, groups.split(find_series(name, given, progress))


def scan_from_arrays(data: ArrayLike, affine: ArrayLike, bvals: ArrayLike, bvecs: ArrayLike, thickness: float) -> Scan:
    """Make a scan as `Scan.from_arrays` describes."""
    name = "the array"
    data = _numbers("data", data, "(i, j, k, volumes), with k = 1 for one slice", lambda shape: len(shape) == 4)
    affine = _numbers("affine", affine, "(4, 4)", lambda shape: shape == (4, 4)).astype(float)
    b = _numbers("bvals", bvals, "(volumes,)", lambda shape: sum(size > 1 for size in shape) <= 1).astype(float).ravel()
    vectors = _numbers("bvecs", bvecs, "(volumes, 3)", lambda shape: len(shape) == 2 and 3 in shape).astype(float)
    thickness = float(_numbers("thickness", thickness, "(), one number in mm", lambda shape: shape == ()))
    if not (np.isfinite(affine).all() and np.allclose(affine[3], [0, 0, 0, 1])):
        raise InputError("affine must be finite, with the last row 0, 0, 0, 1. Check that it is not transposed.")
    check_grid(name, data.shape)
    voxels, vectors = np.array(magnitudes(data).T, order="C"), vectors if vectors.shape[1] == 3 else vectors.T
    images = cut_volume(name, voxels, affine, b, vectors, table_axes(data.shape[:3], affine), np.nan)
    scan = assemble(name, [Series(name, images)], thickness)
    check_fittable(name, scan)
    return scan


def _numbers(name: str, value: ArrayLike, wanted: str, fits: Callable[[tuple[int, ...]], bool]) -> np.ndarray:
    """Convert an argument to an array, and refuse one that holds no numbers or whose shape is not the `wanted` one."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of different lengths
        array = np.array(None)
    if array.dtype.kind not in ("iufc" if name == "data" else "iuf"):
        raise InputError(f"{name} must be numbers of the shape {wanted}, not this {type(value).__name__}.")
    if not fits(array.shape):
        raise InputError(f"{name} must have the shape {wanted}, not {array.shape}.")
    return array
