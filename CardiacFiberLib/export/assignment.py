"""Giving every cell or node of a mesh its directions: measured where possible, else its own, else a rule's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import Ventricle
from ..field.angles import fibers_from_angles
from ..field.field import FiberField
from ..field.interpolation import interpolate_coordinates, interpolate_frames, interpolate_lines, strongest
from ..field.measures import rule_sheets, sheet_directions
from ..field.samples import Samples
from ..meshes.locator import Locator
from ..meshes.mesh import TAGS
from .correspondence import Correspondence
from .directions import KEPT, MEASURED, NONE, RULED, Directions, oriented
from .placement import Placement, wall_radius
from .surface_rule import surface_frames
from .target import Target

_REACH = 0.05  # of the wall's radius, about 2 mm in man: how far outside a wall its fibers still hold
_CHUNK = 200_000


@dataclass(frozen=True)
class Rule:
    """Helix angles at the endocardium and the epicardium, and the sheetlets' angle from the wall plane, in degrees."""

    endo: float
    epi: float
    sheet: float

    def directions(self, frames: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fiber = fibers_from_angles(frames, np.radians(self.endo + (self.epi - self.endo) * depth))
        return fiber, rule_sheets(frames, fiber, self.sheet)


@dataclass(frozen=True, eq=False)
class Assignment:
    """All that decides which directions a mesh gets.

    field, samples: what was measured, with wall coordinates and as it came; None for the rule alone.
    ventricle: the mesh's own, in RAS mm; None if it is read in place.
    correspondence, turn: from that ventricle to the field's, and what to add to the circumferential coordinate.
    keep: leave the mesh's own fibers where nothing was measured.
    """

    target: Target
    placement: Placement
    rule: Rule
    field: FiberField | None
    samples: Samples | None
    ventricle: Ventricle | None = None
    correspondence: Correspondence | None = None
    turn: float = 0.0
    keep: bool = True

    def directions(self, per_cell: bool) -> Directions:
        """In the space of the mesh as it was read."""
        target, mesh, signs = self.target, self.target.mesh, self.placement.signs
        points = self.placement.to_world(mesh.centres() if per_cell else mesh.points)
        own_fiber, own_sheet = (vectors * signs for vectors in target.own_directions(per_cell))
        has_own = own_fiber.any(axis=1) & self.keep
        # Surface and line cells with fibers of their own, such as a Purkinje network, are not the wall's.
        wall = self.placement.wall & (mesh.solid | ~has_own) if per_cell else self.placement.wall & mesh.solid
        out = Directions.empty(len(points), per_cell)
        rows = np.flatnonzero(target.spread(wall, per_cell))
        reach = _REACH * wall_radius(self._wall)
        for start in range(0, len(rows), _CHUNK):
            part = rows[start : start + _CHUNK]
            self._fill_wall(out, part, points[part], has_own[part], reach)
        rim = self._rim(rows, out.source[rows] != NONE, points, per_cell, 2 * reach)
        if len(rim):
            self._fill_wall(out, rim, points[rim], np.zeros(len(rim), bool), 2 * reach)

        kept = np.flatnonzero((out.source == NONE) & has_own)
        out.fill(kept, own_fiber[kept], own_sheet[kept], KEPT)
        rest = (out.source == NONE) & (target.spread(~target.bath, per_cell) | ~target.spread(target.bath, per_cell))
        if rest.any():
            tetrahedra, parents = target.split
            nodes, tissue = self.placement.to_world(mesh.points), tetrahedra[~target.bath[parents]]
            frames, depth = surface_frames(nodes, tissue, self._wall.landmarks, points[rest])
            out.fill(np.flatnonzero(rest), *self.rule.directions(frames, depth), RULED)
        return replace(out, fiber=out.fiber * signs, sheet=out.sheet * signs)

    @property
    def _wall(self) -> Ventricle:
        """The ventricle that lies where the mesh does."""
        if self.ventricle is not None:
            return self.ventricle
        assert self.field is not None
        return self.field.ventricle

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._wall.points, self._wall.tetrahedra)

    @cached_property
    def _sheets(self) -> np.ndarray:
        assert self.field is not None
        return sheet_directions(self.field, self.rule.sheet)[0]

    def _rim(
        self, rows: np.ndarray, filled: np.ndarray, points: np.ndarray, per_cell: bool, reach: float
    ) -> np.ndarray:
        """The unfilled `rows` that are only the wall's own ragged end: near it, of its regions, and leading nowhere."""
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
        wall = self._wall
        weights, distance = self._locator.matrix(points, reach)
        around, along, depth = interpolate_coordinates(weights, wall)
        # Past the wall's ends begin atria and valves, whose fibers are not to be touched.
        past_end = ((along > 0.99) | ((along < 0.01) & (not wall.closed_apex))) & (distance > 0.2 * reach)
        near = (distance <= reach) & ~(past_end & has_own)
        weights, rows, points, has_own = weights[near], rows[near], points[near], has_own[near]
        frames, reached = interpolate_frames(weights, wall), np.zeros(len(rows), bool)
        if self.field is not None and self.correspondence is not None:
            region = wall.region[strongest(weights)]
            weights, reached = self.correspondence.matrix(around[near] + self.turn, along[near], depth[near], region)
            weights = weights[reached]
            # The same angles in another frame.
            turns = frames[reached].transpose(0, 2, 1) @ interpolate_frames(weights, self.field.ventricle)
            measured = self._measured(weights, weights @ self.field.ventricle.points)
            fiber, sheet = (np.einsum("nij,nj->ni", turns, vectors) for vectors in measured)
        elif self.field is not None:
            reached[:] = True
            fiber, sheet = self._measured(weights, points)
        if self.field is not None:
            known = True if self.field.measured is None else self.field.measured[strongest(weights)]
            out.fill(rows[reached], *oriented(frames[reached], fiber, sheet), np.where(known, MEASURED, RULED))
            if self.field.uncertainty is not None:
                out.uncertainty[rows[reached]] = weights @ self.field.uncertainty
        ruled = ~reached & (~has_own | (self.field is None))
        out.fill(rows[ruled], *self.rule.directions(frames[ruled], depth[near][ruled]), RULED)

    def _measured(self, weights: sparse.csr_matrix, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fibers and sheets at places in the field's ventricle, given both as weights and as points."""
        assert self.field is not None and self.samples is not None
        fiber = interpolate_lines(weights, self.field.fiber)
        if self.samples.field is None:  # a plain mesh's fibers are best read from that mesh
            own = self.samples.at(points)[0]
            fiber = np.where(own.any(axis=1, keepdims=True), own, fiber)
        return fiber, interpolate_lines(weights, self._sheets)


def own_ventricle(target: Target, placement: Placement, options: Mapping[str, Any]) -> Ventricle:
    """The mesh's wall coordinates, in RAS mm. `options` are those of `AnatomyOptions`."""
    from ..anatomy.building import ventricle_from_mesh

    if target.ventricle is not None and all(value in (None, "auto") for value in options.values()):
        return target.ventricle
    mesh = replace(target.mesh, points=placement.to_world(target.mesh.points), cell_data={TAGS: target.tags})
    return ventricle_from_mesh(mesh.only(mesh.solid & ~target.bath), **options)
