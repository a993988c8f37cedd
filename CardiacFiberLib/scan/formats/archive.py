"""A scan in one .npz file without loss, for handing it from one process to another."""

import zipfile
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..limits import check_size
from ..scan import Image, Scan
from ..series import Series

_VERSION = 1


def save_scan(scan: Scan, path: Path) -> Path:
    """Write a file, to be named *.npz, from which `read_scan` returns the same images, numbers and notes."""
    images = scan.images
    unknown = np.full((3, 3), np.nan)
    with path.open("wb") as file:
        np.savez(
            file,
            scan_version=_VERSION,
            pixels=np.concatenate([image.pixels.ravel() for image in images], dtype=np.float32),
            shapes=[image.pixels.shape for image in images],
            affines=[image.affine for image in images],
            thicknesses=[image.thickness for image in images],
            b=scan.b,
            directions=scan.directions,
            numbers=[(image.slice, image.volume) for image in images],
            table_axes=[unknown if image.table_axes is None else image.table_axes for image in images],
            exact_b=scan.exact_b,
            notes=np.array(scan.notes, dtype=str),
        )
    return path


def read_archive(path: Path) -> Series:
    """Read a file that `save_scan` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), 0, sum(entry.file_size for entry in archive.infolist()) // 4, 0)
        with np.load(path) as arrays:
            if arrays["scan_version"] > _VERSION:
                raise InputError(f"{path} was written by a newer CardiacFiber. Update to read it.")
            shapes = arrays["shapes"]
            pieces = np.split(arrays["pixels"], np.cumsum(shapes.prod(axis=1))[:-1])
            columns = [arrays[name] for name in ("affines", "thicknesses", "b", "directions", "numbers", "table_axes")]
            images = tuple(
                Image(
                    piece.reshape(shape),
                    affine,
                    float(thickness),
                    float(b),
                    direction,
                    int(numbers[0]),
                    int(numbers[1]),
                    None if np.isnan(axes).any() else axes,
                )
                for piece, shape, affine, thickness, b, direction, numbers, axes in zip(
                    pieces, shapes, *columns, strict=True
                )
            )
            notes = tuple(arrays["notes"].tolist())
            return Series(str(path), images, exact_b=bool(arrays["exact_b"]), notes=notes, final_b=True)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is no scan saved by CardiacFiber. Give the original files.") from error
