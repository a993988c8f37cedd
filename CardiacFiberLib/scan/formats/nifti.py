"""NIfTI images, and a scan as such files, each with its .bval, .bvec, .json and any SCMR export's .csv."""

import errno
import gzip
import json
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, MissingPackageError
from ...files.text import parse_number, read_text
from ...messages import Note
from ..gradients import fsl_axes, read_bval, read_bvec
from ..planes import regular_stacks
from ..scan import LPS_TO_RAS, Image, Scan
from ..sequence import Evidence, identify_sequence, is_scmr_table, is_siemens, read_scmr_table
from ..series import STEAM, Series, Source, check_grid, cut_volume, magnitudes, reporting_damage

_ENDING = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
_NOMINAL, _SYNTHETIC = "NominalBValues", "Synthetic"

SizeCheck = Callable[[str, Sequence[int]], None]

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the code of the header's unit
_WRITER = "CardiacFiber"  # in the description of every file that `write_nifti` writes
_HEADER_BYTES = 352


def is_nifti(path: Path) -> bool:
    """Tell by its name whether a file is a NIfTI image."""
    return _ENDING.search(path.name) is not None


def companion(path: Path, *endings: str) -> Path | None:
    """Find the file beside a NIfTI that has its name and one of `endings`, in lower or upper case."""
    stems = _ENDING.sub("", path.name), path.name
    names = [stem + case for stem in stems for ending in endings for case in (ending, ending.upper())]
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def table_file(path: Path, kind: str) -> Path | None:
    """Find a NIfTI's "bval" or "bvec" file. FSL's bare `bvals` and `bvecs` serve one named `data` or `dwi`."""
    bare = path.with_name(kind + "s")
    takes_bare = _ENDING.sub("", path.name).lower() in ("data", "dwi") and bare.is_file()
    return companion(path, f".{kind}", f".{kind}s", f".{kind}.txt", f"_{kind}s.txt") or (bare if takes_bare else None)


def is_magnitude(path: Path) -> bool:
    """Tell a scan from the phase images and maps that a converter writes beside it."""
    types = {str(word).upper() for word in np.ravel(_Sidecar(path).get("imagetype", []))}
    named = re.search(r"(_ph|_real|_imaginary|_ADC)$|_part-(phase|real|imag)", _ENDING.sub("", path.name))
    return not named and not types & {"P", "PHASE", "REAL", "IMAGINARY", "ADC", "FA", "COLFA", "TRACEW"}


def read_nifti(path: Path) -> Series:
    """Read one NIfTI file's images. Their thickness comes from the sidecar, as NIfTI holds only the spacing."""
    bval, bvec = table_file(path, "bval"), table_file(path, "bvec")
    if bval is None or bvec is None:
        wanted = " and ".join(_ENDING.sub(end, path.name) for end, at in ((".bval", bval), (".bvec", bvec)) if not at)
        raise InputError(
            f"{path} has no gradient table: {wanted} must lie beside it. "
            "If it is a diffusion scan, convert it again with dcm2niix, or give the DICOM folder."
        )
    b, vectors, sidecar = read_bval(bval), read_bvec(bvec), _Sidecar(path)
    nifti = load_nifti(path)
    axes = fsl_axes(nifti.voxels.shape[:0:-1], nifti.affine)
    thickness = sidecar.number("SliceThickness") or math.nan
    images = cut_volume(str(path), nifti.voxels, nifti.affine, b, vectors, axes, thickness, nifti.slice_axis)
    series = Series(
        str(path),
        images,
        sidecar.source(),
        notes=nifti.notes,
        synthetic=sidecar.text(_SYNTHETIC).lower() == "true",
    )
    table = companion(path, ".csv")
    if table and is_scmr_table(table):
        siemens = is_siemens(sidecar.text("Manufacturer"))
        values = read_scmr_table(series, table, sidecar.text("ImageComments"), siemens)
        return replace(series, source=replace(series.source, echo=STEAM, ambiguity=""), steam=values)
    return series


def write_scan(scan: Scan, folder: Path) -> list[Path]:
    """Write dwi.nii.gz with its table and sidecar, and return the NIfTI files.

    Slices that differ in grid, spacing or gradient table go into several numbered files.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stacks = regular_stacks(scan, alike=lambda one, other: np.array_equal(_table(one), _table(other)))
    paths = []
    for number, stack in enumerate(stacks, 1):
        stem = "dwi" if len(stacks) == 1 else f"dwi-{number:0{len(str(len(stacks)))}d}"
        by_volume = zip(*stack.slices, strict=True)
        voxels = np.array([[image.pixels for image in volume] for volume in by_volume], np.float32).T
        paths.append(folder / f"{stem}.nii.gz")
        write_nifti(paths[-1], voxels, stack.affine)
        table = _table(stack.slices[0])
        vectors = np.linalg.solve(fsl_axes(voxels.shape[:3], stack.affine), table[:, 1:].T)
        np.savetxt(folder / f"{stem}.bval", table[None, :, 0], fmt="%.10g")
        np.savetxt(folder / f"{stem}.bvec", vectors, fmt="%.8f")
        sidecar = {"SliceThickness": float(stack.slices[0][0].thickness)}
        sidecar |= {flag: True for flag, holds in ((_NOMINAL, not scan.exact_b), (_SYNTHETIC, scan.synthetic)) if holds}
        (folder / f"{stem}.json").write_text(json.dumps(sidecar, indent=2) + "\n", encoding="utf-8")
    return paths


def _table(images: list[Image]) -> np.ndarray:
    return np.array([[image.b, *image.direction] for image in images])


class _Sidecar(dict[str, Any]):
    """The BIDS fields beside a NIfTI, by name in lower case; none where there is no such file."""

    def __init__(self, nifti: Path) -> None:
        self.path = companion(nifti, ".json")
        if self.path is None:
            return
        try:
            # Some versions of dcm2niix leave control characters in text fields.
            fields = json.loads(read_text(self.path), strict=False)
        except json.JSONDecodeError as error:
            raise InputError(f"{self.path}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
        if not isinstance(fields, dict):
            raise InputError(f'{self.path} must hold one JSON object, such as {{"SliceThickness": 8}}.')
        self.update({re.sub(r"[\s_]", "", name.lower()): value for name, value in fields.items()})

    def text(self, *names: str) -> str:
        return " ".join(str(self[name.lower()]) for name in names if self.get(name.lower()))

    def number(self, name: str, unit: str = "mm") -> float | None:
        text = self.text(name)
        try:
            value = math.nan if text in ("", "n/a") else parse_number(text.removesuffix(unit))
        except ValueError:
            raise InputError(f"{self.path}: {name} must be a number, not '{text[:40]}'.") from None
        return value if math.isfinite(value) else None

    def source(self) -> Source:
        echo_time, number = self.number("EchoTime"), self.number("SeriesNumber")
        repetition_time = self.number("RepetitionTime", unit="s")
        # BIDS asks for seconds, but people type ms, and dcm2niix has written trigger times in ms.
        if echo_time is not None and echo_time < 1:
            echo_time *= 1000
        if repetition_time is not None and repetition_time < 100:
            repetition_time *= 1000
        # Without Philips's own slope, each file keeps a scale of its own.
        is_scaled = self.get("philipsscaleslope") and self.get("usephilipsfloatnotdisplayscaling", True)
        has_own_scale = "PHILIPS" in self.text("Manufacturer").upper() and not is_scaled
        evidence = Evidence(
            maker=self.text("Manufacturer"),
            names=self.text(
                "SequenceName", "PulseSequenceName", "PulseSequenceDetails", "SeriesDescription", "ProtocolName"
            ),
            comment=self.text("ImageComments"),
            coded=self.text("ScanningSequence", "ScanOptions", "PulseSequenceType"),
            echo_time=echo_time,
            field=self.number("MagneticFieldStrength", unit="T"),
        )
        echo, ambiguity = (STEAM, "") if self.text("MixingTime", _NOMINAL) else identify_sequence(evidence)
        trigger = self.number("TriggerDelayTime") or self.number("TriggerTime")
        return Source(
            form="NIfTI",
            patient=self.text("PatientID", "PatientName"),
            study=self.text("StudyInstanceUID"),
            sequence=self.text("SequenceName", "PulseSequenceName"),
            label=self.text("SeriesDescription", "ProtocolName"),
            echo=echo,
            ambiguity=ambiguity,
            gain=str(number or self.path) if has_own_scale else "",
            echo_time=echo_time,
            repetition_time=repetition_time,
            flip_angle=self.number("FlipAngle", unit="°"),
            trigger_time=None if trigger is None else trigger * (1000 if trigger < 3 else 1),
            number=None if number is None else int(number),
        )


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
    values = voxels if voxels.dtype.kind in "iu" else voxels.astype(np.float32, copy=False)
    description, directions = f"{_WRITER} {remark}".strip(), affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    is_sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-5)
    has_nibabel = find_spec("nibabel") is not None
    if is_sheared and not has_nibabel:  # ITK would make the axes perpendicular
        raise MissingPackageError("Images on a slanted grid need nibabel. Install it with 'pip install nibabel'.")
    # The libraries' own compression is slow, or stamps the file with the time.
    with gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as packed:
        if has_nibabel:
            import nibabel

            image = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
            image.set_sform(affine, "scanner")
            image.set_qform(affine, "unknown" if is_sheared else "scanner")  # a qform cannot hold a shear
            image.header.set_xyzt_units("mm")
            image.header["descrip"] = description
            image.to_stream(packed)
        else:
            _write_with_itk(packed, path, values, affine, description)


def _write_with_itk(packed: gzip.GzipFile, path: Path, values: np.ndarray, affine: np.ndarray, notes: str) -> None:
    """Write an image with what Slicer bundles, so that the example runs in Slicer as it is installed."""
    import SimpleITK

    image = SimpleITK.GetImageFromArray(values.T, isVector=False)
    axes, origin = np.eye(values.ndim), np.zeros(values.ndim)
    axes[:3, :3], origin[:3] = LPS_TO_RAS @ affine[:3, :3], LPS_TO_RAS @ affine[:3, 3]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin(origin.tolist())
    image.SetMetaData("ITK_FileNotes", notes)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        plain = Path(folder) / "image.nii"
        try:
            SimpleITK.WriteImage(image, str(plain))
            whole = plain.stat().st_size >= _HEADER_BYTES + values.nbytes
        except RuntimeError:
            whole = False
        if not whole:
            raise OSError(errno.ENOSPC, "The image could not be written whole; the disk may be full", str(path))
        with plain.open("rb") as source:
            shutil.copyfileobj(source, packed, 1 << 20)


def itk_affine(image: Any) -> np.ndarray:
    """Return (4, 4) from (i, j, k, 1) to RAS mm for a SimpleITK image of three or more dimensions."""
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:3] = LPS_TO_RAS @ np.column_stack([axes[:3, :3], image.GetOrigin()[:3]])
    return affine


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
        text = f"The {subject}'s position matrix contradicts its voxel size; the voxel size was used."
        notes.append(Note("voxel_size_contradicted", text))
    if not np.allclose(affine, forms[-1], atol=0.05 * np.abs(affine[:3, :3]).max(), equal_nan=True):
        text = f"The {subject}'s NIfTI header holds two different positions; the sform was used, not the qform."
        notes.append(Note("two_positions", text))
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
