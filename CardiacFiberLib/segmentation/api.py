"""`segment`: from a scan's files to its labels, outlines and mean images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from ..anatomy.label_files import describe_outline_sd
from ..files.staging import FolderKind, check_folder, whole_folder
from ..inputs import load_scan
from ..progress import Progress, silent, within
from ..scan.formats.nifti import write_nifti
from ..scan.reading import as_paths
from ..scan.scan import Scan
from ..settings import SEGMENT_SETTINGS, FitSettings, SegmentKeywords, keywords
from .anatomy import slice_notes, stack_grid, wall_of, wall_volumes
from .outlines import OUTLINES_FILE, FoundWall, write_outlines

LABELS_FILE = "labels.nii.gz"
MEAN_FILE = "mean.nii.gz"
LOW_MEAN_FILE = "mean-low-b.nii.gz"

# Earlier versions kept no list, so nothing shows whether their labels have been corrected.
_SEGMENTATION = FolderKind(OUTLINES_FILE, (LABELS_FILE,), "|".join((OUTLINES_FILE, MEAN_FILE, LOW_MEAN_FILE)))


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The wall that was found, what the user should know, and the files; these are None if none were written."""

    wall: FoundWall
    notes: tuple[str, ...]
    labels: Path | None = None
    mean: Path | None = None
    outlines: Path | None = None


@keywords(FitSettings, SEGMENT_SETTINGS)
def segment(
    scans: Path | str | Sequence[Path | str],
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[SegmentKeywords],
) -> Segmentation:
    """Find the left ventricle in a scan and, if `out` is given, write that folder whole or not at all.

    options: how to read the scan, as for `fit`: sequence, slice_thickness, group, images and gradients.
    """
    settings = FitSettings(**dict[str, Any](options))
    if out is not None:
        check_folder(out, _SEGMENTATION, overwrite)
    scan = load_scan(as_paths(scans), settings, within(progress, 0, 0.2))
    wall = wall_of(scan, settings, within(progress, 0.2, 0.95))
    found = Segmentation(wall, (*slice_notes(wall), *scan.notes))
    if out is None:
        return found
    progress("Writing the labels", 0.95)
    with whole_folder(out, _SEGMENTATION, overwrite) as folder:
        write_wall(wall, scan, folder)
    out = Path(out)
    return replace(found, labels=out / LABELS_FILE, mean=out / MEAN_FILE, outlines=out / OUTLINES_FILE)


def write_wall(wall: FoundWall, scan: Scan, folder: Path) -> None:
    """Write outlines and labels into a folder that exists. A wall that was just found also gets its mean images."""
    write_outlines(folder / OUTLINES_FILE, wall)
    grid = stack_grid(scan, wall.outlines)
    labels, low, high = wall_volumes(wall, grid)
    write_nifti(folder / LABELS_FILE, labels, grid.affine, remark=describe_outline_sd(wall.outline_sd))
    if wall.slices:
        write_nifti(folder / LOW_MEAN_FILE, low, grid.affine)
        write_nifti(folder / MEAN_FILE, high, grid.affine)
