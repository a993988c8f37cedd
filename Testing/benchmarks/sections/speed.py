"""Time and memory of whole commands."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.locator import Locator
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.heart import WALL, label_image
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.workflows.simulate import simulate

from ..cases import reference, scan_files
from ..frame import Unavailable, cardiacfiber, measure, table

ORDER = 80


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
    repeated = {
        "`fit` of the clinic scan, from DICOM": shared("clinic"),
        "SimpleITK registration and DIPY tensors on the same images": _usual(folder),
        "The first `fit`, with its report": [word for word in shared("clinic") if word != "--no-report"],
    }
    single = {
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
    costs = {
        name: sorted(map(measure, [command] * 3), key=lambda c: c.seconds)[1] for name, command in repeated.items()
    }
    costs |= {name: measure(command) for name, command in single.items()}
    rows = [[name, cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"] for name, cost in costs.items()]
    return f"""## Speed

Whole commands, from start-up to files written, with fits under `--no-report`. The first three rows are medians of three
runs. The yardstick in the second row reads arrays that are already decoded, fits only the wall's pixels, and gives no
3D field. Its ratio to the first is 1 to {rows[0][1] / rows[1][1]:.1f}.

{table(["Command", "Seconds", "Processor seconds", "GB"], rows)}

The mean error of the dense fit is {mean_error(folder / "dense", dense.truth):.1f}°."""


def _usual(folder):
    scan, ventricle = read_scan(scan_files("clinic")), reference("clinic").ventricle
    members = np.array([np.flatnonzero(scan.slices == number) for number in np.unique(scan.slices)])
    pixels = np.array([image.pixels for image in scan.images])[members]
    places = np.reshape([scan.images[index].positions() for index in members[:, 0]], (-1, 3))
    wall = (Locator(ventricle.points, ventricle.tetrahedra).cells(places) >= 0).reshape(pixels[:, 0].shape)
    np.savez(folder / "images.npz", pixels=pixels, b=scan.b[members], directions=scan.directions[members], wall=wall)
    return [sys.executable, Path(__file__).parents[1] / "usual_pipeline.py", folder / "images.npz"]


def _write_mesh(heart, cells, path):
    size = 2.0
    while len((mesh := heart.mesh(size))[1]) < cells:
        size *= 0.97
    write_mesh(Mesh.from_cells(*mesh), path)
    return len(mesh[1])
