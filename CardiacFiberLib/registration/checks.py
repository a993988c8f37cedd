"""Is the heart in the scan the heart in the anatomy, and does the gradient table fit it?

Fibers run along the wall. Under the right reading of the table the diffusivity along the wall's best direction
stands out most; under a wrong one the tensors turn against the wall and blur away. Only a mirror image keeps that
score, so the helix's handedness is checked as well.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..anatomy.landmarks import TO_INSERTION
from ..anatomy.ventricle import Landmarks
from ..errors import Choice, InputError, MismatchError, RepairableError
from ..messages import Note
from ..motion.alignment import DROPOUT, NO_MATCH, TOO_BRIGHT
from ..scan.gradients import describe, directions_of, readings, reread
from ..scan.scan import Scan
from ..settings import FitSettings
from ..signal.equations import TensorProfiles
from .registered_scan import RegisteredScan, RegisteredSlices, register_images, register_slices
from .search import search_scans
from .slices import SliceFit

if TYPE_CHECKING:
    from ..segmentation.outlines import FoundWall


@dataclass(frozen=True)
class MatchLimits:
    """Lengths are mm of a human-sized heart, and angles degrees. They were chosen on the tuning patients."""

    min_match: float = 0.4  # a patient's own anatomy reaches over 0.85, and a wrong place under 0.65
    max_mismatch_mm: float = 3.5  # RMS deformation, past which a depth in the wall cannot be trusted
    max_rotation: float = 15.0
    # Past any of these, other readings of the gradient table and the scan's own outlines are tried.
    doubtful_match: float = 0.8
    doubtful_mismatch_mm: float = 1.0
    doubtful_slide_mm: float = 4.0
    doubtful_helix_share: float = 0.92  # a wrong table showed the helix in up to 83 % of the sectors of a wrong place
    clearly_better: float = 0.1  # the share by which another reading must gain; a mirrored table ties
    doubtful_offset_mm: float = 1.5  # that share only counts for slices that have moved by more
    off_axis_mm: float = 20.0  # breathing and contraction move and tilt the ventricle by less than these
    tilt: float = 25.0
    corrupt_share: float = 0.2  # of the images, above which there is a warning
    outline_sds: float = 2.0  # automatic outlines agree with an anatomy that lies within so many of their SDs
    turn: float = 70.0  # between two RV insertions, which is more than hearts differ in a chest


LIMITS = MatchLimits()

REMEDY = (
    "Use a segmentation of the same heart, or give no `anatomy=` to have the wall found in the scan. For an anatomy "
    "from another examination, give `scan_base=`, `scan_apex=` and `scan_rv_insertion=`."
)


def mismatch_of(slices: SliceFit, shows_fibers: bool = True) -> str | None:
    """Say why the anatomy does not fit the images well enough to trust a depth in the wall. None if it does.

    Noise alone can match a few edges, so a doubtful match only counts if the wall `shows_fibers` too.
    """
    if slices.match < (LIMITS.min_match if shows_fibers else LIMITS.doubtful_match):
        if slices.drawn_on_scan:
            return (
                "The outlined wall was not found in the scan's images. Check that the outlines belong to this scan "
                "and lie on the wall, or give no `anatomy=` to have the wall found."
            )
        return f"The anatomy's wall was not found in the scan's images. {REMEDY}"
    if slices.mismatch > (limit := LIMITS.max_mismatch_mm * slices.poses.geometry.wall.scale):
        return (
            f"The wall in the scan lies {slices.mismatch:.1f} mm from the anatomy's, and more than {limit:.1f} mm "
            f"cannot be corrected reliably. {REMEDY}"
        )
    if (turn := _degrees(slices.poses.rotation)) > LIMITS.max_rotation:
        return f"The heart in the scan is turned by {turn:.0f}° against the anatomy. {REMEDY}"
    return None


def may_have_wrong_table(slices: SliceFit) -> bool:
    """Whether a wrong gradient table could have drawn the slices away from the wall."""
    has_moved = (
        np.linalg.norm(slices.poses.offsets.mean(axis=0)) > LIMITS.doubtful_offset_mm * slices.poses.geometry.wall.scale
    )
    return bool(
        slices.match < LIMITS.doubtful_match or (has_moved and slices.helix_share < LIMITS.doubtful_helix_share)
    )


def fits_badly(slices: SliceFit) -> bool:
    """Whether the anatomy's shape suits the images as badly as another phase's, or another heart's, would."""
    scale = slices.poses.geometry.wall.scale
    return slices.match < LIMITS.doubtful_match or slices.mismatch > LIMITS.doubtful_mismatch_mm * scale


def has_slid(slices: SliceFit) -> bool:
    """Whether the slices lie so far from their place that they may resemble another level of the anatomy."""
    scale = slices.poses.geometry.wall.scale
    return bool(np.linalg.norm(slices.poses.offsets.mean(axis=0)) > LIMITS.doubtful_slide_mm * scale)


def describe_registration(registered: RegisteredScan) -> tuple[dict[str, Any], list[Note]]:
    """Return the registration's figures for the result, and warnings."""
    alignment, mismatch = registered.alignment(with_warps=False), registered.slices.mismatch
    shifts = alignment.shifts[alignment.used]
    spreads, directions = np.linalg.eigh(np.cov(shifts.T, bias=True))
    figures = {
        "match": registered.slices.match,
        "offset_mm": shifts.mean(axis=0),
        "breathing_mm": np.sqrt(max(spreads[-1], 0)),
        "breathing_direction": directions[:, -1] * np.copysign(1, directions[2, -1]),
        "rotation_degrees": _degrees(registered.poses.rotation),
        "mismatch_mm": mismatch,
        "images_used": len(shifts),
    }
    warnings = []
    if mismatch > LIMITS.doubtful_mismatch_mm * registered.wall.scale:
        text = (
            f"The wall in the scan lies {mismatch:.1f} mm from the anatomy's, and each slice was deformed to match. "
            "Distortion can cause this, and so can a wrong file, such as another patient's or another phase's. Check "
            "the outlines over the images, and give another `anatomy=` if they do not fit."
        )
        warnings.append(Note("deformed", text))
    corrupt = sum(reason in (DROPOUT, TOO_BRIGHT, NO_MATCH) for reason in alignment.rejected)
    if corrupt > LIMITS.corrupt_share * (corrupt + len(shifts)):
        text = f"{corrupt} of {len(alignment.rejected)} images were rejected as corrupt. `images=` can keep them."
        warnings.append(Note("many_rejected", text))
    return figures, warnings


def _degrees(rotation: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(rotation).magnitude()))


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


def check_gradients(
    scan: Scan, registered: RegisteredScan, applied: str | None, accept_mirrored: bool
) -> dict[str, Any]:
    """Raise `RepairableError` if another reading fits clearly better or the helix is mirrored; else say what was seen.

    `scan` is as read from its files, and `registered` has it read as `applied`.
    """
    profiles = TensorProfiles(registered.model)

    def trial(reading: str) -> _Trial:
        helix, excess, error = profiles.fit(registered.directions(directions_of(scan, reading)))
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


def is_turned(start: RegisteredSlices) -> bool:
    """Whether the anatomy's RV insertion lies far from where the patient's orientation expects it."""
    marks, usual = _insertions(start)
    return marks.rv_source != "orientation" and _around(marks, marks.rv_insertion - marks.apex, usual) > LIMITS.turn


def check_right_ventricle(wall: "FoundWall", start: RegisteredSlices, settings: FitSettings) -> None:
    """Refuse an RV insertion that both the images and the patient's orientation contradict."""
    marks, usual = _insertions(start)
    sides = [one.right_ventricle.mean(axis=0) - one.centre for one in wall.outlines if one.right_ventricle is not None]
    if not sides:
        return
    # The middle of the septum lies about 60° before the anterior insertion.
    septum = np.mean([side / np.linalg.norm(side) for side in sides], axis=0)
    seen = Rotation.from_rotvec(60 * marks.axis, degrees=True).apply(septum)
    away = _around(marks, marks.rv_insertion - marks.apex, seen)
    if away < LIMITS.turn or _around(marks, seen, usual) > LIMITS.turn / 2:
        return
    if settings.scan_rv_insertion is not None:
        raise InputError(
            f"`scan_rv_insertion=` lies {away:.0f}° around the ventricle from the scan's anterior insertion, "
            "and may be the inferior one. Place it where the right ventricle joins the left one in front."
        )
    raise MismatchError(
        f"The anatomy's RV insertion lies {away:.0f}° around the ventricle from the one that the scan shows. The "
        "anatomy may be a mirror image, or `rv_insertion=` the inferior insertion. Check how the anatomy was saved, or "
        "give the anterior insertion."
    )


def _insertions(start: RegisteredSlices) -> tuple[Landmarks, np.ndarray]:
    """Return the anatomy's landmarks, and the usual direction (3,) of a patient's RV insertion in its frame."""
    return start.slices.poses.geometry.wall.ventricle.landmarks, start.transform.rotation @ TO_INSERTION


def _around(marks: Landmarks, first: np.ndarray, second: np.ndarray) -> float:
    """Measure the degrees between two directions, seen along the long axis."""
    first, second = (np.cross(marks.axis, direction) for direction in (first, second))
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second)))


def check_other_readings(as_read: Scan, start: RegisteredSlices, settings: FitSettings) -> None:
    """Raise the repair of the gradient table if the anatomy matches clearly better under another reading.

    A wrong table hides the helix, by which the wall is found. The slices may then settle in a wrong place, where the
    usual check of the table sees nothing.
    """
    geometry, drawn = start.slices.poses.geometry, start.slices.drawn_on_scan
    names, first = ["x,y,z", *readings(as_read)], start.coarse.first_members()
    scans = []
    for name in names:
        directions = directions_of(as_read, name)[first] @ start.transform.rotation.T
        pairs = zip(geometry.scan.images, directions, strict=True)
        scans.append(replace(geometry.scan, images=tuple(replace(image, direction=new) for image, new in pairs)))
    scores = search_scans(geometry, start.aligned, [geometry.scan, *scans])
    if scores[1:].max() <= scores[0] + LIMITS.clearly_better * abs(scores[0]):
        return
    best = reread(as_read, names[int(np.argmax(scores[1:]))])
    again = register_slices(best, geometry.wall.ventricle, start.dropped, start.transform, drawn)
    if not mismatch_of(again.slices) and again.slices.helix_share > start.slices.helix_share + LIMITS.clearly_better:
        check_gradients(as_read, register_images(again), settings.gradients, accept_mirrored=True)
