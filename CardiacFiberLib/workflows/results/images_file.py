"""A result's images.npz: the scan cropped to the heart, with where each image lies."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...motion.alignment import Alignment
from ...scan.formats.archive import read_archive, save_scan
from ...scan.scan import Scan

IMAGES_FILE = "images.npz"

_MARGIN = 0.3  # of the wall's size on each side, which shows the right ventricle


def crop_to_heart(scan: Scan, alignment: Alignment, ventricle: Ventricle) -> tuple[Scan, Alignment]:
    """Crop the images to the heart. The pixels keep their places, and a slice's images keep one shape."""
    wall = ventricle.points[:: max(len(ventricle.points) // 2000, 1)]
    margin = _MARGIN * np.ptp(wall, axis=0).max()
    images, warps, used = list(scan.images), {}, alignment.used
    for number in np.unique(scan.slices):
        indices = np.flatnonzero(scan.slices == number)
        first = images[indices[0]]
        trusted = indices[used[indices]] if used[indices].any() else indices
        back = np.linalg.inv([alignment.affine(scan, index) for index in trusted.tolist()])[:, :2]
        pixels, shifts = wall @ back[0, :, :3].T, back[:, :, 3]
        size = np.array(first.pixels.shape[::-1])
        low = np.nan_to_num(pixels.min(axis=0) + shifts.min(axis=0) - margin / first.spacing)
        high = np.nan_to_num(pixels.max(axis=0) + shifts.max(axis=0) + margin / first.spacing, nan=size.max())
        low = np.clip(low, 0, np.maximum(size - 2, 0)).astype(int)
        high = np.maximum(np.minimum(high + 2, size), low + 2).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        affine = first.affine.copy()
        affine[:3, 3] += affine[:3, :2] @ low
        for index in indices.tolist():
            images[index] = replace(images[index], pixels=images[index].pixels[window], affine=affine)
            if index in alignment.warps:
                warps[index] = alignment.warps[index][window]
    return replace(scan, images=tuple(images)), replace(alignment, warps=warps)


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
