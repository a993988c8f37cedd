"""The diffusion series among DICOM files.

Frames that state their own b-value and patient-space direction are taken one by one, which keeps every repeat,
RR interval and slice position. Mosaics and vendors' private conventions go through dcm2niix.
"""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian, RLELossless

from ...errors import InputError
from ...messages import Note
from ...progress import Progress, silent
from .. import phases
from ..scan import LPS_TO_RAS, ONLY_TRACE, STRIPPED, WEIGHTING, Image, NoDiffusionError, check_size
from ..sequence import scale_by_heartbeat
from ..series import STEAM, Series, digest, with_note
from . import converter
from .dicom_header import Decoded, Frame, PlainPixels, damaged, read_frames

_LEFT_OUT = {
    "other": "from other kinds of series",
    "map": "derived maps",
    "trace": "trace-weighted",
    "phase": "phase, real or imaginary",
    "processed": "processed copies of the original series",
    "stripped": "diffusion-weighted but stripped of their directions",
    "copy": "second copies of a file",
}

_RESCALING = ("RescaleSlope", "RescaleIntercept", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")


def read_dicom(name: str, files: Sequence[Path], progress: Progress = silent) -> list[Series]:
    """Read the diffusion-weighted magnitude images, in order of series and instance. `name` is for messages."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom warns of every small breach of the standard
        frames = []
        decoded: Decoded = {}
        for number, path in enumerate(files):
            progress("Reading the scan", 0.6 * number / len(files))
            frames += read_frames(path, decoded)
        left_out: Counter[str] = Counter()
        candidates = _candidates(sorted(frames, key=lambda frame: frame.order), left_out)
        shapes = [frame.shape for part in candidates for frame in part]
        check_size(name, len(shapes), sum(map(math.prod, shapes)))
        found: list[Series] = []
        for number, part in enumerate(candidates):
            progress("Reading the scan", 0.6 + 0.4 * number / len(candidates))
            found += _read_series(name, part, left_out)
    if not any(image.b > WEIGHTING.unweighted_b for series in found for image in series.images):
        raise _nothing_usable(name, len(frames), left_out)
    if reasons := [f"{left_out[kind]} {words}" for kind, words in _LEFT_OUT.items() if left_out[kind]]:
        code = "directions_stripped" if left_out["stripped"] else "other_images_left_out"
        found = with_note(found, Note(code, f"DICOM images left out: {'; '.join(reasons)}."))
    return found


def _candidates(frames: list[Frame], left_out: Counter[str]) -> list[list[Frame]]:
    """Select the magnitude frames of each series that may be diffusion-weighted."""
    by_series = defaultdict(list)
    for frame in frames:
        by_series[frame.series_uid, frame.source.number, frame.source.patient].append(frame)
    weighted = {frame.source.label for frame in frames if frame.b}
    candidates = []
    for series in by_series.values():
        # Philips writes b = 0 into every image, so a series of nothing else must show that it belongs.
        if not any(f.b or f.named_diffusion or (f.b == 0 and f.source.label in weighted) for f in series):
            left_out["other"] += len(series)
            continue
        left_out.update(frame.kind for frame in series if frame.kind != "magnitude")
        if magnitudes := [frame for frame in series if frame.kind == "magnitude"]:
            candidates.append(magnitudes)
    with_originals = {part[0].source.study for part in candidates if any(f.b and not f.derived for f in part)}
    kept = []
    for part in candidates:
        originals = [frame for frame in part if not (frame.derived and frame.source.study in with_originals)]
        left_out["processed"] += len(part) - len(originals)
        if originals:
            kept.append(originals)
    return kept


def _read_series(name: str, frames: list[Frame], left_out: Counter[str]) -> list[Series]:
    """Read one scanner series: directly if its frames state their directions, else through dcm2niix."""
    for frame in frames:
        if frame.truncated:
            raise damaged(frame.path)
    unique = _without_copies(frames)
    left_out["copy"] += len(frames) - len(unique)
    frames = unique
    if phases.counts_up(frame.source.trigger_time for frame in frames):
        frames = [replace(frame, source=replace(frame.source, trigger_time=None)) for frame in frames]
    directed = any(frame.b and frame.direction is not None for frame in frames)
    if not any(frame.needs_converter for frame in frames) and (directed or all(frame.b == 0 for frame in frames)):
        return _labelled(name, _read_directly(frames, left_out), frames)
    found = []
    for batch in converter.batches(frames):
        # Without private tags or a b-value there is nothing for dcm2niix to find.
        worth_converting = any(
            frame.has_private_tags or (frame.b is not None and frame.needs_converter) for frame in batch
        )
        pairs, notes = converter.convert(name, batch) if worth_converting else ([], ())
        if any(image.direction.any() for image, _ in pairs) or (pairs and all(frame.b == 0 for frame in batch)):
            found += _labelled(name, pairs, batch, notes)
        else:
            left_out["stripped"] += len(batch)
    return found


def _without_copies(frames: list[Frame]) -> list[Frame]:
    """Drop second copies of an image, whatever an archive changed in their headers. Real repeats differ in noise."""

    def place(frame: Frame) -> tuple:
        return frame.instance, frame.index, frame.b, frame.source.trigger_time, converter.place(frame)

    counts = Counter(map(place, frames))
    alike = [frame for frame in frames if counts[place(frame)] > 1]
    contents = dict(zip(alike, map(digest, read_signals(alike)), strict=True))
    unique: dict[tuple, Frame] = {}
    for frame in frames:
        unique.setdefault((place(frame), contents.get(frame)), frame)
    return list(unique.values())


def _read_directly(frames: list[Frame], left_out: Counter[str]) -> list[tuple[Image, Frame | None]]:
    """Read the frames that state their own b-value and direction. Returns each image with its header."""
    pairs: list[tuple[Image, Frame | None]] = []
    # A reference needs no direction.
    reference = max(WEIGHTING.unweighted_b, min(frame.b for frame in frames if frame.b is not None))
    for frame, pixels in zip(frames, read_signals(frames), strict=True):
        b = frame.b
        if b is None or (frame.direction is None and b > reference):
            left_out["stripped"] += 1
            continue
        direction = np.zeros(3) if frame.direction is None else frame.direction
        if frame.affine is None:
            raise InputError(f"{frame.path} has no position, orientation or pixel size. Export it with its geometry.")
        if not (np.isfinite([b, *direction]).all() and b >= 0):
            raise InputError(
                f"{frame.path} has a NaN or a negative number as its b-value or direction. Export it again."
            )
        image = Image(pixels, frame.affine, frame.thickness, b, direction, 0, 0, LPS_TO_RAS)
        pairs.append((image, frame))
    return pairs


def _labelled(
    name: str, pairs: list[tuple[Image, Frame | None]], frames: list[Frame], notes: tuple[str, ...] = ()
) -> list[Series]:
    """Gather the images of one scanner series into runs that have one source."""
    if not pairs:
        return []
    images, headers = [image for image, _ in pairs], [header for _, header in pairs]
    as_steam = None
    # Other vendors' STEAM sequences keep their timing outside the images.
    if "SIEMENS" in frames[0].maker:
        as_steam = scale_by_heartbeat(
            np.array([image.b for image in images]),
            [header.interval if header else None for header in headers],
            [header.comment if header else "" for header in headers],
            [header.clock if header else None for header in headers],
        )
    # A series has one sequence, although only some of its images may say which.
    clearest = max(
        (frame.source for frame in frames), key=lambda source: (source.echo == STEAM, bool(source.ambiguity))
    )
    # A gated series may state each image's own repetition time, which scatters with the heartbeat.
    repetition_time = float(np.median([frame.source.repetition_time or 0 for frame in frames])) or None
    common: dict[str, Any] = {
        "echo": clearest.echo,
        "ambiguity": clearest.ambiguity,
        "repetition_time": repetition_time,
    }
    sources = [replace((header or frames[0]).source, **common) for header in headers]
    found = []
    for source, run in groupby(range(len(images)), key=sources.__getitem__):
        indices = list(run)
        own = replace(as_steam, b=tuple(as_steam.b[index] for index in indices)) if as_steam else None
        found.append(Series(name, tuple(images[index] for index in indices), source, notes=notes, steam=own))
    return found


def _nothing_usable(name: str, count: int, left_out: Counter[str]) -> NoDiffusionError:
    if left_out["stripped"]:
        return NoDiffusionError(STRIPPED.format(name=name))
    if left_out["trace"] or left_out["map"]:
        return NoDiffusionError(ONLY_TRACE.format(name=name))
    return NoDiffusionError(
        f"{name} holds no diffusion series: none of its {count} MR images is a diffusion-weighted magnitude image. "
        "Ask for an export of the original cardiac diffusion (DTI) series, with all its directions, as DICOM."
    )


def read_signals(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Read each frame's pixels as (rows, columns) float32, scaled to the signal."""
    decode = lru_cache(maxsize=1)(_decode)
    for frame in frames:
        stored = _read_plain(frame, frame.plain) if frame.plain else decode(frame.path)[frame.index]
        slope, intercept = frame.scale
        yield stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _read_plain(frame: Frame, place: PlainPixels) -> np.ndarray:
    try:
        values = np.fromfile(frame.path, place.dtype, math.prod(frame.shape), offset=place.offset).reshape(frame.shape)
    except (OSError, ValueError) as error:
        raise damaged(frame.path) from error
    # The unused bits may hold anything, such as an overlay.
    return values << place.unused_bits >> place.unused_bits


def _decode(path: Path) -> np.ndarray:
    """Decode all of a file's pixels as (frames, rows, columns), before any rescaling."""
    try:
        dataset = pydicom.dcmread(path, force=True)
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        pixels = _through_itk(dataset) if syntax.is_compressed and syntax != RLELossless else dataset.pixel_array
        return pixels.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    except Exception as error:  # both decoders fail on damaged bytes in many ways
        raise damaged(path) from error


def _through_itk(dataset: pydicom.Dataset) -> np.ndarray:
    """Decode the JPEG family with ITK. pydicom needs plug-ins for it, which Slicer lacks."""
    import tempfile

    import SimpleITK as sitk

    # Without these ITK would rescale, and by the first frame's factors alone.
    for name in _RESCALING:
        dataset.pop(name, None)
    dataset.remove_private_tags()
    with tempfile.TemporaryDirectory() as folder:
        dataset.save_as(plain := Path(folder) / "image.dcm")
        return sitk.GetArrayFromImage(sitk.ReadImage(str(plain), imageIO="GDCMImageIO"))
