"""`transfer`: a field, or the rule alone, on the user's own mesh and in a simulator's format."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...errors import InputError, RepairableError
from ...export.assignment import Assignment
from ...export.directions import KEPT, MEASURED, RULED, SOURCES, Directions
from ...export.febio import write_febio
from ...export.gmsh import write_gmsh
from ...export.opencarp import write_opencarp
from ...export.target import Target
from ...export.vtk_formats import FENICS_NAMES, PLAIN_NAMES, with_directions, write_svmultiphysics
from ...field.measures import has_tensor
from ...field.samples import Samples, Source, load_samples
from ...field.storage import FIBERS_FILE, FORMAT_VERSION, as_bytes, field_from_mesh, is_stored_field
from ...meshes.files import SMALL_HEART, UNITS, mesh_path, read_mesh, write_mesh
from ...meshes.mesh import TAGS, Mesh
from ...meshes.opencarp import CARP_SUFFIXES
from ...progress import Progress, silent
from ...version import __version__
from ..json_types import plain
from ..results.folder import read_description
from ..results.result import Result
from ..staging import PROGRAM, RESULTS_FILE, check_file, whole_file
from .plan import plan_transfer
from .settings import SUFFIXES, TransferSettings

_ONLY_CELLS = ("opencarp", "svmultiphysics", "febio")


@dataclass(frozen=True, eq=False)
class Transfer:
    """mesh: the user's, as `read_mesh` gives it, with the new arrays. info: the content of NAME_info.json."""

    mesh: Mesh
    directions: Directions
    info: dict[str, Any]
    files: tuple[Path, ...]


def transfer(
    field: Source | None = None,
    to: Mesh | Path | str | None = None,
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Transfer:
    """Put a field on the mesh `to`, by default its own, and write it to `out` if that is given.

    field: a result or its folder, a `FiberField` or a mesh with fibers; None with `rule=True`.
    to: a mesh, its file, or a result folder for its mesh.
    options: fields of `TransferSettings`.
    """
    settings = TransferSettings(**options)
    if (field is None) != settings.rule or (settings.rule and to is None):
        raise InputError("Give either a field to transfer, or --rule and the mesh to lay the rule on.")
    if isinstance(to, str | Path):
        to = Path(to) / FIBERS_FILE if (Path(to) / FIBERS_FILE).is_file() else mesh_path(to)
    form, path = _format(settings, to, None if out is None else Path(out))
    if path is not None:
        check_file(path, overwrite)
    progress("Reading the field and the mesh", 0.0)
    phase = settings.phase or _phase(field)
    samples = None if field is None else load_samples(field)
    target = _target(to, samples, settings)
    settings = replace(settings, mapping="position", unit="mm") if to is None else settings
    progress("Matching the mesh to the field", 0.15)
    plan, warnings = plan_transfer(samples, target, settings)
    if form == "opencarp":
        _check_unit(plan, settings)

    progress("Transferring the fibers", 0.45)
    names = FENICS_NAMES if form == "fenics" else PLAIN_NAMES
    per_cell = settings.at == "cells" if settings.at else form not in ("vtk", "gmsh")
    places = [plan.directions(per_cell)]
    # An old array of the same name at the other kind of place would be taken for the new one.
    if form not in _ONLY_CELLS and names[0] in (target.mesh.point_data if per_cell else target.mesh.cell_data):
        places.append(plan.directions(not per_cell))
    info = _info(plan, places[0], form, phase, warnings)
    mesh = with_directions(target.mesh, places, names)
    mesh = replace(mesh, field_data={**mesh.field_data, "CardiacFiberTransfer": as_bytes(json.dumps(info))})
    if path is None:
        return Transfer(mesh, places[0], info, ())

    progress("Writing the mesh", 0.75)
    with whole_file(path, overwrite) as partial:
        _write(form, plan, mesh, places[0], partial, path)
        partial.with_name(f"{path.stem}_info.json").write_text(json.dumps(info, indent=1) + "\n", encoding="utf-8")
        files = tuple(sorted(path.with_name(file.name) for file in partial.parent.iterdir()))
    return Transfer(mesh, places[0], info, files)


def _format(settings: TransferSettings, to: Mesh | Path | None, out: Path | None) -> tuple[str, Path | None]:
    """The format, and the main file to write."""
    suffix = out.suffix.lower() if out else ".vtu"
    form = settings.format or next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)
    if form is None:
        raise InputError(f"The format of {out} is not known. End its name in .vtu, .vtk, .lon, .feb or .msh.")
    if out is not None and suffix not in SUFFIXES[form]:
        if any(suffix in suffixes for suffixes in SUFFIXES.values()):
            raise InputError(f"{out} cannot hold the format {form}. End its name in {SUFFIXES[form][0]}.")
        out = Path(f"{out}{SUFFIXES[form][0]}")
    if form in _ONLY_CELLS and settings.at == "nodes":
        raise InputError(f"The format {form} has fibers per element only. Leave out --at nodes.")
    if form == "gmsh" and not (isinstance(to, Path) and to.suffix.lower() == ".msh"):
        raise InputError("Only a Gmsh mesh can be written for Gmsh. Give a .msh file to --to, or write a .vtu.")
    return form, out.with_suffix(".lon") if out and out.suffix.lower() in CARP_SUFFIXES else out


def _phase(field: Source | None) -> str | None:
    if isinstance(field, Result):
        return field.settings.get("phase")
    if not isinstance(field, str | Path):
        return None
    folder = Path(field).parent if Path(field).name == FIBERS_FILE else Path(field)
    return read_description(folder).get("settings", {}).get("phase") if (folder / RESULTS_FILE).is_file() else None


def _target(to: Mesh | Path | None, samples: Samples | None, settings: TransferSettings) -> Target:
    if isinstance(to, Path):
        mesh = read_mesh(to)
        if is_stored_field(mesh):
            return _bare_target(field_from_mesh(mesh, str(to)).ventricle, to)
        return Target(mesh, to, settings.tags)
    if to is not None:
        return Target(to, None, settings.tags)
    assert samples is not None
    if samples.field is None:
        return Target(samples.mesh, None, settings.tags)
    return _bare_target(samples.field.ventricle)


def _bare_target(ventricle: Ventricle, path: Path | None = None) -> Target:
    """A result's mesh without its arrays, whose angles and tensors would not be those of the new fibers."""
    tags = {TAGS: ventricle.region[ventricle.tetrahedra].max(axis=1).astype(np.int32)}
    return Target(Mesh.from_cells(ventricle.points, ventricle.tetrahedra, cell_data=tags), path, ventricle=ventricle)


def _check_unit(plan: Assignment, settings: TransferSettings) -> None:
    """openCARP's files are in micrometres, so a mesh converted for it must not have a guessed unit."""
    guessed = not (settings.unit or plan.target.is_carp or plan.placement.covered)
    if guessed and plan.placement.unit == "mm" and np.ptp(plan.target.mesh.points, axis=0).max() < SMALL_HEART:
        raise RepairableError(
            f"{plan.target.name} is as small as a mouse's heart in mm or a man's in cm, and openCARP needs its size.",
            [("The mesh is in millimetres", {"unit": "mm"}), ("The mesh is in centimetres", {"unit": "cm"})],
        )


def _info(plan: Assignment, directions: Directions, form: str, phase: str | None, notes: list[str]) -> dict[str, Any]:
    counts = {name: int(np.sum(directions.source == source)) for source, name in SOURCES.items()}
    places, warnings = "elements" if directions.per_cell else "nodes", list(notes)
    kept = directions.fiber[directions.source == KEPT]
    if len(kept) > 1 and not np.ptp(kept, axis=0).any():
        warnings.append(
            f"The mesh's own fibers, kept at {len(kept)} {places} outside the measured wall, all point one way. "
            "If they are only a mesher's placeholder, --replace-fibers lays the rule there."
        )
    if counts[SOURCES[MEASURED]] and counts[SOURCES[RULED]]:
        warnings.append(f"Nothing was measured at {counts[SOURCES[RULED]]} of the {places}, so a rule stands in there.")
    mapping = "rule" if plan.field is None else "position" if plan.ventricle is None else "coordinates"
    if mapping == "coordinates":
        warnings.append(
            "The mesh differs from the measured wall in pose or shape, so the fibers keep their angles in the wall "
            f"and are not deformed with it. The cardiac phase that was measured: {phase or 'not stated'}."
        )
    return plain(
        {
            "program": PROGRAM,
            "program_version": __version__,
            "format_version": FORMAT_VERSION,
            "format": form,
            "mapping": mapping,
            "measured_phase": phase,
            "mesh_unit": plan.placement.unit,
            "at": places,
            "counts": counts,
            "sheets": "measured" if plan.field is not None and has_tensor(plan.field).any() else "ruled",
            "rule": {"endo_angle": plan.rule.endo, "epi_angle": plan.rule.epi, "sheet_angle": plan.rule.sheet},
            "warnings": warnings,
        }
    )


def _write(form: str, plan: Assignment, mesh: Mesh, directions: Directions, partial: Path, final: Path) -> None:
    target = plan.target
    if form == "opencarp":
        beside = target.path is not None and target.path.with_suffix(".lon").resolve() == final.resolve()
        write_opencarp(target, directions, partial, UNITS[plan.placement.unit], geometry=not beside)
    elif form == "febio":
        write_febio(target, directions, partial)
    elif form == "svmultiphysics":
        write_svmultiphysics(replace(target.mesh, field_data=mesh.field_data), directions, partial)
    elif form == "gmsh" and target.path:
        write_gmsh(target.path, mesh, [*PLAIN_NAMES, *directions.marks()], partial)
    else:
        write_mesh(mesh.only(mesh.solid) if form == "fenics" else mesh, partial)
