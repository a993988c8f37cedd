"""Shells that are coded in the lengths of the gradient vectors: b = stated b * length². One rule for all formats."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from .series import Series, unit_vectors, with_note
from .summary import span
from .thresholds import WEIGHTING


def apply_lengths(series: Sequence[Series]) -> list[Series]:
    """Scale the gradient vectors of one scan to length 1, and the b-values with them where the lengths code shells."""
    images = [image for one in series for image in one.images]
    b, vectors = np.array([image.b for image in images]), np.array([image.direction for image in images])
    lengths = np.linalg.norm(vectors, axis=1)
    # Those of a saved scan stay as they are, to the last digit.
    directions = np.where(np.abs(lengths - 1)[:, None] < 1e-12, vectors, unit_vectors(vectors))
    weighted = (b > 0) & directions.any(axis=1)
    factors, note = np.ones(len(b)), ""
    if np.any(odd := weighted & (np.abs(lengths - 1) >= WEIGHTING.length_tolerance)):
        name = [one.name for one in series for _ in one.images][odd.argmax()]
        if code_shells(name, b[weighted], lengths[weighted]):
            factors[odd] = lengths[odd] ** 2
            note = (
                "The gradient vectors differ in length, so each b-value was multiplied by its vector's squared length."
            )
        else:
            note = "The gradient vectors were not of unit length and were normalised; the b-values are as given."
    scaled, start = [], 0
    for one in series:
        own = slice(start, start := start + len(one.images))
        scaled.append(_scaled(one, factors[own], directions[own]))
    return with_note(scaled, note) if note else scaled


def code_shells(name: str, b: np.ndarray, lengths: np.ndarray) -> bool:
    """Tell whether lengths (n,) that are not all 1 code shells. Refuses a table that can be read either way."""
    tolerance, longest = WEIGHTING.length_tolerance, lengths.max()
    relative, by_b = lengths / longest, np.sqrt(b / b.max())
    is_redundant = np.all(np.abs(relative - by_b) < tolerance) or np.all(relative > 1 - tolerance)
    # Short vectors under one b-value are what remains of a coded table whose top shell was removed.
    may_lack_top = longest < 1 and np.all(by_b > 1 - tolerance)
    if is_redundant and not may_lack_top:
        return False
    if abs(longest - 1) < tolerance:
        return True
    raise InputError(
        f"The gradient vectors of {name} are {span([lengths.min(), longest])} long, so its b-value of {b.max():g} may "
        f"stand for {b.max():g} or for {b.max() * longest**2:.0f} s/mm², as when a shell has been removed. Scale them "
        "to length 1 and give each volume's true b-value in the .bval file; convert DICOM or PAR/REC to NIfTI for "
        "that. In a NRRD, scale all vectors so that the longest is 1, and give its true b-value as DWMRI_b-value."
    )


def _scaled(series: Series, factors: np.ndarray, directions: np.ndarray) -> Series:
    rows = zip(series.images, factors.tolist(), directions, strict=True)
    images = tuple(replace(image, b=image.b * factor, direction=direction) for image, factor, direction in rows)
    steam = series.steam and replace(series.steam, b=tuple((factors * series.steam.b).tolist()))
    return replace(series, images=images, steam=steam)
