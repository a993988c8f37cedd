"""`fit` and `report`, from files to files."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...cores import release_memory
from ...errors import Choice, InputError, MismatchError, RepairableError
from ...files.staging import check_folder
from ...meshes.files import SMALL_HEART, is_mesh_file, read_mesh, unit_by_size
from ...progress import Progress, silent, within
from ...report.scales import Ranges
from ..results.folder import RESULT, redraw_report, save_result
from ..results.result import Result
from .cache import StageCache
from .settings import FitSettings


def fit(
    scans: Path | str | Sequence[Path | str] | None = None,
    anatomy: Path | str | None = None,
    out: Path | str | None = None,
    *,
    settings: FitSettings | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    cache: StageCache | None = None,
    **options: Any,
) -> Result:
    """Fit one or many scan files on an anatomy and, if `out` is given, write the result folder.

    anatomy: by default the wall is found in the scan. cache: keeps the stages that the next fit can use again.
    options: fields of `FitSettings`, such as `method="rule"`. They override those of `settings`.
    """
    settings = replace(settings or FitSettings(), **options)
    paths = [Path(scans)] if isinstance(scans, str | PathLike) else [Path(scan) for scan in scans or ()]
    for path in (settings.images, settings.atlas):
        if path and not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
    if out is not None:
        check_folder(out, RESULT, overwrite)
        if report:
            check_matplotlib()
    from .pipeline import run_fit

    share = 1.0 if out is None else 0.8 if report else 0.93
    try:
        result = run_fit(paths, None if anatomy is None else Path(anatomy), settings, within(progress, 0, share), cache)
    except MismatchError as error:
        if anatomy is None or not is_mesh_file(anatomy):
            raise
        raise _misread_mesh(error, anatomy, settings) from error
    if out is not None:
        release_memory()
        save_result(result, out, overwrite=overwrite, report=report, progress=within(progress, share, 1))
    return result


def report(
    folder: Path | str, out: Path | str | None = None, *, ranges: Ranges | None = None, overwrite: bool = False
) -> Path:
    """Draw a saved result's report, as `redraw_report` does, and return its path."""
    check_matplotlib()
    return redraw_report(folder, out, ranges=ranges, overwrite=overwrite)


def _misread_mesh(error: MismatchError, path: Path | str, settings: FitSettings) -> RepairableError:
    """Offer another space or unit for a mesh that does not match, since a mesh file seldom states them."""
    mesh = read_mesh(path, settings.anatomy_space)
    unit, other = settings.anatomy_unit or unit_by_size(mesh), "LPS" if mesh.space == "RAS" else "RAS"
    choices: list[Choice] = [(f"The mesh's coordinates are {other}", {"anatomy_space": other})]
    if unit == "mm" and (size := np.ptp(mesh.points, axis=0).max()) < SMALL_HEART:
        choices.insert(0, (f"The mesh, {size:.3g} long, is in centimetres", {"anatomy_unit": "cm"}))
    return RepairableError(
        f"{path} does not fit the scan when read as {mesh.space} coordinates in {unit}; its space or unit may be "
        f"another. {error}",
        choices,
    )


def check_matplotlib() -> None:
    """Refuse to start work that ends in a figure, if none can be drawn."""
    if find_spec("matplotlib") is None:
        raise InputError("The report needs matplotlib. Install it with `pip install matplotlib`, or use --no-report.")
