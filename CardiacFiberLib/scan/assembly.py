"""Assembling the series that the readers return into one numbered scan."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ..errors import InputError
from .bad_pixels import mend_pixels
from .heartbeat.sequence import apply_sequence
from .limits import check_size
from .planes import find_planes, spatial_order
from .problems import ONLY_TRACE
from .scan import Image, Scan
from .series import Series
from .thresholds import SLICES, WEIGHTING


def assemble(
    name: str, series: Sequence[Series], slice_thickness: float | None = None, sequence: str | None = None
) -> Scan:
    """Number the images by slice and volume, and leave out those that cannot be used. `name` is for messages.

    An image that is left out keeps its volume number unused, so that the others match the files.
    sequence: "steam" or "spin-echo", in place of what the files say. A `RepairableError` asks for it.
    """
    series = apply_sequence(name, series, sequence)
    images = [image for one in series for image in one.images]
    check_size(name, len(images), sum(image.pixels.size for image in images))
    notes = [note for one in series for note in one.notes]
    images = _with_thickness(images, slice_thickness, notes)
    usable = _directed(name, images, notes)
    slices = [[pair for pair in plane if pair[1] in usable] for plane in _by_slice(images, series)]
    numbered = [
        [_placed(image, members[0][1].affine, number, volume) for volume, image in members]
        for number, members in enumerate(filter(None, slices))
    ]
    mended = mend_pixels(name, numbered, notes)
    exact_b, synthetic = all(one.exact_b for one in series), any(one.synthetic for one in series)
    return Scan(tuple(mended), exact_b, tuple(dict.fromkeys(notes)), synthetic)


def _by_slice(images: list[Image], series: Sequence[Series]) -> list[list[tuple[int, Image]]]:
    """List, for each slice in order, its images with their volume numbers."""
    if len(series) == 1 and series[0].source.form != "DICOM":
        return [[(image.volume, image) for image in run] for _, run in groupby(images, lambda image: image.slice)]
    planes = find_planes(images)
    by_plane: list[list[Image]] = [[] for _ in range(planes.max() + 1)]
    for plane, image in zip(planes, images, strict=True):
        by_plane[plane].append(image)
    source = series[0].source
    order = spatial_order([plane[0] for plane in by_plane], stored=source.form == "DICOM" or source.number is not None)
    return [list(enumerate(by_plane[plane])) for plane in order]


def _placed(image: Image, affine: np.ndarray, number: int, volume: int) -> Image:
    direction = image.direction if image.b > 0 else np.zeros(3)
    return replace(image, affine=affine, direction=direction, slice=number, volume=volume)


def _with_thickness(images: list[Image], given: float | None, notes: list[str]) -> list[Image]:
    thickest = SLICES.thickest
    if given is None:
        return [image if 0 < image.thickness <= thickest else replace(image, thickness=np.nan) for image in images]
    if not 0 < given <= thickest:
        raise InputError(f"The slice thickness must be above 0 and at most {thickest:g} mm, not {given:g}.")
    if stated := {image.thickness for image in images if abs(image.thickness - given) > 0.01 * given}:
        notes.append(f"The slice thickness was set to {given:g} mm, though the scan states {max(stated):g} mm.")
    return [replace(image, thickness=float(given)) for image in images]


def _directed(name: str, images: list[Image], notes: list[str]) -> set[Image]:
    """Leave out the weighted images without a direction: traces that a scanner appends, or holes in the table."""
    b = np.array([image.b for image in images])
    # Twice the lowest b takes in a STEAM reference at any heart rate.
    reference = max(WEIGHTING.unweighted_b, min(2 * b.min(), WEIGHTING.highest_reference_b, 0.5 * b.max()))
    lacking = [image for image in images if image.b > reference and not image.direction.any()]
    if lacking and len(lacking) == np.sum(b > reference):
        raise InputError(
            f"Every diffusion-weighted image has a zero gradient vector. {ONLY_TRACE.format(name=name)} "
            "If it does have them, its directions were stripped: ask for an export with private tags kept."
        )
    if lacking:
        values = ", ".join(sorted({f"{image.b:.0f}" for image in lacking})[:4])
        notes.append(
            f"{len(lacking)} images with a zero gradient vector at b = {values} s/mm² were left out: "
            "they are trace images, or their directions are lost."
        )
    return set(images) - set(lacking)
