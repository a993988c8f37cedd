"""Reading a fit's scan and anatomy as its settings ask."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from .anatomy import indi
from .anatomy.building import AnatomyOptions, VentricleBuilder
from .anatomy.label_files import label_files
from .errors import InputError
from .meshes.files import is_mesh_file, mesh_files
from .progress import Progress, silent
from .scan.planes import parallel_sets
from .scan.reading import read_scan
from .scan.scan import Scan, counted
from .settings import SCAN_SETTINGS, FitSettings


def load_scan(paths: Sequence[Path], settings: FitSettings, progress: Progress = silent) -> Scan:
    """Read the scan in these files and folders."""
    return read_scan(paths, progress=progress, **{name: getattr(settings, name) for name in SCAN_SETTINGS})


def read_anatomy(path: Path, settings: FitSettings, scan: Scan | None) -> VentricleBuilder:
    """Read a label image or a mesh. A mask that was drawn on the `scan` takes its slices' thickness."""
    options = anatomy_options(settings, scan)
    if not indi.is_indi_mask(path):
        return VentricleBuilder.from_file(path, **options)
    options["myocardium"] = settings.myocardium or indi.WALL
    return VentricleBuilder.from_labels(*indi.read_indi_mask(path, scan), path, **options)


def anatomy_files(path: Path) -> list[Path]:
    """List every file whose content is read for this anatomy."""
    return mesh_files(path) if is_mesh_file(path) else [*label_files(path), *indi.slice_files(path).values()]


def anatomy_options(settings: FitSettings, scan: Scan | None) -> dict[str, Any]:
    """Return the settings that `AnatomyOptions` has under the same name, with the scan's slice thickness."""
    options = {one.name: getattr(settings, one.name) for one in fields(AnatomyOptions) if hasattr(settings, one.name)}
    if scan is not None:
        options["slice_thickness"] = scan.images[0].thickness
        if settings.slice_levels:
            options |= _levels_of_slices(settings.slice_levels, scan)
    return options


def _levels_of_slices(levels: Sequence[str], scan: Scan) -> dict[str, Any]:
    """Pair the levels with the centres of the short-axis slices, which are the largest parallel set."""
    planes = list({image.slice: image for image in scan.images}.values())
    short_axis = max(parallel_sets(planes), key=len)
    if len(levels) == len(planes):
        levels = [levels[index] for index in short_axis]
    if len(levels) != len(short_axis):
        raise InputError(
            f"`slice_levels=` names {counted(len(levels), 'level')}, but the scan has "
            f"{counted(len(short_axis), 'short-axis slice')}. Give one for each, in the order that `inspect` lists."
        )
    centres = [planes[index].positions().mean(axis=(0, 1)) for index in short_axis]
    return {"slice_levels": tuple(levels), "slice_centres": np.array(centres)}
