"""The hearts for the atlas commands: results, meshes and tensor volumes, one by one or listed in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.building import ventricle_from_mesh
from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..api import load_ventricle
from ..errors import InputError, RepairableError
from ..estimators.lowrank.heart import SLICES, Heart, heart_from_field, heart_from_points
from ..field.field import MEASURED, FiberField, field_to_mesh
from ..field.samples import FIBER_NAMES, Samples, load_samples, vector_name
from ..files.tables import Row, read_rows, write_rows
from ..meshes.files import is_mesh_file, read_mesh
from ..meshes.grid import unit
from ..meshes.mesh import Mesh
from ..result.folder import RESULTS_FILE, load_with_arrays
from ..result.result import Result
from ..scan.scan import Scan
from ..settings import FitSettings, Point, coerce_fields, parse_setting, setting_types
from .studies import StudyHearts, is_study, study_hearts
from .tensors import AXES, heart_from_tensors, is_tensor_file

ANATOMY_SETTINGS = ("myocardium", "base", "apex", "rv_insertion", "levels", "mesh_size", "frame")

_FEW_SLICES = 12
_GAP_SHARE = 0.1  # of a wall's nodes, from which its scan has gaps


@dataclass(frozen=True)
class HeartFile:
    """One heart on disk. The landmarks and the rest are as in `FitSettings`, and are found automatically if left out.

    field: a result folder, a mesh with a `fiber` array, or a tensor volume.
    anatomy: the wall in which the fibers lie. A tensor volume needs it; the others bring their own.
    tensor_axes: the axes in which a tensor volume is expressed, where they are not the usual ones for its format.
    """

    field: Path
    anatomy: Path | None = None
    myocardium: str | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None
    mesh_size: float | None = None
    tensor_axes: str | None = None
    frame: int | None = None

    def __post_init__(self) -> None:
        coerce_fields(self, {}, {"tensor_axes": AXES})
        FitSettings(**self.anatomy_settings())

    def anatomy_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ANATOMY_SETTINGS if getattr(self, name) is not None}


class LandmarkKeywords(TypedDict, total=False):
    """The fields of `HeartFile` that hearts can share, as keywords."""

    myocardium: str | int | Sequence[int] | None
    base: ArrayLike | None
    apex: ArrayLike | None
    rv_insertion: ArrayLike | None
    levels: Sequence[float] | None
    mesh_size: float | None
    tensor_axes: str | None
    frame: int | None


class HeartKeywords(LandmarkKeywords, total=False):
    """Those, and one heart's anatomy."""

    anatomy: Path | str | None


_COLUMNS = tuple(setting_types(HeartFile))


def read_heart_table(path: Path) -> list[HeartFile]:
    """Read a row per heart, with columns named as the fields of `HeartFile`. Paths are relative to the table."""
    rows = read_rows(path, ["field"])
    if not rows:
        raise InputError(f"{path} lists no hearts. Add a row for each, under the header.")
    _check_columns(rows[0])
    hearts = []
    for row in rows:
        if not row.cells["field"]:
            raise row.error("the column `field` is empty. Name the heart's file, or remove the row.")
        try:
            hearts.append(
                HeartFile(**{name: parse_cell(name, row.cells.get(name, ""), path.parent) for name in _COLUMNS})
            )
        except InputError as error:
            raise row.error(str(error)) from error
    return hearts


def write_heart_table(path: Path, hearts: Sequence[HeartFile]) -> None:
    write_rows(path, [{name: cell_text(value) for name, value in vars(heart).items()} for heart in hearts])


def parse_cell(name: str, text: str, folder: Path = Path()) -> Any:
    """Parse a field of `HeartFile` as a person types it. Paths are relative to `folder`; empty is None."""
    return parse_setting(HeartFile, name, text.strip(), folder) if text.strip() else None


def cell_text(value: Any) -> str:
    """Write a value as the text that `parse_cell` reads back."""
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, tuple | list):
        return " ".join(map(cell_text, value))
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _check_columns(row: Row) -> None:
    """Refuse a column whose name looks like a misspelt setting. Other columns are the user's own."""
    absent = [name for name in _COLUMNS if name not in row.cells]
    for column in sorted(row.cells.keys() - _COLUMNS):
        if meant := get_close_matches(column, absent, 1, 0.75):
            raise InputError(
                f"{row.path} has a column `{column}`, which is not read. Name it `{meant[0]}`, or remove it."
            )


Source = HeartFile | FiberField | Result | Path | str


def with_studies(sources: Source | Sequence[Source], **choice: str | None) -> tuple[list[Source], list[StudyHearts]]:
    """Replace each study's folder by the results of its hearts, and say which those are.

    choice: the group, phase and visit, as `study_hearts` takes them.
    """
    found: list[Source] = []
    studies = []
    for source in [sources] if isinstance(sources, Source | PathLike) else sources:
        if isinstance(source, str | PathLike) and is_study(Path(source)):
            studies.append(
                study_hearts(Path(source), **{name: None if one is None else str(one) for name, one in choice.items()})
            )
            found += studies[-1].folders
        else:
            found.append(source)
    if not studies and (given := [name for name, one in choice.items() if one is not None]):
        raise InputError(f"`{given[0]}=` chooses among a study's cases. Give the folder of a batch, or leave it out.")
    if len(phases := {study.phase for study in studies} - {""}) > 1:
        raise InputError(f"The studies are of different phases: {', '.join(sorted(phases))}. Pick one with `phase=`.")
    return found, studies


def listed_hearts(
    sources: Source | Sequence[Source], anatomies: Path | str | Sequence[Path | str] = (), **shared: Any
) -> list[HeartFile | FiberField | Result]:
    """List the hearts one by one, with each .csv replaced by its rows, and check that all files exist.

    anatomies: one for each tensor volume that has none, in order.
    shared: fields of `HeartFile`, for the hearts that do not give their own.
    """
    hearts: list[HeartFile | FiberField | Result] = []
    for source in [sources] if isinstance(sources, Source | PathLike) else sources:
        if isinstance(source, HeartFile | FiberField | Result):
            hearts.append(source)
        else:
            path = Path(source)
            hearts += read_heart_table(path) if path.suffix.lower() == ".csv" else [HeartFile(path)]
    files = {index: heart for index, heart in enumerate(hearts) if isinstance(heart, HeartFile)}
    bare = [index for index, heart in files.items() if is_tensor_file(heart.field) and heart.anatomy is None]
    given = [anatomies] if isinstance(anatomies, str | PathLike) else list(anatomies)
    if len(given) != len(bare):
        first = f", such as {files[bare[0]].field}," if bare else ""
        raise InputError(
            f"There are {len(bare)} tensor volumes{first} and {len(given)} segmentations for them. "
            "Give `anatomy=` once for each tensor volume, in the same order."
        )
    for index, anatomy in zip(bare, given, strict=True):
        files[index] = replace(files[index], anatomy=Path(anatomy))
    for index, heart in files.items():
        unset = {name: value for name, value in shared.items() if getattr(heart, name) is None}
        hearts[index] = _existing(replace(heart, **unset))
    return hearts


def one_heart(source: Source, **landmarks: Any) -> HeartFile | FiberField | Result:
    """Check one heart, and give it the `landmarks`, which are fields of `HeartFile`."""
    if isinstance(source, FiberField | Result):
        if landmarks:
            raise InputError(f"A field in memory keeps its own anatomy. Leave out {', '.join(landmarks)}, or save it.")
        return source
    return _existing(
        replace(source, **landmarks) if isinstance(source, HeartFile) else HeartFile(Path(source), **landmarks)
    )


def labelled_mesh(field: FiberField, synthetic: bool) -> Mesh:
    """Convert a field to a mesh that records whether it is synthetic, for `read_heart`."""
    mesh = field_to_mesh(field)
    return replace(mesh, field_data={**mesh.field_data, "synthetic": np.array([1])}) if synthetic else mesh


def read_heart(source: HeartFile | FiberField | Result, name: str) -> Heart:
    """Read a heart's measured fibers in its wall coordinates. `name` is what messages call one that has no path."""
    if isinstance(source, FiberField):
        return heart_from_field(source, name)
    if isinstance(source, Result):
        return replace(
            _fitted_heart(source.field, source.measures.whole.points, source.scan, name), synthetic=source.synthetic
        )
    try:
        return _read_tensors(source) if is_tensor_file(source.field) else _read_field(source)
    except RepairableError as error:
        # Its repair is a setting of a fit, and would change every heart or the wrong one.
        raise InputError(str(error)) from error


def _existing(heart: HeartFile) -> HeartFile:
    for path in (heart.field, heart.anatomy):
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    if is_study(heart.field):
        raise InputError(f"{heart.field} is a study, and one heart is wanted here. Give one of its cases' folders.")
    return heart


def _read_tensors(source: HeartFile) -> Heart:
    if source.anatomy is None:
        raise InputError(f"{source.field} is taken for a tensor volume, which needs its segmentation. Give `anatomy=`.")
    ventricle = load_ventricle(source.anatomy, **source.anatomy_settings())
    return heart_from_tensors(source.field, ventricle, source.tensor_axes)


def _fitted_heart(field: FiberField, arrays: Mapping[str, np.ndarray], scan: Scan | None, name: str) -> Heart:
    """Take a fit's fibers where its slices passed, which `fiber_source` among the `arrays` of its fibers.vtu says."""
    if (source := arrays.get("fiber_source")) is None:
        return heart_from_field(field, name)
    heart = heart_from_field(replace(field, measured=source == MEASURED), name)
    has_gaps = np.mean(source[field.ventricle.region == LEFT_WALL] != MEASURED) > _GAP_SHARE
    is_few = scan is not None and len(np.unique(scan.slices)) <= _FEW_SLICES
    return replace(heart, kind=SLICES) if has_gaps or is_few else heart


def _read_field(source: HeartFile) -> Heart:
    path, name, settings = source.field, str(source.field), source.anatomy_settings()
    ventricle = None if source.anatomy is None else load_ventricle(source.anatomy, **settings)
    if ventricle is not None and is_mesh_file(path) and not (mesh := read_mesh(path)).solid.any():
        return _read_points(mesh, ventricle, name)
    if (path / RESULTS_FILE).is_file():
        result, arrays = load_with_arrays(path)
        samples, scan, synthetic = load_samples(result.field), result.scan, result.synthetic
    else:
        samples = load_samples(path)
        arrays, scan, synthetic = samples.mesh.point_data, None, "synthetic" in samples.mesh.field_data

    own = None if samples.field is None else _fitted_heart(samples.field, arrays, scan, name)
    if own is not None and ventricle is None and not settings.keys() & {"base", "rv_insertion", "levels"}:
        return replace(own, synthetic=synthetic)
    if ventricle is None:
        ventricle = _own_ventricle(samples, settings, name)
    if own is None:
        heart = heart_from_points(ventricle, samples.positions, samples.fibers, samples.volumes, name)
        return replace(heart, synthetic=synthetic)
    heart = heart_from_points(ventricle, own.positions, own.fibers, own.samples.weights, name)
    return replace(heart, kind=own.kind, cone=own.cone, synthetic=synthetic)


def _own_ventricle(samples: Samples, settings: dict[str, Any], name: str) -> Ventricle:
    """Mesh the wall of a field's own mesh. A result keeps the landmarks that `settings` do not replace."""
    if samples.field is not None:
        stored = samples.field.ventricle
        kept = {"rv_insertion": stored.landmarks.rv_insertion, "levels": stored.levels}
        settings = kept | {"base": stored.landmarks.base, "apex": stored.landmarks.apex} | settings
    try:
        return ventricle_from_mesh(samples.mesh, **settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _read_points(mesh: Mesh, ventricle: Ventricle, name: str) -> Heart:
    """Read fibers at bare points, which have no volume and so never count as filling the wall."""
    array = vector_name(mesh.point_data, FIBER_NAMES)
    if array is None:
        raise InputError(f"{name} has no point array 'fiber' with three components.")
    fibers = unit(mesh.point_data[array].astype(float))
    known = fibers.any(axis=1)
    heart = heart_from_points(ventricle, mesh.points[known], fibers[known], np.ones(known.sum()), name)
    return replace(heart, complete=False, synthetic="synthetic" in mesh.field_data)
