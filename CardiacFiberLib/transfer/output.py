"""The files that a transfer writes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, RepairableError
from ..field.field import as_bytes
from ..meshes.files import SMALL_HEART, UNITS, check_packages, write_mesh
from ..meshes.gmsh import write_gmsh
from ..meshes.mesh import Mesh
from ..meshes.opencarp import CARP_SUFFIXES
from ..meshes.xdmf import check_cell_types, write_facet_tags, write_xdmf
from .plan import TransferPlan
from .settings import MAX_SAMPLES, SUFFIXES, TransferSettings
from .simulators import (
    FENICS_NAMES,
    PLAIN_NAMES,
    with_directions,
    write_febio,
    write_lon,
    write_opencarp,
    write_svmultiphysics,
)
from .source import MARKS, Directions
from .target import Target

_ONLY_CELLS = ("opencarp", "svmultiphysics", "febio")


@dataclass(frozen=True)
class Output:
    """Where and how a transfer is written.

    format: one of `SUFFIXES`. path: the main file; None to write nothing. per_cell: False for the nodes.
    """

    format: str
    path: Path | None
    per_cell: bool

    @classmethod
    def choose(cls, settings: TransferSettings, to: object, out: Path | None) -> "Output":
        """Choose the output that the settings and the name `out` ask for."""
        suffix = out.suffix.lower() if out else ".vtu"
        form = settings.format or next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)
        if form is None:
            raise InputError(
                f"The format of {out} is not known. End its name in .vtu, .vtk, .xdmf, .lon, .feb or .msh."
            )
        if out is not None and suffix not in SUFFIXES[form]:
            if any(suffix in suffixes for suffixes in SUFFIXES.values()):
                raise InputError(f"{out} cannot hold the format {form}. End its name in {SUFFIXES[form][0]}.")
            out = Path(f"{out}{'.vtu' if '.vtu' in SUFFIXES[form] else SUFFIXES[form][0]}")
        if form in _ONLY_CELLS and settings.at == "nodes":
            raise InputError(f"The format {form} has fibers per element only. Leave out `at='nodes'`.")
        if form == "gmsh" and not (isinstance(to, Path) and to.suffix.lower() == ".msh"):
            raise InputError("Only a Gmsh mesh can be written for Gmsh. Give a .msh file to `to=`, or write a .vtu.")
        if out is not None and suffix == ".xdmf":
            check_packages(out)
            if ":" in out.name:
                raise InputError(f"{out} has a colon in its name, which XDMF cannot refer to. Choose another name.")
        path = out.with_suffix(".lon") if out and suffix in CARP_SUFFIXES else out
        return cls(form, path, settings.at == "cells" if settings.at else form not in ("vtk", "gmsh"))

    @property
    def names(self) -> tuple[str, str, str]:
        """The names of the arrays that hold the fiber, the sheet and the normal."""
        return FENICS_NAMES if self.format == "fenics" else PLAIN_NAMES

    def places(self, target: Target) -> list[bool]:
        """List, for each set of directions to write, whether it is per cell."""
        # An old array of the same name at the other kind of place would be taken for the new one.
        other = target.mesh.point_data if self.per_cell else target.mesh.cell_data
        if self.format not in _ONLY_CELLS and self.names[0] in other:
            return [self.per_cell, not self.per_cell]
        return [self.per_cell]

    def written(self, target: Target) -> np.ndarray | slice:
        """Select the mesh's cells, or nodes, that are in the file. Simulators get no surface or line cells."""
        all_cells = self.format in ("vtk", "gmsh") or (self.format == "opencarp" and target.is_carp)
        return target.mesh.solid if self.per_cell and not all_cells else slice(None)

    def check(self, plan: TransferPlan, settings: TransferSettings) -> None:
        """Refuse a mesh that this format cannot hold, or whose unit it needs and that is only a guess."""
        target, mesh_frame = plan.target, plan.mesh_frame
        if self.path is not None and self.path.suffix.lower() == ".xdmf":
            check_cell_types(target.mesh, target.name)
        if self.format != "opencarp" or settings.unit or target.is_carp or mesh_frame.in_place:
            return
        if mesh_frame.unit in ("mm", "cm") and np.ptp(target.mesh.points, axis=0).max() < SMALL_HEART:
            raise RepairableError(
                f"{target.name} is as small as a mouse's heart in mm or a man's in cm, and openCARP needs its size.",
                [("The mesh is in millimetres", {"unit": "mm"}), ("The mesh is in centimetres", {"unit": "cm"})],
            )

    def mesh(self, target: Target, places: Sequence[Directions], info: dict[str, Any]) -> Mesh:
        """Return the user's mesh with the new arrays."""
        mesh = with_directions(target.mesh, places, self.names)
        return replace(mesh, field_data={**mesh.field_data, "CardiacFiberTransfer": as_bytes(json.dumps(info))})

    def write(
        self, plan: TransferPlan, mesh: Mesh, directions: Directions, path: Path, *, sample: bool = False
    ) -> None:
        """Write one field to `path`. A sample does not repeat the files that hold no direction."""
        target, facets_path = plan.target, path.with_stem(f"{path.stem}_facets")
        facets = None if sample else target.facets
        if self.format == "opencarp" and sample:
            write_lon(target, directions, path)
        elif self.format == "opencarp":
            assert self.path is not None
            beside = target.path is not None and target.path.with_suffix(".lon").resolve() == self.path.resolve()
            write_opencarp(target, directions, path, UNITS[plan.mesh_frame.unit], geometry=not beside)
        elif self.format == "febio":
            write_febio(target, directions, path)
        elif self.format == "svmultiphysics":
            write_svmultiphysics(replace(target.mesh, field_data=mesh.field_data), directions, facets, path)
        elif self.format == "gmsh" and target.path:
            write_gmsh(target.path, mesh, [*PLAIN_NAMES, *MARKS], path)
        elif path.suffix.lower() == ".xdmf":
            write_xdmf(mesh, path)
            if not sample:
                write_facet_tags(facets.mesh(mesh.points) if facets else mesh, facets_path, MARKS)
        else:
            write_mesh(mesh.only(mesh.solid) if self.format == "fenics" else mesh, path)
            if facets:
                write_mesh(facets.mesh(mesh.points), facets_path)


def info_path(path: Path) -> Path:
    """Name the file NAME_info.json beside NAME.EXT, or NAME_EXT_info.json if the first describes another format."""
    usual, own = (path.with_name(f"{path.stem}{part}_info.json") for part in ("", f"_{path.suffix[1:]}"))
    listed = _listed_files(usual)
    return own if path.name not in listed and (listed or path.name in _listed_files(own)) else usual


def sample_paths(path: Path, count: int) -> list[Path]:
    """Name the files NAME_sample001.EXT and on, beside NAME.EXT."""
    return [path.with_stem(f"{path.stem}_sample{number:03d}") for number in range(1, count + 1)]


def earlier_samples(path: Path) -> list[Path]:
    """List the sample files that an earlier transfer to `path` wrote, as its NAME_info.json names them."""
    listed = _listed_files(info_path(path))
    if path.name not in listed:
        return []
    stems = tuple(sample.stem for sample in sample_paths(path, MAX_SAMPLES))
    return [file for file in path.parent.iterdir() if file.name in listed and file.name.startswith(stems)]


def _listed_files(info: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(json.loads(info.read_text(encoding="utf-8"))["files"])
    return set()
