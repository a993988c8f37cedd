"""A mesh of any cells, as a user's file holds it, and its split into tetrahedra and triangles."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

# VTK's cell types, which also fix the order of a cell's nodes.
VERTEX, LINE, TRIANGLE, STRIP, POLYGON, QUAD = 1, 3, 5, 6, 7, 9
TETRAHEDRON, VOXEL, HEXAHEDRON, WEDGE, PYRAMID = 10, 11, 12, 13, 14

_HIGHER_ORDER = {
    TRIANGLE: (22, 34, 69, 76),
    QUAD: (23, 28, 30, 70, 77),
    TETRAHEDRON: (24, 71, 78),
    HEXAHEDRON: (25, 29, 33, 72, 79),
    WEDGE: (26, 31, 32, 73, 80),
    PYRAMID: (27, 37),
}
_CORNERS = {TRIANGLE: 3, QUAD: 4, TETRAHEDRON: 4, VOXEL: 8, HEXAHEDRON: 8, WEDGE: 6, PYRAMID: 5}
_FACES = {
    HEXAHEDRON: ((0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)),
    VOXEL: ((0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (1, 3, 7, 5), (3, 2, 6, 7), (2, 0, 4, 6)),
    WEDGE: ((0, 1, 2), (3, 5, 4), (0, 3, 4, 1), (1, 4, 5, 2), (2, 5, 3, 0)),
    PYRAMID: ((0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)),
}
SOLIDS = (TETRAHEDRON, *_FACES)
MIRRORED_WEDGE = (0, 2, 1, 3, 5, 4)
TETRAHEDRON_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])
"""The face opposite each corner of a positive tetrahedron, with its normal outwards."""

TAGS = "region_tag"
"""The cell array that holds an openCARP, Gmsh or Abaqus file's region tags."""
UNTAGGED = -1
"""In an XDMF file's tags, the cells that have none."""
MAX_COUNT = 100_000_000
"""The most nodes, and the most cells, that a file may have."""

_CHUNK = 16_384  # cells whose corners fit in a processor's cache

_TAG_NAMES = [TAGS, "elemtag", "elemtags", "modelregionid", "gmsh:physical", "cellentityids", "tags", "tag", "region"]
_TAG_NAMES += ["cell tags", "cell_tags", "celltags", "subdomains"]
_TAG_NAMES += ["regions", "ventricle", "material", "materials", "material_id", "label", "labels", "id"]


@dataclass(frozen=True, eq=False)
class Mesh:
    """Nodes and cells in the order of their file.

    points: (nodes, 3) in RAS, in the file's unit of length.
    cell_types: (cells,) VTK's numbers.
    offsets: (cells + 1,) where each cell starts in `connectivity`.
    point_data, cell_data: arrays by name. Floating-point vectors (n, 3) and tensors (n, 9) are in RAS.
    field_data: texts and arrays that describe the whole mesh.
    space: "LPS" or "RAS": how the file stores positions and directions.
    """

    points: np.ndarray
    cell_types: np.ndarray
    offsets: np.ndarray
    connectivity: np.ndarray
    point_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    cell_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    field_data: Mapping[str, Any] = field(default_factory=dict)
    space: str = "LPS"

    @classmethod
    def from_cells(cls, points: np.ndarray, cells: np.ndarray, cell_type: int = TETRAHEDRON, **data: Any) -> "Mesh":
        """Make a mesh of one type of cell, from their nodes (cells, nodes per cell)."""
        count, size = cells.shape
        return cls(points, np.full(count, cell_type, np.uint8), np.arange(count + 1) * size, cells.ravel(), **data)

    @property
    def shapes(self) -> np.ndarray:
        """(cells,) the cell types, with each higher-order type replaced by the linear one of its corners."""
        linear = np.arange(256, dtype=np.uint8)
        for shape, types in _HIGHER_ORDER.items():
            linear[list(types)] = shape
        return linear[self.cell_types]

    @property
    def solid(self) -> np.ndarray:
        """(cells,) bool: which cells have a volume."""
        return np.isin(self.shapes, SOLIDS)

    def tags_name(self) -> str | None:
        """Name the cell array of region tags: one with a customary name, or else the only one of whole numbers."""
        whole = [
            name
            for name, values in self.cell_data.items()
            if np.ndim(values) == 1
            and values.dtype.kind in "iuf"
            and np.all(np.round(values) == values)
            and name not in ("measured", "fiber_source")
            and not (name == "roi" and "fiber_source" in self.cell_data)
            and np.any(values[self.solid] != UNTAGGED)
            and (name == TAGS or len(np.unique(values)) <= 255)
        ]
        named = [name for usual in _TAG_NAMES for name in whole if name.lower() == usual]
        return named[0] if named else whole[0] if len(whole) == 1 else None

    def only(self, chosen: np.ndarray) -> "Mesh":
        """Keep the cells that a mask (cells,) chooses, in their order, and all the nodes."""
        if chosen.all():
            return self
        sizes = np.diff(self.offsets)
        return replace(
            self,
            cell_types=self.cell_types[chosen],
            offsets=np.r_[0, np.cumsum(sizes[chosen])],
            connectivity=self.connectivity[np.repeat(chosen, sizes)],
            cell_data={name: values[chosen] for name, values in self.cell_data.items()},
        )

    def nodes_of(self, cells: np.ndarray, count: int) -> np.ndarray:
        """Return the first nodes (len(cells), count) of the cells with these indices."""
        if len(self.connectivity) == count * len(self.cell_types) and np.all(np.diff(self.offsets) == count):
            return self.connectivity.reshape(-1, count).take(cells, axis=0)
        return self.connectivity[self.offsets[cells, None] + np.arange(count)]

    def with_oriented_wedges(self) -> "Mesh":
        """Order each wedge's nodes as VTK defines it: the normal of its first triangle points away from the second.

        Gmsh, Abaqus and FEBio have the mirror image of that order, and converters often leave it as it is.
        """
        places = self.offsets[:-1][self.cell_types == WEDGE, None] + np.arange(6)
        if not len(places):
            return self
        first, second = np.split(self.points[self.connectivity[places]], 2, axis=1)
        sides = (first + second)[:, 1:] - (first + second)[:, :1]
        mirrored = places[np.sum(np.cross(sides[:, 0], sides[:, 1]) * (second - first).sum(axis=1), axis=1) > 0]
        connectivity = self.connectivity.copy()
        connectivity[mirrored] = connectivity[mirrored][:, MIRRORED_WEDGE]
        return replace(self, connectivity=connectivity)

    def cell_means(self, values: np.ndarray) -> np.ndarray:
        """Average point values (nodes, k) over each cell's nodes. Returns (cells, k)."""
        sums = [np.add.reduceat(column[self.connectivity], self.offsets[:-1]) for column in values.T]
        return np.column_stack(sums) / np.diff(self.offsets)[:, None]

    def centres(self) -> np.ndarray:
        """Return the mean (cells, 3) of each cell's nodes."""
        return self.cell_means(self.points)

    def tetrahedra(self) -> tuple[np.ndarray, np.ndarray]:
        """Split the solid cells into tetrahedra (n, 4) of positive volume. Returns each one's cell (n,) too.

        Neighbours split a shared face alike, so a conforming mesh stays so. Higher-order cells are split by their
        corners, and the flat parts of collapsed cells are left out.
        """
        parts, parents = [np.empty((0, 4), np.int64)], [np.empty(0, np.int64)]
        for shape, cells, corners in self._groups(SOLIDS):
            for rows, tetrahedra in _split(shape, corners):
                parts.append(tetrahedra)
                parents.append(cells[rows])
        tetrahedra, parent = np.concatenate(parts), np.concatenate(parents)
        volumes = signed_volumes(self.points, tetrahedra)
        tetrahedra[volumes < 0] = tetrahedra[volumes < 0][:, [0, 2, 1, 3]]
        kept = np.flatnonzero(np.abs(volumes) > 1e-9 * np.abs(volumes).sum() / max(len(volumes), 1))
        kept = kept[np.argsort(parent[kept], kind="stable")]
        return tetrahedra.take(kept, axis=0), parent[kept]

    def triangles(self) -> np.ndarray:
        """Split the surface cells into triangles (n, 3). For a solid's surface, see `boundary_triangles`."""
        parts = [np.empty((0, 3), np.int64)]
        for _, _, corners in self._groups((TRIANGLE, QUAD)):
            parts += _fan(corners)
        sizes = np.diff(self.offsets)
        for size in np.unique(sizes[self.cell_types == POLYGON]):
            parts += _fan(self.nodes_of(np.flatnonzero((self.cell_types == POLYGON) & (sizes == size)), size))
        for size in np.unique(sizes[self.cell_types == STRIP]):
            nodes = self.nodes_of(np.flatnonzero((self.cell_types == STRIP) & (sizes == size)), size)
            parts += [nodes[:, [k + k % 2, k + 1 - k % 2, k + 2]] for k in range(size - 2)]
        return np.concatenate(parts)

    def is_consistent(self) -> bool:
        """Tell whether every cell has the nodes that its type needs, and names only nodes that exist."""
        needed = np.ones(256, int)
        needed[list(_CORNERS)] = list(_CORNERS.values())
        if len(self.offsets) != len(self.cell_types) + 1 or np.any(np.diff(self.offsets) < needed[self.shapes]):
            return False
        return bool(np.all((self.connectivity >= 0) & (self.connectivity < len(self.points))))

    def _groups(self, wanted: tuple[int, ...]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        shapes = self.shapes
        for shape in wanted:
            cells = np.flatnonzero(shapes == shape)
            if len(cells):
                yield shape, cells, self.nodes_of(cells, _CORNERS[shape])


def signed_volumes(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Return the volumes (n,) of tetrahedra (n, 4), positive in VTK's orientation."""
    coordinates, volumes = np.ascontiguousarray(points.T), np.empty(len(tetrahedra))
    for start in range(0, len(tetrahedra), _CHUNK):
        first, *others = (coordinates.take(nodes, axis=1) for nodes in tetrahedra[start : start + _CHUNK].T)
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = (corner - first for corner in others)
        volumes[start : start + _CHUNK] = cx * (ay * bz - az * by) + cy * (az * bx - ax * bz) + cz * (ax * by - ay * bx)
    return volumes / 6


def triangle_normals(corners: np.ndarray) -> np.ndarray:
    """Return the right-handed normals (n, 3) of triangles (n, 3 corners, 3). Each is twice as long as its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def face_normals(points: np.ndarray, tetrahedra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inward normals (3, cells, 4) of the faces opposite each corner, and six times the cells' volumes.

    A normal's length is twice its face's area, so the first over the second is the gradient of that corner's
    barycentric coordinate. Both are float32, so the points (nodes, 3) should lie about the origin.
    """
    coordinates = np.ascontiguousarray(points.T, np.float32)
    normals, six_volumes = np.empty((3, len(tetrahedra), 4), np.float32), np.empty(len(tetrahedra), np.float32)
    for start in range(0, len(tetrahedra), _CHUNK):
        rows = slice(start, start + _CHUNK)
        origin, *others = (coordinates.take(nodes, axis=1) for nodes in tetrahedra[rows].T)
        a, b, c = (corner - origin for corner in others)
        faces = [np.cross(b, c, axis=0), np.cross(c, a, axis=0), np.cross(a, b, axis=0)]
        normals[:, rows] = np.stack([-sum(faces), *faces], axis=-1)
        six_volumes[rows] = np.sum(a * faces[0], axis=0)
    return normals, six_volumes


def face_hashes(tetrahedra: np.ndarray) -> np.ndarray:
    """Return a number (4 cells,) for each of the cells' `TETRAHEDRON_FACES`, which two cells' shared face has twice.

    It is the sum of the nodes' random 64-bit numbers. In the largest mesh that is allowed, the chance that a boundary
    face shares its sum with another face is about 1 in 100,000.
    """
    numbers = np.random.default_rng(0).integers(2**64, size=tetrahedra.max() + 1, dtype=np.uint64)[tetrahedra]
    return np.subtract(np.einsum("ij->i", numbers)[:, None], numbers, out=numbers).ravel()


def boundary_triangles(tetrahedra: np.ndarray) -> np.ndarray:
    """Return the faces (n, 3) that only one of the positive tetrahedra has, with outward normals."""
    return boundary_faces(tetrahedra)[0]


def boundary_faces(tetrahedra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `boundary_triangles` (n, 3), and the tetrahedron (n,) that each belongs to."""
    keys = face_hashes(tetrahedra)
    ordered = np.sort(keys)
    starts = np.r_[True, ordered[1:] != ordered[:-1], True]
    single = ordered[starts[:-1] & starts[1:]]
    # The keys' low bits rule out most faces, which saves searching for them.
    possible = np.zeros(2**24, bool)
    possible[single & (2**24 - 1)] = True
    faces = np.flatnonzero(possible[keys & (2**24 - 1)])
    cells, corners = np.divmod(faces[np.isin(keys[faces], single)], 4)
    return tetrahedra[cells[:, None], TETRAHEDRON_FACES[corners]], cells


def _fan(polygons: np.ndarray) -> list[np.ndarray]:
    return [polygons[:, [0, k, k + 1]] for k in range(1, polygons.shape[1] - 1)]


def _split(shape: int, corners: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split cells of one shape. Yields rows of `corners` with one tetrahedron of each, until all are filled."""
    if shape == TETRAHEDRON:
        yield np.arange(len(corners)), corners
        return
    # Cutting every face from its lowest node, and joining the pieces to the cell's lowest, needs no neighbour.
    tip = corners.min(axis=1)
    for face in _FACES[shape]:
        rows = np.flatnonzero(corners[:, face].min(axis=1) != tip)
        nodes = corners[rows][:, face]
        turned = (nodes.argmin(axis=1)[:, None] + np.arange(len(face))) % len(face)
        for triangles in _fan(np.take_along_axis(nodes, turned, axis=1)):
            yield rows, np.column_stack([tip[rows], triangles])
