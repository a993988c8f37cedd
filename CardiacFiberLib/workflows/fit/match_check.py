"""Is the heart in the scan the heart in the anatomy?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...motion.alignment import DROPOUT, NO_MATCH, TOO_BRIGHT
from ...registration.registered_scan import RegisteredScan
from ...registration.slices import SliceFit


@dataclass(frozen=True)
class MatchLimits:
    """Lengths are mm of a human-sized heart, and angles degrees. They were chosen on the tuning patients."""

    least_match: float = 0.4  # a patient's own anatomy reaches over 0.85, and a wrong place under 0.65
    most_mismatch_mm: float = 3.5  # RMS deformation, past which a depth in the wall cannot be trusted
    most_rotation: float = 15.0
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
    # Automatic outlines that differ from the anatomy by less, in thickness and in RMS distance, agree with it.
    thickness_mm: float = 2.5
    apart_mm: float = 1.2
    turn: float = 70.0  # between two RV insertions, which is more than hearts differ in a chest


LIMITS = MatchLimits()

REMEDY = (
    "Use a segmentation of the same heart, or leave --anatomy out to have the wall found in the scan. For an anatomy "
    "from another examination, give --scan-base, --scan-apex and --scan-rv-insertion."
)


def mismatch_of(slices: SliceFit, shows_fibers: bool = True) -> str | None:
    """Say why the anatomy does not fit the images well enough to trust a depth in the wall. None if it does.

    Noise alone can match a few edges, so a doubtful match only counts if the wall `shows_fibers` too.
    """
    if slices.match < (LIMITS.least_match if shows_fibers else LIMITS.doubtful_match):
        if slices.drawn_on_scan:
            return (
                "The outlined wall was not found in the scan's images. Check that the outlines belong to this scan "
                "and lie on the wall, or leave --anatomy out to have the wall found."
            )
        return f"The anatomy's wall was not found in the scan's images. {REMEDY}"
    if slices.mismatch > (limit := LIMITS.most_mismatch_mm * slices.poses.geometry.wall.scale):
        return (
            f"The wall in the scan lies {slices.mismatch:.1f} mm from the anatomy's, and more than {limit:.1f} mm "
            f"cannot be corrected reliably. {REMEDY}"
        )
    if (turn := _degrees(slices.poses.rotation)) > LIMITS.most_rotation:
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


def is_doubtful(slices: SliceFit) -> bool:
    """Whether the slices were placed as those of another cardiac phase, or of another heart, would be."""
    scale = slices.poses.geometry.wall.scale
    return bool(
        slices.match < LIMITS.doubtful_match
        or slices.mismatch > LIMITS.doubtful_mismatch_mm * scale
        or np.linalg.norm(slices.poses.offsets.mean(axis=0)) > LIMITS.doubtful_slide_mm * scale
    )


def describe_match(placed: RegisteredScan) -> tuple[dict[str, Any], list[str]]:
    """Return the placement's figures for the result, and warnings."""
    alignment, mismatch = placed.alignment(with_warps=False), placed.slices.mismatch
    shifts = alignment.shifts[alignment.used]
    spreads, directions = np.linalg.eigh(np.cov(shifts.T, bias=True))
    figures = {
        "match": placed.slices.match,
        "offset_mm": shifts.mean(axis=0),
        "breathing_mm": np.sqrt(max(spreads[-1], 0)),
        "breathing_direction": directions[:, -1] * np.copysign(1, directions[2, -1]),
        "rotation_degrees": _degrees(placed.poses.rotation),
        "mismatch_mm": mismatch,
        "images_used": len(shifts),
    }
    warnings = []
    if mismatch > LIMITS.doubtful_mismatch_mm * placed.wall.scale:
        warnings.append(
            f"The wall in the scan lies {mismatch:.1f} mm from the anatomy's, and each slice was deformed to match. "
            "Distortion can cause this, and so can a wrong file, such as another patient's or another phase's. Check "
            "the outlines over the images, and give another --anatomy if they do not fit."
        )
    corrupt = sum(reason in (DROPOUT, TOO_BRIGHT, NO_MATCH) for reason in alignment.rejected)
    if corrupt > LIMITS.corrupt_share * (corrupt + len(shifts)):
        warnings.append(
            f"{corrupt} of {len(alignment.rejected)} images were rejected as corrupt. --images can keep them."
        )
    return figures, warnings


def _degrees(rotation: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(rotation).magnitude()))
