"""A scan in one .npz file without loss, for handing it from one process to another."""

import zipfile
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...messages import from_stored, to_stored
from ..scan import Image, Scan, check_size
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
            shapes=[image.pixels.shape for image in images],
            affines=[image.affine for image in images],
            thicknesses=[image.thickness for image in images],
            b=scan.b,
            directions=scan.directions,
            numbers=[(image.slice, image.volume) for image in images],
            table_axes=[unknown if image.table_axes is None else image.table_axes for image in images],
            exact_b=scan.exact_b,
            synthetic=scan.synthetic,
            notes=np.array(to_stored(scan.notes), dtype=str),
        )
    # The pixels go in image by image, since joining them first would hold the scan twice.
    header = {"descr": "<f4", "fortran_order": False, "shape": (sum(image.pixels.size for image in images),)}
    with zipfile.ZipFile(path, "a") as archive, archive.open("pixels.npy", "w", force_zip64=True) as entry:
        np.lib.format.write_array_header_1_0(entry, header)
        entry.writelines(image.pixels.astype("<f4", copy=False).tobytes() for image in images)
    return path


def read_archive(path: Path) -> Series:
    """Read a file that `save_scan` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), 0, sum(entry.file_size for entry in archive.infolist()) // 4)
        with np.load(path) as arrays:
            if arrays["scan_version"] > _VERSION:
                raise InputError(f"{path} was written by a newer CardiacFiber. Update to read it.")
            shapes = arrays["shapes"]
            pieces = np.split(arrays["pixels"], np.cumsum(shapes.prod(axis=1))[:-1])
            affines, directions = arrays["affines"], arrays["directions"]
            columns = [arrays[name].tolist() for name in ("thicknesses", "b", "numbers")]
            rows = zip(pieces, shapes, *columns, strict=True)
            tables = [None if np.isnan(one).any() else one for one in arrays["table_axes"]]
            images = tuple(
                Image(piece.reshape(shape), affines[n], thickness, b, directions[n], number, volume, tables[n])
                for n, (piece, shape, thickness, b, (number, volume)) in enumerate(rows)
            )
            notes = from_stored(arrays["notes"].tolist())
            exact_b, synthetic = bool(arrays["exact_b"]), bool(arrays.get("synthetic", False))
            return Series.of_scan(Scan(images, exact_b, notes, synthetic), str(path))
    except InputError:
        raise
    except (OSError, LookupError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is no scan saved by CardiacFiber. Give the original files.") from error
