"""`transfer`: a field, or the rule alone, on the user's own mesh and in a simulator's format."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...export.directions import Directions
from ...export.rule import Rule
from ...export.sampling import FieldSamples
from ...field.samples import Source
from ...field.storage import FIBERS_FILE
from ...files.staging import check_file, whole_file
from ...files.text import write_json
from ...meshes.files import mesh_path
from ...meshes.mesh import Mesh
from ...progress import Progress, silent
from .info import describe
from .inputs import load_source, load_target
from .output import Output, earlier_samples, info_path, sample_paths
from .plan import plan_transfer
from .settings import TransferSettings


@dataclass(frozen=True, eq=False)
class Transfer:
    """What `transfer` returns.

    mesh: the user's, as `read_mesh` gives it, with the new arrays. info: the content of NAME_info.json.
    samples: the random fields that were asked for, each like `directions`; None if none were.
    """

    mesh: Mesh
    directions: Directions
    info: dict[str, Any]
    files: tuple[Path, ...]
    samples: FieldSamples | None = None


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
    if to is None:
        settings = replace(settings, mapping="position", unit="mm")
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
    progress("Matching the mesh to the field", 0.15)
    plan = plan_transfer(source, target, settings, _rule(settings, output))
    output.check(plan, settings)

    progress("Transferring the fibers", 0.3)
    places = [plan.directions(per_cell) for per_cell in output.places(target)]
    samples = [FieldSamples(plan, given, settings.samples, settings.seed) for given in places if settings.samples]
    info = describe(plan, places[0], output, settings, settings.phase or phase)
    done = Transfer(output.mesh(target, places, info), places[0], info, (), samples[0] if samples else None)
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
