"""Time and memory of a fit against the yardstick, and of the largest inputs."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.simulation.api import simulate
from CardiacFiberLib.simulation.heart import WALL, label_image
from CardiacFiberLib.simulation.phantom import make_phantom

from ..cases import scan_files, write_phantom_mesh
from ..frame import Unavailable, cardiacfiber, measure, table
from ..page import in_short
from ..patients import case_names

ORDER = 80
PROTOCOLS = {"STEAM": "-steam", "Spin echo": "-se", "All": ("-steam", "-se")}


def section(run):
    if find_spec("dipy") is None:
        raise Unavailable("it needs DIPY, which is in the dependency group `benchmark`")
    folder = run.scratch / "speed"
    folder.mkdir()
    names = [name for name in case_names("routine") if name.endswith(PROTOCOLS["All"])]
    names = ["p26-systole-steam", "p58-infarct-se"] if run.quick else names
    costs = {name: _routine_costs(run.shared / "routine" / name, folder / name) for name in names}
    rows = []
    for protocol, endings in PROTOCOLS.items():
        own = [found for name, found in costs.items() if name.endswith(endings)]
        usual, labels, alone, report = np.transpose([[cost.seconds for cost in found] for found in own])
        ratios = (f"{np.mean(ours / usual):.2f} ({np.max(ours / usual):.2f})" for ours in (labels, alone))
        memory = max(cost.gigabytes for found in own for cost in found[1:3])
        rows.append(
            [f"{protocol}, {len(own)} scans", usual.mean(), labels.mean(), *ratios, f"{memory:.2f}", report.mean()]
        )
    header = ["Scans", "Yardstick (s)", "`fit` (s)", "Ratio (worst)", "With no anatomy", "Most GB", "`report` (s)"]
    ratios = (cell.split()[0] for cell in rows[-1][3:5])
    short = "A routine fit takes {} times as long as SimpleITK and DIPY need for the slices, and {} with no anatomy."
    large, error = _large_costs(run, folder)
    others = [[name, cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"] for name, cost in large.items()]
    return f"""## Speed
{in_short(short.format(*ratios))}

Whole commands, from start-up to files written, with fits under `--no-report`. The yardstick registers each image by a
translation and by correlation with SimpleITK, and fits the wall's pixels with DIPY. It gives no 3D field and writes
nothing. The programs take turns on each of the [routine scans](#routine-scans), where `fit` has the cine labels. The
table has means of their times, and of the scans' ratios.

{table(header, rows)}

{table(["Command", "Seconds", "Processor seconds", "GB"], others)}

The mean error of the dense fit is {error:.1f}°."""


def _routine_costs(case, out):
    """The costs of the yardstick, of `fit` with and without an anatomy, and of `report`."""
    scan = case / "dwi.nii.gz"
    commands = [
        [sys.executable, Path(__file__).parents[1] / "usual_pipeline.py", scan, case / "slice-mask.nii.gz"],
        cardiacfiber("fit", scan, "--anatomy", case / "cine-labels.nii.gz", "--out", out / "labels", "--no-report"),
        cardiacfiber("fit", scan, "--out", out / "alone", "--no-report"),
        cardiacfiber("report", out / "labels"),
    ]
    return [measure(command) for command in commands]


def _large_costs(run, folder):
    """The costs of other scans and of large meshes by name, and the dense fit's error."""
    size, heart = 50_000 if run.quick else 1_000_000, make_phantom("clinic")

    def fit(name, scans, anatomy, *options):
        return cardiacfiber("fit", *scans, "--anatomy", anatomy, "--out", folder / name, "--no-report", *options)

    def shared(name, *options):
        return fit(name, scan_files(name), run.shared / "scans" / name / "labels.nii.gz", *options)

    voxel = float(np.cbrt(np.sum(label_image(heart, 1.0)[0] == WALL) / (1.02 * size)))
    dense = simulate(heart, folder / "scan-dense", preset="dense", pixel=voxel, thickness=voxel, directions=32)
    cells = write_phantom_mesh(heart, size, folder / "mesh.vtu")
    transfer = ("transfer", folder / "dense", "--to", folder / "mesh.vtu", "--out")
    commands = {
        "`fit` of the clinic scan, from DICOM": shared("clinic"),
        "`fit --method published` of paper-smooth": shared("paper-smooth", "--method", "published"),
        "`fit --right-wall` of dog-dense": shared("dog-dense", "--right-wall", "4"),
        f"`fit` of {size:,} wall voxels with 32 directions": fit("dense", dense.scans, dense.anatomy),
        f"`transfer` of that to {cells:,} tetrahedra, as VTK": cardiacfiber(*transfer, folder / "fibers.vtu"),
        "The same, for openCARP": cardiacfiber(*transfer, folder / "opencarp.lon"),
        "The same, for FEBio": cardiacfiber(*transfer, folder / "febio.feb"),
    }
    return {name: measure(command) for name, command in commands.items()}, mean_error(folder / "dense", dense.truth)
