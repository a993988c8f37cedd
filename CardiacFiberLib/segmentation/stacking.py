"""Outlines made into a stack of parallel planes, from which surfaces can be interpolated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .constants import CONSTANTS
from .outline import Outline


def stacked(outlines: Sequence[Outline]) -> list[Outline]:
    """Tilt each outline about its centre into the mean orientation, and keep the surest of those at one level."""
    normals = np.array([outline.normal for outline in outlines])
    normal = np.linalg.eigh(normals.T @ normals)[1][:, -1]
    size = max(outline.radius for outline in outlines)
    kept: list[Outline] = []
    for outline in sorted(outlines, key=lambda outline: outline.doubt):
        if all(abs((outline.centre - other.centre) @ normal) > CONSTANTS.same_place * size for other in kept):
            flat = [curve - np.outer((curve - outline.centre) @ normal, normal) for curve in outline.curves]
            right = flat[2] if len(flat) > 2 else None
            kept.append(replace(outline, endocardium=flat[0], epicardium=flat[1], right_ventricle=right))
    return sorted(kept, key=lambda outline: outline.slice)
