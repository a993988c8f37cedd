"""Slices regrouped into the evenly spaced stacks that volume formats can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from .scan import Image, Scan

_TOLERANCE = 1e-3  # mm


@dataclass(frozen=True, eq=False)
class Stack:
    """Evenly spaced slices. slices: for each k, that slice's images. affine: (4, 4) from (column, row, k, 1) to RAS."""

    slices: list[list[Image]]
    affine: np.ndarray


def regular_stacks(scan: Scan, alike: Callable[[list[Image], list[Image]], bool] | None = None) -> list[Stack]:
    """Split a scan into runs of slices with one grid, thickness and spacing, and for which `alike` holds, if given."""
    runs: list[list[list[Image]]] = []
    for _, group in groupby(scan.images, key=lambda image: image.slice):
        images = list(group)
        if runs and _continues(runs[-1], images[0]) and (alike is None or alike(runs[-1][0], images)):
            runs[-1].append(images)
        else:
            runs.append([images])
    return [Stack(run, _affine(run)) for run in runs]


def _affine(run: list[list[Image]]) -> np.ndarray:
    first, last = run[0][0], run[-1][0]
    affine = first.affine.copy()
    height = (last.affine[:3, 3] - affine[:3, 3]) @ first.normal / (len(run) - 1) if len(run) > 1 else first.thickness
    affine[:3, 2] = height * first.normal
    return affine


def _continues(run: list[list[Image]], image: Image) -> bool:
    first = run[0][0]
    if image.pixels.shape != first.pixels.shape or image.thickness != first.thickness:
        return False
    offset = image.affine[:3, 3] - first.affine[:3, 3]
    expected = len(run) * _affine(run)[:3, 2] if len(run) > 1 else (offset @ first.normal) * first.normal
    twist = np.abs(image.affine[:3, :2] - first.affine[:3, :2]).max() * max(image.pixels.shape)
    return bool(max(twist, np.abs(offset - expected).max()) < _TOLERANCE < np.linalg.norm(offset))
