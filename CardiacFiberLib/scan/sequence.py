"""Whether a scan is a spin echo or a stimulated echo (STEAM), and the true b-values of the latter.

STEAM's diffusion time is one heartbeat, so b = nominal b * RR interval / the interval that the protocol assumed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, RepairableError
from ..files.tables import Row, read_rows
from ..files.text import read_text
from ..messages import Note
from .series import SPIN_ECHO, STEAM, Series, SteamValues

_NAMES_STEAM = re.compile(r"steam|stimulated|(?<![a-z])ste(?![a-z])")
_NAMES_SPIN_ECHO = re.compile(r"spin.?echo|(?<![a-z])(mc)?se(epi)?(?![a-z])")

NO_INTERVALS = Note(
    "nominal_b",
    "This is a STEAM scan whose b-values are only nominal, so no MD is given. For MD, give Siemens DICOM files with "
    "their RR intervals or with time stamps finer than a second, or the SCMR export's .csv. "
    "If the b-values are true as they are, use `sequence='spin-echo'`.",
)

_TABLE_COLUMNS = ("b_value", "frame_dim_idx", "slice_dim_idx")
_NUMBER = r"(\d+(?:\.\d+)?)"
_RR = re.compile(rf"(?i)(?<![a-z])RR[a-z_\s]*[:=]?\s*{_NUMBER}")
_SPOILER = re.compile(rf"(?i)spoil[a-z_\s]*[:=]?\s*{_NUMBER}")


@dataclass(frozen=True)
class SequenceLimits:
    """Where a header that names no sequence is in doubt. These decide only whether the user is asked."""

    # Cardiac STEAM has echo times of about 20 to 40 ms, and a spin echo that survives the heartbeat 50 ms or more.
    max_steam_echo: float = 45.0  # ms
    # Scanners above this are preclinical, and their diffusion time is not a heartbeat.
    highest_clinical_field: float = 4.0  # T


LIMITS = SequenceLimits()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a header states about its sequence; empty or None where it is silent.

    names: of the sequence, the series and the protocol. comment: the image comment.
    coded: the values of the fields that have defined terms, such as ScanningSequence.
    echo_time: in ms. field: in tesla.
    """

    maker: str = ""
    names: str = ""
    comment: str = ""
    coded: str = ""
    echo_time: float | None = None
    field: float | None = None


def identify_sequence(evidence: Evidence) -> tuple[str, str]:
    """Return `STEAM` or `SPIN_ECHO` and an empty text, or else an empty text and the reason for doubt."""
    names, comment = evidence.names.lower(), evidence.comment.lower()
    coded = set(re.findall(r"[A-Z]+", evidence.coded.upper()))
    echo_time = evidence.echo_time or None
    named_spin_echo = _NAMES_SPIN_ECHO.search(names) is not None
    # DICOM's ScanningSequence has no term for a stimulated echo, and Philips writes SE for all diffusion.
    coded_spin_echo = bool(coded & {"SE", "SPIN"}) and "PHILIPS" not in evidence.maker.upper()
    if "STIMULATED" in coded:
        return STEAM, ""
    if _NAMES_STEAM.search(names):
        return ("", "its names mention both sequences") if named_spin_echo else (STEAM, "")
    long_echo = echo_time is not None and echo_time > LIMITS.max_steam_echo
    if _NAMES_STEAM.search(comment) or (is_siemens(evidence.maker) and states_spoiler(comment)):
        if named_spin_echo or coded_spin_echo or long_echo:
            return "", "its image comment is that of a STEAM scan, but the rest of its header is not"
        return STEAM, ""
    if named_spin_echo or coded_spin_echo or _NAMES_SPIN_ECHO.search(comment) or long_echo or echo_time is None:
        return SPIN_ECHO, ""
    if (evidence.field or 0) > LIMITS.highest_clinical_field:
        return SPIN_ECHO, ""
    return "", f"its echo time of {echo_time:g} ms is that of a STEAM scan, but its header does not say so"


def is_siemens(maker: str) -> bool:
    """Tell whether Siemens's conventions apply. Files that name no maker are taken to follow the SCMR export's."""
    return not maker or "SIEMENS" in maker.upper()


def apply_sequence(name: str, series: Sequence[Series], given: str | None) -> list[Series]:
    """Give the series the b-values of their sequence, which is the `given` one, or else what their files state."""
    if given not in (None, STEAM, SPIN_ECHO):
        raise InputError(f"`sequence=` must be one of {STEAM}, {SPIN_ECHO}, not '{given}'.")
    reasons = [one.source.ambiguity for one in series if one.source.ambiguity]
    if reasons and given is None:
        raise RepairableError(
            f"The sequence of {name} is in doubt: {reasons[0]}. A STEAM scan's b-values depend on the heart rate, so "
            "MD depends on the answer. Look it up in the protocol, and give `sequence='steam'` or "
            "`sequence='spin-echo'`. For a heart that does not beat, choose spin-echo.",
            [("STEAM (stimulated echo)", {"sequence": STEAM}), ("Spin echo", {"sequence": SPIN_ECHO})],
        )
    return [one if one.final_b else _with_sequence(one, given or one.source.echo) for one in series]


def _with_sequence(series: Series, sequence: str) -> Series:
    if sequence != STEAM:
        if series.source.echo != STEAM:
            return series
        text = "The b-values were left as they are for `sequence='spin-echo'`, although the files say STEAM."
        note = Note("sequence_overridden", text)
        return replace(series, notes=(*series.notes, note))
    if series.steam is None:
        return replace(series, exact_b=False, notes=(*series.notes, NO_INTERVALS))
    # An image marked b = 0 is weighted by the spoilers, so a direction in its header is not its own.
    images = tuple(
        replace(image, b=b, direction=image.direction if image.b > 0 else np.zeros(3))
        for image, b in zip(series.images, series.steam.b, strict=True)
    )
    return replace(series, images=images, notes=(*series.notes, *series.steam.notes))


@dataclass(frozen=True)
class SteamConventions:
    """Siemens's cardiac STEAM sequence. The interval and the beats are those that the SCMR group's export assumes."""

    assumed_interval: float = 1000.0  # ms, where the image comment states none
    # s/mm² in the image that the protocol calls b = 0, where the comment states none. It depends on the protocol: that
    # export's batch script takes 30, its main script 35.19, and INDI 29. They differ by 1 % in MD at b = 600.
    spoiler_b: float = 30.0
    beats_per_image: int = 2
    plausible_intervals: tuple[float, float] = (250.0, 3000.0)  # ms: 240 to 20 beats a minute
    # Time stamps are also what a slower protocol would give, so they must show 35 to 150 beats a minute.
    plausible_from_clock: tuple[float, float] = (400.0, 1700.0)
    steady: float = 0.25  # the relative change of a step in time that is still a heartbeat; a missed beat adds 0.5
    highest_spoiler_b: float = 150.0  # s/mm²
    same_rate: float = 0.05  # the relative spread in slices' heart rates up to which their order does not matter


SIEMENS = SteamConventions()


def states_spoiler(comment: str) -> bool:
    """Tell whether an image comment gives the true b of "b = 0", as only a STEAM sequence writes it."""
    spoiler, assumed = _protocol(comment)
    named = _SPOILER.search(comment) or (assumed and re.search(r"(?i)b_?0\s*[:=]", comment))
    return spoiler is not None and bool(named)


def scale_by_heartbeat(
    nominal: np.ndarray,
    intervals: Sequence[float | None],
    comments: Sequence[str],
    clocks: Sequence[float | None] | None = None,
) -> SteamValues | None:
    """Compute each image's b-value from its own heartbeat, or return None if the heartbeats are unknown.

    intervals: in ms; None or 0 where not recorded. clocks: when each image was taken, in s.
    """
    beats = np.array([_interval(*pair) for pair in zip(intervals, comments, strict=True)])
    notes = []
    if clocks is not None and np.isnan(beats).mean() > 0.5:
        beats = np.where(np.isnan(beats), _intervals_from_clocks(clocks), beats)
        text = "STEAM: no RR intervals were recorded, so they were taken from the images' time stamps."
        notes.append(Note("steam_time_stamps", text))
    missing = np.isnan(beats)
    if missing.mean() > 0.5:
        return None
    beats[missing] = np.nanmedian(beats)
    stated = np.array([_protocol(comment) for comment in comments], float)
    spoiler, assumed = np.where(np.isnan(stated), [SIEMENS.spoiler_b, SIEMENS.assumed_interval], stated).T
    text = f"STEAM: each b-value was scaled by its RR interval over the protocol's {np.median(assumed):.0f} ms."
    notes.append(Note("steam_scaled", text))
    if np.any(spoiler[nominal == 0] > 0):
        text = f"STEAM: the images marked b = 0 count as b = {np.median(spoiler):.0f} s/mm² before scaling."
        notes.append(Note("steam_spoiler", text))
    if missing.any():
        text = "Some STEAM images have no usable RR interval, and take the median of their series."
        notes.append(Note("steam_median_interval", text))
    return SteamValues(tuple((np.where(nominal == 0, spoiler, nominal) * beats / assumed).tolist()), tuple(notes))


def is_scmr_table(path: Path) -> bool:
    """Tell whether a CSV file beside a scan is meant as its table of b-values, even if it is empty."""
    return re.search(r"(?i)b.value|dim.idx|nominal.interval|\A\s*\Z", read_text(path)) is not None


def read_scmr_table(series: Series, path: Path, comment: str, siemens: bool) -> SteamValues | None:
    """Take each image's b-value from the SCMR export's table, which as a rule has scaled it by the RR interval."""
    rows = [_table_row(row) for row in read_rows(path, _TABLE_COLUMNS)]
    slices = series.images[-1].slice + 1
    if slices > 1 and len(rows) == len(series.images) and not any(row.slice for row in rows):
        values = _by_volume(series, sorted(rows, key=lambda row: row.frame))
    else:
        values = _by_image(series, path, rows)
    if values is None:
        return None
    b, intervals = values.T
    nominal = np.array([image.b for image in series.images])
    weighted = nominal > 0.5 * nominal.max()
    ratio = b[weighted] / nominal[weighted]
    if np.any(ratio > 4) or np.any(ratio < 0.2):
        raise InputError(
            f"The b-values in {path} differ from those in the .bval file by more than a heart rate can explain. "
            "The two may belong to different scans; export the scan again."
        )
    if np.allclose(ratio, 1) and _still_nominal(b, intervals, weighted):
        return scale_by_heartbeat(b, intervals.tolist(), [comment] * len(b)) if siemens else None
    text = "STEAM: each image's b-value comes from the export's table."
    return SteamValues(tuple(b.tolist()), (Note("steam_table", text),))


class _TableRow(NamedTuple):
    slice: int
    frame: int
    b: float
    interval: float  # ms; 0 where unknown


def _table_row(row: Row) -> _TableRow:
    b = row.number("b_value")
    if not 0 <= b < np.inf:
        raise row.error(f"b_value must be a finite number from 0, not {b}.")
    # The export writes 0 or "None" where the scanner recorded no interval.
    interval = row.number("nominal_interval") if re.search("[1-9]", row.cells.get("nominal_interval", "")) else 0.0
    if interval < SIEMENS.plausible_intervals[1] / 1000:  # in seconds, or with a thousands separator
        interval *= 1000
    return _TableRow(row.index("slice_dim_idx"), row.index("frame_dim_idx"), b, interval)


def _by_image(series: Series, path: Path, rows: list[_TableRow]) -> np.ndarray:
    """Look up (images, 2) each image's b-value and interval."""
    table: dict[tuple[int, int], _TableRow] = {}
    for row in rows:
        if table.setdefault((row.slice, row.frame), row).b != row.b:
            raise InputError(f"{path} lists slice {row.slice}, frame {row.frame} twice, with different b-values.")
    keys = [(image.slice, image.volume) for image in series.images]
    if differing := set(keys) ^ set(table):
        number, frame = min(differing)
        raise InputError(
            f"{path} lists {len(table)} images and {series.name} has {len(keys)}; only one of them has slice "
            f"{number}, frame {frame}. The table must have one row for each image. Export the scan again."
        )
    return np.array([(table[key].b, table[key].interval) for key in keys])


def _by_volume(series: Series, rows: list[_TableRow]) -> np.ndarray | None:
    """Find (images, 2) b-values and intervals in a table that calls every slice 0, and lists the images by time.

    The nominal b-values show whether it runs through the slices or the volumes first. It cannot show which slice came
    first, so a volume takes the mean of its rows. Returns None if the slices' heart rates differ too much for that.
    """
    nominal = np.array([image.b for image in series.images if image.slice == 0])
    values = np.array([(row.b, row.interval) for row in rows])
    layouts = values.reshape(len(nominal), -1, 2).swapaxes(0, 1), values.reshape(-1, len(nominal), 2)
    by_slice = max(layouts, key=lambda layout: np.sum(layout[..., 0] @ nominal))
    totals = by_slice.sum(axis=1)
    if np.any(np.ptp(totals, axis=0) > SIEMENS.same_rate * totals.mean(axis=0)):
        return None
    return by_slice.mean(axis=0)[[image.volume for image in series.images]]


def _still_nominal(b: np.ndarray, intervals: np.ndarray, weighted: np.ndarray) -> bool:
    """Tell whether a table that repeats the .bval file shows that neither has been scaled by the intervals."""
    if not intervals.any() or b.min() == 0:
        return True
    return bool(weighted.any() and np.ptp(b[weighted]) == 0 and np.ptp(intervals[weighted]) > 0)


def _protocol(comment: str) -> tuple[float | None, float | None]:
    """Read the true b of "b = 0" and the assumed RR interval from a comment, each None unless it is stated."""
    numbers = [float(number) for number in re.findall(_NUMBER, re.sub(r"(?i)b_?0|mm\^?2", "b", comment))]
    spoiler = _SPOILER.search(comment)
    # "RR 800 +/- 12" is a measurement, and "b=50/450" a list of shells.
    names_both = spoiler or (_RR.search(comment) and re.search(r"(?i)(?<![a-z])b[\s_=:0]", comment))
    if names_both and len(numbers) == 2 and min(numbers) < SIEMENS.highest_spoiler_b and _plausible(max(numbers)):
        return min(numbers), max(numbers)
    lone = spoiler or re.search(rf"(?i)(?<![a-z])b_?0\s*[:=]\s*{_NUMBER}", comment)
    return (float(lone[1]) if lone and float(lone[1]) < SIEMENS.highest_spoiler_b else None), None


def _plausible(interval: float) -> bool:
    return SIEMENS.plausible_intervals[0] <= interval <= SIEMENS.plausible_intervals[1]


def _interval(recorded: float | None, comment: str) -> float:
    if recorded and _plausible(recorded):
        return recorded
    measured = None if _protocol(comment)[1] else _RR.search(comment)
    return float(measured[1]) if measured and _plausible(float(measured[1])) else np.nan


def _intervals_from_clocks(clocks: Sequence[float | None]) -> np.ndarray:
    """Return (images,) RR intervals in ms from the time since the image before; NaN after a pause or a missed beat."""
    times = np.array(clocks, float)
    beats = np.full(len(times), np.nan)
    # Slices that share one time stamp took an unknown number of beats together.
    if len(times) < 3 or np.isnan(times).any() or len(np.unique(times)) < len(times):
        return beats
    # Whole seconds cannot tell a heartbeat's length, nor a missed beat from a rounded one.
    if np.all(times % 1 == 0):
        return beats
    order = np.argsort(times)
    steps = 1000 * np.diff(times[order]) / SIEMENS.beats_per_image
    # Pauses only lengthen steps, so the short ones show the heart rate.
    usual = np.quantile(steps, 0.25, method="lower")
    if SIEMENS.plausible_from_clock[0] <= usual <= SIEMENS.plausible_from_clock[1]:
        beats[order[1:]] = np.where(np.abs(steps / usual - 1) <= SIEMENS.steady, steps, np.nan)
    return beats
