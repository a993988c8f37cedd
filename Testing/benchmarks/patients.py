"""The simulated scans of patients in the reference data, their anatomies, and a fit's error on them."""

import nibabel
import numpy as np

from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.interpolation import interpolate_lines
from CardiacFiberLib.meshes.locator import Locator

from .frame import SHARED

TUNED_ON = ("p61", "p64", "p70", "p21", "p25", "p33", "p09", "p52", "p88")
"""The subjects on which constants were chosen. The others are reported apart."""
TRUE_MD = 1.45


def case_names():
    return sorted(folder.name for folder in (SHARED / "patients").glob("p*") if folder.is_dir())


def is_tuned_on(name):
    return name.split("-")[0] in TUNED_ON


def plain_mask(name, folder):
    """Write the wall's label on the scan's own pixels, without the blood, and return the file."""
    labels = nibabel.load(SHARED / "patients" / name / "slice-labels.nii.gz")
    path = folder / f"{name}-mask.nii.gz"
    nibabel.save(nibabel.Nifti1Image((np.asarray(labels.dataobj) == 1).astype(np.uint8), labels.affine), path)
    return path


def moved_labels(name, folder):
    """Write the cine labels 10 mm away, roughly along the breathing. Returns the file and that move (3,)."""
    rng = np.random.default_rng(list(name.encode()))
    direction = rng.choice([-1, 1]) * np.array([0.15, -0.3, 0.94]) + 0.4 * rng.normal(size=3)
    labels, affine = nibabel.load(SHARED / "patients" / name / "cine-labels.nii.gz"), np.eye(4)
    affine[:3, 3] = 10 * direction / np.linalg.norm(direction)
    path = folder / f"{name}-moved.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.asarray(labels.dataobj), affine @ labels.affine), path)
    return path, affine[:3, 3]


def figures(name, result, move=0.0):
    """The mean error and cone, the share of the truth in its cone, the share within 1 mm of the mesh, and the MD."""
    truth, field = np.load(SHARED / "patients" / name / "truth.npz"), result.field
    weights, distance = Locator(field.ventricle.points, field.ventricle.tetrahedra).matrix(truth["points"] + move)
    errors, cones = angle_between(interpolate_lines(weights, field.fiber), truth["fiber"]), weights @ field.uncertainty
    md = result.measures.wall_row["md"]
    return {
        "error": errors.mean(),
        "cone": cones.mean(),
        "held": np.mean(errors <= cones),
        "filled": np.mean(distance < 1),
        "md": md,
    }
