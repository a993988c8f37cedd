"""A measure from the endocardium to the epicardium."""

from dataclasses import dataclass

import numpy as np

from ..anatomy.ventricle import LEFT_WALL
from ..field.measures import continuous_helix
from .samples import WallSamples

_BINS = 10


@dataclass(frozen=True, eq=False)
class Profile:
    """The median (`middle`) and quartiles of a measure at up to ten depths from 0 to 1; empty if it is unknown."""

    depth: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def transmural_profile(wall: WallSamples, name: str = "helix_angle", region: int = LEFT_WALL) -> Profile:
    """Compute a measure's profile over one wall, or over `wall.where(...)`. The helix angle runs on past ±90°."""
    wall = wall.only(name)
    wall = wall.where((wall.region == region) & np.isfinite(wall.values.get(name, np.nan))).measured()
    values, weights = wall.known(name)
    if name == "helix_angle" and len(wall):
        values = continuous_helix(values, wall.depth, weights)
    bins = np.clip((wall.depth * _BINS).astype(int), 0, _BINS - 1)
    groups = wall.grouped(bins, _BINS)
    columns = np.vstack([groups.mean(wall.depth), groups.quantiles(values, [0.5, 0.25, 0.75])])
    return Profile(*columns[:, np.unique(bins)])
