"""Coarse anatomies, anatomies that do not match the scan, and patients' anatomies."""

import numpy as np

from CardiacFiberLib.anatomy.building import ventricle_from_labels, ventricle_from_mesh
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.api import fit, load_ventricle
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.simulation.api import simulate
from CardiacFiberLib.simulation.field_heart import FieldHeart
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

from ..anatomies import between_slices, cine_stack, hexahedra, mask_on_slices
from ..cases import SHARED, scan_and_fit, truth_file
from ..frame import table

ORDER = 40
ANATOMIES = {
    "1 mm label image": ("clinic-scar", 5, "labels", 1.0),
    "Tetrahedra": ("clinic-scar", 5, "tetrahedra", None),
    "2 mm hexahedra": ("clinic-scar", 5, "hexahedra", 2.0),
    "Cine stack, 8 mm": ("clinic-scar", 5, "cine", 8.0),
    "Cine stack, 10 mm": ("clinic-scar", 5, "cine", 10.0),
    "Wall mask on 7 slices": ("clinic-scar", 7, "mask", None),
    "Wall mask on 3 slices": ("clinic-scar", 3, "mask", None),
    "Wall mask on 1 slice": ("clinic-scar", 1, "mask", None),
    "Wall mask on 3 slices of a hypertrophic phantom": ("hypertrophic", 3, "mask", None),
}
MISMATCHES = {
    "None": {},
    "Moved by 20 mm": {"offset": (12.0, -10.0, 12.5)},
    "Each slice moved, SD 2 mm": {"slice_jitter": 2.0},
    "Turned by 6°": {"turn": 6.0},
    "Wall 3 mm thicker": {"thickening": 3.0},
    "Wall 2 mm thinner": {"thickening": -2.0},
    "3 mm narrower": {"narrowing": 3.0},
    "Echo-planar distortion of 4 mm": {"distortion": 4.0},
    "Turned 4°, 2 mm thicker and narrower, 3 mm distortion": {
        "turn": 4,
        "thickening": 2,
        "narrowing": 2,
        "distortion": 3,
    },
    "8 mm narrower and 6 mm thicker": {"narrowing": 8.0, "thickening": 6.0},
}
PATIENTS = ("cine-diastole", "cine-systole", "lge-oblique", "lge-infarct", "ct-whole-heart")


def section(run):
    assert run.shared
    step = 100 if run.quick else 1
    forms, changes, patients = (list(names)[::step] for names in (ANATOMIES, MISMATCHES, PATIENTS))
    anatomies = [[name, *row] for name, row in zip(forms, run.map(_anatomy, forms), strict=True)]
    mismatches = [[name, *row] for name, row in zip(changes, run.map(_mismatch, changes), strict=True)]
    rows = run.map(_patient, [(name, run.scratch / name) for name in patients])
    return f"""## Anatomies as they come

The reference phantom clinic-scar, scanned anew with the clinic preset and fitted on other forms of its anatomy. For a
mask on the slices, the error is that between the outer slices.

{table(["Anatomy", "Mean error", "Truth in the cone"], anatomies)}

### A heart that differs from its anatomy

The clinic phantom is changed for the scan, and fitted on its unchanged anatomy. Figures are means of three seeds.

{table(["In the scan", "Mean error", "Mismatch reported (mm)"], mismatches)}

### Patients' anatomies

Label images from public challenge data (MS-CMRSeg 2019, EMIDEC, MM-WHS, and a public cine example). Each is
given a helix from +75° to -45°, scanned with the clinic preset and fitted with default settings. The fibers are
synthetic, and lie on the program's own mesh.

{table(["Label image", "Wall in the mesh (ml)", "Mean error"], rows)}"""


def _anatomy(name):
    kind, slices, form, size = ANATOMIES[name]
    if kind == "hypertrophic":
        heart = make_phantom(kind)
        fiber = heart.fiber
    else:
        layers, affine = read_labels(SHARED / "scans" / kind / "labels.nii.gz")[:2]
        heart = FieldHeart(truth_file(kind), (layers[0].astype(np.uint8), affine))

        def fiber(points):
            return heart.samples.at(points)[0]

    scan = simulate_scan(heart, "clinic", slices=slices, seed=400).scan
    if form == "tetrahedra":
        ventricle = ventricle_from_mesh(Mesh.from_cells(heart.samples.mesh.points, heart.samples.tetrahedra))
    elif form == "hexahedra":
        ventricle = ventricle_from_mesh(hexahedra(heart, size))
    elif form == "mask":
        ventricle = ventricle_from_labels(*mask_on_slices(heart, scan), slice_thickness=8.0)
    else:
        ventricle = ventricle_from_labels(*(cine_stack if form == "cine" else label_image)(heart, size))
    field = fit_scan(scan, ventricle).field
    errors = angle_between(field.fiber, fiber(ventricle.points))
    weights = ventricle.node_volumes() * (between_slices(scan, ventricle.points) if form == "mask" else 1)
    return [
        float(np.average(errors, weights=weights)),
        f"{np.average(errors <= field.uncertainty, weights=weights):.0%}",
    ]


def _mismatch(name):
    try:
        fits = [scan_and_fit("clinic", "clinic", seed=seed, **MISMATCHES[name]) for seed in (401, 403, 404)]
    except InputError:
        return ["refused", None]
    rows = [[truth.error(result.field), result.checks["registration"]["mismatch_mm"]] for result, truth in fits]
    return np.mean(rows, axis=0).tolist()


def _patient(job):
    name, folder = job
    path = next((SHARED / "segmentations").glob(f"{name}.*"))
    truth = fit_rule(load_ventricle(path), 75.0, -45.0)
    case = simulate(truth, folder / "scan", preset="clinic", seed=402)
    field = fit(case.scans, path, folder / "result").field
    return [name, float(field.ventricle.node_volumes().sum() / 1000), mean_error(field, truth)]
