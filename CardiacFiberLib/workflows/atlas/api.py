"""The commands `atlas build`, `atlas fit`, `atlas evaluate` and `atlas coordinates`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...errors import InputError, check_matplotlib
from ...estimators.lowrank.atlas import Atlas, load_atlas, save_atlas
from ...estimators.lowrank.building import METHODS, Recipe, atlas_of
from ...estimators.lowrank.evaluation import Evaluation, Score, coarse_scans, leave_one_out
from ...estimators.lowrank.field_fit import fit_heart
from ...estimators.lowrank.heart import Heart, field_of_heart
from ...estimators.lowrank.population import check_count, member_of
from ...field.field import FiberField
from ...files.staging import PROGRAM, FolderKind, check_file, check_folder, whole_file, whole_folder
from ...files.tables import write_rows
from ...meshes.files import write_mesh
from ...messages import Note
from ...progress import Progress, silent, within
from ...result.folder import RESULT, save_result
from ...result.result import Result
from ...settings import FitSettings
from ...version import __version__
from .hearts import Source, labelled_mesh, listed_hearts, one_heart, read_heart
from .table import HeartFile

EVALUATION_FILE = "evaluation.json"
EVALUATION_PAGE = "evaluation.html"
EVALUATION_VERSION = 1
EVALUATION_FOLDER = FolderKind(EVALUATION_FILE, ("errors.csv", EVALUATION_PAGE))


def build_atlas(
    fields: Sequence[Source] | Source,
    out: Path | str | None = None,
    *,
    method: str = Recipe.method,
    modes: int = Recipe.modes,
    svd_modes: int = Recipe.svd_modes,
    description: str = "",
    synthetic: bool = False,
    anatomy: Path | str | Sequence[Path | str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Any,
) -> Atlas:
    """Build an atlas from two or more hearts and, if `out` is given, write it.

    fields: result folders, meshes with fibers, tensor volumes, `HeartFile`s, a .csv of those, or results in memory.
    description: where the hearts came from; it is stored in the atlas.
    synthetic: label the hearts as synthetic, even if their files do not.
    anatomy: a segmentation for each tensor volume, in order.
    landmarks: fields of `HeartFile`, for every heart that does not give its own.
    """
    recipe = Recipe(method.lower(), modes, svd_modes)
    sources = listed_hearts(fields, anatomy, **landmarks)
    check_count(len(sources), 2, "An atlas")
    if out is not None:
        if Path(out).suffix.lower() != ".npz":
            raise InputError(f"{out} cannot be an atlas's name. End it in .npz.")
        check_file(out, overwrite)
    hearts = _read(sources, synthetic, within(progress, 0, 0.7))
    members = [member_of(heart, with_grid=recipe.method == "pod") for heart in hearts]
    atlas = atlas_of(members, recipe, description, within(progress, 0.7, 0.98))
    if out is not None:
        with whole_file(out, overwrite) as partial:
            save_atlas(atlas, partial)
    return atlas


def fit_atlas(
    atlas: Atlas | Path | str,
    field: Source,
    out: Path | str | None = None,
    *,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Any,
) -> Result:
    """Denoise or complete a measured field with an atlas and, if `out` is given, write the result folder.

    landmarks: fields of `HeartFile`. With `anatomy`, the fit fills that wall, of which the field may cover a part.
    """
    source = one_heart(field, **landmarks)
    if out is not None:
        check_folder(out, RESULT, overwrite)
        if report:
            check_matplotlib()
    atlas = atlas if isinstance(atlas, Atlas) else load_atlas(atlas)
    progress("Reading the field", 0.0)
    heart = read_heart(source, "the field", measured_only=True)
    progress("Fitting the atlas", 0.5)
    fitted = fit_heart(atlas, heart)
    settings = FitSettings(atlas=Path(), **(source.anatomy_settings() if isinstance(source, HeartFile) else {}))
    label = (Note("synthetic", "The fitted field is synthetic."),) if heart.synthetic else ()
    result = Result(fitted, None, None, settings.recorded(), {}, (*label, *fitted.notes, *heart.ventricle.notes))
    if out is not None:
        save_result(result, out, overwrite=overwrite, report=report, progress=within(progress, 0.7, 1))
    return result


def evaluate_atlas(
    fields: Sequence[Source] | Source,
    out: Path | str | None = None,
    *,
    method: str | None = None,
    modes: int = Recipe.modes,
    svd_modes: int = Recipe.svd_modes,
    synthetic: bool = False,
    anatomy: Path | str | Sequence[Path | str] = (),
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Any,
) -> Evaluation:
    """Leave each of three or more hearts out in turn, for one `method` or both. The rest is as in `build_atlas`."""
    recipes = [Recipe(name, modes, svd_modes) for name in ([method.lower()] if method else METHODS)]
    sources = listed_hearts(fields, anatomy, **landmarks)
    check_count(len(sources), 3, "An evaluation")
    if out is not None:
        check_folder(out, EVALUATION_FOLDER, overwrite)
        if report:
            check_matplotlib()
    members, scans = [], []
    for heart in _read(sources, synthetic, within(progress, 0, 0.3)):
        members.append(member_of(heart, with_grid=recipes[-1].method == "pod"))
        scans.append(coarse_scans(heart))
    evaluation = leave_one_out(members, scans, recipes, within(progress, 0.3, 0.95))
    if out is not None:
        progress("Writing the evaluation", 0.95)
        with whole_folder(out, EVALUATION_FOLDER, overwrite) as folder:
            _write_evaluation(evaluation, folder, report)
    return evaluation


def place_heart(
    field: Source,
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Any,
) -> FiberField:
    """Return a heart's wall, coordinates, landmarks and own fibers, as an atlas uses them. `out` is a .vtu."""
    source = one_heart(field, **landmarks)
    if out is not None:
        if Path(out).suffix.lower() != ".vtu":
            raise InputError(f"{out} cannot hold the coordinates. End its name in .vtu.")
        check_file(out, overwrite)
    progress("Finding the heart's coordinates", 0.0)
    heart = read_heart(source, "the field")
    placed = field_of_heart(heart)
    if out is not None:
        progress("Writing the coordinates", 0.9)
        with whole_file(out, overwrite) as partial:
            write_mesh(labelled_mesh(placed, heart.synthetic), partial)
    return placed


def load_evaluation(folder: Path | str) -> Evaluation:
    """Read the folder that `evaluate_atlas` wrote."""
    path = Path(folder) / EVALUATION_FILE
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        newer = stored["format_version"] > EVALUATION_VERSION
        if not newer:
            scores = tuple(Score(**score) for score in stored["scores"])
            return Evaluation(scores, stored["synthetic"], tuple(stored["notes"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged. Run `atlas evaluate` again.") from error
    raise InputError(f"{path} was written by a newer {PROGRAM}. Update {PROGRAM} to open it.")


def _read(sources: Sequence[Any], synthetic: bool, progress: Progress) -> Iterator[Heart]:
    """Read one heart at a time, so that only one is ever whole in memory."""
    for index, source in enumerate(sources):
        progress(f"Reading heart {index + 1} of {len(sources)}", index / len(sources))
        heart = read_heart(source, f"heart {index + 1}")
        yield replace(heart, synthetic=True) if synthetic else heart


def _write_evaluation(evaluation: Evaluation, folder: Path, report: bool) -> None:
    header = {"program": PROGRAM, "program_version": __version__, "format_version": EVALUATION_VERSION}
    described = header | {"summary": evaluation.summary()} | asdict(evaluation)
    (folder / EVALUATION_FILE).write_text(json.dumps(described, indent=1) + "\n", encoding="utf-8")
    label = {"synthetic": "yes" if evaluation.synthetic else "no"}
    write_rows(folder / "errors.csv", [asdict(score) | label for score in evaluation.scores])
    if report:
        from ...report.evaluation import write_evaluation_page

        write_evaluation_page(evaluation, folder / EVALUATION_PAGE)
