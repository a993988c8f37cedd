"""Assembling the series that the readers return into one numbered scan, with finite pixels on one intensity scale.

Without a common scale, the ratio of a slice's images is no diffusion weighting.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ..errors import InputError
from ..messages import Note
from .gradients import apply_lengths
from .planes import find_planes, find_slices, spatial_order
from .scan import ONLY_TRACE, SLICES, WEIGHTING, Image, Scan, b_values, check_size, counted
from .sequence import apply_sequence
from .series import Series, Source, cluster, digest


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
            _positioned(image, one.affine, number, volume, factors[image])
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
        text = f"Images whose positions are up to {offset:.1f} mm from a slice were taken as images of that slice."
        notes.append(Note("positions_merged", text))
    reference = _reference_b(images)
    leads = [lead for lead, own in members.items() if max(image.b for image in own) > reference] or [*members]
    if stray := len(images) - sum(len(members[lead]) for lead in leads):
        text = f"Reference images left out, as no weighted images share their position and grid: {stray}."
        notes.append(Note("stray_references", text))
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
        notes.append(Note("copies_left_out", f"Images left out as second copies of others: {len(origin) - len(kept)}."))
    return kept


def _positioned(image: Image, affine: np.ndarray, number: int, volume: int, factor: float) -> Image:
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
        text = f"The slice thickness was set to {given:g} mm, though the scan states {max(stated):g} mm."
        notes.append(Note("thickness_overridden", text))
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
        text = (
            f"{len(lacking)} images with a zero gradient vector at b = {values} s/mm² were left out: "
            "they are trace images, or their directions are lost."
        )
        notes.append(Note("no_direction", text))
    return set(images) - set(lacking)


@dataclass(frozen=True)
class Relaxation:
    """Myocardium between 1.5 and 3 T. Times are in ms."""

    t1: float = 1300.0
    t2: float = 45.0
    # A change in the signal's logarithm of this size moves MD by 3.5 % in the usual protocols, within its interval.
    tolerance: float = 0.02


MYOCARDIUM = Relaxation()


def common_scale(
    slices: Sequence[Sequence[Image]], sources: Mapping[Image, Source], notes: list[str]
) -> dict[Image, float]:
    """Find the factors that put each slice's images on the scale that holds most of its diffusion weighting.

    An image that has no factor cannot be compared with the others, and a note says why.
    """
    factors: dict[Image, float] = {}
    lost: list[Image] = []
    causes: set[str] = set()
    for images in slices:
        differences = _differences([sources[image] for image in images])
        scales = defaultdict(list)
        for index, image in enumerate(images):
            scales[tuple(ranks[index] for ranks in differences.values())].append(image)
        own = _linked(list(scales.values())) if differences else dict.fromkeys(images, 1.0)
        factors |= own
        if len(own) < len(images):
            lost += [image for image in images if image not in own]
            causes |= set(differences)
    if lost:
        text = (
            f"{counted(len(lost), 'image')} at b = {b_values(Scan(tuple(lost)))} s/mm² could not be compared with "
            f"the others, because the series differ in {' and in '.join(sorted(causes))}. They were left out. A "
            "slice that is left with one b-value gives fibers, but no MD or FA."
        )
        notes.append(Note("incomparable_scales", text))
    if any(factor != 1 for factor in factors.values()):
        text = "Series on different intensity scales were brought to one, by the b-value that they share."
        notes.append(Note("scales_matched", text))
    return factors


def _differences(sources: Sequence[Source]) -> dict[str, list]:
    """Find what scales the signal and differs between the sources. Returns, for each cause, a label for each source."""
    settings = [(one.repetition_time or None, one.echo_time or None, one.flip_angle or None) for one in sources]
    repetition, echo, flip = np.abs(np.array(settings, float)).T
    log_signals = {
        "repetition time": np.log(-np.expm1(-repetition / MYOCARDIUM.t1)),
        "echo time": -echo / MYOCARDIUM.t2,
        "flip angle": np.log(np.abs(np.sin(np.radians(flip)))),
    }
    labels: dict[str, list] = {
        cause: cluster(logs.tolist(), MYOCARDIUM.tolerance)
        for cause, logs in log_signals.items()
        if np.isfinite(logs).all()
    }
    labels["their intensity scale (for Philips, export them with private tags kept)"] = [one.gain for one in sources]
    return {cause: values for cause, values in labels.items() if len(set(values)) > 1}


def _linked(scales: list[list[Image]]) -> dict[Image, float]:
    """Measure each scale's factor in the main one's lowest shell.

    The factor differs a little between tissues. That cancels only if the scale has its own ratio between shells, or if
    there is no such ratio at all. Any other scale is left out.
    """
    images = [image for scale in scales for image in scale]
    shell = dict(zip(images, Scan(tuple(images)).shells.tolist(), strict=True))
    main = max(scales, key=lambda scale: sum(image.b for image in scale))
    main_shells = {shell[image] for image in main}

    def level(scale: list[Image]) -> float:
        reference = [image.pixels for image in scale if shell[image] == min(main_shells)]
        return float(np.median([pixels[np.isfinite(pixels)].sum() for pixels in reference]))

    factors = dict.fromkeys(main, 1.0)
    for scale in scales:
        shells = {shell[image] for image in scale}
        is_alike = min(main_shells) in shells and (len(shells) > 1) == (len(main_shells) > 1)
        if is_alike and min(level(main), level(scale)) > 0:
            factors |= dict.fromkeys(scale, level(main) / level(scale))
    return factors


def mend_pixels(name: str, slices: list[list[Image]], notes: list[str]) -> list[Image]:
    """Make the pixels of all slices finite. Returns the images, and adds to `notes` what that took.

    A lone pixel takes its neighbour's value, a region that every image of a slice lacks is a mask and becomes zero,
    and an image with a hole of its own is left out.
    """
    kept: list[Image] = []
    dropped: list[Image] = []
    mended = 0
    lowest = highest = 0.0
    for images in slices:
        extremes = np.array([(image.pixels.min(), image.pixels.max()) for image in images])
        whole = np.isfinite(extremes).all(axis=1)
        lowest, highest = extremes[whole].min(initial=lowest), extremes[whole].max(initial=highest)
        if whole.all():
            kept += images
            continue
        mask = ~np.any([np.isfinite(image.pixels) for image in images], axis=0)
        for image, is_whole in zip(images, whole, strict=True):
            pixels = image.pixels if is_whole else _filled(image.pixels, mask)
            if pixels is None:
                dropped.append(image)
            else:
                kept.append(replace(image, pixels=pixels))
                mended += not is_whole
    if len(dropped) > len(kept):
        raise InputError(f"Most images of {name} have regions of NaN or infinite pixels. Export the scan again.")
    if lowest < -0.5 * highest:
        raise InputError(
            f"{name} has pixels from {lowest:g} to {highest:g}, so it holds phase, real or overflowed values. "
            "Give the magnitude images."
        )
    if mended:
        text = f"{mended} images have NaN or infinite pixels: lone ones were filled, masked regions set to 0."
        notes.append(Note("pixels_filled", text))
    if dropped:
        places = "; ".join(f"slice {image.slice}, volume {image.volume}" for image in dropped[:10])
        more = "; …" if len(dropped) > 10 else ""
        text = f"{len(dropped)} images with regions of NaN or infinite pixels were left out ({places}{more})."
        notes.append(Note("images_with_holes", text))
    return kept


def _filled(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Fill lone bad pixels from their neighbours, and zero the masked regions. Returns None for any other hole."""
    from scipy import ndimage

    missing = ~np.isfinite(pixels)
    wide = ndimage.binary_opening(missing, np.ones((3, 3)))
    if missing.all() or (wide & ~mask).any() or (missing & ~mask).sum() > 0.1 * (~mask).sum():
        return None
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.where(wide, np.float32(0), pixels[tuple(nearest)])
