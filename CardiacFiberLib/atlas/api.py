"""The commands `atlas build`, `fit`, `evaluate` and `coordinates`, and the synthetic hearts of `atlas example`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np

from ..anatomy.building import ventricle_from_labels
from ..cores import staged_map
from ..errors import InputError, check_matplotlib
from ..estimators.lowrank.atlas import Atlas, load_atlas, save_atlas
from ..estimators.lowrank.building import METHODS, Member, ModelSettings, atlas_of, check_count, member_of
from ..estimators.lowrank.estimator import fit_heart
from ..estimators.lowrank.evaluation import Evaluation, Score, coarse_scans, leave_one_out
from ..estimators.lowrank.heart import Heart, field_of_heart
from ..estimators.lowrank.training import WallSamples
from ..field.field import FiberField
from ..files.staging import PROGRAM, FolderKind, check_file, check_folder, whole_file, whole_folder
from ..files.tables import write_rows
from ..files.text import write_json
from ..meshes.files import write_mesh
from ..meshes.grid import unit
from ..messages import Note
from ..progress import Progress, silent, within
from ..result.folder import RESULT, save_result
from ..result.result import Result
from ..scan.scan import counted
from ..settings import FitSettings, keywords
from ..simulation.api import SIMULATION, SimulatedCase, write_case
from ..simulation.heart import label_image
from ..simulation.phantom import Phantom, make_family
from ..simulation.scanner import simulate_scan
from ..version import __version__
from .hearts import (
    HeartFile,
    HeartKeywords,
    LandmarkKeywords,
    Source,
    labelled_mesh,
    listed_hearts,
    one_heart,
    read_heart,
    with_studies,
)
from .studies import StudyHearts

Value = TypeVar("Value")

EVALUATION_FILE = "evaluation.json"
EVALUATION_PAGE = "evaluation.html"
EVALUATION_VERSION = 1
EVALUATION_FOLDER = FolderKind(EVALUATION_FILE, ("errors.csv", EVALUATION_PAGE))

# The example
HEARTS = 5
NOISE = 7.0
"""Degrees, in each of the two directions across a fiber."""
TARGET_FILE = "synthetic-target.vtu"

_EXAMPLE = FolderKind(TARGET_FILE, unlisted=rf"synthetic-\w+\.vtu|{SIMULATION.unlisted}")


@keywords(HeartFile, HeartKeywords.__annotations__)
def build_atlas(
    fields: Sequence[Source] | Source,
    out: Path | str | None = None,
    *,
    group: str | None = None,
    phase: str | None = None,
    visit: str | None = None,
    method: str = ModelSettings.method,
    modes: int = ModelSettings.modes,
    svd_modes: int = ModelSettings.svd_modes,
    description: str = "",
    synthetic: bool = False,
    anatomy: Path | str | Sequence[Path | str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Unpack[LandmarkKeywords],
) -> Atlas:
    """Build an atlas from two or more hearts and, if `out` is given, write it.

    fields: a study's folder, result folders, meshes with fibers, tensor volumes, `HeartFile`s, a .csv of those, or
        results in memory.
    group, phase, visit: which of a study's cases to take, one for each subject. By default those of all groups, at the
        first visit, in the commonest phase. The returned atlas's `notes` say what was left out.
    description: where the hearts came from; it is stored in the atlas.
    synthetic: label the hearts as synthetic, even if their files do not.
    anatomy: a segmentation for each tensor volume, in order.
    landmarks: fields of `HeartFile`, for every heart that does not give its own.
    """
    settings = ModelSettings(method.lower(), modes, svd_modes)
    fields, studies = with_studies(fields, group=group, phase=phase, visit=visit)
    sources = listed_hearts(fields, anatomy, **landmarks)
    _check_count(len(sources), 2, "An atlas", studies)
    if out is not None:
        if Path(out).suffix.lower() != ".npz":
            raise InputError(f"{out} cannot be an atlas's name. End it in .npz.")
        check_file(out, overwrite)
    with_grid = settings.method == "pod"
    members = _reduced(
        sources, lambda heart: member_of(heart, with_grid=with_grid), synthetic, within(progress, 0, 0.7)
    )
    description = description or " ".join(dict.fromkeys(study.description for study in studies))
    atlas = atlas_of(members, settings, description, within(progress, 0.7, 0.98))
    if out is not None:
        with whole_file(out, overwrite) as partial:
            save_atlas(atlas, partial)
    # How the hearts were chosen concerns the builder, and not each later fit.
    return replace(atlas, notes=(*_notes_of(studies), *atlas.notes))


@keywords(HeartFile, HeartKeywords.__annotations__)
def fit_atlas(
    atlas: Atlas | Path | str,
    field: Source,
    out: Path | str | None = None,
    *,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Unpack[HeartKeywords],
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
    heart = read_heart(source, "the field")
    progress("Fitting the atlas", 0.5)
    fitted = fit_heart(atlas, heart)
    settings = FitSettings(atlas=Path(), **(source.anatomy_settings() if isinstance(source, HeartFile) else {}))
    label = (Note("synthetic", "The fitted field is synthetic."),) if heart.synthetic else ()
    result = Result(fitted, None, None, settings.recorded(), {}, (*label, *fitted.notes, *heart.ventricle.notes))
    if out is not None:
        save_result(result, out, overwrite=overwrite, report=report, progress=within(progress, 0.7, 1))
    return result


@keywords(HeartFile, HeartKeywords.__annotations__)
def evaluate_atlas(
    fields: Sequence[Source] | Source,
    out: Path | str | None = None,
    *,
    group: str | None = None,
    phase: str | None = None,
    visit: str | None = None,
    method: str | None = None,
    modes: int = ModelSettings.modes,
    svd_modes: int = ModelSettings.svd_modes,
    synthetic: bool = False,
    anatomy: Path | str | Sequence[Path | str] = (),
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Unpack[LandmarkKeywords],
) -> Evaluation:
    """Leave each of three or more hearts out in turn, for one `method` or both. The rest is as in `build_atlas`."""
    models = [ModelSettings(name, modes, svd_modes) for name in ([method.lower()] if method else METHODS)]
    fields, studies = with_studies(fields, group=group, phase=phase, visit=visit)
    sources = listed_hearts(fields, anatomy, **landmarks)
    _check_count(len(sources), 3, "An evaluation", studies)
    if out is not None:
        check_folder(out, EVALUATION_FOLDER, overwrite)
        if report:
            check_matplotlib()

    def reduce(heart: Heart) -> tuple[Member, list[WallSamples]]:
        return member_of(heart, with_grid=models[-1].method == "pod"), coarse_scans(heart)

    members, scans = zip(*_reduced(sources, reduce, synthetic, within(progress, 0, 0.2)), strict=True)
    evaluation = leave_one_out(members, scans, models, within(progress, 0.2, 0.95))
    evaluation = replace(evaluation, notes=(*_notes_of(studies), *evaluation.notes))
    if out is not None:
        progress("Writing the evaluation", 0.95)
        with whole_folder(out, EVALUATION_FOLDER, overwrite) as folder:
            _write_evaluation(evaluation, folder, report)
    return evaluation


@keywords(HeartFile, HeartKeywords.__annotations__)
def heart_coordinates(
    field: Source,
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **landmarks: Unpack[HeartKeywords],
) -> FiberField:
    """Return a heart's wall, coordinates, landmarks and own fibers, as an atlas uses them. `out` is a .vtu."""
    source = one_heart(field, **landmarks)
    if out is not None:
        if Path(out).suffix.lower() != ".vtu":
            raise InputError(f"{out} cannot hold the coordinates. End its name in .vtu.")
        check_file(out, overwrite)
    progress("Finding the heart's coordinates", 0.0)
    heart = read_heart(source, "the field")
    on_nodes = field_of_heart(heart)
    if out is not None:
        progress("Writing the coordinates", 0.9)
        with whole_file(out, overwrite) as partial:
            write_mesh(labelled_mesh(on_nodes, heart.synthetic), partial)
    return on_nodes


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


def _check_count(count: int, fewest: int, purpose: str, studies: Sequence[StudyHearts]) -> None:
    """Refuse too few or too many hearts, and say how a study's were chosen."""
    try:
        check_count(count, fewest, purpose)
    except InputError as error:
        chosen = [f"The study gives {counted(len(one.folders), 'heart')} of {one.title}." for one in studies]
        raise InputError(" ".join([*chosen, *_notes_of(studies), str(error)])) from None


def _notes_of(studies: Sequence[StudyHearts]) -> list[str]:
    return [note for study in studies for note in study.notes]


def _reduced(
    sources: Sequence[Any], reduce: Callable[[Heart], Value], synthetic: bool, progress: Progress
) -> list[Value]:
    """Read and reduce the hearts side by side. Only those being read are whole in memory."""

    def reduced(index: int) -> Value:
        heart = read_heart(sources[index], f"heart {index + 1}")
        return reduce(replace(heart, synthetic=True) if synthetic else heart)

    names = [f": {source.field.name}" if isinstance(source, HeartFile) else "" for source in sources]
    stages = [f"Reading heart {number} of {len(names)}{name}" for number, name in enumerate(names, 1)]
    return staged_map(reduced, range(len(sources)), stages, progress)


def _write_evaluation(evaluation: Evaluation, folder: Path, report: bool) -> None:
    header = {"program": PROGRAM, "program_version": __version__, "format_version": EVALUATION_VERSION}
    described = header | {"summary": evaluation.summary()} | asdict(evaluation)
    write_json(folder / EVALUATION_FILE, described)
    label = {"synthetic": "yes" if evaluation.synthetic else "no"}
    write_rows(folder / "errors.csv", [asdict(score) | label for score in evaluation.scores])
    if report:
        from ..report.evaluation import write_evaluation_page

        write_evaluation_page(evaluation, folder / EVALUATION_PAGE)


@dataclass(frozen=True)
class AtlasExample:
    """The example's files: noisy fields to build from (`hearts`), one more to fit, and that heart's two-slice scan."""

    hearts: tuple[Path, ...]
    target: Path
    case: SimulatedCase


def write_atlas_example(
    out: Path | str, *, seed: int = 0, overwrite: bool = False, progress: Progress = silent
) -> AtlasExample:
    """Write a family of phantoms of different shapes into the folder `out`, whole or not at all."""
    out, family, rng = Path(out), make_family(HEARTS + 1, seed), np.random.default_rng(seed)
    names = [*(f"synthetic-{number + 1}.vtu" for number in range(HEARTS)), TARGET_FILE]
    with whole_folder(out, _EXAMPLE, overwrite) as folder:
        for index, (phantom, name) in enumerate(zip(family, names, strict=True)):
            progress(f"Generating synthetic heart {index + 1} of {len(family)}", 0.8 * index / len(family))
            write_mesh(labelled_mesh(_noisy_field(phantom, rng), synthetic=True), folder / name)
        progress("Simulating a scan of the last heart", 0.8)
        case = write_case(family[-1], simulate_scan(family[-1], "clinic", slices=2, seed=seed), folder)
    return AtlasExample(tuple(out / name for name in names[:-1]), out / TARGET_FILE, case.moved_to(out))


def _noisy_field(phantom: Phantom, rng: np.random.Generator) -> FiberField:
    ventricle = ventricle_from_labels(*label_image(phantom, 1.5), mesh_size=3.0)
    fiber = phantom.fiber(ventricle.points)
    return FiberField(ventricle, unit(fiber + rng.normal(0, np.radians(NOISE), fiber.shape)))
