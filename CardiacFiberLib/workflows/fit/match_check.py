"""Is the heart in the scan the heart in the anatomy?"""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import MismatchError
from ...motion.alignment import DROPPED_BY_USER, MISSES_HEART
from ...placement.placed_scan import PlacedScan

_LEAST_MATCH = 0.3
_MOST_MISMATCH = 3.5
"""mm of a human-sized heart, root mean square."""
_MOST_ROTATION = 15.0
_REMEDY = (
    "Use a segmentation of the same heart and cardiac phase, or draw the wall on the diffusion images. For an anatomy "
    "from another examination, give the base, the apex and the RV insertion in the scan."
)


def check_match(placed: PlacedScan) -> None:
    """Raise `MismatchError` unless the anatomy fits the images well enough to trust a depth in the wall."""
    if placed.slices.match < _LEAST_MATCH:
        raise MismatchError(f"The anatomy's wall was not found in the scan's images. {_REMEDY}")
    mismatch, limit = placed.slices.mismatch, _MOST_MISMATCH * placed.wall.scale
    if mismatch > limit:
        raise MismatchError(
            f"The wall in the scan lies {mismatch:.1f} mm from the anatomy's, and more than {limit:.1f} mm cannot be "
            f"corrected reliably. {_REMEDY}"
        )
    if (turn := _degrees(placed.poses.rotation)) > _MOST_ROTATION:
        raise MismatchError(f"The heart in the scan is turned by {turn:.0f}° against the anatomy. {_REMEDY}")


def describe_match(placed: PlacedScan) -> tuple[dict[str, Any], list[str]]:
    """The registration's figures for the result, and warnings."""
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
    if mismatch > placed.wall.scale:
        warnings.append(
            f"The wall in the scan lies {mismatch:.1f} mm from the anatomy's, and each slice was deformed to match. "
            "Check the outlines over the images."
        )
    corrupt = sum(reason not in ("", MISSES_HEART, DROPPED_BY_USER) for reason in alignment.rejected)
    if corrupt > 0.2 * (corrupt + len(shifts)):
        warnings.append(f"{corrupt} of {len(alignment.rejected)} images were rejected as corrupt. Check the scan.")
    return figures, warnings


def _degrees(rotation: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(rotation).magnitude()))
