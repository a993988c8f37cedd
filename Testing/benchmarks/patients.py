"""The simulated scans of patients in the reference data, their anatomies, and a fit's error on them."""

import time

import nibabel
import numpy as np

import CardiacFiberLib as cf
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers
from CardiacFiberLib.field.field import interpolate_lines
from CardiacFiberLib.meshes.locator import Locator

from .frame import SHARED

TUNED_ON = ("p61", "p64", "p70", "p21", "p25", "p33", "p09", "p52", "p88")
"""The subjects on which constants were chosen. The others are reported apart."""
TRUE_MD = 1.45
ANATOMIES = {
    "cine": "Cine labels",
    "moved": "Cine labels, moved by 10 mm",
    "mask": "Wall mask on the slices",
    "none": "None: found in the scan",
}
THIRDS = ("helix_angle_endo", "helix_angle_mid", "helix_angle_epi")

_fitted = {}


def folder_of(name):
    return next(SHARED / kind / name for kind in ("patients", "routine") if (SHARED / kind / name).is_dir())


def case_names(kind="patients"):
    return sorted(folder.name for folder in (SHARED / kind).glob("p*") if folder.is_dir())


def is_tuned_on(name):
    return name.split("-")[0] in TUNED_ON


def plain_mask(name, folder):
    """Write the wall's label on the scan's own pixels, without the blood, and return the file."""
    if (path := folder_of(name) / "slice-mask.nii.gz").exists():
        return path
    labels = nibabel.load(folder_of(name) / "slice-labels.nii.gz")
    path = folder / f"{name}-mask.nii.gz"
    nibabel.save(nibabel.Nifti1Image((np.asarray(labels.dataobj) == 1).astype(np.uint8), labels.affine), path)
    return path


def moved_labels(name, folder):
    """Write the cine labels 10 mm away, roughly along the breathing. Returns the file and that move (3,)."""
    rng = np.random.default_rng(list(name.encode()))
    direction = rng.choice([-1, 1]) * np.array([0.15, -0.3, 0.94]) + 0.4 * rng.normal(size=3)
    labels, affine = nibabel.load(folder_of(name) / "cine-labels.nii.gz"), np.eye(4)
    affine[:3, 3] = 10 * direction / np.linalg.norm(direction)
    path = folder / f"{name}-moved.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.asarray(labels.dataobj), affine @ labels.affine), path)
    return path, affine[:3, 3]


def figures(name, result, move=0.0):
    """A fit's errors and cones at the true points, and its measures. Angles are degrees."""
    truth, field = np.load(folder_of(name) / "truth.npz"), result.field
    weights, distance = Locator(field.ventricle.points, field.ventricle.tetrahedra).matrix(truth["points"] + move)
    fibers, row = interpolate_lines(weights, field.fiber), result.measures.wall_row
    errors, cones = angle_between(fibers, truth["fiber"]), weights @ field.uncertainty
    frames = field.ventricle.frame[np.asarray(weights.argmax(axis=1)).ravel()]
    helix, true_helix = (np.degrees(angles_from_fibers(frames, one)[0]) for one in (fibers, truth["fiber"]))
    bias = (helix - true_helix + 90) % 180 - 90
    third = np.clip(3 * truth.get("depth", weights @ field.ventricle.depth), 0, 2).astype(int)
    found = {
        "error": errors.mean(),
        "cone": cones.mean(),
        "held": np.mean(errors <= cones),
        "filled": np.mean(distance < 1),
        "bias": np.bincount(third, bias) / np.bincount(third),
        "thirds": np.array([row[column] for column in THIRDS], float),
        "intervals": np.array([row[f"{column}_ci95"] for column in THIRDS], float),
        "md": row["md"],
        "fa": row["fa"],
    }
    if "lesion" in truth and truth["lesion"].any():
        core, remote = (third == 0) & (truth["lesion"] > 0.8), (third == 0) & (truth["lesion"] < 0.05)
        change, lost = (values[core].mean() - values[remote].mean() for values in (truth["helix_angle"], bias))
        found |= {"kept": 1 + lost / change, "held_in_scar": np.mean((errors <= cones)[truth["lesion"] > 0.5])}
    return found


def fit_case(kind, name, scratch):
    """The `figures` of a scan with one of the `ANATOMIES`, or on its "diastole"'s labels. None if it is refused."""
    folder, anatomy, move = folder_of(name), None, 0.0
    if kind in ("cine", "diastole"):
        anatomy = folder_of(name if kind == "cine" else name.replace("systole", "diastole")) / "cine-labels.nii.gz"
    elif kind == "moved":
        anatomy, move = moved_labels(name, scratch)
    elif kind == "mask":
        anatomy = plain_mask(name, scratch)
    start = time.process_time()
    try:
        result = cf.fit(folder / "dwi.nii.gz", anatomy)
    except cf.InputError as error:
        print(f"{name} with {kind}: {error}")
        return None
    return {"seconds": time.process_time() - start} | figures(name, result, move)


def fit_cases(run, jobs):
    """`fit_case` by (kind, name). Sections share the fits."""
    new = [job for job in dict.fromkeys(jobs) if job not in _fitted]
    _fitted.update(zip(new, run.map(_fit_job, [(*job, run.scratch) for job in new]), strict=True))
    return _fitted


def _fit_job(job):
    return fit_case(*job)
