"""The result folder: everything about one fit, in files that other programs read."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...field.storage import FIBERS_FILE, FORMAT_VERSION, field_from_mesh, field_to_mesh, landmarks_to_json
from ...measures.study import Measures
from ...measures.writing import write_measures
from ...meshes.files import read_mesh, write_mesh
from ...motion.alignment import Alignment
from ...progress import Progress, silent
from ...scan.tables.image_table import write_table
from ...version import __version__
from ..json_types import plain
from ..staging import PROGRAM, RESULTS_FILE, whole_folder
from .images_file import IMAGES_FILE, crop_to_heart, read_images, write_images
from .result import Result

REPORT_FILE = "report.html"

OPTIONAL_FILES = (IMAGES_FILE, "images.csv", "slices.csv", "maps", REPORT_FILE)


def save_result(
    result: Result, folder: Path | str, *, overwrite: bool = False, report: bool = True, progress: Progress = silent
) -> None:
    """Write the result folder, whole or not at all."""
    with whole_folder(folder, overwrite, stale=OPTIONAL_FILES) as partial:
        write_result(result, partial, report=report, progress=progress)


def write_result(result: Result, folder: Path, *, report: bool = True, progress: Progress = silent) -> None:
    """Write a result's files into a folder that exists, such as one from `whole_folder`."""
    progress("Writing the result", 0.0)
    field, scan, alignment = result.field, result.scan, result.alignment
    measures = write_measures(field, scan, alignment, folder)
    write_mesh(field_to_mesh(field, measures.points), folder / FIBERS_FILE)
    if scan is not None and alignment is not None:
        write_images(*crop_to_heart(scan, alignment, field.ventricle), folder / IMAGES_FILE)
        write_table(folder / "images.csv", scan, _alignment_columns(alignment))
    text = json.dumps(plain(_description(result, measures)), indent=1)
    (folder / RESULTS_FILE).write_text(text + "\n", encoding="utf-8")
    if report:
        from ...report.page import write_report

        progress("Drawing the report", 0.3)
        write_report(result, folder / REPORT_FILE, measures)
    progress("Writing the result" if not report else "Drawing the report", 1.0)


def load_result(folder: Path | str) -> Result:
    """A result as it was saved, with its images cropped to the heart."""
    folder = Path(folder)
    description = read_description(folder)
    field = field_from_mesh(read_mesh(folder / FIBERS_FILE), str(folder / FIBERS_FILE))
    try:
        ventricle = replace(field.ventricle, notes=tuple(description["anatomy"]["notes"]))
        field = replace(
            field, ventricle=ventricle, parameters=description["parameters"], notes=tuple(description["notes"])
        )
        scan, alignment = read_images(folder / IMAGES_FILE) if description["images"] else (None, None)
        return Result(
            field, scan, alignment, description["settings"], description["checks"], tuple(description["warnings"])
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / RESULTS_FILE} was changed after the fit, and lacks {error}. Refit.") from error


def read_description(folder: Path | str) -> dict[str, Any]:
    """A result's results.json, once its format is known to be readable."""
    path = Path(folder) / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a result folder: it has no {RESULTS_FILE}. Give the --out folder of a fit.")
    try:
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or not from {PROGRAM}. Copy the result folder again, or refit.") from error
    if newer:
        raise InputError(f"{folder} was written by a newer {PROGRAM}. Update {PROGRAM} to open it.")
    return description


def _alignment_columns(alignment: Alignment) -> dict[str, list]:
    shifts = dict(zip(("shift_r", "shift_a", "shift_s"), alignment.shifts.round(3).T.tolist(), strict=True))
    return {**shifts, "used": ["yes" if used else "no" for used in alignment.used], "reason": list(alignment.rejected)}


def _description(result: Result, measures: Measures) -> dict[str, Any]:
    field, ventricle = result.field, result.field.ventricle
    images = result.alignment and {"count": len(result.alignment.used), "used": result.alignment.used.sum()}
    return {
        "program": PROGRAM,
        "program_version": __version__,
        "format_version": FORMAT_VERSION,
        "warnings": result.warnings,
        "summary": measures.wall_row,
        "settings": result.settings,
        "landmarks": landmarks_to_json(ventricle.landmarks),
        "anatomy": {
            "nodes": len(ventricle.points),
            "tetrahedra": len(ventricle.tetrahedra),
            "volume_ml": ventricle.node_volumes().sum() / 1000,
            "notes": ventricle.notes,
        },
        "images": images,
        "checks": result.checks,
        "notes": field.notes,
        "parameters": field.parameters,
    }
