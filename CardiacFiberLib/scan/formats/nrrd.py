"""Diffusion NRRD files, attached or detached, in the NA-MIC convention that Slicer uses. pynrrd reads them."""

import math
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, MissingPackageError
from ...files.text import MAX_TEXT_BYTES, parse_number
from ..gradients import code_shells
from ..scan import MAX_IMAGES, WEIGHTING
from ..sequence import Evidence, identify_sequence
from ..series import (
    Series,
    Source,
    check_grid,
    cut_volume,
    main_direction,
    reporting_damage,
    slice_axis,
    unit_directions,
)

_SPACES = {
    "right-anterior-superior": (1, 1, 1), "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1), "las": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1), "lps": (-1, -1, 1),
}  # fmt: skip
_MILLIMETRES = {
    r"|\?+|mm|millimet\w+": 1.0, r"cm|centimet\w+": 10.0, r"m|met(er|re)s?": 1000.0,
    r"[uµμ]m|microns?|micromet\w+": 0.001,
}  # fmt: skip


class _Header(dict[str, Any]):
    """A header's fields as pynrrd parses them, by name in lower case.

    end: where attached data start. unit: of length, in mm.
    """

    def __init__(self, path: Path) -> None:
        if find_spec("nrrd") is None:
            raise MissingPackageError.reading(path, "pynrrd")
        import nrrd

        self.path, self.unit = path, length_unit(path)
        lines, self.end = _header_lines(path)
        # Slicer repeats some fields as keys, which pynrrd takes for duplicates.
        first: dict[str, str] = {}
        for line in lines:
            first.setdefault(line.partition(":")[0].strip(), line)
        lines = list(first.values())
        remaining = iter(lines)
        try:
            fields = nrrd.read_header(remaining)
        except (nrrd.NRRDError, ValueError) as error:
            line = lines[-1 - len(list(remaining))]
            raise InputError(
                f"{path}: the header line '{line[:80]}' is not valid NRRD ({error}). Correct it."
            ) from None
        self.update({name.lower(): value for name, value in fields.items()})

    def __missing__(self, name: str) -> Any:
        raise InputError(f"{self.path} lacks the header field '{name}'. Export the scan again as a diffusion NRRD.")

    def numbers(self, name: str, *shape: int) -> np.ndarray:
        value = self[name]
        try:
            if isinstance(value, str):  # pynrrd leaves the values of DWMRI keys as text
                value = [parse_number(cell) for cell in re.findall(r"[^\s,()]+", value)]
            return np.array(value, float).reshape(shape)
        except ValueError:
            raise self.unreadable(name, f"{' x '.join(map(str, shape))} numbers" if shape else "a number") from None

    @property
    def volume_axis(self) -> int:
        (axes,) = np.nonzero(np.isnan(self.numbers("space directions", 4, 3)).all(axis=1))
        if len(axes) != 1:
            raise self.unreadable("space directions", "three vectors and one 'none'")
        return int(axes[0])

    def unreadable(self, name: str, expected: str) -> InputError:
        value = " ".join(str(self[name]).split())[:80]
        return InputError(f"{self.path}: the header field '{name}' is '{value}', but must be {expected}.")


def is_nrrd(path: Path) -> bool:
    """Tell by its name whether a file is a NRRD, or a detached header."""
    return path.suffix.lower() in (".nrrd", ".nhdr")


def is_diffusion_nrrd(path: Path) -> bool:
    """Tell a scan from other NRRD files, such as a segmentation beside DICOM files. It needs no pynrrd."""
    return any(line.lower().startswith("dwmri_b-value") for line in _header_lines(path)[0])


def data_file(path: Path) -> Path | None:
    """Find the file that holds a detached header's voxels, if it exists. It needs no pynrrd."""
    fields = _text_fields(path)
    data = path.parent / (fields.get("data file") or fields.get("datafile", ""))
    return data if data.is_file() else None


def length_unit(path: Path) -> float:
    """Read a header's unit of length, in mm. It needs no pynrrd."""
    text = _text_fields(path).get("space units", "")
    sizes = {
        next((size for names, size in _MILLIMETRES.items() if re.fullmatch(names, word)), math.nan)
        for word in re.findall(r'[^\s",]+', text.lower()) or [""]
    }
    if len(sizes) > 1 or math.isnan(*sizes):
        raise InputError(f"{path}: the header field 'space units' is '{text[:80]}', but must be all mm, cm, m or um.")
    return sizes.pop()


def what_slicer_drops(path: Path) -> tuple[float, np.ndarray | None]:
    """Look up two facts that Slicer's own reader loses. It needs no pynrrd.

    Returns the slice thickness in mm or NaN and, if the file has no measurement frame, its gradients' axes in RAS.
    Refuses vectors whose lengths leave the b-value in doubt, where Slicer gives the header's to the longest.
    """
    fields = {name: text.lower() for name, text in _text_fields(path).items()}
    _check_lengths(path, fields)
    numbers = re.findall(r"\d*\.?\d+(?:e[-+]?\d+)?", fields.get("thicknesses", ""))
    signs = None if "measurement frame" in fields else _SPACES.get(fields.get("space", ""))
    thickness = max(map(float, numbers), default=0) * length_unit(path) or math.nan
    return thickness, None if signs is None else np.diag(signs).astype(float)


def read_nrrd(path: Path) -> Series:
    """Read the images of a diffusion NRRD. Without a measurement frame, gradients are in the file's own space."""
    header = _Header(path)
    if "dwmri_b-value" not in header or header["dimension"] != 4:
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
    key = "dicom_0018_0081_echotime"
    echo_time = float(header.numbers(key)) if key in header else None
    echo, ambiguity = identify_sequence(Evidence(echo_time=echo_time))
    return Series(str(path), images, Source(form="NRRD", echo=echo, ambiguity=ambiguity, echo_time=echo_time))


def load_nrrd(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read any 4D NRRD. Returns voxels (n, k, j, i), their affine to RAS mm, and the measurement frame in RAS."""
    return _load(_Header(path))


def _check_lengths(path: Path, fields: dict[str, str]) -> None:
    try:
        b = parse_number(fields["dwmri_b-value"])
        rows = [text.split() for name, text in fields.items() if name.startswith("dwmri_gradient_")]
        lengths = np.array([math.hypot(*map(parse_number, row)) for row in rows])
    except (KeyError, ValueError):
        return  # Slicer has read no table from it either
    if _are_short(lengths.max(initial=0)) and lengths.any():
        code_shells(str(path), np.full(np.count_nonzero(lengths), b), lengths[lengths > 0])


def _are_short(longest: float) -> bool:
    return longest <= 1 - WEIGHTING.length_tolerance


def _text_fields(path: Path) -> dict[str, str]:
    """Read the header's fields and keys as text, by name in lower case. Of two with one name, the first counts."""
    parts = (line.partition(":") for line in reversed(_header_lines(path)[0]))
    return {name.strip().lower(): text.removeprefix("=").strip() for name, _, text in parts}


def _header_lines(path: Path) -> tuple[list[str], int]:
    """Read the header's text within the size limit. Returns its lines that are not empty, and where it ends."""
    with reporting_damage(path), path.open("rb") as file:
        first = file.readline(100)
        if b"NRRD" not in first:
            raise InputError(f"{path} is not a NRRD file. Export the scan again.")
        if b"\r" in first.rstrip():
            raise InputError(f"{path} has old Mac (CR) line ends, which NRRD forbids. Save it with LF or CRLF.")
        lines = [first.decode("utf-8-sig", "replace").strip()]
        while raw := file.readline(MAX_TEXT_BYTES):
            if file.tell() > MAX_TEXT_BYTES:
                raise InputError(f"{path} has a header with no end. Export the scan again.")
            if line := raw.decode("utf-8", "replace").strip():
                lines.append(line)
            elif path.suffix.lower() != ".nhdr":  # in an attached file the data follow the first empty line
                break
        return lines, file.tell()


def _load(header: _Header) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    check_grid(str(header.path), [int(size) for size in header.numbers("sizes", 4)], header.volume_axis)
    if header["space"].lower() not in _SPACES:
        raise header.unreadable("space", "a patient's space, such as left-posterior-superior")
    to_ras = np.diag(_SPACES[header["space"].lower()]).astype(float)
    steps = np.delete(header.numbers("space directions", 4, 3), header.volume_axis, axis=0)
    affine = np.eye(4)
    affine[:3] = header.unit * to_ras @ np.column_stack([steps.T, header.numbers("space origin", 3)])
    frame = to_ras @ _measurement_frame(header)
    return _read_data(header), affine, frame


def _measurement_frame(header: _Header) -> np.ndarray:
    if "measurement frame" not in header:
        return np.eye(3)
    frame = unit_directions(header.numbers("measurement frame", 3, 3)).T
    if not np.allclose(frame.T @ frame, np.eye(3), atol=0.02):
        raise header.unreadable("measurement frame", "three perpendicular vectors")
    return frame


def _gradient_table(header: _Header) -> tuple[np.ndarray, np.ndarray]:
    """Return b-values and vectors. The header's b belongs to the longest vector, and b goes with length squared.

    If even the longest is short, programs disagree on that, and the lengths are left for `apply_lengths` to judge.
    """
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
            matrix = np.nan_to_num(header.numbers(name, 6))
            vector = main_direction(matrix) * math.sqrt(max(matrix[[0, 3, 5]].sum(), 0))
        key = f"dwmri_nex_{index:04d}"
        repeats = float(header.numbers(key)) if key in header else 1.0
        if not repeats.is_integer():
            raise header.unreadable(key, "a whole number")
        vectors += [vector] * min(int(repeats), MAX_IMAGES - index)
    table = np.array(vectors).reshape(-1, 3)
    squares = np.sum(table**2, axis=1)
    longest = np.nanmax(squares, initial=0.0)
    if _are_short(math.sqrt(longest)):
        return header.numbers("dwmri_b-value") * ((squares > 0) | (longest == 0)), table
    # Rounding in the vectors would otherwise give every volume a b-value of its own.
    relative = np.where(squares > 0.999 * longest, 1.0, squares / longest)
    return np.round(header.numbers("dwmri_b-value") * relative, 2), np.where(
        np.isfinite(table), unit_directions(table), table
    )


def _read_data(header: _Header) -> np.ndarray:
    """Read the voxels as (volumes, k, j, i) float32."""
    import nrrd

    name = "datafile" if "datafile" in header else "data file"
    if re.match(r"LIST\b|\S*%\d*d", header.get(name, "")):
        raise header.unreadable(name, "one file")
    path = header.path.parent / header[name] if name in header else header.path
    with reporting_damage(path), path.open("rb") as file:
        file.seek(0 if name in header else header.end)
        try:
            stored = nrrd.read_data({key: header[key] for key in header if key != name}, file, index_order="C")
        except KeyError:
            raise header.unreadable("type", "a number type, such as short or float") from None
        except ValueError:  # the data stop within a number
            raise EOFError("it ends early") from None
        except nrrd.NRRDError as error:
            if not str(error).startswith("Size of the data"):
                raise InputError(f"{header.path} cannot be read: {error}. Export the scan again.") from None
            if "=-" in str(error):
                raise InputError(
                    f"{path} holds more data than the header's sizes and type account for. Export it again."
                ) from None
            raise EOFError("it ends early") from None
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.moveaxis(stored, 3 - header.volume_axis, 0), np.float32)
