"""Assigning directions to a mesh's cells or nodes: the measured ones, else the mesh's own, else a rule's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..field.angles import local_components
from ..field.interpolation import interpolate_coordinates, interpolate_frames, strongest, unit
from ..meshes.locator import Locator
from .correspondence import Correspondence
from .deformation import Deformation
from .directions import KEPT, MAPPED, MEASURED, NONE, RULED, Directions, across_fiber
from .placement import Placement, wall_radius
from .rule import RULE_SPREAD, Rule
from .source import SourceField
from .surface_rule import surface_coordinates
from .target import Target
from .thresholds import OVERLAP

_CHUNK = 30_000


@dataclass(frozen=True, eq=False)
class Assignment:
    """The plan of a transfer, from which `directions` computes the fibers and sheets.

    source: the measured field; None if only the rule is used.
    wall: the ventricle that lies where the mesh does, in RAS mm: the field's if the mesh is in place, else its own.
    correspondence: maps the mesh's own ventricle to the field's; None if the mesh is in place.
    deformation: turns the left wall's fibers into another cardiac phase; None keeps their angles.
    measured_sheets: False uses the rule's sheets everywhere.
    keep: whether the mesh keeps its own fibers where nothing was measured.
    """

    target: Target
    placement: Placement
    rule: Rule
    source: SourceField | None
    wall: Ventricle
    correspondence: Correspondence | None = None
    deformation: Deformation | None = None
    measured_sheets: bool = False
    keep: bool = True

    def directions(self, per_cell: bool) -> Directions:
        """Compute the directions at the mesh's cells or nodes, in the space in which the mesh was read."""
        target, mesh, signs = self.target, self.target.mesh, self.placement.signs
        points = self.placement.to_world(mesh.centres() if per_cell else mesh.points)
        own_fiber, own_sheet = target.own_directions(per_cell)
        has_own = (np.count_nonzero(own_fiber, axis=1) > 0) & self.keep
        # Surface and line cells with fibers of their own, such as a Purkinje network, are not the wall's.
        wall = self.placement.wall & (mesh.solid | ~has_own) if per_cell else self.placement.wall & mesh.solid
        out = Directions.empty(len(points), per_cell)
        rows = np.flatnonzero(target.spread(wall, per_cell))
        reach = OVERLAP.reach * wall_radius(self.wall)
        # Points are located much faster when each lies close to the one before.
        rows = rows[np.lexsort(np.floor(points[rows] / reach).astype(np.int16).T)]
        for start in range(0, len(rows), _CHUNK):
            part = rows[start : start + _CHUNK]
            self._fill_wall(out, part, points[part], has_own[part], reach)
        rim = self._rim(rows, out.source[rows] != NONE, points, per_cell, 2 * reach)
        if len(rim):
            self._fill_wall(out, rim, points[rim], np.zeros(len(rim), bool), 2 * reach)

        kept = np.flatnonzero((out.source == NONE) & has_own)
        out.fill(kept, own_fiber[kept] * signs, own_sheet[kept] * signs, KEPT)
        rest = (out.source == NONE) & (target.spread(~target.bath, per_cell) | ~target.spread(target.bath, per_cell))
        if rest.any():
            tetrahedra, parents = target.split
            nodes, tissue = self.placement.to_world(mesh.points), tetrahedra[~target.bath[parents]]
            frames, place = surface_coordinates(nodes, tissue, self.wall.landmarks, points[rest])
            self._fill_ruled(out, np.flatnonzero(rest), frames, place)
        no_cone = (out.source == RULED) & np.isnan(out.uncertainty)
        out.uncertainty[no_cone] = RULE_SPREAD.cone(out.place[no_cone, 2])
        if not self.placement.flipped:
            return out
        return replace(out, fiber=out.fiber * signs, sheet=out.sheet * signs, outward=out.outward * signs)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.wall.points, self.wall.tetrahedra)

    def _rim(
        self, rows: np.ndarray, filled: np.ndarray, points: np.ndarray, per_cell: bool, reach: float
    ) -> np.ndarray:
        """Find the unfilled `rows` that are only the wall's uneven end, and not the start of an atrium or a vessel.

        They lie within `reach` mm of the wall, have one of its region tags, and have no neighbours further out.
        """
        tags = self.target.tags_at(per_cell)[rows]
        own = [tag for tag in np.unique(tags[filled]) if filled[tags == tag].mean() > 0.5]
        left = rows[~filled]
        distance = self._locator.matrix(points[left], reach)[1]
        rim = left[(distance > 0) & (distance <= reach) & np.isin(tags[~filled], own)]
        beyond = KDTree(points[left[distance > reach]], balanced_tree=False, compact_nodes=False)
        return rim[np.isinf(beyond.query(points[rim], distance_upper_bound=2 * reach)[0])]

    def _fill_wall(
        self, out: Directions, rows: np.ndarray, points: np.ndarray, has_own: np.ndarray, reach: float
    ) -> None:
        """Fill those of `rows`, at `points`, that lie within `reach` mm of the wall."""
        weights, distance = self._locator.matrix(points, reach)
        place = _places(weights, self.wall)
        # Past the wall's ends begin atria and valves, whose fibers are not to be touched.
        at_end = (place[:, 1] > 0.99) | ((place[:, 1] < 0.01) & (not self.wall.closed_apex))
        near = (distance <= reach) & ~(at_end & (distance > OVERLAP.reach_past_ends / OVERLAP.reach * reach) & has_own)
        weights, rows, points, has_own, place = weights[near], rows[near], points[near], has_own[near], place[near]
        frames = interpolate_frames(weights, self.wall)
        if self.source is None:
            self._fill_ruled(out, rows, frames, place)
            return
        reached = np.ones(len(rows), bool)
        if self.correspondence is not None:
            around, along, depth, region = place.T
            if self.deformation is not None:
                depth = np.where(region == LEFT_WALL, self.deformation.source_depth(along, depth), depth)
            weights, reached = self.correspondence.matrix(around, along, depth, region)
            points = weights @ self.source.field.ventricle.points
        self._fill_measured(out, rows[reached], frames[reached], place[reached], weights[reached], points[reached])
        ruled = ~reached & ~has_own
        self._fill_ruled(out, rows[ruled], frames[ruled], place[ruled])

    def _fill_measured(
        self,
        out: Directions,
        rows: np.ndarray,
        frames: np.ndarray,
        place: np.ndarray,
        weights: sparse.csr_matrix,
        points: np.ndarray,
    ) -> None:
        """Fill `rows` from the field, keeping each fiber's components in the wall's frame.

        frames, place: of the rows in the mesh. weights, points: where they lie in the field's ventricle.
        """
        assert self.source is not None
        field, in_place = self.source.field, self.correspondence is None
        origins = self.source.origins[strongest(weights)]
        if self.correspondence is not None and not self.correspondence.is_copy:
            origins = np.where(origins == MEASURED, MAPPED, origins)
        source_frames = frames if in_place else interpolate_frames(weights, field.ventricle)
        # The signs of these components agree between neighbours, which simulators need to interpolate vectors.
        local = local_components(source_frames, self.source.fibers(weights, points))
        angles = np.full(len(rows), np.radians(self.rule.sheet))
        if self.measured_sheets:
            angles = self.source.sheet_angles(weights, source_frames, local, np.radians(self.rule.sheet))
        if self.deformation is not None:
            moving = (place[:, 3] == LEFT_WALL) & (origins != RULED)
            local[moving] = self.deformation.stretched(local[moving], place[moving, 1], place[moving, 2])
        fiber = unit(np.einsum("ni,nij->nj", local, frames))
        in_wall, leaving = across_fiber(frames[:, 2], fiber)
        out.fill(rows, fiber, np.cos(angles)[:, None] * in_wall + np.sin(angles)[:, None] * leaving, origins)
        out.outward[rows] = frames[:, 2]
        out.place[rows] = place
        if not in_place:
            out.place[rows[origins != RULED]] = _places(weights, field.ventricle)[origins != RULED]
        if field.uncertainty is not None:
            out.uncertainty[rows] = weights @ field.uncertainty

    def _fill_ruled(self, out: Directions, rows: np.ndarray, frames: np.ndarray, place: np.ndarray) -> None:
        out.fill(rows, *self.rule.directions(frames, place[:, 2]), RULED)
        out.outward[rows], out.place[rows] = frames[:, 2], place


def _places(weights: sparse.csr_matrix, ventricle: Ventricle) -> np.ndarray:
    """Interpolate `Directions.place` (n, 4) at the rows of a `Locator.matrix`."""
    return np.column_stack([*interpolate_coordinates(weights, ventricle), ventricle.region[strongest(weights)]])
