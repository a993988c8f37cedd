"""The unsmoothed maps against DIPY's and CarDpy's, on the same aligned images."""

import os
import subprocess
from pathlib import Path

import numpy as np
from scipy import ndimage

from CardiacFiberLib.field.angles import wrapped
from CardiacFiberLib.measures.quantities import MEASURES
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.measures.tensors import track_pixels
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings

from ..frame import Unavailable, table

ORDER = 52
CASES = ("p78-diastole", "p78-systole", "p36-diastole", "p36-systole")
NAMES = ("md", "fa", "mode", "lambda1", "lambda2", "lambda3", "helix_angle", "e2a")
VARIABLE = "CARDPY_PYTHON"


def section(run):
    python = os.environ.get(VARIABLE)
    if not python:
        raise Unavailable(f"set {VARIABLE} to the Python of an environment that has the package cardpy-cmr")
    folders = [run.shared / "patients" / case for case in CASES[: 1 if run.quick else None]]
    slices = run.map(_middle_slice, [(folder, run.scratch / f"peers-{folder.name}.npz") for folder in folders])
    script = Path(__file__).parents[1] / "run_cardpy.py"
    subprocess.run([python, script, *(path for path, *_ in slices)], check=True, stdout=subprocess.DEVNULL)

    maps = {"ours": [], "DIPY": [], "CarDpy": []}
    for path, (column, row), ours, dipy in slices:
        maps["ours"].append(ours)
        maps["DIPY"].append(dipy)
        maps["CarDpy"].append(
            {name: values[row, column] for name, values in np.load(path.with_suffix(".cardpy.npz")).items()}
        )
    maps = {
        tool: {name: np.concatenate([own[name] for own in parts]) for name in NAMES} for tool, parts in maps.items()
    }
    rows = [
        [
            MEASURES[name].label.replace("|E2A|", "Absolute E2A"),
            *_agreement(name, maps, "DIPY"),
            *_agreement(name, maps, "CarDpy"),
        ]
        for name in NAMES
    ]
    head = [f"{tool}: {figure}" for tool in ("DIPY", "CarDpy") for figure in ("bias", "distance", "r")]
    return f"""## Agreement with DIPY and CarDpy

The maps in `maps/slices_unsmoothed` are compared with each tool's nonlinear least-squares fit of the same aligned
images, in the {len(maps["ours"]["md"])} wall pixels of the middle slices of {len(slices)} simulated patient scans.
The bias is the median of ours minus the tool's, the distance is the median absolute difference, and r is Pearson's
correlation. The true diffusivities are the same in all pixels, so their r only compares the tools' noise.

Neither tool corrects for partial volume, the helix's turn or noise. DIPY's eigenvectors are measured in our wall frame.
CarDpy finds its own frame from the mask, with the slice's normal as the long axis, so its angles differ where the wall
is oblique to the slice.

{table(["", *head], rows)}"""


def _agreement(name, maps, tool):
    known = np.isfinite(maps[tool][name])
    ours, theirs = maps["ours"][name][known], maps[tool][name][known]
    difference = wrapped(ours - theirs) if MEASURES[name].average == "axial" else ours - theirs
    digits = MEASURES[name].decimals + 1
    correlation = np.corrcoef(ours, ours - difference)[0, 1]
    return f"{np.median(difference):+z.{digits}f}", f"{np.median(np.abs(difference)):.{digits}f}", f"{correlation:.2f}"


def _middle_slice(job):
    """Fit a scan, and save its middle slice for CarDpy. Returns that file, the pixels, and our and DIPY's values."""
    folder, path = job
    result = fit_scan([folder / "dwi.nii.gz"], folder / "cine-labels.nii.gz", FitSettings())
    scan, alignment = result.scan, result.alignment
    slices = Measures(result.field, scan, alignment).slices
    own = slices[len(slices) // 2]
    shape = scan.images[own.images[0]].pixels.shape
    places = track_pixels(scan, alignment, own.images, np.argwhere(np.ones(shape))[:, ::-1])[0]
    images = [
        ndimage.map_coordinates(scan.images[index].pixels, places[:, k, ::-1].T, mode="mirror").reshape(shape)
        for k, index in enumerate(own.images)
    ]
    images, b = np.maximum(np.stack(images, axis=-1), 1e-3), scan.b[own.images]
    directions = alignment.directions(scan)[own.images]

    # CarDpy's axes are the columns, the rows and the slice's normal. It cannot be given a mask for its tensor fit.
    first = scan.images[own.images[0]]
    x, y = (first.affine[:3, :2] / first.spacing).T @ alignment.rotation
    low, high = np.maximum(own.wall.min(axis=0) - 5, 0), own.wall.max(axis=0) + 6
    window, mask = np.s_[low[1] : high[1], low[0] : high[0]], np.zeros(shape, bool)
    mask[own.wall[:, 1], own.wall[:, 0]] = True
    np.savez(
        path, images=images[window], mask=mask[window], b=b, directions=directions @ np.array([x, y, np.cross(x, y)]).T
    )

    frame = result.field.ventricle.frame[own.samples.values["node"]]
    dipy = _dipy(images[own.pixels[:, 1], own.pixels[:, 0]], b, directions, frame)
    return path, (own.pixels - low).T, {name: own.samples.values[name] for name in NAMES}, dipy


def _dipy(signals, b, directions, frame):
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    fit = TensorModel(gradient_table(b, bvecs=directions, b0_threshold=0), fit_method="NLLS").fit(signals)
    first, second = np.moveaxis(frame @ fit.evecs, -1, 0)[:2]
    helix = np.arctan(first[:, 1] / first[:, 0])
    across = second[:, 1] * np.cos(helix) - second[:, 0] * np.sin(helix)
    return {
        "md": 1000 * fit.md,
        "fa": fit.fa,
        "mode": fit.mode,
        **{f"lambda{k + 1}": 1000 * fit.evals[:, k] for k in range(3)},
        "helix_angle": np.degrees(helix),
        "e2a": np.degrees(np.arctan(np.abs(second[:, 2] / across))),
    }
