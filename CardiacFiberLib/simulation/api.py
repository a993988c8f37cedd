"""`simulate`: a scan, a label image and the true answer, as files that `fit` and `compare` read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from ..anatomy.label_files import read_labels
from ..errors import InputError
from ..field.samples import Source
from ..files.staging import FolderKind, check_folder, whole_folder
from ..meshes.files import write_mesh
from ..meshes.mesh import Mesh
from ..progress import Progress, silent, within
from ..scan.formats.nifti import write_nifti, write_scan
from ..settings import keywords
from .acquisition import Acquisition, AcquisitionKeywords, make_acquisition
from .field_heart import FieldHeart, LabelImage
from .heart import label_image
from .phantom import IN_VIVO_DIFFUSIVITIES, Phantom, healthy_diffusivities, make_phantom
from .scanner import SimulatedScan, simulate_scan

LABELS_FILE = "labels.nii.gz"
TRUTH_FILE = "truth.vtu"
SHIFTS_FILE = "true-shifts.csv"
SIMULATION = FolderKind(
    SHIFTS_FILE, unlisted=r"dwi(-\d+)?\.(nii\.gz|bval|bvec|json|csv)|labels\.nii\.gz|truth\.vtu|true-shifts\.csv"
)


@dataclass(frozen=True)
class SimulatedCase:
    """The files of a simulation: the scan's NIfTI files, the label image, and a mesh with true fibers and tensors."""

    scans: tuple[Path, ...]
    anatomy: Path
    truth: Path

    def moved_to(self, folder: Path) -> "SimulatedCase":
        return SimulatedCase(
            tuple(folder / scan.name for scan in self.scans), folder / LABELS_FILE, folder / TRUTH_FILE
        )


@keywords(Acquisition)
def simulate(
    field: Source | Phantom | None = None,
    out: Path | str | None = None,
    *,
    phantom: str | None = None,
    labels: Path | str | None = None,
    preset: str = "paper",
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[AcquisitionKeywords],
) -> SimulatedCase:
    """Scan a fiber field or a phantom, and write the folder `out`, whole or not at all.

    field: a result folder, a mesh with a `fiber` array, a `FiberField` or a `Phantom`.
    phantom: without a field, the name of one of `PHANTOMS`; by default the paper's smooth one.
    labels: with a field, an image of its tissues: 1 left wall, 2 left blood, 3 right blood, 4 right wall.
    preset, options: the name of one of `PRESETS`, and the fields of `Acquisition` to change in it.
    """
    if out is None:
        raise InputError("A simulation needs a folder to write to. Give `out=`.")
    if field is not None and phantom is not None:
        raise InputError("Both a field and a phantom were given. Choose one to scan.")
    if labels is not None and (field is None or isinstance(field, Phantom)):
        raise InputError("A phantom has its own labels. Leave out `labels=`, or give the field that they belong to.")
    make_acquisition(preset, **options)
    out = Path(out)
    check_folder(out, SIMULATION, overwrite)

    progress("Preparing the heart", 0.0)
    heart: Phantom | FieldHeart
    if field is None:
        heart = make_phantom(phantom or "smooth")
        if heart.diffusivities == IN_VIVO_DIFFUSIVITIES:
            heart = replace(heart, diffusivities=healthy_diffusivities(preset))
    elif isinstance(field, Phantom):
        heart = field
    else:
        tissues = None if labels is None else _read_labels(Path(labels))
        heart = FieldHeart(field, tissues, diffusivities=healthy_diffusivities(preset))
    simulated = simulate_scan(heart, preset, progress=within(progress, 0.1, 0.8), **options)
    progress("Writing the scan", 0.8)
    with whole_folder(out, SIMULATION, overwrite) as partial:
        case = write_case(heart, simulated, partial)
    return case.moved_to(out)


def write_example(folder: Path | str, *, progress: Progress = silent) -> SimulatedCase:
    """Write the example to try the program on: a scan that looks like a patient's."""
    return simulate(out=folder, phantom="patient", preset="patient", progress=progress)


def write_case(heart: Phantom | FieldHeart, simulated: SimulatedScan, folder: Path) -> SimulatedCase:
    """Write a simulation's files into a folder that exists."""
    scans = write_scan(simulated.scan, folder)
    if isinstance(heart, Phantom):
        # A phantom of another size than a human heart gets voxels and cells in proportion.
        scale = 2.0 ** round(float(np.log2(heart.shape.length / 90)))
        write_nifti(folder / LABELS_FILE, *label_image(heart, scale))
        points, tetrahedra = heart.mesh(2 * scale)
        arrays = {"fiber": heart.fiber(points), "tensor": heart.tensor(points).reshape(-1, 9)} | heart.truth(points)
        truth = Mesh.from_cells(points, tetrahedra, point_data=arrays, field_data={"synthetic": np.array([1])})
    else:
        write_nifti(folder / LABELS_FILE, heart.labels[0].astype(np.uint8), heart.labels[1])
        samples = heart.samples
        points = samples.mesh.points[samples.tetrahedra].mean(axis=1) if samples.per_cell else samples.mesh.points
        arrays = {
            "fiber": samples.vectors[samples.parents] if samples.per_cell else samples.vectors,
            "tensor": heart.tensor(points).reshape(-1, 9),
        }
        place = "cell_data" if samples.per_cell else "point_data"
        truth = Mesh.from_cells(samples.mesh.points, samples.tetrahedra, **{place: arrays})  # type: ignore[arg-type]
    write_mesh(truth, folder / TRUTH_FILE)
    rows = np.column_stack(
        [[(image.slice, image.volume) for image in simulated.scan.images], simulated.alignment.shifts]
    )
    header = "slice,volume,right_mm,anterior_mm,superior_mm"
    np.savetxt(folder / SHIFTS_FILE, rows, fmt="%d,%d,%.3f,%.3f,%.3f", header=header, comments="")
    return SimulatedCase(tuple(scans), folder / LABELS_FILE, folder / TRUTH_FILE)


def _read_labels(path: Path) -> LabelImage:
    layers, affine, *_ = read_labels(path)
    return layers.max(axis=0), affine
