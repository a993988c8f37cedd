"""How a scan was acquired, in the few numbers that a paper states."""

from dataclasses import dataclass

import numpy as np

from ..messages import UNCODED, code_of
from .scan import Scan, distinct_directions
from .series import SPIN_ECHO, STEAM

SEQUENCE_TITLES = {STEAM: "STEAM", SPIN_ECHO: "spin echo"}

B_RATIO = 1.2
"""Scans whose highest b-values differ by more than this factor have different protocols, unless they are STEAM."""

_STEAM_CODES = {"steam_scaled", "steam_table", "nominal_b", "sequence_overridden"}


@dataclass(frozen=True)
class Protocol:
    """The sequence, the voxel's size in mm, and each shell's median b-value in s/mm²."""

    sequence: str
    slices: int
    pixel: float
    thickness: float
    b_values: tuple[float, ...]
    directions: int


def sequence_of(scan: Scan) -> str:
    """Return `STEAM` if the scan's files or its user said so, and otherwise `SPIN_ECHO`, as which it was read."""
    # Notes that were saved before they had codes are known by their words.
    steam = any(code_of(note) in _STEAM_CODES or (code_of(note) == UNCODED and "STEAM" in note) for note in scan.notes)
    return STEAM if steam else SPIN_ECHO


def protocol_of(scan: Scan) -> Protocol:
    """Summarise a scan. The voxel's size is the median over its slices."""
    planes = {image.slice: image for image in scan.images}.values()
    return Protocol(
        sequence=sequence_of(scan),
        slices=len(planes),
        pixel=float(np.median([image.spacing for image in planes])),
        thickness=float(np.median([image.thickness for image in planes])),
        b_values=tuple(float(np.median(scan.b[scan.shells == shell])) for shell in np.unique(scan.shells)),
        directions=len(distinct_directions(scan)),
    )
