"""Finding the scan files under the paths that a user gives, and reading their series."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import InputError
from ...progress import Progress, within
from ..limits import MAX_FILES, check_size
from ..problems import NoDiffusionError
from ..series import Series, with_note
from .archive import read_archive
from .nifti import companion, is_magnitude, is_nifti, read_nifti, table_file
from .nrrd import data_file, is_diffusion_nrrd, is_nrrd, read_nrrd
from .parrec import is_par, read_parrec, rec_file
from .voxels import reporting_damage

_COMPANIONS = (".bval", ".bvals", ".bvec", ".bvecs", ".json", ".csv", ".raw", ".raw.gz", ".rec")
_FORMATS = "a NIfTI file with its .bval and .bvec, a diffusion NRRD, a PAR/REC pair, or a DICOM folder"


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
        from .dicom import read_dicom

        try:
            series += read_dicom(name, found.dicom, within(progress, 0.1, 1))
        except NoDiffusionError:
            if not series:
                raise
    if found.without_table:
        return with_note(series, f"NIfTI files left out for want of a gradient table: {found.without_table}.")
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
        found = with_note(found, f"Files left out as phase images, traces, maps or other series: {skipped}.")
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
