"""Reading a fit's scan and anatomy as its settings ask."""

from collections.abc import Sequence
from pathlib import Path

from ...anatomy.building import load_ventricle
from ...anatomy.ventricle import Ventricle
from ...progress import Progress, silent
from ...scan.reading import read_scan
from ...scan.scan import Scan
from .settings import FitSettings


def load_scan(paths: Sequence[Path], settings: FitSettings, progress: Progress = silent) -> Scan:
    """Read the scan in these files and folders."""
    return read_scan(paths, slice_thickness=settings.slice_thickness, group=settings.group, progress=progress)


def load_anatomy(path: Path, settings: FitSettings, scan: Scan | None, progress: Progress = silent) -> Ventricle:
    """Read and mesh the anatomy. A mask that was drawn on the `scan` takes its slices' thickness."""
    return load_ventricle(
        path,
        myocardium=settings.myocardium,
        right_wall=settings.right_wall,
        base=settings.base,
        apex=settings.apex,
        rv_insertion=settings.rv_insertion,
        levels=settings.levels,
        mesh_size=settings.mesh_size,
        anatomy_unit=settings.anatomy_unit,
        anatomy_space=settings.anatomy_space,
        slice_thickness=scan.images[0].thickness if scan else settings.slice_thickness,
        progress=progress,
    )
