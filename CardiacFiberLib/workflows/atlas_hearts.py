"""The hearts that the atlas verbs are given: files with their own landmarks, or a table of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.building import load_ventricle, ventricle_from_mesh
from ..anatomy.mesh import Mesh
from ..anatomy.mesh_files import is_mesh_file, read_mesh
from ..anatomy.ventricle import Ventricle
from ..errors import InputError
from ..field.field import FiberField
from ..field.interpolation import unit
from ..field.samples import FIBER_NAMES, Samples, load_samples, vector_name
from ..lowrank.heart import Heart, heart_from_field, heart_from_points
from ..lowrank.tensors import AXES, heart_from_tensors, is_tensor_file
from ..measures.writing import write_rows
from ..report.subject import is_synthetic
from ..scan.delimited import Row, read_rows
from ..scan.text import parse_number
from .folder import load_result
from .result import Result
from .setting_types import coerce_fields, setting_types
from .settings import FitSettings, Point
from .staging import RESULTS_FILE

ANATOMY_SETTINGS = ("myocardium", "base", "apex", "rv_insertion", "levels", "mesh_size")


@dataclass(frozen=True)
class HeartFile:
    """One heart on disk. The landmarks and the rest are as in `FitSettings`, and are found unaided if left out.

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

    def __post_init__(self) -> None:
        coerce_fields(self, {})
        FitSettings(**self.anatomy_settings())
        if self.tensor_axes is not None:
            object.__setattr__(self, "tensor_axes", self.tensor_axes.lower())
        if self.tensor_axes not in (None, *AXES):
            raise InputError(f"--tensor-axes is one of {', '.join(AXES)}, not '{self.tensor_axes}'.")

    def anatomy_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ANATOMY_SETTINGS if getattr(self, name) is not None}


Source = HeartFile | FiberField | Result | Path | str


def listed_hearts(
    sources: Source | Sequence[Source], anatomies: Path | str | Sequence[Path | str] = (), **shared: Any
) -> list[HeartFile | FiberField | Result]:
    """The hearts one by one, with each .csv replaced by its rows, and all files known to exist.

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
            "Give --anatomy once for each tensor volume, in the same order."
        )
    for index, anatomy in zip(bare, given, strict=True):
        files[index] = replace(files[index], anatomy=Path(anatomy))
    for index, heart in files.items():
        for path in (heart.field, heart.anatomy):
            if path is not None and not path.exists():
                raise InputError(f"{path} does not exist. Check the path.")
        hearts[index] = replace(
            heart, **{name: value for name, value in shared.items() if getattr(heart, name) is None}
        )
    return hearts


def read_heart(source: HeartFile | FiberField | Result, name: str, *, measured_only: bool = False) -> Heart:
    """A heart's fibers in its wall coordinates. `name` is what messages call one that has no path.

    measured_only: leave out the nodes that a result marks as not measured.
    """
    if isinstance(source, FiberField):
        return heart_from_field(source, name, measured_only=measured_only)
    if isinstance(source, Result):
        return replace(read_heart(source.field, name, measured_only=measured_only), synthetic=is_synthetic(source))
    if not is_tensor_file(source.field):
        return _read_field(source, measured_only)
    if source.anatomy is None:
        raise InputError(f"{source.field} is taken for a tensor volume, which needs its segmentation. Give --anatomy.")
    ventricle = load_ventricle(source.anatomy, **source.anatomy_settings())
    return heart_from_tensors(source.field, ventricle, source.tensor_axes)


def _read_field(source: HeartFile, measured_only: bool) -> Heart:
    path, name, settings = source.field, str(source.field), source.anatomy_settings()
    ventricle = None if source.anatomy is None else load_ventricle(source.anatomy, **settings)
    if ventricle is not None and is_mesh_file(path) and not (mesh := read_mesh(path)).solid.any():
        return _read_points(mesh, ventricle, name)
    if (path / RESULTS_FILE).is_file():
        result = load_result(path)
        samples, synthetic = load_samples(result.field), is_synthetic(result)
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
    """The wall of a field's own mesh. A result keeps the landmarks that `settings` do not replace."""
    if samples.field is not None:
        stored = samples.field.ventricle
        kept = {"rv_insertion": stored.landmarks.rv_insertion, "levels": stored.levels}
        settings = kept | {"base": stored.landmarks.base, "apex": stored.landmarks.apex} | settings
    try:
        return ventricle_from_mesh(samples.mesh, **settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _read_points(mesh: Mesh, ventricle: Ventricle, name: str) -> Heart:
    """Fibers at bare points, which have no volume and so never count as filling the wall."""
    array = vector_name(mesh.point_data, FIBER_NAMES)
    if array is None:
        raise InputError(f"{name} has no point array 'fiber' with three components.")
    fibers = unit(mesh.point_data[array].astype(float))
    known = fibers.any(axis=1)
    heart = heart_from_points(ventricle, mesh.points[known], fibers[known], np.ones(known.sum()), name)
    return replace(heart, complete=False, synthetic="synthetic" in mesh.field_data)


def read_heart_table(path: Path) -> list[HeartFile]:
    """A row per heart, with columns named as the fields of `HeartFile`. Paths are relative to the table."""
    hearts = []
    for row in read_rows(path, ["field"]):
        if not row.cells["field"]:
            raise row.error("the column `field` is empty. Name the heart's file, or remove the row.")
        values = {name: _cell(row, name) for name in setting_types(HeartFile) if row.cells.get(name)}
        try:
            hearts.append(HeartFile(**values))
        except InputError as error:
            raise row.error(str(error)) from error
    if not hearts:
        raise InputError(f"{path} lists no hearts. Add a row for each, under the header.")
    return hearts


def write_heart_table(path: Path, hearts: Sequence[HeartFile]) -> None:
    def cell(value: Any) -> Any:
        return (
            " ".join(map(str, value))
            if isinstance(value, tuple)
            else value.absolute()
            if isinstance(value, Path)
            else value
        )

    write_rows(path, [{name: cell(value) for name, value in vars(heart).items()} for heart in hearts])


def _cell(row: Row, name: str) -> Any:
    kind, count = setting_types(HeartFile)[name]
    text = row.cells[name]
    if kind is Path:
        return row.path.parent / Path(text).expanduser()
    if kind is str:
        return text
    if count is None:
        return row.number(name)
    parts = re.split(r"[,;]?\s+|;", text.strip("()[] "))
    try:
        return [parse_number(part) for part in (parts if len(parts) > 1 else parts[0].split(","))]
    except ValueError:
        raise row.error(f"{name} must be {count} numbers with spaces between them, not '{text}'.") from None
