"""Reading the hearts for the atlas commands from results, meshes and tensor volumes."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.building import load_ventricle, ventricle_from_mesh
from ...anatomy.ventricle import Ventricle
from ...errors import InputError, RepairableError
from ...estimators.lowrank.heart import Heart, heart_from_field, heart_from_points
from ...estimators.lowrank.tensors import heart_from_tensors, is_tensor_file
from ...field.field import FiberField, field_to_mesh
from ...field.samples import FIBER_NAMES, Samples, load_samples, vector_name
from ...meshes.files import is_mesh_file, read_mesh
from ...meshes.grid import unit
from ...meshes.mesh import Mesh
from ...result.folder import RESULTS_FILE, load_result
from ...result.result import Result
from .table import HeartFile, read_heart_table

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
            "Give --anatomy once for each tensor volume, in the same order."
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
