"""A measure from the endocardium to the epicardium."""

from dataclasses import dataclass

import numpy as np

from ..anatomy.ventricle import LEFT_WALL
from ..field.helix import continuous_helix
from .samples import WallSamples, quantiles

_BINS = 10


@dataclass(frozen=True, eq=False)
class Profile:
    """The median (`middle`) and quartiles of a measure at up to ten depths from 0 to 1; empty if it is unknown."""

    depth: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def transmural_profile(wall: WallSamples, name: str = "helix_angle", region: int = LEFT_WALL) -> Profile:
    """The profile over one wall. For part of it, pass `wall.where(...)`. The helix angle runs on past ±90°."""
    wall = wall.only(name)
    wall = wall.where((wall.region == region) & np.isfinite(wall.values.get(name, np.nan))).measured()
    values, weights = wall.known(name)
    if name == "helix_angle" and len(wall):
        values = continuous_helix(values, wall.depth, weights)
    bins = np.clip((wall.depth * _BINS).astype(int), 0, _BINS - 1)
    rows = [
        (np.average(wall.depth[own], weights=weights[own]), *quantiles(values[own], weights[own], [0.5, 0.25, 0.75]))
        for own in (np.flatnonzero(bins == number) for number in np.unique(bins))
    ]
    return Profile(*np.reshape(rows, (-1, 4)).T)
