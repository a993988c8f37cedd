"""Reading a scan from arrays, or from the files under the paths that a user gives."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..messages import Note
from ..progress import Progress, silent, within
from ..settings import FitSettings, keywords
from . import groups
from .assembly import assemble
from .formats.archive import read_archive
from .formats.nifti import companion, is_magnitude, is_nifti, read_nifti, table_file
from .formats.nrrd import data_file, is_diffusion_nrrd, is_nrrd, read_nrrd
from .formats.parrec import is_par, read_parrec, rec_file
from .gradients import fsl_axes
from .scan import MAX_FILES, NoDiffusionError, Scan, check_fittable, check_size
from .series import Series, check_grid, cut_volume, magnitudes, reporting_damage, with_note

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_COMPANIONS = (".bval", ".bvals", ".bvec", ".bvecs", ".json", ".csv", ".raw", ".raw.gz", ".rec")
_FORMATS = "a NIfTI file with its .bval and .bvec, a diffusion NRRD, a PAR/REC pair, or a DICOM folder"


@keywords()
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
    given = FitSettings(slice_thickness=slice_thickness, group=group, sequence=sequence)  # checks their types
    name, found = read_groups(paths, progress)
    scan = assemble(name, groups.choose(name, found, given.group, phase), given.slice_thickness, given.sequence)
    check_fittable(name, scan)
    return scan


def as_paths(paths: Paths) -> list[Path]:
    """List a scan's files and folders, given one or several."""
    try:
        return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    except TypeError:
        raise InputError(
            f"A scan is read from a path or a list of paths, not from this {type(paths).__name__}. "
            "For images in memory, use Scan.from_arrays."
        ) from None


def read_groups(paths: Paths, progress: Progress = silent) -> tuple[str, groups.Groups]:
    """Read the files. Returns a name for them in messages, and their images by group."""
    given = as_paths(paths)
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
    images = cut_volume(name, voxels, affine, b, vectors, fsl_axes(data.shape[:3], affine), np.nan)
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


@dataclass(frozen=True)
class _Found:
    """The image files under some paths.

    volumes: each with its subfolder. without_table: how many converted series have no gradient table.
    """

    volumes: list[tuple[Path, str]]
    dicom: list[Path]
    without_table: int


def scan_files(paths: Sequence[Path]) -> list[Path]:
    """List every file whose content `find_series` reads for these paths: images, tables, sidecars and detached data."""
    found = _find(paths)
    return [file for path, _ in found.volumes for file in (path, *_companions(path))] + found.dicom


def find_series(name: str, paths: Sequence[Path], progress: Progress) -> list[Series]:
    """Read every file that is named, and the diffusion images anywhere under every folder."""
    found = _find(paths)
    series = _read_volumes(name, found.volumes, within(progress, 0, 0.1 if found.dicom else 1))
    if found.dicom:
        from .formats.dicom import read_dicom

        try:
            series += read_dicom(name, found.dicom, within(progress, 0.1, 1))
        except NoDiffusionError:
            if not series:
                raise
    if found.without_table:
        text = f"NIfTI files left out for want of a gradient table: {found.without_table}."
        return with_note(series, Note("no_gradient_table", text))
    return series


def _find(paths: Sequence[Path]) -> _Found:
    volumes: dict[Path, tuple[Path, str]] = {}
    dicom: dict[Path, Path] = {}
    without_table = 0
    for path in paths:
        # On other systems' disks macOS keeps each file's attributes in a ._ file, which a wildcard then matches.
        if path.name.startswith("._"):
            continue
        if _is_folder(path):
            files = _walk(path)
            # One folder per subject is the usual layout, and anonymised files have nothing else to tell them apart.
            found = [file for file in files if _is_diffusion_volume(file)]
            volumes |= {file.resolve(): (file, str(file.parent.relative_to(path))) for file in found}
            images = {file.resolve(): file for file in _dicom_among(files)}
            if not found and not images:
                raise _empty_folder(path, files)
            dicom |= images
            # A sidecar marks a converted series, as against a segmentation.
            without_table += sum(bool(companion(file, ".json")) for file in set(filter(is_nifti, files)) - set(found))
        elif is_nifti(path) or is_nrrd(path) or is_par(path) or path.suffix.lower() == ".npz":
            volumes[path.resolve()] = path, ""
        elif _is_dicom(path):
            dicom[path.resolve()] = path
        elif not path.name.lower().endswith(_COMPANIONS):
            remedy = "Unpack it and give the folder" if path.suffix.lower() == ".zip" else f"Give {_FORMATS}"
            raise InputError(f"{path} is not a scan in a format that can be read. {remedy}.")
    if not volumes and not dicom:
        raise InputError(f"No images were given, at most the files that go with them. Give {_FORMATS}.")
    return _Found(list(volumes.values()), list(dicom.values()), without_table)


def _is_folder(path: Path) -> bool:
    """Tell a folder from a file, and refuse a path that is neither."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"{path} does not exist. Give {_FORMATS}.") from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be reached: {error.strerror}. Check the path, and that its drive is connected."
        ) from error
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is neither a file nor a folder. Give {_FORMATS}.")
    return stat.S_ISDIR(mode)


def _companions(path: Path) -> list[Path]:
    if is_nifti(path):
        beside = [table_file(path, "bval"), table_file(path, "bvec"), companion(path, ".json"), companion(path, ".csv")]
    else:
        beside = [rec_file(path) if is_par(path) else data_file(path) if is_nrrd(path) else None]
    return [file for file in beside if file is not None]


def _read_volumes(name: str, files: list[tuple[Path, str]], progress: Progress) -> list[Series]:
    found: list[Series] = []
    skipped = images = pixels = 0
    for number, (path, folder) in enumerate(files):
        progress("Reading the scan", number / len(files))
        if is_nifti(path) and not is_magnitude(path):
            skipped += 1
            continue
        try:
            parts = _read_volume(path)
        except NoDiffusionError:  # an export of a whole examination has a PAR file for every series
            if len(files) == 1:
                raise
            skipped += 1
            continue
        found += [replace(one, source=replace(one.source, study=one.source.study or folder)) for one in parts]
        images += sum(len(one.images) for one in parts)
        pixels += sum(image.pixels.size for one in parts for image in one.images)
        check_size(name, images, pixels)
    if skipped and not found:
        raise InputError(f"{name} holds only phase images, traces, maps or other series. Give the diffusion images.")
    if skipped:
        text = f"Files left out as phase images, traces, maps or other series: {skipped}."
        found = with_note(found, Note("other_images_left_out", text))
    return sorted(found, key=lambda series: series.source.number or 0)


def _read_volume(path: Path) -> list[Series]:
    if is_par(path):
        return read_parrec(path)
    if is_nifti(path):
        return [read_nifti(path)]
    return [read_nrrd(path) if is_nrrd(path) else read_archive(path)]


def _walk(folder: Path) -> list[Path]:
    """List the files under a folder, without hidden ones, in the order that a file browser shows."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files, the limit. Give the scan's own folder.")
    return sorted(filter(Path.is_file, files), key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(12), str(path)))


def _is_diffusion_volume(path: Path) -> bool:
    if is_nifti(path):
        return bool(table_file(path, "bval") or table_file(path, "bvec"))
    if is_par(path):
        return rec_file(path) is not None  # FSL's motion parameters have the same ending
    return is_nrrd(path) and is_diffusion_nrrd(path)


def _is_dicom(path: Path) -> bool:
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    with reporting_damage(path), path.open("rb") as file:
        start = file.read(132)
    # Old archives leave out the preamble, and start with the first tags of group 8.
    return start[128:] == b"DICM" or start[:4] in (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0")


def _dicom_among(files: list[Path]) -> list[Path]:
    """Select the DICOM files, and those cut off before the DICOM mark, which their neighbours' names give away."""

    def pattern(file: Path) -> tuple[Path, str]:
        return file.parent, re.sub(r"\d+", "0", file.name)

    marked = set(filter(_is_dicom, files))
    patterns = set(map(pattern, marked))
    return [file for file in files if file in marked or (pattern(file) in patterns and file.stat().st_size < 132)]


def _empty_folder(folder: Path, files: list[Path]) -> InputError:
    if any(map(is_nifti, files)):
        remedy = "Its NIfTI files have no .bval and .bvec files of the same name; convert the scan again with dcm2niix."
    elif any(file.suffix.lower() == ".zip" for file in files):
        remedy = "Unpack the .zip file in it first."
    else:
        remedy = "Ask for an export of the original cardiac diffusion (DTI) series as DICOM."
    return InputError(f"{folder} holds no diffusion series. {remedy}")
