"""`fit`, `load_ventricle` and `demo`, as scripts, the command line and the panels call them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from .anatomy.ventricle import Ventricle
from .cores import release_memory
from .errors import Choice, InputError, MismatchError, RepairableError, check_matplotlib
from .files.cache import StageCache
from .files.staging import check_folder, whole_folder
from .meshes.files import SMALL_HEART, is_mesh_file, read_mesh, unit_by_size
from .progress import Progress, silent, within
from .result.folder import RESULT, report_process, write_result
from .result.result import Result
from .scan.reading import as_paths
from .scan.scan import Scan
from .settings import SCAN_SETTINGS, AnatomyKeywords, FitKeywords, FitSettings, keywords

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

    from .simulation.api import SimulatedCase

EXAMPLE_FOLDER = "example"


@keywords(FitSettings)
def fit(
    scans: Scan | Path | str | Sequence[Path | str] | None = None,
    anatomy: "Ventricle | SpatialImage | Path | str | None" = None,
    out: Path | str | None = None,
    *,
    settings: FitSettings | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    cache: StageCache | None = None,
    **options: Unpack[FitKeywords],
) -> Result:
    """Fit the fibers to a scan and, if `out` is given, write the result folder.

    scans: a `Scan`, or its files and folders. The rule and an atlas's mean need none.
    anatomy: a `Ventricle`, a nibabel image of labels, or a file. By default the wall is found in the scan.
    cache: keeps the stages that the next fit can use again.
    options: fields of `FitSettings`, such as `method="rule"`. They override those of `settings`.
    """
    settings = replace(settings or FitSettings(), **dict[str, Any](options))
    source = scans if isinstance(scans, Scan) else [] if scans is None else as_paths(scans)
    if isinstance(scans, Scan):
        _refuse_unused(settings, [name for name in SCAN_SETTINGS if name != "phase"], "Scan", "read_scan")
    if isinstance(anatomy, Ventricle):
        _refuse_unused(settings, AnatomyKeywords.__annotations__, "Ventricle", "load_ventricle")
    for path in (settings.images, settings.atlas):
        if path and not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
    if out is not None:
        check_folder(out, RESULT, overwrite)
        if report:
            check_matplotlib()
    share = 1.0 if out is None else 0.8 if report else 0.93
    with report_process(out is not None and report):
        result = _fit_anatomy(source, anatomy, settings, within(progress, 0, share), cache)
        if out is not None:
            release_memory()
            result.save(out, overwrite=overwrite, report=report, progress=within(progress, share, 1))
    return result


def _fit_anatomy(
    source: Scan | Sequence[Path], anatomy: Any, settings: FitSettings, progress: Progress, cache: StageCache | None
) -> Result:
    """Fit on any kind of anatomy that `fit` takes."""
    from .pipeline import fit_scan

    with nullcontext(anatomy) if anatomy is None or isinstance(anatomy, Ventricle) else _as_file(anatomy) as wall:
        try:
            return fit_scan(source, wall, settings, progress, cache)
        except MismatchError as error:
            if not isinstance(wall, Path) or not is_mesh_file(wall):
                raise
            raise _misread_mesh(error, wall, settings) from error


@keywords(FitSettings, AnatomyKeywords.__annotations__)
def load_ventricle(
    anatomy: "SpatialImage | Path | str",
    *,
    slice_thickness: float | None = None,
    progress: Progress = silent,
    **options: Unpack[AnatomyKeywords],
) -> Ventricle:
    """Mesh the ventricle in a nibabel image of labels, a label image's file, a .seg.nrrd or a mesh file.

    slice_thickness: in mm, of the slices on which a mask was drawn. `fit` takes it from the scan.
    options: as for `fit`.
    """
    from .inputs import read_anatomy

    settings = FitSettings(slice_thickness=slice_thickness, **dict[str, Any](options))
    progress("Reading the anatomy", 0.0)
    with _as_file(anatomy) as path:
        return read_anatomy(path, settings, None).ventricle(progress)


def _refuse_unused(settings: FitSettings, names: Iterable[str], kind: str, reader: str) -> None:
    """Refuse settings that act only while a file is read, since an object would silently ignore them."""
    for name in names:
        if getattr(settings, name) is not None:
            raise InputError(f"`{name}=` cannot change a {kind} that is already made. Give it to {reader}.")


@contextmanager
def _as_file(anatomy: Any) -> Iterator[Path]:
    """Give an anatomy's path. A nibabel image is saved for the while, so that it is read and checked as any file is."""
    if isinstance(anatomy, str | PathLike):
        yield Path(anatomy)
        return
    if getattr(anatomy, "affine", None) is None or not hasattr(anatomy, "dataobj"):
        raise InputError(
            f"This {type(anatomy).__name__} is not an anatomy with a position. Give a file, or for labels in memory "
            "nibabel.Nifti1Image(labels, affine)."
        )
    from nibabel import Nifti1Image

    labels = np.asanyarray(anatomy.dataobj)
    labels = labels.astype(np.uint8) if labels.dtype == bool else labels
    with tempfile.TemporaryDirectory(prefix="cardiacfiber-") as folder:
        path = Path(folder) / "anatomy.nii"
        Nifti1Image(labels, anatomy.affine, anatomy.header, dtype=labels.dtype).to_filename(path)
        try:
            yield path
        except InputError as error:
            error.args = (str(error).replace(str(path), "The label image"),)
            raise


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


@dataclass(frozen=True, eq=False)
class Demo:
    """The simulated files, their fit, and its mean error against the truth in degrees."""

    case: "SimulatedCase"
    result: Result
    error: float


@keywords()
def demo(
    out: Path | str, *, method: str = "mlfe", report: bool = True, overwrite: bool = False, progress: Progress = silent
) -> Demo:
    """Simulate a scan like a patient's, fit it from its files as a user would, and measure the error.

    It writes a result folder, with the scan, the labels and the truth in its subfolder `example`.
    """
    from .field.comparison import mean_error
    from .simulation.api import write_example

    if report:
        check_matplotlib()
    with whole_folder(out, replace(RESULT, replaces=".*"), overwrite) as partial, report_process(report):
        case = write_example(partial / EXAMPLE_FOLDER, progress=within(progress, 0, 0.1))
        result = fit(case.scans, case.anatomy, method=method, progress=within(progress, 0.1, 0.75))
        progress("Comparing with the truth", 0.75)
        error = mean_error(result.field, case.truth)
        write_result(result, partial, report=report, progress=within(progress, 0.8, 1))
    return Demo(case.moved_to(Path(out) / EXAMPLE_FOLDER), result, error)
