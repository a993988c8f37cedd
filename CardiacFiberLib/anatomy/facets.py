"""The surfaces of a ventricle's mesh, on which a simulator applies pressures and supports.

They follow from the wall's coordinates, so every stored result has them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..meshes.mesh import TRIANGLE, Mesh, boundary_faces, triangle_normals
from .ventricle import RIGHT_WALL, Ventricle

BASE, RV_ENDOCARDIUM, LV_ENDOCARDIUM, EPICARDIUM, APICAL_CUT = 10, 20, 30, 40, 50
SURFACES = {
    BASE: "base",
    RV_ENDOCARDIUM: "rv_endocardium",
    LV_ENDOCARDIUM: "lv_endocardium",
    EPICARDIUM: "epicardium",
    APICAL_CUT: "apical_cut",
}
"""The surfaces' names by their tags. The first four numbers are the defaults of fenicsx-ldrb."""

SURFACE_TAGS = "surface"
"""The cell array that holds the tags."""

_EXACT = 1e-6  # a coordinate is 0 or 1 on its surface, but for the rounding of a stored result


@dataclass(frozen=True, eq=False)
class Facets:
    """The triangles that bound a mesh, each once.

    triangles: (n, 3) nodes, with the normal out of the wall. cells: (n,) the tetrahedron that each belongs to.
    tags: (n,) one of `SURFACES`.
    """

    triangles: np.ndarray
    cells: np.ndarray
    tags: np.ndarray

    def surfaces(self) -> Iterator[tuple[str, "Facets"]]:
        """Yield the name and the facets of each surface that is present."""
        for tag in np.unique(self.tags):
            chosen = self.tags == tag
            yield SURFACES[tag], Facets(self.triangles[chosen], self.cells[chosen], self.tags[chosen])

    def mesh(self, points: np.ndarray) -> Mesh:
        """Return the tagged triangles on all the volume mesh's nodes (nodes, 3), whose numbers they keep."""
        return Mesh.from_cells(points, self.triangles, TRIANGLE, cell_data={SURFACE_TAGS: self.tags})


def tag_facets(ventricle: Ventricle) -> Facets:
    """Tell the base, each endocardium, the epicardium and a ring's apical cut apart.

    The septum's right side belongs to the right endocardium if the mesh has a right wall, and else to the epicardium.
    """
    triangles, cells = boundary_faces(ventricle.tetrahedra)

    def all_of(nodes: np.ndarray) -> np.ndarray:
        return nodes[triangles].all(axis=1)

    right, inner, outer = ventricle.region == RIGHT_WALL, ventricle.depth < _EXACT, ventricle.depth > 1 - _EXACT
    tags = np.zeros(len(triangles), np.int32)
    tags[all_of(outer | (inner & right))] = EPICARDIUM
    tags[all_of(inner & ~right)] = LV_ENDOCARDIUM
    # A triangle whose nodes all lie on the rim may belong to the side or to the cut.
    normals = triangle_normals(ventricle.points[triangles])
    along, across = np.abs(np.einsum("nij,nj->in", ventricle.frame[triangles[:, 0], 1:], normals))
    may_be_cut = (tags == 0) | (along > across)
    tags[may_be_cut & all_of(ventricle.longitudinal > 1 - _EXACT)] = BASE
    if not ventricle.closed_apex:
        tags[may_be_cut & all_of(ventricle.longitudinal < _EXACT)] = APICAL_CUT
    tags = _spread(triangles, tags)

    # The left wall's outside has one depth, so each part of it goes with the side of the right wall that it adjoins.
    outside = tags == EPICARDIUM
    sides = np.select([all_of(right & inner), all_of(right & outer)], [RV_ENDOCARDIUM, EPICARDIUM])
    tags[outside] = _spread(triangles[outside], sides[outside])
    return Facets(triangles, cells, tags)


def _spread(triangles: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Give each triangle with the tag 0 the nearest tag along the surface, or the epicardium's if it reaches none."""
    if not tags.any():
        return np.full_like(tags, EPICARDIUM)
    ends = np.sort([triangles, np.roll(triangles, 1, axis=1)], axis=0).astype(np.int64)
    edges = np.unique((ends[0] << 32 | ends[1]).ravel(), return_inverse=True)[1]
    incidence = sparse.csr_matrix((np.ones(len(edges)), edges, np.arange(0, len(edges) + 1, 3)))
    sources = csgraph.dijkstra(
        incidence @ incidence.T, indices=np.flatnonzero(tags), return_predecessors=True, min_only=True
    )[2]
    return np.where(sources >= 0, tags[np.maximum(sources, 0)], EPICARDIUM)
