"""How a field reaches a mesh: by position if it is the same wall in place, else by wall coordinates.

Each cell or node gets the measured directions, else the mesh's own, else a rule's.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.ventricle import LEFT_WALL, RIGHT_WALL, Landmarks, Ventricle
from ..errors import InputError
from ..field.angles import local_components
from ..field.correspondence import Correspondence, WallLayout
from ..field.field import (
    KEPT,
    MAPPED,
    MEASURED,
    NONE,
    RULED,
    WALL_REACH,
    interpolate_coordinates,
    interpolate_frames,
    nearest_nodes,
)
from ..field.mapping import RULE_SPREAD, Deformation, Rule
from ..meshes.files import unit_by_size
from ..meshes.grid import axes_about, unit
from ..meshes.mesh import TAGS, TRIANGLE, Mesh, boundary_triangles, triangle_normals
from .settings import TransferSettings
from .source import Directions, SourceField, across_fiber
from .target import OVERLAP, MeshFrame, Target, find_mesh_frame

_CHUNK = 30_000

_FACING = 0.3  # a surface that is more nearly edge-on to the long axis than this cosine is a cut, such as the base
_NEIGHBOURS = 6
_MAX_FACES = 30_000


@dataclass(frozen=True, eq=False)
class TransferPlan:
    """The plan of a transfer, from which `directions` computes the fibers and sheets.

    source: the measured field; None if only the rule is used.
    wall: the ventricle that lies where the mesh does, in RAS mm: the field's if the mesh is in place, else its own.
    correspondence: maps the mesh's own ventricle to the field's; None if the mesh is in place.
    deformation: turns the left wall's fibers into another cardiac phase; None keeps their angles.
    measured_sheets: False uses the rule's sheets everywhere.
    keep: whether the mesh keeps its own fibers where nothing was measured.
    """

    target: Target
    mesh_frame: MeshFrame
    rule: Rule
    source: SourceField | None
    wall: Ventricle
    correspondence: Correspondence | None = None
    deformation: Deformation | None = None
    measured_sheets: bool = False
    keep: bool = True

    def directions(self, per_cell: bool) -> Directions:
        """Compute the directions at the mesh's cells or nodes, in the space in which the mesh was read."""
        target, mesh, signs = self.target, self.target.mesh, self.mesh_frame.signs
        points = self.mesh_frame.to_world(mesh.centres() if per_cell else mesh.points)
        own_fiber, own_sheet = target.own_directions(per_cell)
        has_own = (np.count_nonzero(own_fiber, axis=1) > 0) & self.keep
        # Surface and line cells with fibers of their own, such as a Purkinje network, are not the wall's.
        wall = self.mesh_frame.wall & (mesh.solid | ~has_own) if per_cell else self.mesh_frame.wall & mesh.solid
        out = Directions.empty(
            len(points), per_cell, with_rois=self.source is not None and self.source.roi_tags is not None
        )
        rows = np.flatnonzero(target.spread(wall, per_cell))
        reach = WALL_REACH * self.wall.radius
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
            nodes, tissue = self.mesh_frame.to_world(mesh.points), tetrahedra[~target.bath[parents]]
            frames, place = surface_coordinates(nodes, tissue, self.wall.landmarks, points[rest])
            self._fill_ruled(out, np.flatnonzero(rest), frames, place)
        no_cone = (out.source == RULED) & np.isnan(out.uncertainty)
        out.uncertainty[no_cone] = RULE_SPREAD.cone(out.place[no_cone, 2])
        if not self.mesh_frame.flipped:
            return out
        return replace(out, fiber=out.fiber * signs, sheet=out.sheet * signs, outward=out.outward * signs)

    def _rim(
        self, rows: np.ndarray, filled: np.ndarray, points: np.ndarray, per_cell: bool, reach: float
    ) -> np.ndarray:
        """Find the unfilled `rows` that are only the wall's uneven end, and not the start of an atrium or a vessel.

        They lie within `reach` mm of the wall, have one of its region tags, and have no neighbours further out.
        """
        tags = self.target.tags_at(per_cell)[rows]
        own = [tag for tag in np.unique(tags[filled]) if filled[tags == tag].mean() > 0.5]
        left = rows[~filled]
        distance = self.wall.locator.matrix(points[left], reach)[1]
        rim = left[(distance > 0) & (distance <= reach) & np.isin(tags[~filled], own)]
        beyond = KDTree(points[left[distance > reach]], balanced_tree=False, compact_nodes=False)
        return rim[np.isinf(beyond.query(points[rim], distance_upper_bound=2 * reach)[0])]

    def _fill_wall(
        self, out: Directions, rows: np.ndarray, points: np.ndarray, has_own: np.ndarray, reach: float
    ) -> None:
        """Fill those of `rows`, at `points`, that lie within `reach` mm of the wall."""
        weights, distance = self.wall.locator.matrix(points, reach)
        place = _places(weights, self.wall)
        # Past the wall's ends begin atria and valves, whose fibers are not to be touched.
        at_end = (place[:, 1] > 0.99) | ((place[:, 1] < 0.01) & (not self.wall.closed_apex))
        near = (distance <= reach) & ~(at_end & (distance > OVERLAP.reach_past_ends / WALL_REACH * reach) & has_own)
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
        nearest = nearest_nodes(weights)
        origins = self.source.origins[nearest]
        if out.roi is not None and self.source.roi_tags is not None:
            out.roi[rows] = self.source.roi_tags[nearest]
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
    return np.column_stack([*interpolate_coordinates(weights, ventricle), ventricle.region[nearest_nodes(weights)]])


def plan_transfer(source: SourceField | None, target: Target, settings: TransferSettings, rule: Rule) -> TransferPlan:
    """Decide how the mesh gets its directions."""
    has_sheets = source is not None and source.has_sheets
    if settings.sheets == "measured" and not has_sheets:
        raise InputError(
            "The field has no measured sheetlets, since it holds no tensors. Leave out `sheets='measured'`."
        )
    mesh_frame, keep = _mesh_frame(source, target, settings), not settings.replace_fibers
    if source is None:
        return TransferPlan(target, mesh_frame, rule, None, _own_ventricle(target, mesh_frame, settings), keep=keep)
    measured_sheets = settings.sheets == "measured" or (
        settings.sheets is None and has_sheets and source.distinct_sheets and not source.is_from_other_phase
    )
    plan = TransferPlan(target, mesh_frame, rule, source, source.field.ventricle, None, None, measured_sheets, keep)
    if settings.mapping == "position" or (mesh_frame.in_place and settings.mapping is None):
        return plan

    ventricle = _own_ventricle(target, mesh_frame, settings)
    correspondence = Correspondence(WallLayout(source.field.ventricle), WallLayout(ventricle))
    plan = replace(plan, wall=ventricle, correspondence=correspondence)
    change = Deformation.between(correspondence)
    if change is None or not change.is_other_phase:
        return plan
    deformation = change if change.is_same_heart else None
    return replace(plan, deformation=deformation, measured_sheets=settings.sheets == "measured")


def _mesh_frame(source: SourceField | None, target: Target, settings: TransferSettings) -> MeshFrame:
    """Decide in which unit and space to read the mesh."""
    as_read = MeshFrame(settings.unit or unit_by_size(target.mesh), False, False, ~target.bath)
    if source is None:
        return as_read
    found = find_mesh_frame(source.field.ventricle, source.samples.locator, target, settings.unit)
    if settings.mapping == "position" and found.covered < OVERLAP.min_cover:
        mirror = " It is the field's mirror image." if found.mirrored else ""
        raise InputError(
            f"{target.name} does not lie where the field does, in any unit or space.{mirror} "
            "Leave out `mapping='position'`, to map it through the wall coordinates."
        )
    if settings.mapping == "position" or (found.in_place and settings.mapping is None):
        return found
    # Any mesh may happen to overlap the wall once it is scaled, so only matching surfaces show a unit.
    same_frame = found.covered > OVERLAP.same_frame and found.unit == as_read.unit
    if (found.in_place or same_frame) and target.ventricle is None:
        return replace(found, wall=~target.bath)
    return replace(as_read, mirrored=found.mirrored)


def _own_ventricle(target: Target, mesh_frame: MeshFrame, settings: TransferSettings) -> Ventricle:
    """Compute the mesh's own wall coordinates, in RAS mm: of both ventricles where there are two, else of the left."""
    from ..anatomy.building import ventricle_from_mesh

    options = {name: getattr(settings, name) for name in ("myocardium", "base", "apex", "rv_insertion", "levels")}
    if target.ventricle is not None and all(value is None for value in (*options.values(), settings.right_wall)):
        return target.ventricle
    mesh = replace(target.mesh, points=mesh_frame.to_world(target.mesh.points), cell_data={TAGS: target.tags})
    tissue = mesh.solid & ~target.bath
    if np.ptp(target.tags[tissue]):
        mesh = mesh.only(tissue)
    else:  # without regions only the surface counts, and both attempts below can share it
        tetrahedra, parents = target.split
        mesh = Mesh.from_cells(mesh.points, boundary_triangles(tetrahedra[tissue[parents]]), TRIANGLE)
    if settings.right_wall is None:
        with suppress(InputError):
            return ventricle_from_mesh(mesh, right_wall="auto", **options)
    try:
        return ventricle_from_mesh(mesh, right_wall=settings.right_wall, **options)
    except InputError as error:
        raise InputError(
            f"No left ventricle was found in {target.name}. {error} If the mesh holds more than the ventricles, name "
            "their region tags with `myocardium=` and `right_wall=`."
        ) from error


def surface_coordinates(
    points: np.ndarray, tetrahedra: np.ndarray, landmarks: Landmarks, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate wall frames (n, 3, 3), with rows c, l, r, and `Directions.place` (n, 4) at queries (n, 3) in a mesh.

    The wall runs from the nearest surface that faces the left ventricle's axis to the nearest that faces away. The
    other two coordinates are only the angle about that axis and the height on it. All count as the right wall.
    """
    triangles = boundary_triangles(tetrahedra)
    corners = points[np.random.default_rng(0).permutation(triangles)[:_MAX_FACES]]
    centres = corners.mean(axis=1)
    normals = unit(triangle_normals(corners))
    facing = np.sum(normals * _outward(centres, landmarks), axis=1)
    outward = _outward(queries, landmarks)
    radial, distances = 1e-3 * outward, np.ones((2, len(queries)))
    for side, sign in enumerate((-1, 1)):
        faces = np.flatnonzero(sign * facing > _FACING)
        if len(faces) >= _NEIGHBOURS:
            tree = KDTree(centres[faces], compact_nodes=False, balanced_tree=False)
            near = faces[tree.query(queries, _NEIGHBOURS, eps=0.2)[1]]
            normal = unit(normals[near].sum(axis=1))
            distances[side] = np.abs(np.sum((centres[near].mean(axis=1) - queries) * normal, axis=1))
            radial += sign * normal
    radial = unit(radial)
    radial[~radial.any(axis=1)] = -landmarks.axis
    around = unit(np.cross(landmarks.axis, radial))
    around[~around.any(axis=1)] = axes_about(landmarks.axis)[:, 0]
    depth = distances[0] / np.maximum(distances.sum(axis=0), 1e-12)
    x, y, height = ((queries - landmarks.apex) @ axes_about(landmarks.axis)).T
    level = height / np.linalg.norm(landmarks.base - landmarks.apex)
    place = np.column_stack([np.arctan2(y, x) / (2 * np.pi), level, depth, np.full(len(depth), RIGHT_WALL)])
    return np.stack([around, np.cross(radial, around), radial], axis=1), place


def _outward(points: np.ndarray, landmarks: Landmarks) -> np.ndarray:
    """Return unit vectors (n, 3) away from the long axis. It starts a third of the way up, so the apex has one too."""
    start = landmarks.apex + (landmarks.base - landmarks.apex) / 3
    return unit(points - start - np.maximum((points - start) @ landmarks.axis, 0)[:, None] * landmarks.axis)
