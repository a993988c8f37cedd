"""A heart's measured fibers, placed in the wall coordinates of its own anatomy."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...field.field import FiberField, interpolate_frames, interpolate_lines, nearest_nodes
from ...meshes.locator import CellWalker, node_weights
from ...signal.wall import heart_scale
from ..wall_grid import mean_coordinates, wall_coordinates
from .training import TRAINING, WallSamples, cone_weights


@dataclass(frozen=True)
class AtlasLimits:
    """When a heart is refused or gets a warning, set by judgement. Lengths are those of a human-sized heart.

    The paper's error on an unseen heart is 16° to 17°.
    """

    refused_misfit: float = 25.0  # degrees; a fit this far from its data has failed
    outlier_angle: float = 35.0  # degrees from the other hearts' mean, at which a training heart gets a warning
    min_samples: int = 20  # fibers in a heart's left wall
    min_depth_span: float = 0.25  # the share of the wall's depth that a training heart's fibers must span
    min_shared_coverage: float = 0.6  # the share of the other hearts' wall in which it must have fibers
    clear_helix: float = 0.2  # inner minus outer mean of sin(helix angle), from which a heart's handedness is clear
    level_tolerance: float = 0.1  # the share of the ventricle's length by which a ring may overreach; about one slice
    height_ratio: float = 2.0  # by which two rings' heights may differ if they are matched end to end
    outside_mm: float = 1.5  # how far a sample may lie outside the wall; about half a pixel
    measured_mm: float = 4.0  # how far from a sample a node counts as measured; about half a slice
    transverse_angle: float = 22.0  # degrees; real fibers have a smaller median, and random lines 30


LIMITS = AtlasLimits()

SLICES = "slices"

_BOXES_ACROSS = 64
_INSIDE = 1e-4  # mm by which rounding can put a point outside its cell


@dataclass(frozen=True, eq=False)
class Heart:
    """A heart's fibers as samples in the wall coordinates of its ventricle.

    positions, fibers: (n, 3) the same samples in RAS mm.
    complete: whether the samples fill the wall.
    kind: "result", "mesh" or "tensors"; "slices" for the fit of a scan that has only a few.
    synthetic: whether its source says that it was simulated.
    name: what messages call it. It can be a path, so it reaches no output.
    cone: the 95 % cone in degrees that has its fibers' mean weight; 0 if they have no cones.
    """

    ventricle: Ventricle
    samples: WallSamples
    positions: np.ndarray
    fibers: np.ndarray
    complete: bool = True
    kind: str = "mesh"
    synthetic: bool = False
    name: str = "the field"
    cone: float = 0.0

    @property
    def in_slices(self) -> bool:
        return self.kind == SLICES


def heart_from_field(field: FiberField, name: str = "the field") -> Heart:
    """Sample a field at the left wall's measured nodes, weighted by their volumes and their cones."""
    ventricle, volumes = field.ventricle, field.ventricle.node_volumes()
    wall = (ventricle.region == LEFT_WALL) & (volumes > 0)
    kept = wall & (np.linalg.norm(field.fiber, axis=1) > 0.5)
    if field.measured is not None:
        kept &= field.measured
        if not kept.any():
            raise InputError(f"{name} has no measured fibers in the left ventricle's wall. Give the fit of a scan.")
    weights, cone = volumes[kept], 0.0
    if field.uncertainty is not None and kept.any():
        trust = cone_weights(np.nan_to_num(field.uncertainty[kept], nan=90))
        mean = np.average(trust, weights=weights)
        weights, cone = weights * trust / mean, float(TRAINING.population_cone * np.sqrt(max(1 / mean - 1, 0)))
    local = np.einsum("nij,nj->ni", ventricle.frame[kept], field.fiber[kept])
    samples = WallSamples(wall_coordinates(ventricle)[kept], local, weights)
    complete = bool(kept[wall].all())
    heart = Heart(ventricle, samples, ventricle.points[kept], field.fiber[kept], complete, "result", False, name, cone)
    return _checked(heart)


def heart_from_points(
    ventricle: Ventricle, positions: np.ndarray, fibers: np.ndarray, volumes: np.ndarray, name: str = "the field"
) -> Heart:
    """Place fibers in a ventricle, and drop those outside its left wall.

    positions: (n, 3) in RAS mm. fibers: (n, 3) unit vectors. volumes: (n,) what each stands for, in mm³.
    """
    weights, distance = _located(ventricle, positions)
    in_left_wall = ventricle.region[nearest_nodes(weights)] == LEFT_WALL
    kept = in_left_wall & (distance <= LIMITS.outside_mm * heart_scale(ventricle))
    weights = weights[kept]
    local = np.einsum("nij,nj->ni", interpolate_frames(weights, ventricle), fibers[kept])
    samples = WallSamples(mean_coordinates(weights, wall_coordinates(ventricle)), local, volumes[kept])
    heart = _checked(Heart(ventricle, samples, positions[kept], fibers[kept], name=name))
    wall = ventricle.node_volumes()[ventricle.region == LEFT_WALL].sum()
    return replace(heart, complete=bool(samples.weights.sum() > 0.9 * wall))


def _located(ventricle: Ventricle, positions: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Do as `Locator.matrix`. Of dense samples, one in each small box is searched for, and the others walk from it."""
    locator, points, tetrahedra = ventricle.locator, ventricle.points, ventricle.tetrahedra
    if len(positions) < len(tetrahedra):
        return locator.matrix(positions)
    scaled = (positions - points.min(axis=0)) * (_BOXES_ACROSS / np.ptp(points, axis=0))
    box = np.ravel_multi_index(scaled.astype(np.intp).T, 3 * [_BOXES_ACROSS], mode="clip")
    start = np.full(_BOXES_ACROSS**3, -1)
    start[box] = np.arange(len(box))
    start[start >= 0] = locator.cells(positions[start[start >= 0]])
    walked = np.flatnonzero(start[box] >= 0)
    cells, found, beyond = CellWalker(points, tetrahedra).walk(start[box[walked]], positions[walked])

    corners, shares, distance = np.empty((len(box), 4), np.intp), np.empty((len(box), 4)), np.full(len(box), np.inf)
    corners[walked], shares[walked], distance[walked] = tetrahedra[cells], found, np.where(beyond < _INSIDE, 0, np.inf)
    missed = np.isinf(distance)
    searched, distance[missed] = locator.matrix(positions[missed])
    corners[missed], shares[missed] = searched.indices.reshape(-1, 4), searched.data.reshape(-1, 4)
    return node_weights(corners, shares, len(points)), distance


def field_of_heart(heart: Heart) -> FiberField:
    """Interpolate the heart's samples to its nodes. Nodes far from any sample get zero, and are not `measured`."""
    ventricle, count = heart.ventricle, 8
    distance, index = KDTree(heart.positions).query(ventricle.points, count)
    near = ventricle.region == LEFT_WALL
    if not heart.complete:
        near &= distance[:, 0] <= LIMITS.measured_mm * heart_scale(ventricle)
    closeness = (distance[:, :1] + 1e-6) ** 4 / (distance + 1e-6) ** 4
    entries = closeness.ravel(), index.ravel(), count * np.arange(len(index) + 1)
    weights = sparse.csr_array(entries, shape=(len(index), len(heart.positions)))
    return FiberField(ventricle, interpolate_lines(weights, heart.fibers) * near[:, None], measured=near)


def _checked(heart: Heart) -> Heart:
    if len(heart.samples) < LIMITS.min_samples:
        raise InputError(
            f"{heart.name} has {len(heart.samples)} fibers in the left ventricle's wall, and at least "
            f"{LIMITS.min_samples} are needed. Check that the fibers and the anatomy belong together."
        )
    return heart
