"""A result as the scene keeps it: a result folder without the files that only saving needs.

The maps of a result folder take longer to write than a refit takes. So a draft holds the uncropped images that they
are made from, and `finish_draft` writes them when the user saves.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

from ...field.field import FIBERS_FILE, field_to_mesh
from ...files.tables import write_rows
from ...measures.writing import SEGMENTS_FILE
from ...meshes.mesh import Mesh
from ...meshes.vtk_files import to_vtk
from ...result.folder import (
    IMAGES_FILE,
    load_result,
    read_images,
    save_result,
    write_description,
    write_images,
    write_result,
)
from ...result.result import Result
from .insertion import with_insertion
from .slice_maps import save_slice_maps, slice_maps

DRAFT_FILE, MAPS_FILE = "draft.json", "slice-maps.npz"
_WHOLE_IMAGES_FILE = "whole-images.npz"  # only in drafts that hold cropped images too
_MOST_PIXELS = 20_000_000  # a copy of a larger scan in each result would cost more than the maps do


@dataclass(frozen=True)
class Amendments:
    """What the user has changed since the fit: the case's name, and the RV insertion in RAS mm."""

    case: str | None = None
    rv_insertion: list[float] | None = None

    def applied_to(self, result: Result) -> Result:
        field, settings = result.field, dict(result.settings)
        if self.case is not None:
            settings["case"] = self.case
        if self.rv_insertion is not None:
            settings["rv_insertion"] = self.rv_insertion
            field = replace(field, ventricle=with_insertion(field.ventricle, np.array(self.rv_insertion)))
        gone = set(result.field.ventricle.notes) - set(field.ventricle.notes)
        notes = tuple(note for note in result.notes if note not in gone)
        return replace(result, field=field, settings=settings, notes=notes)


def write_draft(result: Result, folder: Path) -> None:
    """Write a draft into a new folder. `load_result` reads it as it reads any result."""
    folder.mkdir()
    scan, alignment = result.scan, result.alignment
    if scan is not None and sum(image.pixels.size for image in scan.images) > _MOST_PIXELS:
        write_result(result, folder, report=False)
        return
    write_rows(folder / SEGMENTS_FILE, result.measures.segment_rows)
    _write_raw(field_to_mesh(result.field, result.measures.points), folder / FIBERS_FILE)
    if scan is not None and alignment is not None:
        write_images(scan, alignment, folder / IMAGES_FILE)
        save_slice_maps(slice_maps(result.measures), folder / MAPS_FILE)
    write_description(result, folder)
    (folder / DRAFT_FILE).write_text("{}", encoding="ascii")


def finish_draft(folder: Path, out: Path, amendments: Amendments, *, overwrite: bool = False) -> None:
    """Write the whole result folder of a draft, or of a result that has amendments."""
    result = load_result(folder)
    if (folder / _WHOLE_IMAGES_FILE).exists():
        scan, alignment = read_images(folder / _WHOLE_IMAGES_FILE)
        result = replace(result, scan=scan, alignment=alignment)
    save_result(amendments.applied_to(result), out, overwrite=overwrite, report=False)


def _write_raw(mesh: Mesh, path: Path) -> None:
    """Write a .vtu with its arrays as they lie in memory, which few other programs read, but VTK ten times faster."""
    grid = to_vtk(replace(mesh, field_data={**mesh.field_data, "SPACE": "RAS"}))
    grid.GetCells().ConvertTo32BitStorage()
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(grid)
    writer.SetFileName(str(path))
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(f"{path} could not be written. Check the disk space of Slicer's temporary folder.")
