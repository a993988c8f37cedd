"""`transfer`: a field or the rule on the user's mesh, and what NAME_info.json says about that."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..anatomy.facets import Facets
from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from ..field.field import FIBERS_FILE, FORMAT_VERSION, KEPT, NONE, RULED, SOURCES, FiberField
from ..field.mapping import Deformation, Rule
from ..field.samples import Fitted, Source, load_field
from ..files.staging import PROGRAM, check_file, whole_file
from ..files.text import plain, write_json
from ..meshes.files import mesh_path
from ..meshes.mesh import Mesh
from ..meshes.quality import dihedral_angles
from ..messages import Note
from ..progress import Progress, silent
from ..settings import keywords
from ..version import __version__
from .output import Output, earlier_samples, info_path, sample_paths
from .plan import TransferPlan, plan_transfer
from .sampling import FieldSamples
from .settings import TransferKeywords, TransferSettings
from .simulators import svmultiphysics_lines
from .source import FROM_FIELD, Directions, load_source
from .target import load_target


@dataclass(frozen=True, eq=False)
class Transfer:
    """What `transfer` returns.

    mesh: the user's, as `read_mesh` gives it, with the new arrays. info: the content of NAME_info.json.
    samples: the random fields that were asked for, each like `directions`; None if none were.
    facets: the tagged surfaces of a result's own mesh; None for the user's.
    """

    mesh: Mesh
    directions: Directions
    info: dict[str, Any]
    files: tuple[Path, ...]
    samples: FieldSamples | None = None
    facets: Facets | None = None

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.info["counts"].items() if count)
        return f"<Transfer by {self.info['mapping']} to {self.info['at']}: {counts}>"


@keywords(TransferSettings)
def transfer(
    field: Source | None = None,
    to: Mesh | Ventricle | FiberField | Fitted | Path | str | None = None,
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[TransferKeywords],
) -> Transfer:
    """Put a field on the mesh `to`, by default its own, and write it to `out` if that is given.

    field: a result or its folder, a `FiberField` or a mesh with fibers; None with `rule=True`.
    to: a mesh or its file; a `Ventricle`; or a field, a result or its folder for its wall.
    options: fields of `TransferSettings`.
    """
    settings = TransferSettings(**dict[str, Any](options))
    if (field is None) != settings.rule or (settings.rule and to is None):
        raise InputError("Give either a field to transfer, or `rule=True` and the mesh to lay the rule on.")
    if to is None:
        settings = replace(settings, mapping="position", unit="mm")
    elif isinstance(to, FiberField | Fitted):
        to = load_field(to).ventricle
    elif isinstance(to, str | Path):
        to = Path(to) / FIBERS_FILE if (Path(to) / FIBERS_FILE).is_file() else mesh_path(to)
    output = Output.choose(settings, to, None if out is None else Path(out))
    path = output.path
    if path is not None:
        for file in (path, info_path(path), *sample_paths(path, settings.samples)):
            check_file(file, overwrite)

    progress("Reading the field and the mesh", 0.0)
    source, phase = (None, None) if field is None else load_source(field)
    target = load_target(to, source, settings.tags)
    if output.per_cell or output.format != "vtk":  # fibers at VTK's nodes stay exactly the field's own
        target = target.smoothed()
    progress("Matching the mesh to the field", 0.15)
    plan = plan_transfer(source, target, settings, _rule(settings, output))
    output.check(plan, settings)

    progress("Transferring the fibers", 0.3)
    places = [plan.directions(per_cell) for per_cell in output.places(target)]
    samples = [FieldSamples(plan, given, settings.samples, settings.seed) for given in places if settings.samples]
    info = describe(plan, places[0], output, settings, settings.phase or phase)
    mesh = output.mesh(target, places, info)
    done = Transfer(mesh, places[0], info, (), samples[0] if samples else None, target.facets)
    if path is None:
        return done

    progress("Writing the mesh", 0.5)
    earlier = earlier_samples(path) if overwrite else []
    with whole_file(path, overwrite) as partial:
        output.write(plan, done.mesh, places[0], partial)
        for index, file in enumerate(sample_paths(partial, settings.samples)):
            progress(f"Writing sample {index + 1} of {settings.samples}", 0.6 + 0.4 * index / settings.samples)
            drawn = [fields[index] for fields in samples]
            output.write(plan, output.mesh(target, drawn, info), drawn[0], file, sample=True)
        names = sorted([info_path(path).name, *(file.name for file in partial.parent.iterdir())])
        info = {**info, "files": names}
        write_json(partial.with_name(info_path(path).name), info)
    # Left there, they would pass for samples of the new field.
    for file in earlier:
        if file.name not in names:
            file.unlink(missing_ok=True)
    return replace(done, info=info, files=tuple(path.with_name(name) for name in names))


def _rule(settings: TransferSettings, output: Output) -> Rule:
    """Make the rule. Its sheet crosses the wall by default, but lies in it for FEniCS, as in fenicsx-ldrb."""
    default = 0.0 if output.format == "fenics" else Rule.sheet
    sheet = default if settings.sheet_angle is None else settings.sheet_angle
    return Rule(settings.endo_angle, settings.epi_angle, sheet)


def describe(
    plan: TransferPlan, directions: Directions, output: Output, settings: TransferSettings, phase: str | None
) -> dict[str, Any]:
    """Describe the transfer in JSON's types. `phase` is the cardiac phase that was measured, if it was stated."""
    written = output.written(plan.target)
    sources, places = directions.source[written], "elements" if directions.per_cell else "nodes"
    correspondence = plan.correspondence
    change = None if correspondence is None else Deformation.between(correspondence)
    mirrored = correspondence is not None and (plan.mesh_frame.mirrored or correspondence.is_mirror_image)
    is_own = correspondence is None and plan.target.ventricle is not None
    warnings = _reading_warnings(plan, mirrored) + _source_warnings(sources, directions.fiber[written], places, is_own)
    if NONE in sources and output.format in ("svmultiphysics", "febio"):
        text = (
            f"{np.sum(sources == NONE)} elements are openCARP's bath, which has no fibers. They get the same "
            "placeholder axes, since the simulator stops on a zero vector. Give them an isotropic material."
        )
        warnings.append(Note("bath_placeholder", text))
    if correspondence is not None:
        warnings += [*correspondence.notes, _shape_warning(plan, change, phase)]
    if plan.source is not None and plan.source.has_sheets:
        warnings += _sheet_warnings(plan, settings, change is not None and change.is_other_phase)
    info = {
        "program": PROGRAM,
        "program_version": __version__,
        "format_version": FORMAT_VERSION,
        "format": output.format,
        "mapping": "rule" if plan.source is None else "position" if correspondence is None else "coordinates",
        "measured_phase": phase,
        "other_phase": change is not None and change.is_other_phase,
        "deformed": plan.deformation is not None,
        "mirror_image": mirrored,
        "mesh_unit": plan.mesh_frame.unit,
        "at": places,
        "counts": {name: np.sum(sources == source) for source, name in SOURCES.items()},
        "sheets": "measured" if plan.measured_sheets else "ruled",
        "rule": {"endo_angle": plan.rule.endo, "epi_angle": plan.rule.epi, "sheet_angle": plan.rule.sheet},
        "samples": settings.samples,
        "seed": settings.seed,
        "warnings": warnings,
    }
    if plan.source is not None and (rois := plan.source.field.ventricle.rois):
        info["rois"] = [{"roi": roi.number, "name": roi.name} for roi in rois]
    if facets := plan.target.facets:
        angles = dihedral_angles(plan.target.mesh.points, plan.target.mesh.connectivity.reshape(-1, 4))
        info["surfaces"] = {name: surface.tags[0] for name, surface in facets.surfaces()}
        info["elements"] = {
            "count": len(angles),
            "min_dihedral_angle": round(float(angles.min()), 1),
            "max_dihedral_angle": round(float(angles.max()), 1),
        }
    if output.format == "svmultiphysics" and output.path is not None:
        info["input_lines"] = svmultiphysics_lines(output.path, facets)
    return plain(info)


def _reading_warnings(plan: TransferPlan, mirrored: bool) -> list[Note]:
    warnings, space = [], plan.target.mesh.space
    if plan.mesh_frame.flipped:
        text = (
            f"The mesh fits the field only if its coordinates are {'RAS' if space == 'LPS' else 'LPS'}, not "
            f"{space}, and was read so. The directions are written in the mesh's own axes."
        )
        warnings.append(Note("mesh_space_flipped", text))
    if mirrored:
        text = (
            "The mesh is a mirror image of the measured wall, as when one of its coordinates was negated. The "
            "fibers keep the measured handedness in the mesh's axes, so its anterior and inferior walls get each "
            "other's fibers. Mirror the mesh back, and give that to `to=`."
        )
        warnings.append(Note("mesh_mirrored", text))
    return warnings


def _source_warnings(sources: np.ndarray, fibers: np.ndarray, places: str, is_own: bool) -> list[Note]:
    """List the warnings about fibers that are not the scan's. `is_own`: the mesh is the field's, as is its rule."""
    warnings, kept = [], fibers[sources == KEPT]
    if len(kept) > 1 and not np.ptp(kept, axis=0).any():
        text = (
            f"The mesh's own fibers, kept at {len(kept)} {places} outside the measured wall, all point one way. "
            "If they are only a mesher's placeholder, `replace_fibers=True` lays the rule there."
        )
        warnings.append(Note("uniform_own_fibers", text))
    if np.isin(sources, FROM_FIELD).any() and RULED in sources:
        text = f"Nothing was measured at {np.sum(sources == RULED)} of the {places}, so a rule stands in there."
        warnings.append(Note("rule_stands_in", text if is_own else f"{text} `endo_angle=` and `epi_angle=` set it."))
    return warnings


def _shape_warning(plan: TransferPlan, change: Deformation | None, phase: str | None) -> Note:
    measured = f"The cardiac phase that was measured: {phase or 'not stated'}."
    if change is None or not change.is_other_phase:
        text = f"The mesh differs from the measured wall in pose or shape, so the fibers keep their angles. {measured}"
        return Note("other_shape", text)
    ratios = (
        f"its cavity holds {change.other.cavity_ratio:.2g} times its wall's volume, and the measured one "
        f"{change.source.cavity_ratio:.2g} times"
    )
    if plan.deformation is not None:
        return Note(
            "other_phase",
            f"The mesh shows another cardiac phase than the field: {ratios}. The left wall's fibers were turned with "
            f"its deformation. {measured}",
        )
    return Note(
        "other_heart",
        f"The mesh seems to show another cardiac phase than the field: {ratios}. Its wall's volume differs too, as "
        f"another heart's does, so the fibers keep their angles. {measured}",
    )


def _sheet_warnings(plan: TransferPlan, settings: TransferSettings, other_phase: bool) -> list[Note]:
    """List the warnings about sheets, for a field that holds tensors."""
    assert plan.source is not None
    reason = None
    if not plan.source.distinct_sheets:
        reason = "The scan shows no sheetlets, since its second and third eigenvalues do not differ"
    elif other_phase or plan.source.is_from_other_phase:
        reason = "Sheetlets turn by about 45° between systole and diastole"
    if settings.sheets == "rule":
        return []
    if reason and plan.measured_sheets:
        text = f"{reason}, but the sheets keep their measured angles. `sheets='rule'` replaces them."
        return [Note("measured_sheets_kept", text)]
    if reason:
        text = f"{reason}, so the sheets come from the rule. `sheets='measured'` keeps the measured ones."
        return [Note("ruled_sheets", text)]
    if settings.sheet_angle is not None and settings.sheets is None:
        text = "`sheet_angle=` holds only where no sheetlets were measured. To use it everywhere, give `sheets='rule'`."
        return [Note("sheet_angle_partial", text)]
    return []
