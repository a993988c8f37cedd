"""From images that were each found alone to one heart, which the refinement can start from.

Each slice found alone slides to the level that has its width, and sideways to where a tilted heart crosses it. From
there the refinement would stay, and a narrower or tilted heart would go unseen.
"""

from dataclasses import dataclass

import numpy as np

from ..forward.signal_model import SignalModel
from .search import Search

_AGREEMENT = 3.0
"""mm of a human-sized heart within which the slices' shifts count as one."""
_CLEAR_TILT = np.tan(np.radians(6))


@dataclass(frozen=True, eq=False)
class Start:
    """shifts: (images, 3) RAS mm. turn: (3,) a rotation vector about the wall's centre. covariance: the breathing's."""

    shifts: np.ndarray
    turn: np.ndarray
    covariance: np.ndarray


def start_from(model: SignalModel, found: Search) -> Start:
    """Put each stack's slices back at their stated distances, and take a single stack's drift for a tilt."""
    layout, wall = model.layout, model.wall
    medians = np.array(
        [np.median(found.shifts[layout.slice_groups == k], 0) for k in range(layout.slice_groups.max() + 1)]
    )
    if np.ptp(medians, axis=0).max() < _AGREEMENT * wall.scale:
        return Start(found.shifts, np.zeros(3), found.covariance)
    breathing = found.shifts - medians[layout.slice_groups]
    turn = np.zeros(3)
    for stack, footprint in enumerate(model.footprints):
        normal = footprint.axes[2]
        stations, firsts = np.unique(np.where(layout.stacks == stack, layout.slice_groups, -1), return_index=True)
        stations, firsts = stations[stations >= 0], firsts[stations >= 0]
        planes = np.array([model.scan.images[index].affine[:3, 3] @ normal for index in firsts])
        heights = medians[stations] @ normal
        common = _common_height(model, normal, planes, heights)
        medians[stations] += np.outer(common - heights, normal)
        if len(model.footprints) == 1 and len(stations) > 2:
            levels = planes - common - wall.points.mean(axis=0) @ normal
            drift = _drift(levels, medians[stations])
            if np.linalg.norm(drift) > _CLEAR_TILT:
                medians[stations] -= np.outer(levels, drift)
                turn = np.cross(normal, drift)
    covariance = np.cov(breathing.T) + (0.3 * wall.scale) ** 2 * np.eye(3)
    return Start(medians[layout.slice_groups] + breathing, turn, covariance)


def _common_height(model: SignalModel, normal: np.ndarray, planes: np.ndarray, heights: np.ndarray) -> float:
    """The shift along `normal` of the slices that slide least, which are those where the wall tapers most."""
    wall = model.wall
    levels, taper = wall.points[::8] @ normal, (wall.ventricle.frame[wall.nodes[::8], 2] @ normal) ** 2
    weights = [taper[np.abs(levels - level) < 4 * wall.scale].sum() + 1e-9 for level in planes - heights]
    return float(np.quantile(heights, 0.5, weights=weights, method="inverted_cdf"))


def _drift(levels: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(3,) the median over pairs of slices of the change in shift (n, 3) per mm of level (n,)."""
    lower, upper = np.nonzero(levels[:, None] + 1e-3 < levels)
    if not len(lower):
        return np.zeros(3)
    return np.median((shifts[upper] - shifts[lower]) / (levels[upper] - levels[lower])[:, None], axis=0)
