"""Does the gradient table fit the heart?

Fibers run along the wall. Under the right reading of the table the diffusivity along the wall's best direction
stands out most; under a wrong one the tensors turn against the wall and blur away. Only a mirror image keeps that
score, so the helix's handedness is checked as well.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import Choice, RepairableError
from ...registration.registered_scan import RegisteredScan
from ...scan.gradients import describe, directions_of, readings
from ...scan.scan import Scan
from ...signal.equations import TensorProfiles


@dataclass(frozen=True)
class TableLimits:
    """Limits on the traceless diffusivity along the fibers, which scores a reading. They were chosen by judgement."""

    clearly_better: float = 1.12  # times the given reading's score, and `better_errors` standard errors more
    better_errors: float = 5.0
    as_good: float = 0.93  # of the best reading's score
    repair_score: float = 0.8  # of the given reading's score, for a repair of a mirrored helix
    clear_errors: float = 6.0  # a score of fewer standard errors shows no fibers
    clear_turn_degrees: float = 20.0  # a helix that turns less across the wall has no clear handedness


TABLE = TableLimits()


@dataclass(frozen=True)
class _Trial:
    """excess, error: traceless diffusivity along the fibers. turn: helix angle, outer minus inner, in radians."""

    reading: str
    excess: float
    error: float
    turn: float

    @property
    def helix(self) -> str:
        if abs(self.turn) < np.radians(TABLE.clear_turn_degrees) or self.excess < TABLE.clear_errors * self.error:
            return "unclear"
        return "normal" if self.turn < 0 else "mirrored"


def check_gradients(scan: Scan, placed: RegisteredScan, applied: str | None, accept_mirrored: bool) -> dict[str, Any]:
    """Raise `RepairableError` if another reading fits clearly better or the helix is mirrored; else say what was seen.

    `scan` is as read from its files, and `placed` has it read as `applied`.
    """
    profiles = TensorProfiles(placed.model)

    def trial(reading: str) -> _Trial:
        helix, excess, error = profiles.fit(placed.directions(directions_of(scan, reading)))
        return _Trial(reading, float(excess.mean()), error, float(helix[-1] - helix[0]))

    given = trial(applied or "x,y,z")
    others = [trial(reading) for reading in (["x,y,z", *readings(scan)] if applied else readings(scan))]
    best = max(others, key=lambda other: other.excess, default=given)
    rivals = [other for other in others if other.excess > TABLE.as_good * best.excess and other.helix != "mirrored"]
    repair = max(rivals, key=lambda other: other.excess, default=best)
    choice: Choice = (f"Repair the table: {describe(repair.reading)}", {"gradients": repair.reading})

    if best.excess > TABLE.clearly_better * given.excess + TABLE.better_errors * best.error:
        raise RepairableError(
            "The scan's gradient table does not fit the heart: the fibers would not run along the wall. They do if you "
            f"{describe(repair.reading)}. Check how the table was converted, or apply that repair.",
            [choice],
        )
    if given.helix == "mirrored" and not accept_mirrored:
        repairable = repair.helix == "normal" and repair.excess > TABLE.repair_score * given.excess
        accept: Choice = ("The helix really is mirrored", {"accept_mirrored_helix": True})
        remedy = f" It comes out normal if you {describe(repair.reading)}." if repairable else ""
        raise RepairableError(
            "The helix comes out mirrored: left-handed at the endocardium and right-handed at the epicardium. A "
            f"flipped axis in the scan's gradient table does that, and so can situs inversus.{remedy} "
            "Repair the table, or confirm that this heart's helix is mirrored.",
            [choice, accept] if repairable else [accept],
        )
    return {
        "readings_tried": len(others),
        "best_other": best.reading,
        "best_other_ratio": best.excess / max(given.excess, given.error),
        "helix": given.helix,
        "anisotropy_to_noise": given.excess / given.error,
    }
