"""Scans made from patients' images, with each kind of anatomy, beside SimpleITK and DIPY."""

from importlib.util import find_spec
from itertools import product

import nibabel
import numpy as np
from scipy.spatial import KDTree

from CardiacFiberLib.api import fit
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.scan.reading import read_scan

from ..frame import SHARED, Unavailable, table
from ..page import in_short
from ..patients import ANATOMIES, THIRDS, TRUE_MD, case_names, fit_cases, is_tuned_on

ORDER = 5
SUBJECTS = {"Held out": False, "Tuned on": True}


def section(run):
    assert run.shared
    if find_spec("dipy") is None:
        raise Unavailable("it needs DIPY, which is in the dependency group `benchmark`")
    names = ["p61-diastole", "p61-systole", "p63-diastole", "p63-systole"] if run.quick else case_names()
    paired = [name for name in names if name.endswith("systole") and name.replace("systole", "diastole") in names]
    jobs = [*product(ANATOMIES, names), *product(["diastole"], paired)]
    found = fit_cases(run, jobs)
    usual = dict(zip(names, run.map(_usual, names), strict=True))

    rows, phases = [], []
    for subjects, tuned in SUBJECTS.items():
        own = [name for name in names if is_tuned_on(name) == tuned]
        rows += [[subjects, label, *_summary([found[kind, name] for name in own])] for kind, label in ANATOMIES.items()]
        errors, md = np.transpose([usual[name] for name in own])
        rows.append(
            [
                subjects,
                "SimpleITK and DIPY, in the slices only",
                0,
                errors.mean(),
                errors.max(),
                None,
                None,
                None,
                _worst_md(md),
            ]
        )
        pairs = [(found["diastole", name], found["cine", name]) for name in paired if name in own]
        fitted = [pair for pair in pairs if all(pair)]
        apart = np.abs([np.subtract(other["thirds"], same["thirds"]) for other, same in fitted])
        thirds = [" / ".join(f"{value:.1f}" for value in values) for values in (apart.mean(axis=0), apart.max(axis=0))]
        phases.append([subjects, len(pairs) - len(fitted), *thirds, _worst_md([other["md"] for other, _ in fitted])])
    header = [
        "Subjects",
        "Anatomy",
        "Refused",
        "Mean error",
        "Worst scan",
        "Mean cone",
        "Truth in the cone",
        "Wall in the mesh",
        "Worst MD",
    ]
    short = "On cleaner scans of held-out patients it is {:.1f}°, {:.1f}° and {:.1f}°."
    short = short.format(*(rows[number][3] for number in (0, 2, 3)))
    return f"""## Patients
{in_short(short)}

These are {len(names)} scans of one, three or five slices, simulated by other code than this program's. The anatomy and
the brightness of every tissue come from real cine images (ACDC; Bernard et al., IEEE TMI 37(11), 2018). The fibers, the
diffusion weighting, the breathing and the noise are made up. Constants were chosen on nine subjects, and the other nine
were held out. Errors are means over the true wall between the outer slices. "Wall in the mesh" is the share of that
wall within 1 mm of the result's mesh.

The yardstick registers each image to the one nearest the heart's resting position, which it is told, and fits the
pixels of the true wall. It gives nothing between the slices, so its error is taken in them only.

{table(header, rows)}

### A systolic scan on the diastolic labels

The table gives the difference in the helix angle of the inner, middle and outer third of the wall, in degrees, from the
fit of the same scan on its own labels.

{table(["Subjects", "Refused", "Mean difference", "Largest difference", "Worst MD"], phases)}

### Real images

These are three real cardiac diffusion slices (KMoulin/nnUnetDiff), to which a helix from +60° to -60° and noise were
added inside a model-labelled outline. The right thirds are about +40°, 0° and -40°.

{table(["Anatomy", "Inner", "Middle", "Outer"], _in_vivo())}"""


def _summary(cases):
    fitted = [case for case in cases if case]
    values = {key: np.array([case[key] for case in fitted]) for key in ("error", "cone", "held", "filled", "md")}
    shares = (f"{values[key].mean():.0%}" for key in ("held", "filled"))
    errors = values["error"]
    return [
        len(cases) - len(fitted),
        errors.mean(),
        errors.max(),
        values["cone"].mean(),
        *shares,
        _worst_md(values["md"]),
    ]


def _worst_md(values):
    return f"{max(np.divide(values, TRUE_MD) - 1, key=abs):+.1%}"


def _usual(name):
    """The yardstick's mean error and its MD."""
    from ..usual_pipeline import fit_slice

    folder = SHARED / "patients" / name
    scan, truth = read_scan([folder / "dwi.nii.gz"]), np.load(folder / "truth.npz")
    walls, tree = np.asarray(nibabel.load(folder / "slice-labels.nii.gz").dataobj).T == 1, KDTree(truth["points"])
    errors, md = [], []
    for number, wall in enumerate(walls):
        own = np.flatnonzero(scan.slices == number)
        at_rest = np.argmin(np.where(scan.shells[own] > 0, np.linalg.norm(truth["shifts"][number], axis=1), np.inf))
        tensors = fit_slice(
            np.array([scan.images[k].pixels for k in own]), scan.b[own], scan.directions[own], wall, at_rest
        )
        distance, nearest = tree.query(scan.images[own[0]].positions()[wall])
        errors.append(angle_between(tensors.evecs[wall][..., 0], truth["fiber"][nearest])[distance < 1.5])
        md.append(1000 * tensors.md[wall])
    return np.concatenate(errors).mean(), np.median(np.concatenate(md))


def _in_vivo():
    folder = SHARED / "in-vivo-images"
    anatomies = {"The outline": folder / "wall.nii.gz", "None: found in the scan": None}
    rows = {name: fit(folder / "dwi.nii.gz", anatomy).measures.wall_row for name, anatomy in anatomies.items()}
    return [[name, *(row[third] for third in THIRDS)] for name, row in rows.items()]
