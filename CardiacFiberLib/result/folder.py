"""The result folder: everything about one fit, in files that other programs read."""

import csv
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.ventricle import Roi
from ..cores import side_by_side
from ..errors import InputError, check_matplotlib
from ..field.field import FIBERS_FILE, FORMAT_VERSION, field_from_mesh, field_to_mesh, landmarks_to_json
from ..files.staging import PROGRAM, FolderKind, check_file, whole_file, whole_folder, written_files
from ..files.text import write_json
from ..measures.samples import transmural_profile
from ..measures.study import Measures
from ..measures.wall import covered_segments
from ..measures.writing import ROIS_FILE, SEGMENTS_FILE, write_maps, write_tables
from ..meshes.files import read_mesh, write_mesh
from ..messages import UNCODED, Note
from ..motion.alignment import Alignment, crop_to_heart
from ..plotting.scales import Ranges, checked_ranges
from ..plotting.slice_view import slice_views, write_thumbnail
from ..processes import second_process
from ..progress import Progress, silent
from ..scan.formats.archive import read_archive, save_scan
from ..scan.inspection import write_table
from ..scan.scan import Scan
from ..settings import keywords
from .result import Result

RESULTS_FILE = "results.json"
SCAN_FIELD_FILE = "fibers_in_scan.vtu"
RING_FIELD_FILE = "fibers_in_ring.vtu"
REPORT_FILE = "report.html"
IMAGES_FILE = "images.npz"
SUMMARY_FILE = "summary.json"
THUMBNAIL_FILE = "outlines.jpg"
FIGURES_FOLDER = "figures"
OUTLINES_FOLDER = "outlines"

_OUTLINE_FILES = rf"{OUTLINES_FOLDER}/(outlines\.json|(labels|mean|mean-low-b)\.nii\.gz)"

_BEFORE_CODES = {"rv insertion comes from": "rv_insertion_guessed", "synthetic": "synthetic"}
"""Migrates results that were saved before notes had codes: the two notes that the program acts on, as worded then."""

RESULT = FolderKind(
    RESULTS_FILE,
    (REPORT_FILE,),  # an earlier result's must not stay beside a new one that has none
    unlisted=r"""(?x) (results|case)\.json | fibers\.vtu | (segments|slices|images)\.csv | images\.npz | report\.html
        | maps/(anatomy|slices)/(from_slice_\d{3,}_)?
          (helix_angle|helix_slope|ta|md|fa|e2a|uncertainty|depth|measured|aha_segment)\.nii\.gz
        | maps/slices_unsmoothed/(from_slice_\d{3,}_)?(helix_angle|ta|md|fa|e2a)\.nii\.gz
        | example/(dwi(-\d+)?\.(nii\.gz|bval|bvec|json|csv)|labels\.nii\.gz|truth\.vtu|true-shifts\.csv)""",
    replaces="(?!example/).*",  # the demo's scan, which may be the new fit's input
    signed=True,
)
_REPORT = replace(RESULT, replaces=f"{FIGURES_FOLDER}/.*|{SUMMARY_FILE}|{THUMBNAIL_FILE}")


PROFILE_DEPTHS = np.linspace(0.05, 0.95, 10)
"""Where a case's transmural profile is given, from 0 at the endocardium to 1 at the epicardium."""

_SUMMARY_VERSION = 1


def save_result(
    result: Result, folder: Path | str, *, overwrite: bool = False, report: bool = True, progress: Progress = silent
) -> None:
    """Write the result folder, whole or not at all."""
    with whole_folder(folder, RESULT, overwrite) as partial, report_process(report):
        write_result(result, partial, report=report, progress=progress)


def report_process(report: bool) -> AbstractContextManager[None]:
    """Start the process that helps to draw a report, if one is wanted, so that it is ready by then."""
    return second_process("report.page") if report else nullcontext()


def write_result(result: Result, folder: Path, *, report: bool = True, progress: Progress = silent) -> None:
    """Write a result's files into a folder that exists, such as one from `whole_folder`."""
    progress("Writing the result", 0.0)
    field, scan, alignment = result.field, result.scan, result.alignment
    measures = result.measures

    def tables() -> None:
        write_tables(measures, folder)
        write_description(result, folder)
        write_summary(result, {}, folder)

    def volumes() -> None:
        write_maps(measures, folder / "maps")
        write_mesh(field_to_mesh(field, measures.whole.points), folder / FIBERS_FILE)
        if scan is not None and alignment is not None:
            write_images(*crop_to_heart(scan, alignment, measures.field.ventricle), folder / IMAGES_FILE)
            write_table(folder / "images.csv", scan, _alignment_columns(alignment))

    side_by_side(lambda: measures.nodes, lambda: measures.cells)  # first, since both writers need them
    side_by_side(tables, volumes)
    if scan is not None and result.outlines is not None:
        from ..segmentation.api import write_wall

        (folder / OUTLINES_FOLDER).mkdir()
        write_wall(result.outlines, scan, folder / OUTLINES_FOLDER)
    elif result.outline_files:
        (folder / OUTLINES_FOLDER).mkdir()
        for name, content in result.outline_files.items():
            (folder / OUTLINES_FOLDER / name).write_bytes(content)
    if report:
        progress("Drawing the report", 0.3)
        _draw_report(result, {}, folder)
    progress("Drawing the report" if report else "Writing the result", 1.0)


@keywords()
def redraw_report(
    folder: Path | str,
    out: Path | str | None = None,
    *,
    ranges: Ranges | None = None,
    reference: Path | str | None = None,
    phase: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw a saved result's report, and return the page's path.

    out: a file for the page alone. Without it, the folder's own report.html and figures are written anew.
    ranges: the ends of the colour scales by measure, such as {"md": (1, 2)}.
    reference: a study's folder, against whose reference group the report shows z-scores.
    phase: the result's cardiac phase, for choosing that group's values, if the fit was not told.
    """
    from ..report.page import write_report
    from .reference import z_scores

    check_matplotlib()
    ranges, result = checked_ranges(ranges), load_result(folder)
    if phase and reference is None:
        raise InputError("`phase=` only chooses the values of a reference. Also give `reference=`, or leave it out.")
    scores = None if reference is None else z_scores(result, reference, phase=phase)
    if out is None:
        with whole_folder(folder, _REPORT, overwrite=True) as partial:
            write_summary(result, ranges, partial)
            write_report(result, partial / REPORT_FILE, figures=partial / FIGURES_FOLDER, ranges=ranges, scores=scores)
        return Path(folder) / REPORT_FILE
    out = Path(out)
    if out.name == REPORT_FILE and RESULT.marks(out.parent):  # it becomes one of that folder's own files
        check_file(out, overwrite)
        with whole_folder(out.parent, replace(RESULT, replaces=""), overwrite=True) as partial:
            write_report(result, partial / REPORT_FILE, ranges=ranges, scores=scores)
    else:
        with whole_file(out, overwrite) as partial:
            write_report(result, partial, ranges=ranges, scores=scores)
    return out


def load_result(folder: Path | str) -> Result:
    """Read a result folder. Its images are cropped to the heart."""
    return load_with_arrays(Path(folder))[0]


def load_with_arrays(folder: Path) -> tuple[Result, Mapping[str, np.ndarray]]:
    """Read a result folder. Returns the result, and all point arrays of its fibers.vtu, the measures among them."""
    description, mesh = read_description(folder), read_mesh(folder / FIBERS_FILE)
    field = field_from_mesh(mesh, str(folder / FIBERS_FILE))
    try:
        ventricle = replace(field.ventricle, notes=_coded(description["anatomy"]["notes"], description))
        field = replace(
            field,
            ventricle=ventricle,
            parameters=description["parameters"],
            notes=_coded(description["notes"], description),
        )
        scan, alignment = read_images(folder / IMAGES_FILE) if description["images"] else (None, None)
        settings, checks, version = (description[name] for name in ("settings", "checks", "program_version"))
        texts = [*(note["text"] for note in description.get("messages", ())), *saved_warnings(folder, description)]
        result = Result(field, scan, alignment, settings, checks, _coded(texts, description), version)
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / RESULTS_FILE} was changed after the fit, and lacks {error}. Refit.") from error
    outlines = [folder / name for name in written_files(folder, _OUTLINE_FILES) if re.fullmatch(_OUTLINE_FILES, name)]
    result = replace(result, outline_files={path.name: path.read_bytes() for path in outlines})
    if (path := folder / SCAN_FIELD_FILE).is_file():
        result = replace(result, scan_field=field_from_mesh(read_mesh(path), str(path)))
    if field.ventricle.added is not None and description["images"]:
        result = _with_ring(result, folder / RING_FIELD_FILE)
    # The fit saw the whole images, so its messages and tables are not worked out again from the cropped ones.
    vars(result).update(messages=result.notes, **_saved_tables(folder, description, ventricle.rois))
    return result, mesh.point_data


def _with_ring(result: Result, path: Path) -> Result:
    """Give a completed result the stored field of its ring."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy the whole result folder again, or refit.")
    field, ring = result.field, field_from_mesh(read_mesh(path), str(path))
    pairs = zip(field.ventricle.rois, ring.ventricle.rois, strict=True)
    rois = tuple(replace(roi, ring_nodes=own.nodes) for roi, own in pairs)
    wall = replace(ring.ventricle, notes=field.ventricle.notes)
    ring = replace(ring, ventricle=wall, parameters=field.parameters, notes=field.notes)
    return replace(result, field=replace(field, ventricle=replace(field.ventricle, rois=rois)), ring_field=ring)


def _saved_tables(folder: Path, description: Mapping[str, Any], rois: Sequence[Roi]) -> dict[str, Any]:
    """Read a result's `summary`, `segments` and `rois`, as far as their files are there and in their own form."""
    segments, rows = _saved_rows(folder / SEGMENTS_FILE), _saved_rows(folder / ROIS_FILE)
    tables: dict[str, Any] = {"summary": description["summary"], "segments": segments} if segments else {}
    if [row.get("roi") for row in rows] == [roi.number for roi in rois]:
        tables["rois"] = [row | {"name": roi.name} for row, roi in zip(rows, rois, strict=True)]
    return tables


def _saved_rows(path: Path) -> list[dict[str, Any]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [{name: _typed(name, cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    except (OSError, ValueError, TypeError, csv.Error):
        return []


def _typed(column: str, cell: str) -> str | float | None:
    if column in ("name", "source", "caution"):
        return cell
    return None if not cell else int(cell) if cell.isdecimal() else float(cell)


def saved_warnings(folder: Path, description: Mapping[str, Any]) -> tuple[Note, ...]:
    """Read a saved result's `Result.warnings`. Earlier versions kept some of them only in summary.json."""
    return _coded([*description["warnings"], *read_summary(folder).get("warnings", ())], description)


def _coded(texts: Sequence[str], description: Mapping[str, Any]) -> tuple[Note, ...]:
    """Give stored texts their codes, and drop repeats."""
    if "messages" in description:
        codes = {note["text"]: note["code"] for note in description["messages"]}
    else:
        codes = {text: code for text in texts for phrase, code in _BEFORE_CODES.items() if phrase in text.lower()}
    return tuple(Note(codes.get(text, UNCODED), text) for text in dict.fromkeys(texts))


def read_description(folder: Path | str) -> dict[str, Any]:
    """Read a result's results.json, and refuse a format that is newer than this program."""
    path = Path(folder) / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a result folder: it has no {RESULTS_FILE}. Give the `out=` folder of a fit.")
    try:
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or not from {PROGRAM}. Copy the result folder again, or refit.") from error
    if newer:
        raise InputError(f"{folder} was written by a newer {PROGRAM}. Update {PROGRAM} to open it.")
    return description


def _draw_report(result: Result, ranges: Ranges, folder: Path) -> None:
    from ..report.page import write_report

    write_report(result, folder / REPORT_FILE, figures=folder / FIGURES_FOLDER, ranges=ranges)


def _alignment_columns(alignment: Alignment) -> dict[str, list]:
    shifts = dict(zip(("shift_r", "shift_a", "shift_s"), alignment.shifts.round(3).T.tolist(), strict=True))
    return {**shifts, "used": ["yes" if used else "no" for used in alignment.used], "reason": list(alignment.rejected)}


def write_description(result: Result, folder: Path) -> None:
    """Write results.json, and for a carried or completed fit the fields in whose walls its measures were taken."""
    for own, name in ((result.scan_field, SCAN_FIELD_FILE), (result.ring_field, RING_FIELD_FILE)):
        if own is not None:
            write_mesh(field_to_mesh(own), folder / name)
    field, ventricle, measures = result.field, result.field.ventricle, result.measures
    images = result.alignment and {"count": len(result.alignment.used), "used": result.alignment.used.sum()}
    description = {
        "program": PROGRAM,
        "program_version": result.program_version,
        "format_version": FORMAT_VERSION,
        "synthetic": result.synthetic,
        "warnings": result.warnings,
        "messages": [{"code": note.code, "text": note} for note in result.messages],
        "summary": measures.wall_row,
        "settings": result.settings,
        "landmarks": landmarks_to_json(ventricle.landmarks),
        "anatomy": {
            "nodes": len(ventricle.points),
            "tetrahedra": len(ventricle.tetrahedra),
            "volume_ml": ventricle.cell_volumes.sum() / 1000,
            "added_share": ventricle.added_share,
            "notes": ventricle.notes,
        },
        "images": images,
        "checks": result.checks,
        "notes": field.notes,
        "parameters": field.parameters,
    }
    write_json(folder / RESULTS_FILE, description)


def write_images(scan: Scan, alignment: Alignment, path: Path) -> None:
    """Store the scan as `save_scan` does, so that the file can be fitted again, with the alignment beside it."""
    arrays = {"shifts": alignment.shifts, "rotation": alignment.rotation, "centre": alignment.centre}
    arrays |= {"rejected": np.array(alignment.rejected, str), "warp": np.full(len(scan.images), -1)}
    if alignment.inplane_transforms is not None:
        arrays["beats"] = alignment.inplane_transforms
    # The images of a slice mostly share one warp, which is then stored once.
    last = -1
    for index, warp in sorted(alignment.warps.items()):
        if last < 0 or not np.array_equal(warp, alignment.warps[last]):
            last = index
            arrays[f"warp_{index}"] = warp.astype(np.float32)
        arrays["warp"][index] = last
    with zipfile.ZipFile(save_scan(scan, path), "a") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.save(entry, values)


def read_images(path: Path) -> tuple[Scan, Alignment]:
    """Read what `write_images` stored."""
    try:
        series = read_archive(path)
        with np.load(path) as arrays:
            sources = arrays["warp"]
            stored = {source: arrays[f"warp_{source}"] for source in np.unique(sources[sources >= 0])}
            warps = {index: stored[source] for index, source in enumerate(sources) if source >= 0}
            rejected = tuple(arrays["rejected"].tolist())
            pose = arrays["rotation"], arrays["centre"]
            alignment = Alignment(arrays["shifts"], rejected, *pose, warps, arrays.get("beats"))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged. Copy the whole result folder again, or refit.") from error
    return Scan(series.images, series.exact_b, series.notes, series.synthetic), alignment


def write_summary(result: Result, ranges: Ranges, folder: Path) -> None:
    """Write both files into a folder that exists. `ranges` are the colour ranges of the result's report."""
    measures = result.measures
    content = {
        "format_version": _SUMMARY_VERSION,
        "warnings": result.warnings,
        "synthetic": result.synthetic,
        "helix_profile": _helix_profile(measures).round(2),
        "ranges": ranges,
    }
    write_json(folder / SUMMARY_FILE, content)
    if views := slice_views(measures):
        write_thumbnail(views, folder / THUMBNAIL_FILE)


def read_summary(folder: Path) -> dict[str, Any]:
    """Read a result's summary.json. It is empty for a result of the first version, which has none."""
    try:
        content = json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))
        return content if content["format_version"] == _SUMMARY_VERSION else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _helix_profile(measures: Measures) -> np.ndarray:
    """Compute the median helix angle at `PROFILE_DEPTHS`, over the segments that slices cover."""
    wall = measures.wall
    if "coverage" in wall.values and wall.segment.any() and (covered := covered_segments(wall)).any():
        wall = wall.only("helix_angle").where((wall.segment > 0) & covered[wall.segment - 1])
    profile = transmural_profile(wall)
    if not len(profile.depth):
        return np.full(len(PROFILE_DEPTHS), np.nan)
    return np.interp(PROFILE_DEPTHS, profile.depth, profile.middle)
