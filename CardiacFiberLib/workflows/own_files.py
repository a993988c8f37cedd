"""Which files of a result's or a study's folder this program wrote. Every other file there is the user's."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from .json_types import write_json

PROGRAM = "CardiacFiber"
RESULTS_FILE = "results.json"
BATCH_FILE = "batch.json"
LIST_FILE = "cardiacfiber-files.json"
FIGURES_FOLDER = "figures"

_LIST_VERSION = 1

# The first version kept no list, so these are all the names that it wrote, by the file that marks the kind of folder.
_UNLISTED = {
    RESULTS_FILE: re.compile(
        r"""(results|case)\.json | fibers\.vtu | (segments|slices|images)\.csv | images\.npz | report\.html
        | maps/(anatomy|slices)/(from_slice_\d{3,}_)?
          (helix_angle|helix_slope|ta|md|fa|e2a|uncertainty|depth|measured|aha_segment)\.nii\.gz
        | maps/slices_unsmoothed/(from_slice_\d{3,}_)?(helix_angle|ta|md|fa|e2a)\.nii\.gz
        | example/(dwi(-\d+)?\.(nii\.gz|bval|bvec|json|csv)|labels\.nii\.gz|truth\.vtu|true-shifts\.csv)""",
        re.VERBOSE,
    ),
    BATCH_FILE: re.compile(r"batch\.json|(cases|segments|slices)\.csv"),
}
_UNLISTED_PLACES = {RESULTS_FILE: ("*", "maps/*/*", "example/*"), BATCH_FILE: ("*",)}


def keeps_list(marker: str) -> bool:
    """Tell whether the folders that this file marks list their own files. The others hold a few fixed names."""
    return marker in _UNLISTED


def own_files(folder: Path, marker: str) -> set[str]:
    """Find the files that this program wrote in a folder. Returns their relative paths, with forward slashes.

    A figure that the user has edited in place, as its size shows, has become the user's.
    """
    try:
        content = json.loads((folder / LIST_FILE).read_text(encoding="utf-8"))
        sizes, now = content.get("figure_sizes", {}), _figure_sizes(folder, content["files"])
        listed = [name for name in content["files"] if name not in sizes or now.get(name) == sizes[name]]
        # `report --out` and the panel can add a report without noting it.
        names = {name for name in (*listed, "report.html") if re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)*", name)}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        found = (path for place in _UNLISTED_PLACES[marker] for path in folder.glob(place))
        names = set(filter(_UNLISTED[marker].fullmatch, (path.relative_to(folder).as_posix() for path in found)))
    return {name for name in (*names, LIST_FILE) if (folder / name).is_file()}


def write_list(folder: Path, names: Collection[str]) -> None:
    """Write the list that `own_files` reads."""
    files = sorted({*names} - {LIST_FILE})
    content = {"program": PROGRAM, "format_version": _LIST_VERSION, "files": files}
    write_json(folder / LIST_FILE, {**content, "figure_sizes": _figure_sizes(folder, files)})


def _figure_sizes(folder: Path, names: Collection[str]) -> dict[str, int]:
    figures = (name for name in names if name.startswith(f"{FIGURES_FOLDER}/") and (folder / name).is_file())
    return {name: (folder / name).stat().st_size for name in figures}
