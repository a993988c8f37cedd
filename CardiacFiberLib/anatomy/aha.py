"""The 17 segments of the American Heart Association (Cerqueira et al., Circulation 2002)."""

import numpy as np

_WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")

NAMES = (
    *(f"basal {wall}" for wall in _WALLS),
    *(f"mid {wall}" for wall in _WALLS),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
    "apex",
)
"""Segment n is `NAMES[n - 1]`."""

BULLSEYE = (
    *((inner, inner + 0.25, 60.0 + 60 * k, 120.0 + 60 * k) for inner in (0.75, 0.5) for k in range(6)),
    *((0.25, 0.5, 45.0 + 90 * k, 135.0 + 90 * k) for k in range(4)),
    (0.0, 0.25, 0.0, 360.0),
)
"""Segment n's (inner radius, outer radius, first angle, last angle) is `BULLSEYE[n - 1]`.

The plot has radius 1 and is seen from the apex, with the anterior wall on top and the septum on the left. Angles are
degrees, anticlockwise from the right.
"""


def bullseye_angle(circumferential: np.ndarray) -> np.ndarray:
    """Convert a circumferential coordinate to the bullseye's angle in degrees."""
    return (120 - 360 * circumferential) % 360


def segments(circumferential: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return the segments' numbers. `level` runs along the long axis, from 0 at the cavity's tip to 1 at the base."""
    angle = bullseye_angle(circumferential)
    sixth, quarter = ((angle - 60) // 60 % 6).astype(int), ((angle - 45) // 90 % 4).astype(int)
    return np.select([level >= 2 / 3, level >= 1 / 3, level >= 0], [1 + sixth, 7 + sixth, 13 + quarter], 17)
