"""The hearts for the atlas commands: results, meshes and tensor volumes, one by one or listed in a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.building import ventricle_from_mesh
from ..anatomy.ventricle import Ventricle
from ..api import load_ventricle
from ..errors import InputError, RepairableError
from ..estimators.lowrank.heart import Heart, heart_from_field, heart_from_points
from ..field.field import FiberField, field_to_mesh
from ..field.samples import FIBER_NAMES, Samples, load_samples, vector_name
from ..files.tables import Row, read_rows, write_rows
from ..meshes.files import is_mesh_file, read_mesh
from ..meshes.grid import unit
from ..meshes.mesh import Mesh
from ..result.folder import RESULTS_FILE, load_result
from ..result.result import Result
from ..settings import FitSettings, Point, coerce_fields, parse_setting, setting_types
from .tensors import AXES, heart_from_tensors, is_tensor_file

ANATOMY_SETTINGS = ("myocardium", "base", "apex", "rv_insertion", "levels", "mesh_size", "frame")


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


def read_heart(source: HeartFile | FiberField | Result, name: str, *, measured_only: bool = False) -> Heart:
    """Read a heart's fibers in its wall coordinates. `name` is what messages call one that has no path.

    measured_only: leave out the nodes that a result marks as not measured.
    """
    if isinstance(source, FiberField):
        return heart_from_field(source, name, measured_only=measured_only)
    if isinstance(source, Result):
        return replace(read_heart(source.field, name, measured_only=measured_only), synthetic=source.synthetic)
    try:
        return _read_tensors(source) if is_tensor_file(source.field) else _read_field(source, measured_only)
    except RepairableError as error:
        # Its repair is a setting of a fit, and would change every heart or the wrong one.
        raise InputError(str(error)) from error


def _existing(heart: HeartFile) -> HeartFile:
    for path in (heart.field, heart.anatomy):
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    return heart


def _read_tensors(source: HeartFile) -> Heart:
    if source.anatomy is None:
        raise InputError(f"{source.field} is taken for a tensor volume, which needs its segmentation. Give `anatomy=`.")
    ventricle = load_ventricle(source.anatomy, **source.anatomy_settings())
    return heart_from_tensors(source.field, ventricle, source.tensor_axes)


def _read_field(source: HeartFile, measured_only: bool) -> Heart:
    path, name, settings = source.field, str(source.field), source.anatomy_settings()
    ventricle = None if source.anatomy is None else load_ventricle(source.anatomy, **settings)
    if ventricle is not None and is_mesh_file(path) and not (mesh := read_mesh(path)).solid.any():
        return _read_points(mesh, ventricle, name)
    if (path / RESULTS_FILE).is_file():
        result = load_result(path)
        samples, synthetic = load_samples(result.field), result.synthetic
    else:
        samples = load_samples(path)
        synthetic = "synthetic" in samples.mesh.field_data

    own = None if samples.field is None else heart_from_field(samples.field, name, measured_only=measured_only)
    if own is not None and ventricle is None and not settings.keys() & {"base", "rv_insertion", "levels"}:
        return replace(own, synthetic=synthetic)
    if ventricle is None:
        ventricle = _own_ventricle(samples, settings, name)
    if own is None:
        heart = heart_from_points(ventricle, samples.positions, samples.fibers, samples.volumes, name)
        return replace(heart, synthetic=synthetic)
    heart = heart_from_points(ventricle, own.positions, own.fibers, own.samples.weights, name)
    return replace(heart, kind=own.kind, synthetic=synthetic)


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
