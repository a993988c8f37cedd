"""The tasks that a module gives its worker process, besides the commands of the command line. Needs no Slicer."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy import indi
from ..anatomy.building import VentricleBuilder
from ..anatomy.label_files import read_labels, read_outline_sd
from ..anatomy.label_image import label_image
from ..api import fit
from ..files.cache import StageCache
from ..inputs import load_scan
from ..meshes.files import is_mesh_file, read_mesh, write_mesh
from ..progress import Progress, within
from ..scan.formats.archive import save_scan
from ..scan.reading import read_scan
from ..segmentation.anatomy import OutlinedWall, wall_of
from ..segmentation.outlines import OUTLINES_FILE, write_outlines
from ..settings import FitSettings
from .amendments import Amendments, save_amended, write_for_scene

SCAN_FILE, LABELS_FILE, MESH_FILE, RESULT_FOLDER = "scan.npz", "labels.npy", "mesh.vtu", "result"


class PanelTasks:
    """Each method takes the job's scratch folder, a `Progress` and arguments in JSON's types, and returns the same.

    Arrays travel as files in the scratch folder, under the names above.
    """

    def __init__(self) -> None:
        self._stages = StageCache()

    def write_example(self, folder: Path, progress: Progress) -> dict[str, Any]:
        from ..simulation.api import write_example

        case = write_example(folder / "example", progress=progress)
        return {"scans": case.scans, "anatomy": case.anatomy, "truth": case.truth}

    def read_scan(self, folder: Path, progress: Progress, files: list[str], settings: dict[str, Any]) -> None:
        save_scan(load_scan([Path(file) for file in files], FitSettings(**settings), progress), folder / SCAN_FILE)

    def read_anatomy(self, folder: Path, progress: Progress, file: str, frame: int | None) -> dict[str, Any]:
        """Convert a file to what Slicer can take without work: a VTK mesh, or whole-number labels and their list."""
        progress("Reading the anatomy", 0.0)
        path = Path(file)
        if is_mesh_file(path):
            write_mesh(read_mesh(path), folder / MESH_FILE)
            return {"notes": []}
        notes: tuple[str, ...] = ()
        if indi.is_indi_mask(path):
            scan = read_scan(folder / SCAN_FILE) if (folder / SCAN_FILE).exists() else None
            labels, affine = indi.read_indi_mask(path, scan)
            layers, names = labels[None], {(0, indi.WALL): "Left wall"}
        else:
            layers, affine, names, notes = read_labels(path, frame)
        label_image(layers, affine, names)  # refuses what is no segmentation
        layers = whole_labels(layers)
        np.save(folder / LABELS_FILE, np.ascontiguousarray(layers.transpose(0, 3, 2, 1)))
        segments = list_segments(layers, names)
        return {"notes": notes, "affine": affine, "segments": segments, "outline_sd": read_outline_sd(path)}

    def find_landmarks(self, folder: Path, progress: Progress, file: str, options: dict[str, Any]) -> dict[str, Any]:
        progress("Finding the long axis", 0.3)
        return asdict(VentricleBuilder.from_file(file, **options).landmarks())

    def find_outlines(self, folder: Path, progress: Progress, settings: dict[str, Any]) -> dict[str, Any]:
        """Write the outlines. Returns by slice the `offsets` in RAS mm from its mean image to the heart at rest."""
        scan = read_scan(folder / SCAN_FILE)
        wall = wall_of(scan, FitSettings(**settings), within(progress, 0, 0.8))
        write_outlines(folder / OUTLINES_FILE, wall)
        offsets: dict[str, np.ndarray] = {}
        for level in wall.slices:
            first = next(image for image in scan.images if image.slice in level.numbers)
            offsets |= dict.fromkeys(map(str, level.numbers), (level.affine - first.affine)[:3, 3])
        return {"offsets": offsets}

    def find_outline_landmarks(self, folder: Path, progress: Progress, settings: dict[str, Any]) -> dict[str, Any]:
        progress("Finding the long axis", 0.8)
        wall = OutlinedWall.from_file(folder / OUTLINES_FILE, read_scan(folder / SCAN_FILE), FitSettings(**settings))
        return asdict(wall.landmarks())

    def fit(self, folder: Path, progress: Progress, scan: str | None, anatomy: str, settings: dict[str, Any]) -> None:
        result = fit(scan, anatomy, progress=within(progress, 0, 0.9), cache=self._stages, **settings)
        progress("Measuring the segments", 0.9)
        write_for_scene(result, folder / RESULT_FOLDER)

    def finish_result(self, folder: Path, progress: Progress, out: str, overwrite: bool, **amendments: Any) -> None:
        progress("Writing the result", 0.0)
        save_amended(folder / RESULT_FOLDER, Path(out), Amendments(**amendments), overwrite=overwrite)


def whole_labels(layers: np.ndarray) -> np.ndarray:
    """Return label values in the smallest integer type that holds them."""
    if layers.dtype.kind not in "iu":
        layers = np.rint(np.nan_to_num(layers, posinf=0, neginf=0))
    ends = (0, int(layers.min()), int(layers.max()))
    return layers.astype(np.result_type(*map(np.min_scalar_type, ends)), copy=False)


def list_segments(layers: np.ndarray, names: dict[tuple[int, int], str]) -> list[tuple[int, int, str]]:
    """List the layer, label value and name of each segment of whole-number labels (layers, i, j, k)."""
    segments = []
    for number, layer in enumerate(layers):
        voxels = layer.ravel("K")
        for value in sorted({*np.unique(voxels[voxels != 0]).tolist(), *(v for own, v in names if own == number)}):
            default = f"Label {value if len(layers) == 1 else number + 1}"
            segments.append((number, value, names.get((number, value), default)))
    return segments
