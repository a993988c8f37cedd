"""The reference scans, which were simulated apart from this program, with every method."""

import numpy as np

from CardiacFiberLib.field.angles import angle_between, angles_from_fibers, fibers_from_angles
from CardiacFiberLib.field.measures import mean_helix
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.settings import METHODS, FitSettings

from ..cases import Truth, reference, scan_files, shift_error, truth_file
from ..frame import table

ORDER = 10
CASES = ("clinic", "clinic-scar", "dog", "rabbit", "paper-smooth", "paper-perturbed")


def section(run):
    assert run.shared
    names = CASES[-2:-1] if run.quick else CASES
    found = dict(zip(names, run.map(_case, names), strict=True))
    errors = [[name, *(case[method] for method in METHODS)] for name, case in found.items()]
    trust = [[name, *case["trust"]] for name, case in found.items()]
    header = ["Scan", "Mean cone", "Truth in the cone", "Shift error (mm)"]
    notes = [note for case in found.values() for note in case["notes"]]
    return f"""## Reference scans

Six scans of five slices, simulated by other code than this program's. The dog (the Auckland canine model) and the
rabbit (UCLA Computational Biomechanics Group) have measured anatomy and fibers; the others are phantoms. The two
paper scans follow Nagler et al. with 7.5 mm of breathing. The others have 2.5 x 2.5 x 8 mm voxels, partial volume,
bright blood, neighbouring organs and dropouts. Figures are mean errors in degrees. The priors were set on these hearts.
The dog's error is taken at its coarse cells' centres, here and on the rest of this page.

{table(["Scan", *(f"`{method}`" for method in METHODS)], errors)}

The default method's 95 % cones, and the median error of each image's 3D position:

{table(header, trust)}

{chr(10).join(f"- {note}" for note in notes)}"""


def _case(name):
    truth, scan = reference(name), read_scan(scan_files(name))
    results = {method: fit_scan(scan, truth.ventricle, FitSettings(method=method)) for method in METHODS}
    field, notes = results["mlfe"].field, []
    _, cone, held = truth.cones(field)
    shifts = [shift_error(name, scan, results["mlfe"].alignment)]
    if name.startswith("paper"):
        along, across = results["published"].field.parameters["diffusivities"]
        notes.append(f"On {name}, `published` finds λ = {along:.2f} and {across:.2f}. The truth is 1.6 and 1.0.")
    if name == "dog":
        centres = truth.ventricle.points[truth.ventricle.tetrahedra].mean(axis=1)
        fibers = load_samples(truth_file(name)).at(centres)[0]
        whole = Truth.on(truth.ventricle, centres, fibers, truth.ventricle.cell_volumes)
        notes.append(f"Over the dog's whole wall, up to its surfaces, the error is {whole.error(field):.1f}°.")
    if name == "clinic-scar":
        unusual = _from_mean_profile(truth)
        patch = unusual > np.quantile(unusual, 0.97)
        notes.append(
            f"The scar is taken as the 3 % of the wall whose true fibers lie furthest from the heart's mean helix "
            f"profile, {truth.mean(unusual, patch):.1f}° on average. The default's error there is "
            f"{truth.error(field, patch):.1f}°."
        )
    errors = {method: truth.error(result.field) for method, result in results.items()}
    return errors | {"trust": [cone, f"{held:.0%}", *(f"{shift:.2f}" for shift in shifts)], "notes": notes}


def _from_mean_profile(truth):
    frame, depth = truth.nearest(truth.ventricle.frame), truth.weights @ truth.ventricle.depth
    profile = mean_helix(np.degrees(angles_from_fibers(frame, truth.fibers)[0]), depth, truth.volumes)
    return angle_between(truth.fibers, fibers_from_angles(frame, np.radians(np.interp(depth, *profile))))
