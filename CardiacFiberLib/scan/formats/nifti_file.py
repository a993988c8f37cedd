"""The NIfTI file format. ITK is not used: it holds a volume twice, and turns NaN into zero unasked."""

import gzip
import io
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from .voxels import check_grid, read_exactly, read_voxels, reporting_damage

_TYPES = {
    2: "u1", 4: "i2", 8: "i4", 16: "f4", 32: "c8", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8",
    1792: "c16",
}  # fmt: skip
# By header size, each field's offset and struct format.
_LAYOUTS = {
    348: {
        "dim_info": (39, "B"), "dim": (40, "8h"), "datatype": (70, "h"), "pixdim": (76, "8f"), "offset": (108, "f"),
        "scale": (112, "2f"), "units": (123, "B"), "codes": (252, "2h"), "qform": (256, "6f"), "sform": (280, "12f"),
    },
    540: {
        "dim_info": (524, "B"), "dim": (16, "8q"), "datatype": (12, "h"), "pixdim": (104, "8d"), "offset": (168, "q"),
        "scale": (176, "2d"), "units": (500, "i"), "codes": (344, "2i"), "qform": (352, "6d"), "sform": (400, "12d"),
    },
}  # fmt: skip
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_Header = dict[str, tuple]


@dataclass(frozen=True, eq=False)
class Nifti:
    """voxels: (volumes, k, j, i) float32. affine: from (i, j, k, 1) to RAS mm.

    spacings, slice_axis: the voxel size (3,) in mm and the axis across the slices, as the header states them.
    """

    voxels: np.ndarray
    affine: np.ndarray
    spacings: np.ndarray
    slice_axis: int
    notes: tuple[str, ...]


def load_nifti(path: Path, check: Callable[[str, Sequence[int]], None] = check_grid) -> Nifti:
    """Read a NIfTI-1 or NIfTI-2 file of up to one non-spatial axis. `check` sees its name and four sizes first."""
    with reporting_damage(path), path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        header, order = _read_header(path, stream)
        rank, *dim = header["dim"]
        dim = dim[:rank] + [1] * (7 - rank)
        if sum(size > 1 for size in dim[3:]) > 1:
            raise InputError(f"{path} has {rank} dimensions. Save the scan with four: three of space, then volumes.")
        sizes = [*dim[:3], math.prod(dim[3:])]
        check(str(path), sizes)
        if header["datatype"][0] not in _TYPES:
            raise InputError(f"{path} holds colours or another type that is no MR signal. Give the diffusion images.")
        affine, notes = _affine(path, header)
        stream.seek(max(int(header["offset"][0]), stream.tell() + 4))
        voxels = read_voxels(stream, np.dtype(order + _TYPES[header["datatype"][0]]), sizes)
    slope, intercept = np.nan_to_num(header["scale"])
    if slope != 0 and (slope, intercept) != (1, 0):
        voxels *= slope
        voxels += intercept
    spacings = np.abs(header["pixdim"][1:4]) * _unit(header)
    return Nifti(voxels, affine, spacings, ((header["dim_info"][0] >> 4 & 3) - 1) % 3, notes)


def write_nifti(path: Path, voxels: np.ndarray, affine: np.ndarray) -> None:
    """Write (i, j, k) or (i, j, k, volumes) voxels as a .nii.gz file. `affine` is from (i, j, k, 1) to RAS mm.

    Integers keep their type, and everything else becomes float32.
    """
    code = voxels.dtype.str[1:] if voxels.dtype.kind in "iu" else "f4"
    header = bytearray(352)
    fields = {
        "dim_info": [3 << 4],
        "dim": [voxels.ndim, *voxels.shape, *[1] * (7 - voxels.ndim)],
        "datatype": [number for number, known in _TYPES.items() if known == code],
        "pixdim": [1, *np.linalg.norm(affine[:3, :3], axis=0), 1, 1, 1, 1],
        "offset": [352],
        "scale": [1, 0],
        "units": [2],
        "codes": [0, 1],
        "sform": affine[:3].ravel().tolist(),
    }
    for name, values in fields.items():
        offset, layout = _LAYOUTS[348][name]
        struct.pack_into("<" + layout, header, offset, *values)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<h", header, 72, 8 * int(code[1]))  # bits per voxel
    header[344:348] = b"n+1\0"
    with gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as stream:
        stream.write(header)
        for block in voxels.T:
            stream.write(np.asarray(block, "<" + code).tobytes())


def _read_header(path: Path, stream: io.BufferedIOBase) -> tuple[_Header, str]:
    start = read_exactly(stream, 4)
    for order in "<>":
        (size,) = struct.unpack(order + "i", start)
        if size in _LAYOUTS:
            data = start + read_exactly(stream, size - 4)
            header = {name: struct.unpack_from(order + form, data, at) for name, (at, form) in _LAYOUTS[size].items()}
            if 1 <= header["dim"][0] <= 7 and 0 <= header["offset"][0] < 2**31:
                return header, order
    raise InputError(f"{path} is not a NIfTI file, or its header is damaged. Convert the scan again.")


def _affine(path: Path, header: _Header) -> tuple[np.ndarray, tuple[str, ...]]:
    has_qform, has_sform = (code > 0 for code in header["codes"])
    if not (has_qform or has_sform):
        raise InputError(
            f"{path} has no orientation (its qform and sform codes are 0), so left cannot be told from right. "
            "Convert the scan again from DICOM."
        )
    sform, qform = np.reshape(header["sform"], (3, 4)), _qform(header)
    affine = np.eye(4)
    affine[:3] = (sform if has_sform else qform) * _unit(header)
    if has_qform and has_sform and not np.allclose(sform, qform, atol=0.05 * np.abs(sform[:, :3]).max()):
        return affine, ("The scan's NIfTI header holds two different positions; the sform was used, not the qform.",)
    return affine, ()


def _unit(header: _Header) -> float:
    return _MILLIMETRES.get(header["units"][0] & 7, 1.0)


def _qform(header: _Header) -> np.ndarray:
    vector, origin = np.reshape(header["qform"], (2, 3))
    scalar = math.sqrt(max(1 - vector @ vector, 0))
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    handedness, *spacing = header["pixdim"][:4]
    return np.column_stack([rotation * np.abs(spacing) * [1, 1, -1 if handedness < 0 else 1], origin])
