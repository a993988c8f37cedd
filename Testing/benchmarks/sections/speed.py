"""Time and memory of whole commands."""

import sys
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np

from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.scan.formats.nifti import write_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.api import simulate
from CardiacFiberLib.simulation.heart import WALL, label_image
from CardiacFiberLib.simulation.phantom import make_phantom

from ..cases import reference, scan_files
from ..frame import Unavailable, cardiacfiber, measure, table
from ..page import in_short

ORDER = 80
PATIENTS = {"p63-diastole": "five slices", "p22-diastole": "three slices", "p61-diastole": "one slice"}


def section(run):
    if find_spec("dipy") is None:
        raise Unavailable("it needs DIPY, which is in the dependency group `benchmark`")
    folder, size = run.scratch / "speed", 50_000 if run.quick else 1_000_000
    folder.mkdir()

    def fit(name, scans, anatomy, *options):
        return cardiacfiber("fit", *scans, "--anatomy", anatomy, "--out", folder / name, "--no-report", *options)

    def shared(name, *options):
        return fit(name, scan_files(name), run.shared / "scans" / name / "labels.nii.gz", "--overwrite", *options)

    heart = make_phantom("clinic")
    once, tenfold = (simulate(heart, folder / f"scan-{n}", preset="clinic", repeats=2 * n) for n in (1, 10))
    voxel = float(np.cbrt(np.sum(label_image(heart, 1.0)[0] == WALL) / (1.02 * size)))
    dense = simulate(heart, folder / "scan-dense", preset="dense", pixel=voxel, thickness=voxel, directions=32)
    cells = _write_mesh(heart, size, folder / "mesh.vtu")
    transfer = ("transfer", folder / "once", "--to", folder / "mesh.vtu", "--out")
    clinic = _as_nifti(folder)
    usual = [sys.executable, Path(__file__).parents[1] / "usual_pipeline.py"]
    pairs = {
        "the clinic scan, from NIfTI": (
            fit("a", clinic[:1], run.shared / "scans/clinic/labels.nii.gz", "--overwrite"),
            [*usual, *clinic],
        )
    }
    for name, slices in PATIENTS.items():
        patient = run.shared / "patients" / name
        pairs[f"a patient's {slices}"] = (
            fit("b", [patient / "dwi.nii.gz"], patient / "cine-labels.nii.gz", "--overwrite"),
            [*usual, patient / "dwi.nii.gz", patient / "slice-labels.nii.gz"],
        )
    single = {
        "`fit` of the clinic scan, from DICOM": shared("clinic"),
        "The same, with its report and figures": [word for word in shared("clinic") if word != "--no-report"],
        "`fit` of the three slices without an anatomy": cardiacfiber(
            "fit", run.shared / "patients/p22-diastole/dwi.nii.gz", "--out", folder / "c", "--no-report"
        ),
        "`fit` of paper-smooth": shared("paper-smooth"),
        "`fit --method published` of paper-smooth": shared("paper-smooth", "--method", "published"),
        "`fit` of 180 simulated images": fit("once", once.scans, once.anatomy),
        "`fit` of 1,800 simulated images": fit("tenfold", tenfold.scans, tenfold.anatomy),
        f"`fit` of {size:,} wall voxels with 32 directions": fit("dense", dense.scans, dense.anatomy),
        "`fit --right-wall` of dog-dense": shared("dog-dense", "--right-wall", "4"),
        f"`transfer` to {cells:,} tetrahedra, as VTK": cardiacfiber(*transfer, folder / "fibers.vtu"),
        "The same, for openCARP": cardiacfiber(*transfer, folder / "opencarp.lon"),
        "The same, for FEBio": cardiacfiber(*transfer, folder / "febio.feb"),
    }
    compared = []
    for name, commands in pairs.items():
        # The two take turns, so that a change in the machine's speed meets both.
        runs = zip(*([measure(command) for command in commands] for _ in range(3)), strict=True)
        ours, yardstick = (sorted(costs, key=lambda cost: cost.seconds)[1] for costs in runs)
        ratio = ours.seconds / yardstick.seconds
        compared.append([name, ours.seconds, ours.cpu_seconds, f"{ours.gigabytes:.2f}", yardstick.seconds, ratio])
    costs = {name: measure(command) for name, command in single.items()}
    rows = [[name, cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"] for name, cost in costs.items()]
    ratios = [row[-1] for row in compared]
    short = (
        f"A fit takes {min(ratios):.1f} to {max(ratios):.1f} times as long as SimpleITK and DIPY need for the slices."
    )
    return f"""## Speed
{in_short(short)}

Whole commands, from start-up to files written, with fits under `--no-report`. The first table has medians of three
runs. The yardstick registers each image by a translation and by correlation with SimpleITK, and fits the wall's pixels
with DIPY. It gives no 3D field and writes nothing.

{table(["`fit` of", "Seconds", "Processor seconds", "GB", "The yardstick's seconds", "Ratio"], compared)}

{table(["Command", "Seconds", "Processor seconds", "GB"], rows)}

The mean error of the dense fit is {mean_error(folder / "dense", dense.truth):.1f}°."""


def _as_nifti(folder):
    """Write the clinic scan, and a mask of the wall on its pixels."""
    (path,), ventricle = write_scan(read_scan(scan_files("clinic")), folder), reference("clinic").ventricle
    image = nibabel.load(path)
    places = nibabel.affines.apply_affine(image.affine, np.indices(image.shape[:3]).reshape(3, -1).T)
    wall = (Locator(ventricle.points, ventricle.tetrahedra).cells(places) >= 0).reshape(image.shape[:3])
    nibabel.save(nibabel.Nifti1Image(wall.astype(np.uint8), image.affine), folder / "wall.nii.gz")
    return [path, folder / "wall.nii.gz"]


def _write_mesh(heart, cells, path):
    size = 2.0
    while len((mesh := heart.mesh(size))[1]) < cells:
        size *= 0.97
    write_mesh(Mesh.from_cells(*mesh), path)
    return len(mesh[1])
