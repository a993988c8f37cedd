"""Mapping a field to another ventricle of the same heart, such as that of another cardiac phase.

The wall's deformation follows from its two shapes alone. A rule stands in where nothing was measured.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from ..anatomy.ventricle import Ventricle
from ..meshes.files import UNITS
from ..meshes.grid import unit
from ..messages import Note
from .angles import fibers_from_angles
from .correspondence import DEPTHS, SHAPES, Correspondence, WallLayout
from .field import FiberField, interpolate_frames, interpolate_lines, nearest_nodes
from .measures import rule_sheets

FROM_OTHER_PHASE = "from_other_phase"
"""The key in a field's `parameters` that is true if it was measured in another phase than its wall shows."""


@dataclass(frozen=True)
class Rule:
    """Helix angles at the endocardium and the epicardium, and the sheetlets' angle from the wall plane, in degrees."""

    endo: float = 60.0
    epi: float = -60.0
    sheet: float = 90.0

    def directions(self, frames: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute unit fibers and sheets, each (n, 3), from wall frames (n, 3, 3) and depths (n,)."""
        fiber = fibers_from_angles(frames, np.radians(self.endo + (self.epi - self.endo) * depth))
        return fiber, rule_sheets(frames, fiber, self.sheet)


@dataclass(frozen=True)
class RuleSpread:
    """How a real heart's fibers differ from the rule, as standard deviations in degrees.

    The values are round figures, chosen so that the cone holds about 95 % of a measured dog's left wall.

    surface_angle: of a whole heart's helix angle at the endocardium and, independently, at the epicardium.
    helix, transverse: of the regional differences within one heart.
    length, depth_length: the Matérn-3/2 lengths of those differences, as shares of the wall's radius and its depth.
    """

    surface_angle: float = 20.0
    helix: float = 20.0
    transverse: float = 12.0
    length: float = 0.7
    depth_length: float = 0.5

    def cone(self, depth: np.ndarray) -> np.ndarray:
        """Compute the half-angle (n,) in degrees that holds 95 % of these differences, at depths (n,).

        A normal error with the variances a and b along two axes is shorter than r with the probability
        1 - mean over θ of exp(-r² / (2 a cos²θ + 2 b sin²θ)).
        """
        depths, radii = np.linspace(0, 1, 21), np.linspace(0, 90, 181)
        theta = np.linspace(0, np.pi, 32, endpoint=False)
        helix = self.surface_angle**2 * (depths**2 + (1 - depths) ** 2) + self.helix**2
        variances = helix[:, None] * np.cos(theta) ** 2 + self.transverse**2 * np.sin(theta) ** 2
        within = 1 - np.exp(-(radii[:, None] ** 2) / (2 * variances[:, None])).mean(axis=2)
        return np.interp(depth, depths, [np.interp(0.95, row, radii) for row in within])


RULE_SPREAD = RuleSpread()


def carry_field(field: FiberField, ventricle: Ventricle, rule: Rule | None = None) -> FiberField:
    """Map the field to `ventricle`, with the same angles, tensors and cones at the same wall coordinates.

    Where the field's own wall does not reach, the fibers are the rule's, `measured` is False, the cone is the rule's,
    and the tensor and the further arrays are NaN (0 for whole numbers). A ring without `levels` gets them from where
    it lies on the long axis of `ventricle`, so both must then be in one frame. New warnings join the field's notes.
    """
    source, notes = _with_levels(field.ventricle, ventricle)
    target, target_notes = _with_levels(ventricle, field.ventricle)
    correspondence = Correspondence(WallLayout(source), WallLayout(target))
    weights, reached = correspondence.matrix(target.circumferential, target.longitudinal, target.depth, target.region)
    weights = weights[reached]
    fiber = (rule or Rule()).directions(target.frame, target.depth)[0]
    # Each rotation takes the source's wall frame to the target's.
    rotations = target.frame[reached].transpose(0, 2, 1) @ interpolate_frames(weights, source)
    fiber[reached] = np.einsum("nij,nj->ni", rotations, interpolate_lines(weights, field.fiber))

    tensor = None
    if field.tensor is not None:
        tensor = carried_values(field.tensor, weights, reached)
        tensor[reached] = rotations @ tensor[reached] @ rotations.transpose(0, 2, 1)
    uncertainty = None
    if field.uncertainty is not None:
        cones = carried_values(field.uncertainty, weights, reached)
        uncertainty = np.where(reached, cones, RULE_SPREAD.cone(target.depth))
    return replace(
        field,
        ventricle=ventricle,
        fiber=fiber,
        tensor=tensor,
        uncertainty=uncertainty,
        measured=reached if field.measured is None else carried_values(field.measured.astype(bool), weights, reached),
        arrays={name: carried_values(values, weights, reached) for name, values in field.arrays.items()},
        notes=field.notes + notes + target_notes,
    )


def carried_values(values: np.ndarray, weights: sparse.csr_matrix, reached: np.ndarray) -> np.ndarray:
    """Interpolate node values at the places `reached`. Whole numbers are labels, and take the nearest node's value."""
    carried = np.zeros((len(reached), *values.shape[1:]), values.dtype)
    if values.dtype.kind == "f":
        carried[~reached] = np.nan
        carried[reached] = (weights @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
    else:
        carried[reached] = values[nearest_nodes(weights)]
    return carried


def _with_levels(ring: Ventricle, whole: Ventricle) -> tuple[Ventricle, tuple[str, ...]]:
    """Give a ring of unknown level the levels at which it lies in a whole ventricle. Also returns a warning."""
    if ring.closed_apex or ring.levels is not None or not whole.closed_apex:
        return ring, ()
    marks = whole.landmarks
    length = np.linalg.norm(marks.base - marks.apex)
    ends = np.array([ring.points[end].mean(axis=0) for end in (ring.longitudinal < 0.02, ring.longitudinal > 0.98)])
    span = min(float(np.linalg.norm(ends[1] - ends[0]) / length), 1.0)
    low = float(np.clip((ends.mean(axis=0) - marks.apex) @ marks.axis / length - span / 2, 0, 1 - span))
    note = Note(
        "levels_from_position",
        f"The slices' levels were taken from where they lie in the anatomy: {low:.2f} to {low + span:.2f} of the way "
        "from the apex to the base. If that is wrong, give `slice_levels=`.",
    )
    return replace(ring, levels=(low, low + span)), (note,)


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
