"""One patient against normal: each segment's z-score in a study's reference group."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..field.angles import wrapped
from ..files.text import name_key, read_text
from ..measures.quantities import COLUMNS
from ..measures.wall import column_values
from ..messages import Note
from ..scan.phases import plain_phase
from ..scan.protocol import B_RATIO, SEQUENCE_TITLES, protocol_of
from ..scan.scan import counted
from ..scan.series import STEAM
from ..settings import keywords
from .comparison import comparable
from .folder import load_result
from .result import Result

REFERENCE_FILE = "reference.json"
REFERENCE_VERSION = 1

MIN_SUBJECTS = 3
_USUAL_SUBJECTS = 20  # with fewer, an SD is uncertain by more than a sixth


@dataclass(frozen=True, eq=False)
class ZScores:
    """A result in a reference group. Arrays are (18,) by column of segments.csv: the whole wall, then each segment.

    z: the value minus the group's mean, over its SD; NaN where the result or too many of the group lack it.
    p: the two-sided p-value of the value as one more of the group (Crawford and Howell 1998), which allows for the
        group's size. It is not corrected for the number of segments.
    """

    group: str
    phase: str
    subjects: int
    z: Mapping[str, np.ndarray]
    p: Mapping[str, np.ndarray]
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        """The group, its phase and its size."""
        return ", ".join(filter(None, (self.group, self.phase, counted(self.subjects, "subject"))))


@keywords()
def z_scores(result: Result | Path | str, reference: Path | str, *, phase: str | None = None) -> ZScores:
    """Compare a result with the reference group of the study in the folder `reference`, at its first visit.

    phase: the result's cardiac phase, if the fit was not told.
    """
    from scipy import stats

    result = result if isinstance(result, Result) else load_result(result)
    try:
        stored = _read(Path(reference))
        phase = _matching_phase(result, phase, stored, reference)
        group = stored["phases"][phase]
        notes = _check(result, group, reference)
        n, mean, sd = ({key: np.array(row, float) for key, row in group[name].items()} for name in ("n", "mean", "sd"))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{Path(reference) / REFERENCE_FILE} is damaged. Remove it, and run the batch.") from error
    wall, rows = comparable(result.summary), list(map(comparable, result.segments))
    z, p = {}, {}
    for name in (name for name in COLUMNS if name in mean):
        difference = np.array([wall.get(name), *column_values(rows, name)], float) - mean[name]
        if COLUMNS[name].measure.average == "axial":
            difference = wrapped(difference)
        count = np.where((n[name] >= MIN_SUBJECTS) & (sd[name] > 0), n[name], np.nan)
        z[name] = difference / np.where(np.isfinite(count), sd[name], np.nan)
        p[name] = 2 * stats.t.sf(np.abs(z[name]) / np.sqrt(1 + 1 / count), count - 1)
    if not phase:
        text = "Neither the result nor the study names its cardiac phase. Check that they have the same one."
        notes.append(Note("reference_phase_unknown", text))
    return ZScores(stored["group"], phase, group["subjects"], z, p, tuple(notes))


def _read(study: Path) -> dict[str, Any]:
    if not (study / REFERENCE_FILE).is_file():
        raise InputError(
            f"{study} has no {REFERENCE_FILE}. Give the `out=` folder of a finished batch. If an earlier version made "
            "the study, run its batch again, which keeps the finished cases."
        )
    stored = json.loads(read_text(study / REFERENCE_FILE))
    if stored["format_version"] > REFERENCE_VERSION:
        raise InputError(f"{study} was written by a newer CardiacFiber. Update to open it.")
    if not stored["phases"]:
        raise InputError(f"The group {stored['group']} of {study} has no finished case. Choose another study.")
    return stored


def _matching_phase(result: Result, given: str | None, stored: Mapping[str, Any], study: Path | str) -> str:
    fitted, phases = result.settings.get("phase") or "", list(stored["phases"])
    if given and fitted and plain_phase(given) != plain_phase(fitted):
        raise InputError(f"The result was fitted as {fitted}, not as {given}. Leave out `phase=`.")
    own = name_key((given or fitted).replace("_", " "))
    if (phase := next((name for name in (own, plain_phase(own)) if name in phases), None)) is not None:
        return phase
    named = " and ".join(filter(None, phases))
    if not own:
        raise InputError(f"The reference {study} is of {named}, but the result names no phase. Give it as `phase=`.")
    if not named:
        raise InputError(
            f"The result is of {own}, but the reference {study} names no phase. Fill in the column phase of its "
            "cohort, and run its batch again."
        )
    raise InputError(f"The result is of {own}, but the reference {study} is of {named}. Choose a study of {own}.")


def _check(result: Result, group: Mapping[str, Any], study: Path | str) -> list[Note]:
    """Refuse a reference that was not measured as the result was, and warn of a weak one."""
    if result.scan is None or not group["sequences"]:
        lacking = "The result" if result.scan is None else f"The reference {study}"
        raise InputError(f"{lacking} holds no scan, so nothing measured can be compared. Fit it to a scan.")
    if group["subjects"] < MIN_SUBJECTS:
        raise InputError(
            f"The reference group of {study} has {counted(group['subjects'], 'subject')} in this phase, and z-scores "
            f"need {MIN_SUBJECTS}. Choose a larger study."
        )
    protocol, (low, high) = protocol_of(result.scan), group["highest_b"]
    if group["sequences"] != [protocol.sequence]:
        raise InputError(
            f"The result's scan was read as {SEQUENCE_TITLES[protocol.sequence]}, but those of the reference {study} "
            f"as {' and '.join(SEQUENCE_TITLES[name] for name in group['sequences'])}. MD and FA depend on the "
            "sequence, so choose a study with the same one."
        )
    # Files often do not name their sequence. STEAM's b-values follow the heart rate, and so cannot be compared.
    if protocol.sequence != STEAM and not low / B_RATIO <= protocol.b_values[-1] <= high * B_RATIO:
        raise InputError(
            f"The result's scan has b = {protocol.b_values[-1]:.0f} s/mm², but those of the reference {study} have "
            f"{' to '.join(dict.fromkeys(f'{b:.0f}' for b in (low, high)))}, so its sequence or protocol is another. "
            "MD and FA depend on both, so choose a study with the same ones."
        )
    notes = []
    if group["subjects"] < _USUAL_SUBJECTS:
        text = (
            f"The reference has only {group['subjects']} subjects, so large z-scores arise by chance. Go by the stars."
        )
        notes.append(Note("small_reference", text))
    if group["methods"] != [result.method]:
        text = f"The result's method is {result.method}, but the reference's is {' and '.join(group['methods'])}."
        notes.append(Note("reference_method", f"{text} Their fiber angles can differ for that reason alone."))
    return notes
