"""The maps of each slice that the views show side by side, on the slice's mean image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...measures.slices import SliceMeasures
from ...measures.study import Measures
from ...motion.alignment import Alignment
from ...scan.scan import Scan

MAPPED = ("md", "fa", "helix_angle", "e2a")

_MARGIN = 0.35  # of the wall's width on each side, which shows the right ventricle


@dataclass(frozen=True, eq=False)
class SliceMaps:
    """One slice, cropped to the heart.

    image: the index in the scan of the image on whose pixels the maps lie.
    affine: (4, 4) from (column, row, 0, 1) to the anatomy's RAS mm.
    mean: (rows, columns) the mean of the slice's aligned images at its most used b-value.
    values: (len(MAPPED), rows, columns) the unsmoothed measures; NaN where a pixel has none.
    """

    image: int
    affine: np.ndarray
    mean: np.ndarray
    values: np.ndarray


def slice_maps(measures: Measures) -> dict[int, SliceMaps]:
    """Return the maps of each slice that has an image in use, by its number."""
    scan, alignment, points = measures.scan, measures.alignment, measures.field.ventricle.points
    if scan is None or alignment is None:
        return {}
    return {int(own.number): _maps(own, scan, alignment, points[::20]) for own in measures.slices}


def save_slice_maps(maps: dict[int, SliceMaps], path: Path) -> None:
    np.savez(path, **{f"{n} {name}": value for n, own in maps.items() for name, value in vars(own).items()})


def load_slice_maps(path: Path) -> dict[int, SliceMaps]:
    with np.load(path) as arrays:
        numbers = sorted({int(key.split()[0]) for key in arrays})
        return {
            n: SliceMaps(int(arrays[f"{n} image"]), *(arrays[f"{n} {name}"] for name in ("affine", "mean", "values")))
            for n in numbers
        }


def _maps(own: SliceMeasures, scan: Scan, alignment: Alignment, wall: np.ndarray) -> SliceMaps:
    reference = int(own.images[0])
    affine, shape = alignment.affine(scan, reference), np.array(scan.images[reference].pixels.shape)
    seen = np.linalg.solve(affine[:3, :3], (wall - affine[:3, 3]).T)[1::-1]
    margin = _MARGIN * np.ptp(seen, axis=1)
    low = np.clip(seen.min(axis=1) - margin, 0, shape - 1).astype(int)
    high = np.clip(seen.max(axis=1) + margin + 2, low + 1, shape).astype(int)
    values = np.full((len(MAPPED), *shape), np.nan, np.float32)
    for layer, name in zip(values, MAPPED, strict=True):
        layer[own.pixels[:, 1], own.pixels[:, 0]] = own.samples.values.get(name, np.nan)
    affine[:3, 3] += affine[:3, :2] @ low[::-1]

    rows, columns = np.indices(high - low)
    pixels = np.stack([columns, rows, np.zeros_like(rows), np.ones_like(rows)], dtype=float).reshape(4, -1)
    shells = scan.shells[own.images]
    images = own.images[shells == np.bincount(shells).argmax()]
    to_images = np.linalg.solve([alignment.affine(scan, index) for index in images], affine)[:, 1::-1]
    total = sum(
        ndimage.map_coordinates(scan.images[index].pixels, matrix @ pixels, order=1, mode="nearest")
        for index, matrix in zip(images, to_images, strict=True)
    )
    mean = np.reshape(total / len(images), rows.shape)
    return SliceMaps(reference, affine, mean, values[:, low[0] : high[0], low[1] : high[1]])
