"""The mesh that is to receive fibers: its cells, its region tags and the fibers that it already has."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from ..field.interpolation import interpolate_lines, unit
from ..field.samples import FIBER_NAMES, SHEET_NAMES, vector_name
from ..meshes.formats.opencarp import CARP_SUFFIXES
from ..meshes.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Target:
    """The mesh that receives the fibers.

    mesh: as read, in its own unit. path: None for a mesh in memory. tags_name: its cell array of region tags.
    ventricle: its wall coordinates, if it is a result's mesh.
    """

    mesh: Mesh
    path: Path | None = None
    tags_name: str | None = None
    ventricle: Ventricle | None = None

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
