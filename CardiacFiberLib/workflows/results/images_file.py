"""A result's images.npz: the scan cropped to the heart, with where each image lies."""

import zipfile
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...motion.alignment import Alignment
from ...scan.formats.archive import read_archive, save_scan
from ...scan.scan import Scan

IMAGES_FILE = "images.npz"


def write_images(scan: Scan, alignment: Alignment, path: Path) -> None:
    """Store the scan as `save_scan` does, so that the file can be fitted again, with the alignment beside it."""
    arrays = {"shifts": alignment.shifts, "rotation": alignment.rotation, "centre": alignment.centre}
    arrays |= {"rejected": np.array(alignment.rejected, str), "warp": np.full(len(scan.images), -1)}
    if alignment.beats is not None:
        arrays["beats"] = alignment.beats
    # The images of a slice mostly share one warp, which is then stored once.
    last = -1
    for index, warp in sorted(alignment.warps.items()):
        if last < 0 or not np.array_equal(warp, alignment.warps[last]):
            last = index
            arrays[f"warp_{index}"] = warp.astype(np.float32)
        arrays["warp"][index] = last
    with zipfile.ZipFile(save_scan(scan, path), "a") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.save(entry, values)


def read_images(path: Path) -> tuple[Scan, Alignment]:
    """Read what `write_images` stored."""
    try:
        series = read_archive(path)
        with np.load(path) as arrays:
            sources = arrays["warp"]
            stored = {source: arrays[f"warp_{source}"] for source in np.unique(sources[sources >= 0])}
            warps = {index: stored[source] for index, source in enumerate(sources) if source >= 0}
            rejected = tuple(arrays["rejected"].tolist())
            pose = arrays["rotation"], arrays["centre"]
            alignment = Alignment(arrays["shifts"], rejected, *pose, warps, arrays.get("beats"))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged. Copy the whole result folder again, or refit.") from error
    return Scan(series.images, series.exact_b, series.notes, series.synthetic), alignment
