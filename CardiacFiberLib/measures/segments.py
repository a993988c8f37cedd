"""The rows of segments.csv and slices.csv. A cell that is None is left blank."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..anatomy.aha import NAMES
from ..anatomy.ventricle import LEFT_WALL, RIGHT_WALL
from .bullseye import SEGMENTS
from .samples import WallSamples
from .slices import SliceMeasures
from .statistics import angle_intervals, centred_helix, describe, tensor_intervals
from .wall import LEAST_CROSSING, is_covered

Row = dict[str, int | float | str | None]

WHOLE_WALL = "left wall"


def segment_rows(wall: WallSamples, pixels: WallSamples | None) -> list[Row]:
    """A row per AHA segment, or one for the whole left wall if it has none, and one for a right wall."""
    parts = list(_parts(wall))
    return [_field_row(part, wall, pixels) for part in (parts[1:] if wall.segment.any() else parts)]


def wall_row(wall: WallSamples, pixels: WallSamples | None) -> Row:
    """The same columns for the whole left wall, without the segments that no slice covers."""
    if "coverage" not in wall.values:
        return _field_row((0, WHOLE_WALL), wall, pixels)
    volumes, covered = (np.bincount(wall.segment, wall.weight * share) for share in (1, wall.values["crossing"]))
    kept = (covered >= LEAST_CROSSING * volumes)[wall.segment]
    return _field_row((0, WHOLE_WALL), wall.where(kept) if kept.any() else wall, pixels)


def slice_rows(slices: list[SliceMeasures]) -> list[Row]:
    """For each slice with fitted pixels, a row for its whole left wall and one for each segment that it cuts."""
    rows: list[Row] = []
    for own in slices:
        for number, name in _parts(own.samples):
            part = _select(own.samples, number, name)
            if len(part):
                head: Row = {"slice": own.number, "segment": number, "name": name, "images": len(own.images)}
                rows.append(head | {"pixels": len(part)} | _cells(describe(part) | centred_helix(part)))
    return rows


def _parts(samples: WallSamples) -> Iterator[tuple[int, str]]:
    yield 0, WHOLE_WALL
    if samples.segment.any():
        yield from zip(SEGMENTS, NAMES, strict=True)
    if RIGHT_WALL in samples.region:
        yield 0, "right wall"


def _select(samples: WallSamples, number: int, name: str) -> WallSamples:
    if number:
        return samples.where(samples.segment == number)
    return samples.where(samples.region == (LEFT_WALL if name == WHOLE_WALL else RIGHT_WALL))


def _field_row(which: tuple[int, str], wall: WallSamples, pixels: WallSamples | None) -> Row:
    part = _select(wall, *which)
    own_pixels = None if pixels is None else _select(pixels, *which)
    scanned = "coverage" in wall.values
    head: Row = {"segment": which[0], "name": which[1], "volume_ml": float(part.weight.sum() / 1000)}
    head["coverage"] = part.typical("coverage") if scanned and len(part) else 0.0
    head["source"] = "no scan" if not scanned else "scan" if is_covered(part) else "not covered"
    part = part.measured()
    snr = {} if own_pixels is None else {"snr": own_pixels.typical("snr"), "snr_sd": own_pixels.deviation("snr")}
    measures = _cells(describe(part) | snr | angle_intervals(part) | tensor_intervals(part, own_pixels))
    return head | (dict.fromkeys(measures) if head["source"] == "not covered" else measures)


def _cells(numbers: Mapping[str, float]) -> Row:
    return {name: float(value) if np.isfinite(value) else None for name, value in numbers.items()}
