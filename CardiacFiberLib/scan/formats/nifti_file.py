"""NIfTI images. nibabel reads them; ITK, which Slicer bundles, writes them."""

import errno
import gzip
import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, MissingPackageError
from ..scan import LPS_TO_RAS
from .voxels import check_grid, magnitudes, reporting_damage

SizeCheck = Callable[[str, Sequence[int]], None]

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the code of the header's unit
_WRITER = "CardiacFiber"  # in the description of every file that `write_nifti` writes
_HEADER_BYTES, _CODES_OFFSET, _SFORM_OFFSET = 352, 252, 280


@dataclass(frozen=True, eq=False)
class Nifti:
    """The content of a NIfTI file.

    voxels: (volumes, k, j, i) float32, unless integers were kept. affine: from (i, j, k, 1) to RAS mm.
    slice_axis: the axis across the slices, as the header states it. notes: on contradictions in the header.
    """

    voxels: np.ndarray
    affine: np.ndarray
    slice_axis: int = 2
    notes: tuple[str, ...] = ()


def load_nifti(
    path: Path, check: SizeCheck = check_grid, *, keep_integers: bool = False, subject: str = "scan"
) -> Nifti:
    """Read a NIfTI-1 or NIfTI-2 file of up to one non-spatial axis. `check` sees its name and four sizes first.

    keep_integers: leave unscaled integers in their stored type, which saves time and memory on a large label image.
    subject: what the notes call the file.
    """
    if find_spec("nibabel") is None:
        return _load_own_file(path, check)
    from nibabel.arrayproxy import ArrayProxy

    with reporting_damage(path), path.open("rb") as file:
        # Tools rename files without packing or unpacking them, so the content decides.
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        header = _read_header(path, stream)
        shape = [*header.get_data_shape(), 1, 1]
        if sum(size > 1 for size in shape[3:]) > 1:
            raise InputError(
                f"{path} has {len(shape) - 2} dimensions. Save the scan with four: three of space, then volumes."
            )
        sizes = [*shape[:3], math.prod(shape[3:])]
        check(str(path), sizes)
        if header.get_data_dtype().kind not in "iufc":
            raise InputError(f"{path} holds colours or another type that is no MR signal. Give the diffusion images.")
        unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
        affine, notes = _affine(path, header, unit, subject)
        slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]])
        offset = max(header.get_data_offset(), header.single_vox_offset)
        stored = ArrayProxy(stream, (tuple(sizes), header.get_data_dtype(), offset), mmap=False)
        scaled = slope != 0 and (slope, intercept) != (1, 0)
        integers = keep_integers and stored.dtype.kind in "iu" and not scaled
        voxels = np.empty(sizes[::-1], stored.dtype.newbyteorder("=") if integers else np.float32)
        try:
            # Volume by volume, so that the scan is held once.
            for volume in range(sizes[3]):
                voxels[volume] = (stored[..., volume] if integers else magnitudes(stored[..., volume])).T
        except ValueError:
            raise EOFError("it ends early") from None
        stream.read(1)  # gzip verifies its checksum only at the end
    if scaled:
        voxels *= slope
        voxels += intercept
    through = header.get_dim_info()[2]
    return Nifti(voxels, affine, 2 if through is None else through, notes)


def write_nifti(path: Path, voxels: np.ndarray, affine: np.ndarray, remark: str = "") -> None:
    """Write (i, j, k) or (i, j, k, volumes) voxels as a .nii.gz file. `affine` is from (i, j, k, 1) to RAS mm.

    Integers keep their type, and everything else becomes float32. NaN is kept.
    remark: up to 66 ASCII characters for the header's description.
    """
    import SimpleITK

    values = voxels if voxels.dtype.kind in "iu" else voxels.astype(np.float32, copy=False)
    image = SimpleITK.GetImageFromArray(values.T, isVector=False)
    axes, origin = np.eye(values.ndim), np.zeros(values.ndim)
    axes[:3, :3], origin[:3] = LPS_TO_RAS @ affine[:3, :3], LPS_TO_RAS @ affine[:3, 3]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    directions = axes / spacing
    is_sheared = not np.allclose(directions.T @ directions, np.eye(values.ndim), atol=1e-5)
    if not is_sheared:
        image.SetDirection(directions.ravel().tolist())
    image.SetOrigin(origin.tolist())
    image.SetMetaData("ITK_FileNotes", f"{_WRITER} {remark}".strip())
    # ITK's own compression is slow, and has no setting for NIfTI.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        plain = Path(folder) / "image.nii"
        try:
            SimpleITK.WriteImage(image, str(plain))
            whole = plain.stat().st_size >= _HEADER_BYTES + values.nbytes
        except RuntimeError:
            whole = False
        if not whole:
            raise OSError(errno.ENOSPC, "The image could not be written whole; the disk may be full", str(path))
        if is_sheared:
            _set_sform(plain, affine)
        with plain.open("rb") as source, gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as packed:
            shutil.copyfileobj(source, packed, 1 << 20)


def itk_affine(image: Any) -> np.ndarray:
    """Return (4, 4) from (i, j, k, 1) to RAS mm for a SimpleITK image of three or more dimensions."""
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:3] = LPS_TO_RAS @ np.column_stack([axes[:3, :3], image.GetOrigin()[:3]])
    return affine


def _set_sform(path: Path, affine: np.ndarray) -> None:
    """Make `affine` a written file's only position. ITK would turn slanted axes into perpendicular ones."""
    with path.open("r+b") as file:
        file.seek(_CODES_OFFSET)
        file.write(np.array([0, 1], np.int16).tobytes())
        file.seek(_SFORM_OFFSET)
        file.write(affine[:3].astype(np.float32).tobytes())


def _read_header(path: Path, stream: Any) -> Any:
    """Read the header without nibabel's repairs, which would hide what the checks here must see."""
    import nibabel

    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    if len(start) < _HEADER_BYTES:
        raise EOFError("it ends early")
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            known_type = int(header["datatype"]) in nibabel.nifti1.data_type_codes.value_set()
            if known_type and 1 <= header["dim"][0] <= 7 and 0 <= header["vox_offset"] < 2**31:
                return header
    raise InputError(f"{path} is not a NIfTI file, or its header is damaged. Convert the scan again.")


def _affine(path: Path, header: Any, unit: float, subject: str) -> tuple[np.ndarray, tuple[str, ...]]:
    forms = [header.get_sform()] if header["sform_code"] > 0 else []
    if header["qform_code"] > 0 and (qform := _qform(header)) is not None:
        forms.append(qform)
    if not forms:
        raise InputError(
            f"{path} has no orientation (neither a qform nor an sform), so left cannot be told from right. "
            "Convert the scan again from DICOM."
        )
    affine, notes = forms[0], []
    steps, spacings = np.linalg.norm(affine[:3, :3], axis=0), np.abs(header["pixdim"][1:4])
    spacings = np.where(spacings > 0, spacings, steps)
    # Some tools write a matrix of directions alone. Slicer then takes the voxel size from the header, too.
    if np.allclose(steps, 1, atol=1e-3) and not np.allclose(steps, spacings, rtol=0.01):
        affine[:3, :3] *= spacings
        notes.append(f"The {subject}'s position matrix contradicts its voxel size; the voxel size was used.")
    if not np.allclose(affine, forms[-1], atol=0.05 * np.abs(affine[:3, :3]).max(), equal_nan=True):
        notes.append(f"The {subject}'s NIfTI header holds two different positions; the sform was used, not the qform.")
    return np.diag([unit, unit, unit, 1]) @ affine, tuple(notes)


def _qform(header: Any) -> np.ndarray | None:
    """Return the qform, or None if its quaternion is no rotation. Signs are read as the standard prescribes."""
    header = header.copy()
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:4])]
    try:
        return header.get_qform()
    except ValueError:
        return None


def _load_own_file(path: Path, check: SizeCheck) -> Nifti:
    """Read what `write_nifti` wrote, so that the example runs in Slicer as it is installed.

    ITK serves for no other files: it turns NaN into zero, and hides a missing or contradictory orientation.
    """
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NiftiImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if reader.GetMetaData("descrip").startswith(_WRITER):
            sizes = [*reader.GetSize(), 1][:4]
            check(str(path), sizes)
            # ITK fills in the end of a truncated file without a word.
            with reporting_damage(path), gzip.open(path) as stream:
                stream.seek(0, 2)
            image = reader.Execute()
            voxels = SimpleITK.GetArrayViewFromImage(image).astype(np.float32).reshape(sizes[::-1])
            return Nifti(voxels, itk_affine(image))
    except RuntimeError:
        pass  # nibabel will say what is wrong with it
    raise MissingPackageError.reading(path, "nibabel")
