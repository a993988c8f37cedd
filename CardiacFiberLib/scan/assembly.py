"""Assembling the series that the readers return into one numbered scan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ..errors import InputError
from .bad_pixels import mend_pixels
from .heartbeat.sequence import apply_sequence
from .intensity_scales import common_scale
from .limits import check_size
from .planes import find_planes, find_slices, spatial_order
from .problems import ONLY_TRACE
from .scan import Image, Scan
from .series import Series, digest
from .thresholds import SLICES, WEIGHTING
from .vector_lengths import apply_lengths


def assemble(
    name: str, series: Sequence[Series], slice_thickness: float | None = None, sequence: str | None = None
) -> Scan:
    """Number the images by slice and volume, and leave out those that cannot be used. `name` is for messages.

    An image that is left out keeps its volume number unused, so that the others match the files.
    sequence: "steam" or "spin-echo", in place of what the files say. A `RepairableError` asks for it.
    """
    series = apply_sequence(name, apply_lengths(series), sequence)
    images = [image for one in series for image in one.images]
    check_size(name, len(images), sum(image.pixels.size for image in images))
    notes = [note for one in series for note in one.notes]
    images = _with_thickness(images, slice_thickness, notes)
    origin = dict(zip(images, (one for one in series for _ in one.images), strict=True))
    is_one_volume = len(series) == 1 and series[0].source.form != "DICOM"
    slices = _stored_slices(images) if is_one_volume else _found_slices(_without_copies(origin, notes), origin, notes)
    usable = _directed(name, [image for one in slices for image in one.volumes], notes)
    members = [[image for image in one.volumes if image in usable] for one in slices]
    factors = common_scale(list(filter(None, members)), {image: origin[image].source for image in usable}, notes)
    kept = [one for one in slices if any(image in factors for image in one.volumes)]
    numbered = [
        [
            _placed(image, one.affine, number, volume, factors[image])
            for image, volume in one.volumes.items()
            if image in factors
        ]
        for number, one in enumerate(kept)
    ]
    mended = mend_pixels(name, numbered, notes)
    exact_b, synthetic = all(one.exact_b for one in series), any(one.synthetic for one in series)
    return Scan(tuple(mended), exact_b, tuple(dict.fromkeys(notes)), synthetic)


@dataclass(frozen=True, eq=False)
class _Slice:
    """A slice's grid, and its images with their volume numbers."""

    affine: np.ndarray
    volumes: dict[Image, int]


def _stored_slices(images: list[Image]) -> list[_Slice]:
    runs = [list(run) for _, run in groupby(images, lambda image: image.slice)]
    return [_Slice(run[0].affine, {image: image.volume for image in run}) for run in runs]


def _found_slices(images: list[Image], origin: dict[Image, Series], notes: list[str]) -> list[_Slice]:
    """Gather the images of several files by where they lie, in the order of the slices."""
    members = defaultdict(list)
    for lead, image in zip(find_slices(images), images, strict=True):
        members[images[lead]].append(image)
    offset = max(np.linalg.norm(image.affine[:, 3] - lead.affine[:, 3]) for lead in members for image in members[lead])
    if offset > SLICES.rounding * images[0].spacing.max():
        notes.append(
            f"Images whose positions are up to {offset:.1f} mm from a slice were taken as images of that slice."
        )
    reference = _reference_b(images)
    leads = [lead for lead, own in members.items() if max(image.b for image in own) > reference] or [*members]
    if stray := len(images) - sum(len(members[lead]) for lead in leads):
        notes.append(f"Reference images left out, as no weighted images share their position and grid: {stray}.")
    source = origin[images[0]].source
    order = spatial_order(leads, stored=source.form == "DICOM" or source.number is not None)
    return [
        _Slice(leads[index].affine, {image: volume for volume, image in enumerate(members[leads[index]])})
        for index in order
    ]


def _without_copies(origin: dict[Image, Series], notes: list[str]) -> list[Image]:
    """Leave out the images that another file holds too. Within a file, repeats without noise may be equal."""
    first: dict[tuple, Series] = {}
    kept = [
        image
        for (image, series), plane in zip(origin.items(), find_planes(list(origin)), strict=True)
        if first.setdefault((plane, round(image.b), digest(image.pixels)), series) is series
    ]
    if len(kept) < len(origin):
        notes.append(f"Images left out as second copies of others: {len(origin) - len(kept)}.")
    return kept


def _placed(image: Image, affine: np.ndarray, number: int, volume: int, factor: float) -> Image:
    direction = image.direction if image.b > 0 else np.zeros(3)
    pixels = image.pixels if factor == 1 else image.pixels * np.float32(factor)
    return replace(image, pixels=pixels, affine=affine, direction=direction, slice=number, volume=volume)


def _with_thickness(images: list[Image], given: float | None, notes: list[str]) -> list[Image]:
    thickest = SLICES.thickest
    if given is None:
        return [image if 0 < image.thickness <= thickest else replace(image, thickness=np.nan) for image in images]
    if not 0 < given <= thickest:
        raise InputError(f"The slice thickness must be above 0 and at most {thickest:g} mm, not {given:g}.")
    if stated := {image.thickness for image in images if abs(image.thickness - given) > 0.01 * given}:
        notes.append(f"The slice thickness was set to {given:g} mm, though the scan states {max(stated):g} mm.")
    return [replace(image, thickness=float(given)) for image in images]


def _reference_b(images: list[Image]) -> float:
    """Return the b-value up to which an image is a reference. Twice the lowest takes in STEAM's at any heart rate."""
    b = [image.b for image in images]
    return max(WEIGHTING.unweighted_b, min(2 * min(b), WEIGHTING.highest_reference_b, 0.5 * max(b)))


def _directed(name: str, images: list[Image], notes: list[str]) -> set[Image]:
    """Leave out the weighted images without a direction: traces that a scanner appends, or holes in the table."""
    reference = _reference_b(images)
    lacking = [image for image in images if image.b > reference and not image.direction.any()]
    if lacking and len(lacking) == sum(image.b > reference for image in images):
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
