"""Reading a scan from files or folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..progress import Progress, silent
from . import groups
from .assembly import assemble
from .formats.files import find_series
from .scan import Scan
from .sufficiency import check_fittable

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_scan(
    paths: Paths,
    *,
    slice_thickness: float | None = None,
    group: int | None = None,
    sequence: str | None = None,
    phase: str | None = None,
    progress: Progress = silent,
) -> Scan:
    """Read NIfTI files, diffusion NRRDs, PAR/REC pairs, DICOM folders or saved scans as one scan that can be fitted.

    slice_thickness: in mm, in place of what the files say. `UnknownThicknessError` asks for it.
    group: which of the files' groups, from 1, or 0 to pool them. A `RepairableError` asks for it.
    sequence: "steam" or "spin-echo", in place of what the files say. A `RepairableError` asks for it.
    phase: such as "systole". It picks the group, if none is given and the files show which one it is.
    """
    name, found = read_groups(paths, progress)
    scan = assemble(name, groups.choose(name, found, group, phase), slice_thickness, sequence)
    check_fittable(name, scan)
    return scan


def read_groups(paths: Paths, progress: Progress = silent) -> tuple[str, groups.Groups]:
    """Read the files. Returns a name for them in messages, and their images by group."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not given:
        raise InputError("No scan was given. Give a NIfTI file, a diffusion NRRD or a DICOM folder.")
    name = str(given[0]) if len(given) == 1 else f"the scan ({given[0]} and {len(given) - 1} more)"
    return name, groups.split(find_series(name, given, progress))
