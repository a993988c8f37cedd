"""Any FIELD as fibers in space: a result folder, a mesh with a `fiber` array, or a `FiberField`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from ..errors import InputError
from ..meshes.files import in_millimetres, mesh_path, read_mesh
from ..meshes.grid import unit
from ..meshes.locator import Locator, node_weights
from ..meshes.mesh import Mesh, signed_volumes
from .field import FIBERS_FILE, FiberField, field_from_mesh, interpolate_lines, is_stored_field
from .measures import sheet_directions

FIBER_NAMES = ("fiber", "fibers", "fibre", "fibres", "f0", "fib_dir")
SHEET_NAMES = ("sheet", "sheets", "s0")


@dataclass(frozen=True, eq=False)
class Samples:
    """Fibers on a volume mesh in RAS mm. `positions`, `fibers` and `volumes` list those that have a direction.

    tetrahedra, parents: the mesh's cells split, as `Mesh.tetrahedra` gives them.
    vectors: unit fibers, or zero, at every cell if `per_cell`, else at every node.
    field: the same fibers with their wall coordinates; None for a plain mesh.
    name: what messages call it.
    """

    mesh: Mesh
    tetrahedra: np.ndarray
    parents: np.ndarray
    vectors: np.ndarray
    per_cell: bool
    field: FiberField | None
    name: str

    @cached_property
    def positions(self) -> np.ndarray:
        """(n, 3) nodes or cell centres."""
        return (self.mesh.centres() if self.per_cell else self.mesh.points)[self._known]

    @property
    def indices(self) -> np.ndarray:
        """(n,) which nodes or cells those are."""
        return np.flatnonzero(self._known)

    @cached_property
    def fibers(self) -> np.ndarray:
        """(n, 3) unit vectors of arbitrary sign."""
        return self.vectors[self._known]

    @cached_property
    def volumes(self) -> np.ndarray:
        """(n,) each sample's share of the wall in mm³."""
        return self._shares[self._known]

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.mesh.points, self.tetrahedra) if self.field is None else self.field.ventricle.locator

    def at(self, points: np.ndarray, reach: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Return the fibers (n, 3) at points (n, 3), and each point's distance (n,) from the wall, 0 inside.

        Point fibers are interpolated. A cell's fiber holds in all of the cell. Outside, the nearest surface's holds.
        Points well beyond `reach` get an infinite distance and any fiber.
        """
        if not self.per_cell:
            weights, distance = self.locator.matrix(points, reach)
            return interpolate_lines(weights, self.vectors), distance
        cells = self.locator.cells(points)
        fibers, distance, outside = self.vectors[self.parents[cells]], np.zeros(len(points)), cells < 0
        if outside.any():
            weights, distance[outside] = self.locator.matrix(points[outside], reach)
            fibers[outside] = interpolate_lines(weights, self.at_nodes)
        return fibers, distance

    @cached_property
    def sheets(self) -> "Samples | None":
        """The measured sheetlet directions on the same mesh, zero where there is none; None if there are none."""
        if self.field is not None:
            sheets, measured = sheet_directions(self.field)
            vectors = sheets * measured[:, None]
        else:
            arrays = self.mesh.cell_data if self.per_cell else self.mesh.point_data
            name = vector_name(arrays, SHEET_NAMES)
            vectors = np.zeros(0) if name is None else unit(arrays[name].astype(float))
        if not vectors.any():
            return None
        sheets_here = replace(self, vectors=vectors, field=None)
        vars(sheets_here)["locator"] = self.locator  # costly to build, and the same
        return sheets_here

    @cached_property
    def at_nodes(self) -> np.ndarray:
        """(nodes, 3) the fibers at the mesh's nodes; cell fibers are averaged by volume."""
        if not self.per_cell:
            return self.vectors
        entries = np.repeat(self._tetrahedron_volumes, 4), (self.tetrahedra.ravel(), np.repeat(self.parents, 4))
        return interpolate_lines(sparse.coo_matrix(entries, (len(self.mesh.points), len(self.vectors))), self.vectors)

    def quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return positions, fibers and volumes at the cells' centres, which sample the wall more evenly than nodes."""
        if self.per_cell:
            return self.positions, self.fibers, self.volumes
        mean = node_weights(self.tetrahedra, np.full(self.tetrahedra.shape, 0.25), len(self.vectors))
        fibers = interpolate_lines(mean, self.vectors)
        known = fibers.any(axis=1)
        return (mean @ self.mesh.points)[known], fibers[known], self._tetrahedron_volumes[known]

    @cached_property
    def _tetrahedron_volumes(self) -> np.ndarray:
        return signed_volumes(self.mesh.points, self.tetrahedra)

    @cached_property
    def _shares(self) -> np.ndarray:
        if self.per_cell:
            return np.bincount(self.parents, self._tetrahedron_volumes, len(self.vectors))
        return np.bincount(self.tetrahedra.ravel(), np.repeat(self._tetrahedron_volumes / 4, 4), len(self.vectors))

    @cached_property
    def _known(self) -> np.ndarray:
        return self.vectors.any(axis=1) & (self._shares > 0)


@runtime_checkable
class Fitted(Protocol):
    """What holds a field, as the result of a fit does."""

    @property
    def field(self) -> FiberField: ...


Source = Samples | FiberField | Fitted | Mesh | Path | str


def load_samples(source: Source) -> Samples:
    """Load the fibers of a result folder, a mesh file, or a result, `Mesh` or `FiberField` in memory."""
    if isinstance(source, Samples):
        return source
    if isinstance(source, Fitted):
        return load_samples(source.field)
    if isinstance(source, FiberField):
        points, tetrahedra = source.ventricle.points, source.ventricle.tetrahedra
        mesh = Mesh.from_cells(points, tetrahedra)
        return Samples(mesh, tetrahedra, np.arange(len(tetrahedra)), source.fiber, False, source, "the field")
    if isinstance(source, Mesh):
        return _mesh_samples(source, "the mesh")
    path = Path(source)
    if path.is_dir() and not (path / FIBERS_FILE).is_file():
        raise InputError(f"{path} is not a result folder: it has no {FIBERS_FILE}. Give the folder that a fit wrote.")
    if not mesh_path(path).exists():
        raise InputError(f"{path} does not exist. Give a result folder, or a mesh with a 'fiber' array.")
    mesh = read_mesh(path / FIBERS_FILE if path.is_dir() else path)
    if is_stored_field(mesh):
        return replace(load_samples(field_from_mesh(mesh, str(path))), mesh=mesh, name=str(path))
    return _mesh_samples(in_millimetres(mesh), str(path))


def load_field(source: Source, **anatomy: Any) -> FiberField:
    """Load any FIELD with wall coordinates. A plain mesh gets them from `ventricle_from_mesh(mesh, **anatomy)`."""
    samples = load_samples(source)
    if samples.field is not None:
        return samples.field
    from ..anatomy.building import ventricle_from_mesh

    ventricle = ventricle_from_mesh(samples.mesh, **anatomy)
    fiber = interpolate_lines(samples.locator.matrix(ventricle.points)[0], samples.at_nodes)
    if not fiber.any(axis=1).all():
        raise InputError(f"{samples.name} has no fibers in part of the ventricular wall. Give a complete field.")
    return FiberField(ventricle, fiber)


def load_both_walls(source: Source) -> FiberField:
    """Load a field as `load_field` does, with the right wall of a plain mesh if it has one."""
    samples = load_samples(source)
    with suppress(InputError):
        return load_field(samples, right_wall="auto")
    return load_field(samples)


def vector_name(arrays: Mapping[str, np.ndarray], names: tuple[str, ...]) -> str | None:
    """Find the first of `names`, in any letter case, under which `arrays` holds vectors."""
    vectors = {name.lower(): name for name, values in arrays.items() if np.shape(values)[1:] == (3,)}
    return next((vectors[name] for name in names if name in vectors), None)


def _mesh_samples(mesh: Mesh, name: str) -> Samples:
    tetrahedra, parents = mesh.tetrahedra()
    if not len(tetrahedra):
        raise InputError(f"{name} has no volume cells. Give a mesh of tetrahedra or hexahedra.")
    for per_cell, arrays in ((False, mesh.point_data), (True, mesh.cell_data)):
        if found := vector_name(arrays, FIBER_NAMES):
            samples = Samples(mesh, tetrahedra, parents, unit(arrays[found].astype(float)), per_cell, None, name)
            if not len(samples.fibers):
                raise InputError(f"The array '{found}' of {name} holds no directions, only zeros or NaN.")
            return samples
    present = ", ".join([*mesh.point_data, *mesh.cell_data]) or "none"
    raise InputError(f"{name} has no point or cell array 'fiber' with three components. Its arrays: {present}.")
