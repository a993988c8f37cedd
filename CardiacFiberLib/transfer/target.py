"""The mesh that receives the fibers: its cells, tags and own fibers, and its unit and space (LPS or RAS).

The thresholds are set by judgement, for the reasons given. Their lengths are shares of `Ventricle.radius`, about 35 mm
in humans, so that they suit any species.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..anatomy.facets import Facets, tag_facets
from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..errors import InputError
from ..field.field import field_from_mesh, interpolate_lines, is_stored_field
from ..field.samples import FIBER_NAMES, SHEET_NAMES, vector_name
from ..meshes.files import UNITS, read_mesh
from ..meshes.grid import unit
from ..meshes.locator import Locator
from ..meshes.mesh import TAGS, Mesh, signed_volumes
from ..meshes.opencarp import CARP_SUFFIXES
from ..meshes.smoothing import without_slivers
from .source import SourceField

_PROBES = 3000
_MIRRORS = ((-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1))


@dataclass(frozen=True)
class Overlap:
    """When a mesh counts as the measured wall in its own place, and how far the wall's fibers reach."""

    surface_gap: float = 0.03  # how far two surfaces may part and still match; about 1 mm, a label image's voxel
    endocardium_share: float = 0.7  # how much of that surface must match
    epicardium_share: float = 0.55  # likewise; the right ventricle covers about a third of it
    whole_wall: float = 0.6  # the share of the wall that the mesh must cover, unless it is a part of the wall
    min_cover: float = 0.01  # the share that such a part, as a wedge, must cover
    part_inside: float = 0.85  # the share of such a part that must lie in the wall
    same_frame: float = 0.3  # the cover from which a mesh of another shape is taken to be in the patient's frame
    region_inside: float = 0.25  # a tagged region is wall if this share of it lies in the wall,
    region_fills: float = 0.2  # or if it fills this share of the wall
    reach_past_ends: float = 0.01  # `WALL_REACH` past the base, where the mesh has its own fibers, as in the atria


OVERLAP = Overlap()


@dataclass(frozen=True, eq=False)
class Target:
    """The mesh that receives the fibers.

    mesh: as read, in its own unit. path: None for a mesh in memory. tags_name: its cell array of region tags.
    ventricle, facets: its wall coordinates and its tagged surfaces, if it is a result's mesh.
    """

    mesh: Mesh
    path: Path | None = None
    tags_name: str | None = None
    ventricle: Ventricle | None = None
    facets: Facets | None = None

    def __post_init__(self) -> None:
        if not self.mesh.solid.any():
            raise InputError(f"{self.name} has no volume cells. Give a mesh of tetrahedra or hexahedra.")
        scalars = [name for name, values in self.mesh.cell_data.items() if np.ndim(values) == 1]
        if self.tags_name is not None and self.tags_name not in scalars:
            present = ", ".join(scalars) or "none"
            raise InputError(f"{self.name} has no cell array '{self.tags_name}' of region tags. It has: {present}.")

    @property
    def name(self) -> str:
        return str(self.path or "the mesh")

    @property
    def is_carp(self) -> bool:
        return self.path is not None and self.path.suffix.lower() in CARP_SUFFIXES

    @cached_property
    def tags(self) -> np.ndarray:
        """The cells' region tags (cells,); all 1 if the mesh has none."""
        name = self.tags_name or self.mesh.tags_name()
        return np.ones(len(self.mesh.cell_types), int) if name is None else self.mesh.cell_data[name].astype(int)

    @cached_property
    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """The solid cells split into tetrahedra (n, 4), and the cell (n,) that each belongs to."""
        tetrahedra, parents = self.mesh.tetrahedra()
        if not len(tetrahedra):
            raise InputError(f"The cells of {self.name} are all flat. Export the mesh again.")
        return tetrahedra, parents

    @cached_property
    def bath(self) -> np.ndarray:
        """The mask (cells,) of openCARP's bath, such as blood or torso: every element whose fiber is zero."""
        if not self.is_carp or "fiber" not in self.mesh.cell_data or not self.mesh.cell_data["fiber"].any():
            return np.zeros(len(self.mesh.cell_types), bool)
        return np.count_nonzero(self.mesh.cell_data["fiber"], axis=1) == 0

    def smoothed(self) -> "Target":
        """Return a result's mesh without slivers. The user's stays as it is."""
        if self.ventricle is None or self.facets is None:
            return self
        points = without_slivers(self.mesh.points, self.ventricle.tetrahedra, self.facets.triangles, self.facets.tags)
        return replace(self, mesh=replace(self.mesh, points=points))

    def tags_at(self, per_cell: bool) -> np.ndarray:
        """Return the cells' tags or, at each node, the tag of one of its cells."""
        if per_cell:
            return self.tags
        tags = np.zeros(len(self.mesh.points), int)
        tags[self.mesh.connectivity] = np.repeat(self.tags, np.diff(self.mesh.offsets))
        return tags

    def spread(self, cells: np.ndarray, per_cell: bool) -> np.ndarray:
        """Return a mask of cells as it is if `per_cell`, else the mask of their nodes."""
        return cells if per_cell else self._incidence.T @ cells > 0

    def own_directions(self, per_cell: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the mesh's own fibers and sheets (n, 3), at its cells or its nodes; zero where it has none."""
        return self._own(FIBER_NAMES, per_cell), self._own(SHEET_NAMES, per_cell)

    def _own(self, names: tuple[str, ...], per_cell: bool) -> np.ndarray:
        cells, nodes = self.mesh.cell_data, self.mesh.point_data
        here, there = (cells, nodes) if per_cell else (nodes, cells)
        if name := vector_name(here, names):
            return unit(here[name].astype(float))
        if name := vector_name(there, names):
            weights = self._incidence if per_cell else self._incidence.T
            return interpolate_lines(weights, unit(there[name].astype(float)))
        return np.zeros((len(self.mesh.cell_types if per_cell else self.mesh.points), 3))

    @cached_property
    def _incidence(self) -> sparse.csr_matrix:
        mesh = self.mesh
        entries = np.ones(len(mesh.connectivity), np.float32), mesh.connectivity, mesh.offsets
        return sparse.csr_matrix(entries, (len(mesh.cell_types), len(mesh.points)))


def load_target(to: Mesh | Ventricle | Path | None, source: SourceField | None, tags: str | None) -> Target:
    """Load the mesh that is to get the fibers: `to`, or else the field's own. `tags` names its region tags' array."""
    if isinstance(to, Path):
        mesh = read_mesh(to)
        if is_stored_field(mesh):
            return _bare_target(field_from_mesh(mesh, str(to)).ventricle, to)
        return Target(mesh, to, tags)
    if isinstance(to, Ventricle):
        return _bare_target(to)
    if to is not None:
        return Target(to, None, tags)
    assert source is not None
    if source.samples.field is None:
        return Target(source.samples.mesh, None, tags)
    return _bare_target(source.field.ventricle)


def _bare_target(ventricle: Ventricle, path: Path | None = None) -> Target:
    """Return a result's mesh without its arrays, whose angles and tensors would not be those of the new fibers."""
    tags = {TAGS: ventricle.region[ventricle.tetrahedra].max(axis=1).astype(np.int32)}
    mesh = Mesh.from_cells(ventricle.points, ventricle.tetrahedra, cell_data=tags)
    return Target(mesh, path, ventricle=ventricle, facets=tag_facets(ventricle))


@dataclass(frozen=True, eq=False)
class MeshFrame:
    """How to read a mesh's coordinates.

    unit: one of `UNITS`. flipped: an untagged file holds RAS, or the other way round.
    in_place: whether the mesh, read in that way, has the measured wall's surfaces.
    wall: (cells,) bool, False for the regions that are something else, such as atria or blood.
    covered: the share of the measured wall that the mesh fills.
    mirrored: the mesh is not in place, but would be with one or all three of its coordinates negated.
    """

    unit: str
    flipped: bool
    in_place: bool
    wall: np.ndarray
    covered: float = 0.0
    mirrored: bool = False

    @property
    def signs(self) -> np.ndarray:
        """The factors (3,) that convert the mesh's directions to RAS, and back."""
        return np.array([-1.0, -1.0, 1.0]) if self.flipped else np.ones(3)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """Convert the mesh's points (n, 3) to RAS mm."""
        return points * (self.signs * UNITS[self.unit])


def find_mesh_frame(ventricle: Ventricle, wall: Locator, target: Target, unit: str | None) -> MeshFrame:
    """Find the unit and space in which the mesh lies best on the ventricle. `wall` locates in the measured mesh."""
    tetrahedra, parents = target.split
    locator = Locator(target.mesh.points, tetrahedra)
    probes = _Probes(ventricle)
    ratio = np.ptp(target.mesh.points, axis=0).max() / np.ptp(ventricle.points, axis=0).max()
    units = [unit] if unit else [name for name, scale in UNITS.items() if 0.05 < ratio * scale < 20] or ["mm"]
    units.sort(key=lambda name: abs(np.log(ratio * UNITS[name])))
    # A sample of cells, drawn in proportion to their volume, stands for the mesh.
    filled = np.cumsum(signed_volumes(target.mesh.points, tetrahedra))
    drawn = np.searchsorted(filled, np.random.default_rng(0).random(10 * _PROBES) * filled[-1])
    centres, tags = target.mesh.points[tetrahedra[drawn]].mean(axis=1), target.tags[parents[drawn]]

    candidates = []
    for name, flipped in product(units, (False, True)):
        reading = MeshFrame(name, flipped, False, ~target.bath)
        found = locator.cells(probes.points * reading.signs / UNITS[name])
        cells = np.where(found >= 0, parents[found], -1)
        within = wall.cells(reading.to_world(centres)) >= 0
        middle = target.tags[cells[: probes.count][found[: probes.count] >= 0]]
        own = [
            tag
            for tag in np.unique(np.r_[tags, middle])
            if np.sum(within[tags == tag]) > OVERLAP.region_inside * np.sum(tags == tag)
            or np.sum(middle == tag) > OVERLAP.region_fills * probes.count
        ]
        tissue = np.isin(target.tags, own) & ~target.bath
        covered, matched = probes.judge((found >= 0) & tissue[cells])
        is_part = covered > OVERLAP.min_cover and within[np.isin(tags, own)].mean() > OVERLAP.part_inside
        in_place = matched and (covered > OVERLAP.whole_wall or is_part)
        candidates.append(MeshFrame(name, flipped, bool(in_place), tissue, covered))
        if in_place and covered > 0.95:  # no other reading can do much better
            break
    best = max(candidates, key=lambda mesh_frame: (mesh_frame.in_place, mesh_frame.covered))
    if best.in_place:
        return best
    mirrors = (probes.points * signs / UNITS[name] for name in units for signs in _MIRRORS)
    judged = (probes.judge(locator.cells(points) >= 0) for points in mirrors)
    return replace(best, mirrored=any(matched and covered > OVERLAP.whole_wall for covered, matched in judged))


class _Probes:
    """Test points in the middle of the left wall, then just inside its two surfaces, then just outside them."""

    def __init__(self, ventricle: Ventricle) -> None:
        def some(chosen: np.ndarray) -> np.ndarray:
            away_from_ends = (ventricle.longitudinal > 0.1) & (ventricle.longitudinal < 0.9)
            nodes = np.flatnonzero(chosen & away_from_ends & (ventricle.region == LEFT_WALL))
            return np.random.default_rng(0).permutation(nodes)[:_PROBES]

        middle, surface = some(np.abs(ventricle.depth - 0.5) < 0.35), some(np.abs(ventricle.depth - 0.5) > 0.495)
        self._outer = ventricle.depth[surface] > 0.5
        gap = OVERLAP.surface_gap * ventricle.radius
        step = gap * np.where(self._outer, 1, -1)[:, None] * ventricle.frame[surface, 2]
        on_surface = ventricle.points[surface]
        centred = ventricle.points[middle if len(middle) else surface]
        self.count = len(centred)
        self.points = np.concatenate([centred, on_surface - step, on_surface + step])
        self._beside = KDTree(centred).query(on_surface)[1]

    def judge(self, inside: np.ndarray) -> tuple[float, bool]:
        """Given which points a mesh holds, return the share of the wall that it covers and whether surfaces match."""
        middle, (under, over) = inside[: self.count], np.split(inside[self.count :], 2)
        present, matching = middle[self._beside], under & ~over
        inner, outer = present & ~self._outer, present & self._outer
        needs = ((inner, OVERLAP.endocardium_share), (outer, OVERLAP.epicardium_share))
        return float(middle.mean()), all(np.sum(matching[side]) > share * np.sum(side) for side, share in needs)
