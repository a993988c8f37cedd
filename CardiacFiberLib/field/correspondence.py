"""Matching the points of two ventricles of different pose or shape by their wall coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..errors import InputError
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes
from ..messages import Note
from .field import pole_gap

# The layout is a disc or ring of width 1. These lengths are in that unit.
_THICKNESS = 0.2  # about a wall's proportions, so that cells keep their shape
_RIGHT_WALL_HEIGHT = 10.0  # the right wall's disc lies clear of the left wall's
_REACH = 0.08  # how far outside the laid-out wall a place still counts as part of it

_AROUND = np.arange(72) / 72
_ALONG_STEPS = 16
DEPTHS = np.linspace(0, 1, 7)
"""The layers of `Correspondence.grids`."""


class WallLayout:
    """Inverts a ventricle's wall coordinates, by searching its mesh laid out flat as on a bullseye plot."""

    def __init__(self, ventricle: Ventricle) -> None:
        self.ventricle = ventricle

    def matrix(
        self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray, region: np.ndarray
    ) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return interpolation weights (n, nodes) at coordinates, each (n,), and (n,) whether the wall is there."""
        present = np.isin(region, self.ventricle.region) & (np.abs(longitudinal - 0.5) <= 0.52)
        # A place that is absent is looked for in the left wall, where the search ends quickly.
        region = np.where(present, region, LEFT_WALL)
        # Places on a surface, or on the rim between two nodes, would lie just outside, where the search is less exact.
        places = self._flat(circumferential, np.clip(longitudinal, 0, 0.995), np.clip(depth, 1e-4, 1 - 1e-4), region)
        weights, distance = self._locator.matrix(places)
        return weights, present & (distance <= _REACH)

    def grid(self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return the left wall's points (around, along, depths, 3) in RAS mm, at all combinations of coordinates."""
        around, along, through = np.meshgrid(circumferential, longitudinal, depth, indexing="ij")
        weights = self.matrix(around.ravel(), along.ravel(), through.ravel(), np.full(around.size, LEFT_WALL))[0]
        return (weights @ self.ventricle.points).reshape(*around.shape, 3)

    @cached_property
    def _locator(self) -> Locator:
        wall = self.ventricle
        nodes = self._flat(wall.circumferential, wall.longitudinal, wall.depth, wall.region)
        cells = wall.tetrahedra[np.ptp(wall.region[wall.tetrahedra], axis=1) == 0]
        if wall.closed_apex:
            # Stored results can have a node at the apex with the base's coordinate. Its cells would cross the disc.
            cells = cells[np.ptp(wall.longitudinal[cells], axis=1) < 0.5]
        volumes = signed_volumes(nodes, cells)
        cells = np.where(volumes[:, None] < 0, cells[:, [0, 2, 1, 3]], cells)
        return Locator(nodes, cells[np.abs(volumes) > 1e-6 * np.abs(volumes).mean()])

    def _flat(self, around: np.ndarray, along: np.ndarray, depth: np.ndarray, region: np.ndarray) -> np.ndarray:
        plane = (along + pole_gap(self.ventricle)) * np.exp(2j * np.pi * around)
        height = _THICKNESS * depth + np.where(region == LEFT_WALL, 0, _RIGHT_WALL_HEIGHT)
        return np.column_stack([plane.real, plane.imag, height])


@dataclass(frozen=True)
class Shapes:
    """How two walls of different pose or shape are compared. These are set by judgement, for the reasons given."""

    # The Procrustes distance below which a wall is a moved copy. Meshing one wall twice leaves about a third of it.
    same_shape: float = 0.03
    clearly_better: float = 0.5  # a turn or a mirror image must leave at most this share of the alternatives' distance
    other_turn: float = 0.15  # the share of a full turn from which another turn counts as such an alternative
    same_axis_degrees: float = 25.0  # two long axes closer than this are taken to be in one patient's frame
    # The factor by which cavity volume over wall volume must differ to show another cardiac phase. An ejection
    # fraction of 23 % gives 1.3, and so does an endocardium drawn 1.3 mm apart in a normal diastole.
    other_phase: float = 1.3
    # The factor within which two walls' volumes must agree to be one heart, whose muscle keeps its volume. It leaves
    # room for segmentations of two phases, and for the estimated levels of a ring.
    same_heart: float = 1.5


SHAPES = Shapes()


class Correspondence:
    """Finds places of the ventricle `other` in the ventricle `source`.

    Two whole ventricles correspond by their longitudinal coordinates. A ring corresponds by its level on the long
    axis. Around the axis, they correspond from their RV insertions; see `turn` for a wall that shows none.
    """

    def __init__(self, source: WallLayout, other: WallLayout) -> None:
        self.source, self.other = source, other
        walls = source.ventricle, other.ventricle
        unplaced = [not wall.closed_apex and wall.levels is None for wall in walls]
        if any(unplaced) and any(wall.closed_apex for wall in walls):
            ring, advice = ("field", "Fit it again with") if unplaced[0] else ("mesh", "Give its")
            raise InputError(
                f"The {ring} is a ring whose level in the ventricle is unknown, so it cannot be matched to a "
                f"whole ventricle. {advice} `levels=`."
            )
        end_to_end = any(unplaced) or all(wall.closed_apex for wall in walls)
        self._source_levels, self._other_levels = (np.arange(2.0) if end_to_end else _levels(wall) for wall in walls)

    def matrix(
        self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray, region: np.ndarray
    ) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Find the other's coordinates, each (n,), in the source.

        Returns interpolation weights (n, source's nodes), and (n,) whether the source's wall reaches there.
        """
        return self.source.matrix(circumferential + self.turn, self._along_source(longitudinal), depth, region)

    @cached_property
    def shared(self) -> np.ndarray:
        """The other's longitudinal coordinate, in even steps over the part that both walls cover. Empty if none."""
        along = np.linspace(0, 1, 501)
        along = along[np.abs(self._along_source(along) - 0.5) <= 0.5]
        if len(along) < 2:
            return np.empty(0)
        # The very ends are left out: the apex has no circumference, and the base is ragged.
        return along[0] + (along[-1] - along[0]) * np.linspace(0.03, 0.97, _ALONG_STEPS)

    @cached_property
    def grids(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's and the other's left wall, each (around, `shared`, `DEPTHS`, 3) in RAS mm, before `turn`."""
        return (
            self.source.grid(_AROUND, self._along_source(self.shared), DEPTHS),
            self.other.grid(_AROUND, self.shared, DEPTHS),
        )

    @property
    def turn(self) -> float:
        """The rotation about the long axis, in turns, that is added to the other's circumferential coordinate."""
        return self._turn[0]

    @property
    def notes(self) -> tuple[Note, ...]:
        """Warnings about how the two walls were turned against each other."""
        return self._turn[1]

    @cached_property
    def is_mirror_image(self) -> bool:
        """Whether the other wall is clearly the source's mirror image, in any pose. A symmetric wall is not."""
        if not len(self.shared):
            return False
        # The circumferential coordinate runs the other way around a mirror image.
        mirrored = _distances(self.grids[0][::-1], self.grids[1]).min()
        return bool(mirrored < min(SHAPES.clearly_better * self._distances.min(), SHAPES.same_shape))

    @cached_property
    def is_copy(self) -> bool:
        """Whether the other wall has the source's shape, in any pose and size."""
        return bool(len(self.shared) and self._distances.min() < SHAPES.same_shape)

    def _along_source(self, longitudinal: np.ndarray) -> np.ndarray:
        """Convert the other's longitudinal coordinate to the source's. It is outside [0, 1] past the source's ends."""
        levels = self._source_levels
        level = np.interp(longitudinal, np.linspace(0, 1, len(self._other_levels)), self._other_levels)
        beyond = (level - np.clip(level, levels[0], levels[-1])) / (levels[-1] - levels[0])
        return np.interp(level, levels, np.linspace(0, 1, len(levels))) + beyond

    @cached_property
    def _distances(self) -> np.ndarray:
        return _distances(*self.grids)

    @cached_property
    def _turn(self) -> tuple[float, tuple[Note, ...]]:
        """The turn and its warnings. Where an RV insertion is estimated, shape decides, else the patient's frame."""
        ours, theirs = self.source.ventricle.landmarks, self.other.ventricle.landmarks
        if "orientation" not in (ours.rv_source, theirs.rv_source):
            return 0.0, ()
        if (turn := self._turn_by_shape()) is not None:
            return turn, ()
        same_frame = ours.axis @ theirs.axis > np.cos(np.radians(SHAPES.same_axis_degrees))
        start, wanted = (np.cross(theirs.axis, marks.rv_insertion - marks.base) for marks in (theirs, ours))
        angle = np.arctan2(np.cross(start, wanted) @ theirs.axis, start @ wanted) if same_frame else 0.0
        if theirs.rv_source != "orientation":
            note = Note(
                "rv_insertion_guessed",
                "The field's RV insertion came from the patient's orientation, so the field may be turned about the "
                "long axis. To prevent that, fit it with `rv_insertion=`.",
            )
        else:
            place = "on the same side as the field's" if same_frame else "where it is in a chest"
            note = Note(
                "mesh_rv_insertion_guessed",
                f"The mesh shows no right ventricle, so its RV insertion was put {place}. If that is wrong, the field "
                "is turned about the long axis: give `rv_insertion=`.",
            )
        return float(-angle / (2 * np.pi)), (note,)

    def _turn_by_shape(self) -> float | None:
        """Find the turn at which the other wall is clearly a moved and scaled copy of the source, or return None."""
        if not len(self.shared):
            return None
        distances = self._distances
        best = int(distances.argmin())
        alternatives = np.abs((_AROUND - _AROUND[best] + 0.5) % 1 - 0.5) > SHAPES.other_turn
        if distances[best] >= min(SHAPES.clearly_better * distances[alternatives].min(), SHAPES.same_shape):
            return None
        # A parabola through the three best values finds the minimum between the steps.
        before, at, after = distances.take([best - 1, best, best + 1], mode="wrap") ** 2
        return float(best + 0.5 * (before - after) / (before - 2 * at + after)) / len(_AROUND)


def _levels(ventricle: Ventricle) -> np.ndarray:
    """Tabulate the level on the long axis (0 at the apex, 1 at the base) at even longitudinal coordinates."""
    if not ventricle.closed_apex:
        return np.array(ventricle.levels, float)
    marks, left = ventricle.landmarks, ventricle.region == LEFT_WALL
    height = (ventricle.points[left] - marks.apex) @ marks.axis
    step = np.round(ventricle.longitudinal[left] * 10).astype(int)
    means = np.bincount(step, height, 11) / np.maximum(np.bincount(step, minlength=11), 1)
    inner = means[1:-1] / np.linalg.norm(marks.base - marks.apex)
    return np.maximum.accumulate(np.r_[0, inner, 1])


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the Procrustes distance (around,) between two grids, at each turn of the first.

    It is the RMS distance after the best rotation, reflection, shift and scaling, as a share of the points' spread.
    """
    first, second = (grid - grid.mean(axis=(0, 1, 2)) for grid in (first, second))
    products = [np.roll(first, -step, axis=0).reshape(-1, 3).T @ second.reshape(-1, 3) for step in range(len(first))]
    match = np.linalg.svd(products, compute_uv=False).sum(axis=1) / np.linalg.norm(first) / np.linalg.norm(second)
    return np.sqrt(np.maximum(1 - match**2, 0))
