"""A result as the scene keeps it, and what the user can change in it without a fit. Needs no Slicer."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy import aha
from ..anatomy.ventricle import LEFT_WALL, Roi, Ventricle
from ..errors import InputError
from ..messages import code_of
from ..result.folder import (
    IMAGES_FILE,
    load_result,
    save_result,
    write_images,
    write_result,
)
from ..result.result import Result
from ..result.rois import with_regions

UNCROPPED_FILE = "draft.json"
"""It marks the folder of a fit in the scene, which must be saved anew since its images may be uncropped."""

_MAX_PIXELS = 20_000_000  # a copy of a larger scan in each result would bloat the scene

_BANDS = 12
_LEVEL_OF_SEGMENT = np.array([np.nan, *[5 / 6] * 6, *[1 / 2] * 6, *[1 / 6] * 4, -1])


@dataclass(frozen=True)
class Amendments:
    """What the user has changed since the fit: the case's name, the RV insertion in RAS mm, and all regions.

    rois: as `packed_rois` gives them.
    """

    case: str | None = None
    rv_insertion: list[float] | None = None
    rois: list[dict[str, Any]] | None = None

    def applied_to(self, result: Result) -> Result:
        field, ring, settings = result.field, result.ring_field, dict(result.settings)
        if self.case is not None:
            settings["case"] = self.case
        if self.rv_insertion is not None:
            settings["rv_insertion"] = self.rv_insertion
            insertion = np.array(self.rv_insertion)
            field = replace(field, ventricle=with_insertion(field.ventricle, insertion))
            ring = ring and replace(ring, ventricle=with_insertion(ring.ventricle, insertion))
        if self.rois is not None:
            counts = len(field.fiber), len((ring or field).fiber)
            field, ring = with_regions(field, ring, [_unpacked_roi(*counts, **roi) for roi in self.rois])
        gone = set(result.field.ventricle.notes) - set(field.ventricle.notes)
        notes = tuple(note for note in result.notes if note not in gone)
        return replace(result, field=field, ring_field=ring, settings=settings, notes=notes)


def packed_rois(rois: Sequence[Roi]) -> list[dict[str, Any]]:
    """Convert regions to JSON's types, small enough for a node's attribute."""

    def masks(roi: Roi) -> dict[str, str]:
        given = {name: mask for name in ("nodes", "ring_nodes") if (mask := getattr(roi, name)) is not None}
        return {name: b64encode(zlib.compress(np.packbits(mask).tobytes())).decode() for name, mask in given.items()}

    return [{"number": roi.number, "name": roi.name, **masks(roi)} for roi in rois]


def _unpacked_roi(count: int, ring_count: int, number: int, name: str, nodes: str, ring_nodes: str = "") -> Roi:
    def mask(text: str, count: int) -> np.ndarray:
        return np.unpackbits(np.frombuffer(zlib.decompress(b64decode(text)), np.uint8), count=count) > 0

    return Roi(number, name, mask(nodes, count), mask(ring_nodes, ring_count) if ring_nodes else None)


def write_for_scene(result: Result, folder: Path) -> None:
    """Write a new result folder that keeps the whole images, so that its maps can be written again on their grid."""
    folder.mkdir()
    write_result(result, folder, report=False)
    scan, alignment = result.scan, result.alignment
    if scan is not None and alignment is not None and sum(image.pixels.size for image in scan.images) <= _MAX_PIXELS:
        write_images(scan, alignment, folder / IMAGES_FILE)
    (folder / UNCROPPED_FILE).write_text("{}", encoding="ascii")


def save_amended(folder: Path, out: Path, amendments: Amendments, *, overwrite: bool = False) -> None:
    """Save the result of a folder anew, with amendments, and with its images cropped as usual."""
    save_result(amendments.applied_to(load_result(folder)), out, overwrite=overwrite, report=False)


def with_insertion(ventricle: Ventricle, insertion: np.ndarray) -> Ventricle:
    """Return the wall with its circumferential coordinate and AHA segments counted from another point (3,) in RAS mm.

    The coordinate is the share of the path around the wall, from the half-plane through the insertion. So the new one
    is the old one minus its value on the new half-plane, which is found in each of a few bands from apex to base.
    """
    landmarks, left = ventricle.landmarks, ventricle.region == LEFT_WALL
    axis, weights = landmarks.axis, ventricle.node_volumes()[left]
    first = np.cross(np.cross(axis, landmarks.rv_insertion - landmarks.apex), axis)
    first /= np.linalg.norm(first)

    def across(points: np.ndarray) -> np.ndarray:
        return (points - landmarks.apex) @ (first + 1j * np.cross(axis, first))

    places, turns = across(ventricle.points[left]), np.exp(2j * np.pi * ventricle.circumferential[left])
    if not 0.25 < abs(across(insertion)) / np.quantile(abs(places), 0.9) < 3:
        raise InputError("The RV insertion does not lie on the wall. Place it where the right ventricle meets it.")
    bands = np.minimum(ventricle.longitudinal[left] * _BANDS, _BANDS - 1).astype(int)
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    # The cavity's middle, which is the middle of the endocardium, can lie beside the long axis.
    inner = weights * np.exp(-ventricle.depth[left] / 0.05)
    middles = [np.average(places[own], weights=inner[own]) for own in members]
    heights = [np.average(ventricle.points[left][own] @ axis, weights=weights[own]) for own in members]
    direction = across(insertion) - middles[int(np.argmin(np.abs(np.array(heights) - insertion @ axis)))]
    origins = []
    for own, middle in zip(members, middles, strict=True):
        nearness = np.exp(-0.5 * (np.angle((places[own] - middle) / direction) / np.radians(8)) ** 2)
        origins.append(np.angle(np.sum(weights[own] * nearness * turns[own])))
    origin = np.interp(ventricle.longitudinal, (np.unique(bands) + 0.5) / _BANDS, np.unwrap(origins)) / (2 * np.pi)
    circumferential = (ventricle.circumferential - origin) % 1 % 1  # the first remainder can round up to 1
    segments = aha.segments(circumferential, _LEVEL_OF_SEGMENT[ventricle.aha_segment])
    return replace(
        ventricle,
        circumferential=circumferential,
        aha_segment=np.where(ventricle.aha_segment > 0, segments, 0),
        landmarks=replace(landmarks, rv_insertion=insertion, rv_source="user"),
        notes=tuple(note for note in ventricle.notes if code_of(note) != "rv_insertion_guessed"),
    )
