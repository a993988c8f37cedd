"""Stimulated-echo (STEAM) scans, whose diffusion time is one heartbeat, so that b grows with the RR interval."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .series import Series
from .tables.delimited import read_rows
from .tables.text import read_text

# What the SCMR group's export assumes where the header is silent.
_PROTOCOL_RR = 1000.0  # ms
_SPOILER_B = 30.0  # s/mm² in the image that the protocol calls b = 0
_PLAUSIBLE_RR = (250.0, 3000.0)
_TABLE_COLUMNS = ("b_value", "frame_dim_idx", "slice_dim_idx")
NO_INTERVALS = "This is a STEAM scan without RR intervals: its b-values are only nominal, so no MD is given."


def names_steam(text: str) -> bool:
    """Whether a sequence's name or description says that it uses a stimulated echo."""
    return re.search(r"steam|stimulated|(?<![a-z])ste(?![a-z])", text.lower()) is not None


def protocol_values(comment: str) -> tuple[float, float] | None:
    """The true b of "b = 0" and the RR interval that the protocol assumed, if an image comment states both."""
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?i)b_?0|mm\^?2", "b", comment))]
    if (
        len(numbers) == 2
        and numbers[0] < 150
        and _plausible(numbers[1])
        and re.search(r"(?i)\brr|\bb[\s_=:0]", comment)
    ):
        return numbers[0], numbers[1]
    return None


def scale_by_heartbeat(series: Series, intervals: Sequence[float | None], comments: Sequence[str]) -> Series:
    """Give each image the b-value of its own heartbeat. `intervals` are in ms, and None or 0 where not recorded."""
    beats = np.array([_interval(*pair) for pair in zip(intervals, comments, strict=True)])
    missing = np.isnan(beats)
    if missing.mean() > 0.5:
        return without_intervals(series)
    beats[missing] = np.nanmedian(beats)
    spoiler, assumed = np.transpose([protocol_values(comment) or (_SPOILER_B, _PROTOCOL_RR) for comment in comments])
    nominal = np.array([image.b for image in series.images])
    notes = [f"STEAM: each b-value was scaled by its RR interval over the protocol's {np.median(assumed):.0f} ms."]
    if np.any(nominal == 0):
        notes.append(f"STEAM: the images marked b = 0 count as b = {np.median(spoiler):.0f} s/mm² before scaling.")
    if missing.any():
        notes.append("Some STEAM images have no usable RR interval, and take the median of their series.")
    scaled = series.with_b(np.where(nominal == 0, spoiler, nominal) * beats / assumed)
    return replace(scaled, notes=(*series.notes, *notes))


def without_intervals(series: Series) -> Series:
    return replace(series, exact_b=False, notes=(*series.notes, NO_INTERVALS))


def is_scmr_table(path: Path) -> bool:
    """Whether a CSV file beside a scan is meant as its table of b-values, be it an empty one."""
    return re.search(r"(?i)b.value|dim.idx|nominal.interval|\A\s*\Z", read_text(path)) is not None


def apply_scmr_table(series: Series, path: Path, comment: str) -> Series:
    """Take each image's b-value from the SCMR export's table, which as a rule has scaled it by the RR interval."""
    table: dict[tuple[int, int], float] = {}
    beats: dict[tuple[int, int], float] = {}
    for row in read_rows(path, _TABLE_COLUMNS):
        key, value = (row.index("slice_dim_idx"), row.index("frame_dim_idx")), row.number("b_value")
        if not 0 <= value < np.inf:
            raise row.error(f"b_value must be a finite number from 0, not {value}.")
        if table.setdefault(key, value) != value:
            raise row.error(f"slice {key[0]}, frame {key[1]} is listed twice, with different b-values.")
        # The export writes 0 or "None" where the scanner recorded no interval.
        timed = re.search("[1-9]", row.cells.get("nominal_interval", ""))
        beats[key] = row.number("nominal_interval") if timed else 0.0
    keys = [(image.slice, image.volume) for image in series.images]
    if differing := set(keys) ^ set(table):
        number, frame = min(differing)
        raise InputError(
            f"{path} lists {len(table)} images and {series.name} has {len(keys)}; only one of them has slice "
            f"{number}, frame {frame}. The table must have one row for each image. Export the scan again."
        )
    b = np.array([table[key] for key in keys])
    nominal = np.array([image.b for image in series.images])
    weighted = nominal > 0.5 * nominal.max()
    ratio = b[weighted] / nominal[weighted]
    if np.any(ratio > 4) or np.any(b[weighted] < 0.2 * nominal[weighted]):
        raise InputError(
            f"The b-values in {path} differ from those in the .bval file by more than a heart rate can explain. "
            "The two may belong to different scans; export the scan again."
        )
    intervals = np.array([beats[key] for key in keys])
    if np.allclose(ratio, 1) and _still_nominal(b, intervals, weighted):
        return scale_by_heartbeat(series.with_b(b), intervals.tolist(), [comment] * len(b))
    return replace(
        series.with_b(b), notes=(*series.notes, "STEAM: each image's b-value comes from the export's table.")
    )


def _still_nominal(b: np.ndarray, intervals: np.ndarray, weighted: np.ndarray) -> bool:
    """Whether a table that repeats the .bval file shows that neither has been scaled by the intervals."""
    return not intervals.any() or b.min() == 0 or (np.ptp(b[weighted]) == 0 and np.ptp(intervals[weighted]) > 0)


def _plausible(interval: float) -> bool:
    return _PLAUSIBLE_RR[0] <= interval <= _PLAUSIBLE_RR[1]


def _interval(recorded: float | None, comment: str) -> float:
    if recorded and _plausible(recorded):
        return recorded
    measured = None if protocol_values(comment) else re.search(r"(?i)\bRR[a-z_\s]*[:=]?\s*(\d+(?:\.\d+)?)", comment)
    return float(measured[1]) if measured and _plausible(float(measured[1])) else np.nan
