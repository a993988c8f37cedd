"""Diffusion NRRD files, attached or detached, in the NA-MIC convention that Slicer uses."""

import bz2
import gzip
import io
import math
import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..heartbeat.sequence import Evidence, judge
from ..limits import MAX_IMAGES, MAX_TEXT_BYTES
from ..series import Series, Source, cut_volume, slice_axis, unit_vectors
from ..tables.text import parse_number
from .voxels import check_grid, read_voxels, reporting_damage

_SPACES = {
    "right-anterior-superior": (1, 1, 1), "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1), "las": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1), "lps": (-1, -1, 1),
}  # fmt: skip
_TYPE_NAMES = {
    "i1": ("signed char", "int8"),
    "u1": ("uchar", "unsigned char", "uint8"),
    "i2": ("short", "short int", "signed short", "signed short int", "int16"),
    "u2": ("ushort", "unsigned short", "unsigned short int", "uint16"),
    "i4": ("int", "signed int", "int32"),
    "u4": ("uint", "unsigned int", "uint32"),
    "i8": ("longlong", "long long", "long long int", "signed long long", "signed long long int", "int64"),
    "u8": ("ulonglong", "unsigned long long", "unsigned long long int", "uint64"),
    "f4": ("float",),
    "f8": ("double",),
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names}
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}


class _Header(dict[str, str]):
    """A header's fields and key-value pairs, by name in lower case without spaces."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reporting_damage(path), path.open("rb") as file:
            first = file.readline(100)
            if b"NRRD" not in first:
                raise InputError(f"{path} is not a NRRD file. Export the scan again.")
            if b"\r" in first.rstrip():
                raise InputError(f"{path} has old Mac (CR) line ends, which NRRD forbids. Save it with LF or CRLF.")
            while raw := file.readline(MAX_TEXT_BYTES):
                if file.tell() > MAX_TEXT_BYTES:
                    raise InputError(f"{path} has a header with no end. Export the scan again.")
                line = raw.decode("utf-8", "replace").strip()
                # In an attached file the data follow the first empty line.
                if not line and path.suffix.lower() != ".nhdr":
                    break
                name, colon, value = line.partition(":")
                if colon and not line.startswith("#"):
                    self.setdefault(name.lower().replace(" ", ""), value.removeprefix("=").strip())
            self.end = file.tell()

    def __missing__(self, name: str) -> str:
        raise InputError(f"{self.path} lacks the header field '{name}'. Export the scan again as a diffusion NRRD.")

    def numbers(self, name: str, count: int) -> np.ndarray:
        cells = re.findall(r"[^\s,()]+", self[name].lower().replace("none", ""))
        try:
            return np.array([parse_number(cell) for cell in cells]).reshape(count)
        except ValueError:
            raise self.unreadable(name, f"{count} number{'s' * (count > 1)}") from None

    def integers(self, name: str, count: int) -> list[int]:
        values = self.numbers(name, count)
        if not all(value.is_integer() for value in values):
            raise self.unreadable(name, "whole numbers")
        return [int(value) for value in values]

    @property
    def unit(self) -> float:
        """In mm."""
        return _MILLIMETRES.get(self.get("spaceunits", "").replace('"', " ").strip().partition(" ")[0], 1.0)

    @property
    def volume_axis(self) -> int:
        axes = re.findall(r"none|\(", self["spacedirections"].lower())
        if len(axes) != 4 or axes.count("none") != 1:
            raise self.unreadable("spacedirections", "three vectors and one 'none'")
        return axes.index("none")

    def unreadable(self, name: str, expected: str) -> InputError:
        return InputError(f"{self.path}: the header field '{name}' is '{self[name][:80]}', but must be {expected}.")


def is_diffusion_nrrd(path: Path) -> bool:
    return "dwmri_b-value" in _Header(path)


def read_nrrd(path: Path) -> Series:
    """The images of a diffusion NRRD. Without a measurement frame, gradients are in the file's own space."""
    header = _Header(path)
    if "dwmri_b-value" not in header or header["dimension"] != "4":
        raise InputError(
            f"{path} is not a diffusion scan: it needs four dimensions, DWMRI_b-value and gradients in its header. "
            "Give the diffusion-weighted images, not a tensor volume, a map or a segmentation."
        )
    b, vectors = _gradient_table(header)
    voxels, affine, table_axes = _load(header)

    thicknesses = np.full(3, np.nan)
    if "thicknesses" in header:
        thicknesses = header.unit * np.delete(header.numbers("thicknesses", 4), header.volume_axis)
    stated = np.flatnonzero(thicknesses > 0)
    through = slice_axis(voxels.shape[:0:-1], affine, stated[-1] if len(stated) else 2)
    thickness = thicknesses[stated[0] if len(stated) == 1 else through]
    images = cut_volume(str(path), voxels, affine, b, vectors, table_axes, float(thickness), through)
    echo = "dicom_0018_0081_echotime"
    echo_time = header.numbers(echo, 1)[0] if echo in header else None
    kind, doubt = judge(Evidence(echo_time=echo_time))
    return Series(str(path), images, Source(form="NRRD", echo=kind, doubt=doubt, echo_time=echo_time))


def load_nrrd(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Any 4D NRRD's voxels (n, k, j, i), affine from (i, j, k, 1) to RAS mm, and measurement frame (3, 3) to RAS."""
    return _load(_Header(path))


def _load(header: _Header) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes = header.integers("sizes", 4)
    check_grid(str(header.path), sizes, header.volume_axis)
    if header["space"].lower() not in _SPACES:
        raise header.unreadable("space", "a patient's space, such as left-posterior-superior")
    to_ras = np.diag(_SPACES[header["space"].lower()]).astype(float)
    affine = np.eye(4)
    affine[:3, :3] = header.unit * to_ras @ header.numbers("spacedirections", 9).reshape(3, 3).T
    affine[:3, 3] = header.unit * to_ras @ header.numbers("spaceorigin", 3)
    frame = to_ras @ _measurement_frame(header)
    return _read_data(header, sizes), affine, frame


def _measurement_frame(header: _Header) -> np.ndarray:
    if "measurementframe" not in header:
        return np.eye(3)
    frame = unit_vectors(header.numbers("measurementframe", 9).reshape(3, 3)).T
    if not np.allclose(frame.T @ frame, np.eye(3), atol=0.02):
        raise header.unreadable("measurementframe", "three perpendicular vectors")
    return frame


def _gradient_table(header: _Header) -> tuple[np.ndarray, np.ndarray]:
    """b-values and vectors. The header's b-value belongs to the longest vector, and b goes with length squared."""
    entries = sorted(
        (int(match[2]), match[1], name)
        for name in header
        if (match := re.fullmatch(r"dwmri_(gradient|b-matrix)_(\d+)", name))
    )
    if not entries:
        raise InputError(f"{header.path} has no gradient directions in its header. Convert the scan again from DICOM.")
    vectors: list[np.ndarray] = []
    for index, kind, name in entries:
        if index != len(vectors):
            raise InputError(f"{header.path} lacks the gradient of volume {len(vectors)}. Convert the scan again.")
        if kind == "gradient":
            vector = header.numbers(name, 3)
        else:
            matrix = np.nan_to_num(header.numbers(name, 6))[[0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(3, 3)
            vector = np.linalg.eigh(matrix)[1][:, -1] * math.sqrt(max(matrix.trace(), 0))
        repeats = f"dwmri_nex_{index:04d}"
        vectors += [vector] * (min(header.integers(repeats, 1)[0], MAX_IMAGES - index) if repeats in header else 1)
    table = np.array(vectors).reshape(-1, 3)
    squares = np.sum(table**2, axis=1)
    longest = np.nanmax(squares, initial=0.0)
    if longest == 0:
        return np.full(len(table), header.numbers("dwmri_b-value", 1)[0]), table
    # Rounding in the vectors would otherwise give every volume a b-value of its own.
    relative = np.where(squares > 0.999 * longest, 1.0, squares / longest)
    return np.round(header.numbers("dwmri_b-value", 1)[0] * relative, 2), table / math.sqrt(longest)


def _read_data(header: _Header, sizes: list[int]) -> np.ndarray:
    code = _TYPES.get(header["type"].lower().removesuffix("_t"))
    if code is None:
        raise header.unreadable("type", "a number type, such as short or float")
    dtype = np.dtype(code)
    if dtype.itemsize > 1:
        dtype = dtype.newbyteorder(">" if header["endian"].lower() == "big" else "<")
    encoding = header["encoding"].lower()
    if encoding not in ("raw", "gz", "gzip", "bz2", "bzip2"):
        raise header.unreadable("encoding", "raw, gzip or bzip2")
    detached = "datafile" in header
    if detached and re.match(r"LIST\b|\S*%\d*d", header["datafile"]):
        raise header.unreadable("datafile", "one file")
    path = header.path.parent / header["datafile"] if detached else header.path
    lines, skip = (header.integers(name, 1)[0] if name in header else 0 for name in ("lineskip", "byteskip"))
    with reporting_damage(path), path.open("rb") as file:
        file.seek(0 if detached else header.end)
        for _ in range(lines):
            if not file.readline():
                break
        stream: io.BufferedIOBase = file
        if encoding != "raw":
            stream = gzip.GzipFile(fileobj=file) if encoding.startswith("gz") else bz2.BZ2File(file)
        if skip < 0:
            # The data are the end of the file, as when the header points into a NIfTI.
            start = stream.seek(0, io.SEEK_END) - math.prod(sizes) * dtype.itemsize
            if start < 0:
                raise EOFError("it ends early")
            stream.seek(start)
        elif skip:
            stream.seek(skip, io.SEEK_CUR)
        voxels = read_voxels(stream, dtype, sizes, header.volume_axis)
        if stream.read(4).strip():
            raise InputError(f"{path} holds more data than the header's sizes and type account for. Export it again.")
    return voxels
