"""Reading a fit's scan and anatomy as its settings ask."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...anatomy.building import AnatomyOptions, load_ventricle, ventricle_from_labels
from ...anatomy.labels import indi
from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...progress import Progress, silent
from ...scan.reading import read_scan
from ...scan.scan import Scan
from .settings import FitSettings


def load_scan(paths: Sequence[Path], settings: FitSettings, progress: Progress = silent) -> Scan:
    """Read the scan in these files and folders."""
    return read_scan(
        paths,
        slice_thickness=settings.slice_thickness,
        group=settings.group,
        sequence=settings.sequence,
        phase=settings.phase,
        progress=progress,
    )


def load_anatomy(path: Path, settings: FitSettings, scan: Scan | None, progress: Progress = silent) -> Ventricle:
    """Read and mesh the anatomy. A mask that was drawn on the `scan` takes its slices' thickness."""
    options = anatomy_options(settings, scan)
    if not indi.is_indi_mask(path):
        return load_ventricle(path, progress=progress, **options)
    labels, affine = indi.read_indi_mask(path, scan)
    options["myocardium"] = settings.myocardium or indi.WALL
    try:
        return ventricle_from_labels(labels, affine, progress=progress, **options)
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise


def anatomy_options(settings: FitSettings, scan: Scan | None) -> dict[str, Any]:
    """Return the settings that `AnatomyOptions` has under the same name, with the scan's slice thickness."""
    options = {one.name: getattr(settings, one.name) for one in fields(AnatomyOptions) if hasattr(settings, one.name)}
    if scan is not None:
        options["slice_thickness"] = scan.images[0].thickness
    return options
