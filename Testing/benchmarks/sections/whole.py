"""Completing a ring of slices to a whole ventricle."""

import nibabel
import numpy as np
from scipy.spatial import KDTree

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.anatomy.voxelising import WALL
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.meshes.grid import Grid
from CardiacFiberLib.simulation.phantom import draw_patient
from CardiacFiberLib.simulation.scanner import simulate_scan

from ..cases import MEASURED, measured_heart, truth_file
from ..frame import table
from ..page import in_short
from ..patients import case_names, folder_of

ORDER = 68
NEAR_MM = 3.0
# The patients on whom the shape was developed.
SEEN = ("p12", "p22", "p36", "p64", "p68", "p74")
LEVELS = ((0.34, 0.56, 0.78), (0.35, 0.47, 0.59), (0.5, 0.62, 0.74))
SEEDS = range(100, 106)


def section(run):
    names = [name for kind in ("routine", "patients") for name in case_names(kind) if _slices(run, name) == 3]
    names = names[:1] if run.quick else names
    found = dict(zip(names, run.map(_patient, names), strict=True))
    groups = {
        "`routine/`": [name for name in names if folder_of(name).parent.name == "routine"],
        "`patients/`": [name for name in names if folder_of(name).parent.name == "patients"],
        "Without the six patients used in development": [name for name in names if not name.startswith(SEEN)],
    }
    shapes = [[title, *_shape_cells([found[name] for name in own])] for title, own in groups.items() if own]

    jobs = {
        "Simulated adults": [(seed, 0) for seed in SEEDS],
        "The same, with a long-axis slice": [(seed, 1) for seed in SEEDS],
        **{f"The {name}'s measured fibers": [(name, 0)] for name in ("dog", "rabbit")},
    }
    jobs = {title: own[:1] for title, own in list(jobs.items())[:1]} if run.quick else jobs
    every = [job for own in jobs.values() for job in own]
    hearts = dict(zip(every, run.map(_heart, every), strict=True))
    fibers = [[title, *_fiber_cells([hearts[job] for job in own])] for title, own in jobs.items()]
    near = np.mean([one["near"] for one in found.values() if one])
    return f"""## A whole ventricle from three slices

{in_short(f"From three slices alone, {_percent(near)} of the cine's wall lies within 3 mm of the completed ventricle.")}

Every three-slice scan was fitted with `--whole-ventricle` and no anatomy. A sound mesh is closed at the apex, and has
positive volumes and all 17 segments. The cine's labels lack the apex and any basal slice whose wall is open, so the
completed wall is larger. Its nearness to them is counted only between their outer slices. No constant was fitted to
these labels, but the rule for wide hearts was added after all of them had been seen once.

{table(["Scans", "Sound meshes", "Labels within 3 mm of the wall", "In the worst scan", "Wall within 3 mm of the labels", "Volume, over the labels'"], shapes)}

Simulated hearts were scanned in three slices at several levels, with both routine protocols and in both phases. The
figures are means over the added wall. Where it lies outside the true wall, the truth is the nearest surface's fiber.
The cones' constants were chosen on other scans of the same dog and rabbit.

{table(["Hearts", "Apex off (mm)", "Base off (mm)", "Error (°)", "Cone (°)", "Held by the cones", "In the worst heart"], fibers)}"""  # noqa: E501


def _slices(run, name):
    return nibabel.load(run.shared / folder_of(name).parent.name / name / "dwi.nii.gz").shape[2]


def _percent(share):
    return f"{100 * share:.0f} %"


def _shape_cells(found):
    fits = [one for one in found if one]
    near, back, volume = ([one[name] for one in fits] for name in ("near", "back", "volume"))
    sound = f"{sum(one['sound'] for one in fits)} of {len(found)}"
    return sound, _percent(np.mean(near)), _percent(min(near)), _percent(np.mean(back)), f"{np.median(volume):.2f}"


def _fiber_cells(found):
    apex, base, error, cone, held = np.transpose(found)
    return (
        *(float(np.mean(values)) for values in (apex, base, error, cone)),
        _percent(held.mean()),
        _percent(held.min()),
    )


def _patient(name):
    try:
        wall = cf.fit(folder_of(name) / "dwi.nii.gz", whole_ventricle=True).field.ventricle
    except cf.InputError as error:
        print(f"{name}: {error}")
        return None
    layers, affine = read_labels(folder_of(name) / "cine-labels.nii.gz")[:2]
    grid, voxels = Grid(layers.shape[1:], affine), np.argwhere(layers[0] == WALL)
    # A node is compared, within the plane, with the cine's slice that holds it.
    across = np.argmax(grid.spacings)
    places = grid.indices(wall.points)
    places[:, across] = np.rint(places[:, across])
    covered = np.isin(places[:, across], voxels[:, across])
    apart = KDTree(grid.world(voxels)).query(grid.world(places[covered]))[0]
    return {
        "sound": wall.closed_apex and wall.cell_volumes.min() > 0 and len(set(wall.aha_segment)) == 17,
        "near": np.mean(wall.locator.matrix(grid.world(voxels[::3]))[1] <= NEAR_MM),
        "back": np.average(apart <= NEAR_MM, weights=wall.node_volumes()[covered]),
        "volume": wall.cell_volumes.sum() / (len(voxels) * abs(np.linalg.det(affine))),
    }


def _heart(job):
    """The errors of the apex and the base along the axis, and the added wall's error, cone and share held."""
    name, long_axis = job
    if name in MEASURED:
        (heart, truth), preset, seed = measured_heart(name), "spin-echo", 0
        ends = truth.ventricle.landmarks
    else:
        preset, seed = ("spin-echo", "steam")[name % 2], name
        heart = ends = draw_patient(seed, preset, systole=seed % 4 > 1)
    scan = simulate_scan(heart, preset, slices=LEVELS[seed % 3], long_axis_slices=long_axis, seed=seed).scan
    field = cf.fit(scan, whole_ventricle=True).field
    wall = field.ventricle
    true = load_samples(truth_file(name)).at(wall.points)[0] if name in MEASURED else heart.fiber(wall.points)
    errors, weights = angle_between(field.fiber, true), wall.node_volumes() * wall.added
    means = np.average([errors, field.uncertainty, errors <= field.uncertainty], axis=1, weights=weights)
    apart = np.subtract([wall.landmarks.apex, wall.landmarks.base], [ends.apex, ends.base])
    return *np.abs(apart @ wall.landmarks.axis), *means
