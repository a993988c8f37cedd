"""How the left wall changes between two cardiac phases, from its two shapes alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..field.interpolation import unit
from ..meshes.files import UNITS
from .correspondence import DEPTHS, Correspondence
from .thresholds import SHAPES


@dataclass(frozen=True, eq=False)
class WallShape:
    """The sizes of a wall that is given as a grid of points (around, along, `DEPTHS`, 3) in mm."""

    grid: np.ndarray

    @cached_property
    def circumferences(self) -> np.ndarray:
        """The length (along, depths) in mm of each ring of the grid."""
        return np.linalg.norm(self.grid - np.roll(self.grid, 1, axis=0), axis=-1).sum(axis=0)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The mean length (depths,) in mm of each layer, from its apical to its basal end."""
        return np.linalg.norm(np.diff(self.grid, axis=1), axis=-1).sum(axis=1).mean(axis=0)

    @cached_property
    def enclosed(self) -> np.ndarray:
        """The volume (depths,) in mm³ within each layer, between its two ends."""
        areas = np.cross(self.grid, np.roll(self.grid, -1, axis=0)).sum(axis=0) / 2
        steps = np.diff(self.grid.mean(axis=0), axis=0)
        return np.abs(np.sum((areas[1:] + areas[:-1]) / 2 * steps, axis=(0, 2)))

    @property
    def wall_volume(self) -> float:
        """The volume in mm³ between the endocardium and the epicardium."""
        return float(self.enclosed[-1] - self.enclosed[0])

    @property
    def cavity_ratio(self) -> float:
        """The cavity's volume over the wall's. It falls as the heart contracts, whatever the unit of length."""
        return float(self.enclosed[0] / self.wall_volume)

    @cached_property
    def volume_shares(self) -> np.ndarray:
        """The share (along, depths) of the wall's volume that lies between the endocardium and each layer."""
        areas = self.circumferences * self.lengths
        volumes = np.pad(np.cumsum(areas[:, 1:] + areas[:, :-1], axis=1), ((0, 0), (1, 0)))
        return volumes / volumes[:, -1:]


@dataclass(frozen=True, eq=False)
class Deformation:
    """The incompressible motion from the shape `source` to the shape `other`, without twist or shear.

    A piece of muscle keeps its circumferential and longitudinal coordinates, and the share of the wall's volume that
    lies inside it. In the wall's frame (c, l, r), the deformation gradient is F = diag(λc, λl, 1 / (λc λl)), where λc
    and λl are the ratios of its layer's circumference and length. A fiber f becomes F f / |F f|.

    along: the other wall's longitudinal coordinate at the shapes' steps.
    """

    source: WallShape
    other: WallShape
    along: np.ndarray

    @classmethod
    def between(cls, correspondence: Correspondence) -> "Deformation | None":
        """Find the deformation of the part that both walls cover. Returns None if they share none."""
        if not len(correspondence.shared):
            return None
        source, other = correspondence.grids
        return cls(WallShape(source), WallShape(other), correspondence.shared)

    @property
    def is_other_phase(self) -> bool:
        """Whether the cavity, measured against the wall, differs as it does between two cardiac phases."""
        return _factor(self.other.cavity_ratio / self.source.cavity_ratio) > SHAPES.other_phase

    @property
    def is_same_heart(self) -> bool:
        """Whether both walls have about the same volume. The other may be in centimetres, which no size shows."""
        return any(_factor(self._volume_ratio * UNITS[name] ** 3) < SHAPES.same_heart for name in ("mm", "cm"))

    def source_depth(self, longitudinal: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Find the depth (n,) that the muscle at these coordinates of the other wall has in the source."""
        return self._at(self._source_depths, longitudinal, depth)

    def stretched(self, fibers: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Deform the source's unit fibers (n, 3), in the wall's frame, to the other wall's coordinates (n,)."""
        around, along = (self._at(table, longitudinal, depth) for table in self._stretches)
        return unit(fibers * np.column_stack([around, along, 1 / (around * along)]))

    @property
    def _volume_ratio(self) -> float:
        return self.other.wall_volume / self.source.wall_volume

    @cached_property
    def _source_depths(self) -> np.ndarray:
        rows = zip(self.other.volume_shares, self.source.volume_shares, strict=True)
        return np.array([np.interp(wanted, shares, DEPTHS) for wanted, shares in rows])

    @cached_property
    def _stretches(self) -> tuple[np.ndarray, np.ndarray]:
        """λc and λl, each (along, depths), with the other wall scaled to the source's volume."""
        rows = zip(self._source_depths, self.source.circumferences, strict=True)
        circumferences = np.array([np.interp(depths, DEPTHS, row) for depths, row in rows])
        lengths = np.interp(self._source_depths, DEPTHS, self.source.lengths)
        scale = np.cbrt(self._volume_ratio)
        return self.other.circumferences / circumferences / scale, self.other.lengths / lengths / scale

    def _at(self, table: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray) -> np.ndarray:
        places = [np.interp(longitudinal, self.along, np.arange(len(self.along))), depth * (len(DEPTHS) - 1)]
        return ndimage.map_coordinates(table, places, order=1, mode="nearest")


def _factor(ratio: float) -> float:
    return max(ratio, 1 / ratio)
