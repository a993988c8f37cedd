"""The low-rank atlases: of a study, pigs left out, in vivo against ex vivo, two slices of a phantom, and speed."""

from dataclasses import replace

import numpy as np

from CardiacFiberLib.api import fit
from CardiacFiberLib.atlas.api import NOISE, build_atlas, write_atlas_example
from CardiacFiberLib.atlas.hearts import HeartFile, read_heart, write_heart_table
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.estimators.lowrank.atlas import load_atlas
from CardiacFiberLib.estimators.lowrank.building import METHODS, ModelSettings, atlas_of, member_of
from CardiacFiberLib.estimators.lowrank.estimator import atlas_mean, fit_heart
from CardiacFiberLib.estimators.lowrank.evaluation import LABELS, coarse_scans, leave_one_out
from CardiacFiberLib.estimators.lowrank.training import quantile
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.field.comparison import mean_error
from CardiacFiberLib.field.field import interpolate_lines
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.files.cache import StageCache
from CardiacFiberLib.meshes.files import write_mesh
from CardiacFiberLib.meshes.grid import unit
from CardiacFiberLib.meshes.mesh import Mesh
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.scan.formats.nifti import write_nifti
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.api import simulate
from CardiacFiberLib.simulation.heart import WALL, label_image, to_world
from CardiacFiberLib.simulation.phantom import make_family
from CardiacFiberLib.study.batch import batch

from ..frame import cardiacfiber, measure, table
from ..patients import folder_of

ORDER = 60
SAMPLES = 500_000
SUBJECTS, UNSEEN = 6, 3
COHORT_SEEDS = (3, 4)


def section(run):
    return "\n\n".join(["## Fiber atlases", _studies(run), _pigs(run), _two_slices(run), _speed(run)])


def _studies(run):
    seeds, subjects, unseen = (COHORT_SEEDS[:1], 2, 1) if run.quick else (COHORT_SEEDS, SUBJECTS, UNSEEN)
    names = sorted(folder.name for folder in (run.shared / "patients").glob("p*-diastole"))
    halves = [(names[:2], names[2:3])] if run.quick else [(names[::2], names[1::2]), (names[1::2], names[::2])]
    cohorts = run.map(_simulated_cohort, [(run.scratch / f"cohort-{seed}", seed, subjects, unseen) for seed in seeds])
    patients = run.map(_patients, [(run.scratch / f"patients-{n}", *half) for n, half in enumerate(halves)])
    scores = {f"Cohort {number}": one for number, one in enumerate(cohorts, 1)} | {
        "`patients/`": np.concatenate(patients)
    }
    rows = []
    for name, one in scores.items():
        errors, cones, held = np.transpose(one, (2, 0, 1))
        wins = f"{np.sum(errors[:, 2] < errors[:, :2].min(axis=1))} of {len(errors)}"
        shares = (f"{held[:, n].mean():.0%} in {cones[:, n].mean():.0f}°" for n in (2, 4))
        rows.append([name, *errors.mean(axis=0).tolist(), wins, *shares])
    header = ["", "Rule", "Plain fit", "PGD fit", "POD fit", "PGD's mean, no scan", "PGD fit beats both"]
    return f"""### An atlas of a study, and one slice of another heart

Each cohort is {subjects} phantoms of one family, with three slices of the spin-echo preset each. `batch` fits them, and
`atlas build` takes its folder. {unseen} further hearts of the family have one slice each. The hearts of `patients/`
share no pattern. Half of its subjects in diastole make the atlas, which is fitted to the middle slice of each of the
others, and then the halves change places. Figures are the mean error in degrees over the whole wall, or for `patients/`
between the full scan's outer slices. All fits have the true labels.

{table([*header, "In the fit's cone", "In the mean's cone"], rows)}"""


def _simulated_cohort(job):
    folder, seed, subjects, unseen = job
    folder.mkdir()
    cases = []
    for number, phantom in enumerate(make_family(subjects + unseen, seed, "patient")):
        slices = {} if number < subjects else {"slices": 1}
        cases.append(simulate(phantom, folder / str(number), preset="spin-echo", seed=100 * seed + number, **slices))
    _atlases_of_study([(case.scans[0], case.anatomy) for case in cases[:subjects]], folder)
    truths = (load_samples(case.truth).quadrature() for case in cases[subjects:])
    return [
        _one_slice(read_scan(case.scans), case.anatomy, folder, *(values[::7] for values in truth))
        for case, truth in zip(cases[subjects:], truths, strict=True)
    ]


def _patients(job):
    folder, subjects, unseen = job
    folder.mkdir()
    _atlases_of_study([(one / "dwi.nii.gz", one / "cine-labels.nii.gz") for one in map(folder_of, subjects)], folder)
    scores = []
    for one in map(folder_of, unseen):
        scan, truth = read_scan(one / "dwi.nii.gz"), np.load(one / "truth.npz")
        images = tuple(replace(image, slice=0) for image in scan.images if image.slice == scan.slices.max() // 2)
        scores.append(
            _one_slice(
                replace(scan, images=images), one / "cine-labels.nii.gz", folder, truth["points"], truth["fiber"]
            )
        )
    return scores


def _atlases_of_study(cases, folder):
    lines = ["scan,anatomy", *(f"{scan},{anatomy}" for scan, anatomy in cases)]
    (folder / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
    batch(folder / "cohort.csv", folder / "study", jobs=1, report=False)
    for method in METHODS:
        build_atlas(folder / "study", folder / f"{method}.npz", method=method)


def _one_slice(scan, anatomy, folder, points, fibers, volumes=None):
    """The mean error, the mean cone and the share in it: of the rule, the plain fit, both atlas fits and PGD's mean."""
    cache, atlases = StageCache(), [folder / f"{method}.npz" for method in METHODS]
    fits = [fit_scan(scan, anatomy, FitSettings(atlas=atlas), cache=cache).field for atlas in (None, *atlases)]
    wall, scores = fits[0].ventricle, []
    for field in (fit_rule(wall), *fits, atlas_mean(load_atlas(atlases[0]), wall)):
        weights = field.ventricle.locator.matrix(points)[0]
        errors = angle_between(interpolate_lines(weights, field.fiber), fibers)
        cones = 0 * errors if field.uncertainty is None else weights @ field.uncertainty
        scores.append(np.average([errors, cones, errors <= cones], axis=1, weights=volumes))
    return scores


def _pigs(run):
    numbers = range(1, 4 if run.quick else 9)
    paths = [run.shared / "hearts" / f"pig{n}-{state}.vtu" for state in ("exvivo", "invivo") for n in numbers]
    hearts = run.map(_read, paths)
    fixed, living = hearts[: len(numbers)], hearts[len(numbers) :]
    members = [member_of(heart, with_grid=True) for heart in fixed]
    evaluation = leave_one_out(members, list(map(coarse_scans, fixed)), list(map(ModelSettings, METHODS)))
    summary, errors, pairs = evaluation.summary(), [], []
    for method, row in summary.items():
        fitted = method in METHODS
        span = "{:.1f} to {:.1f}".format(*evaluation.curve("whole" if fitted else "unfitted", method)[0, 2:])
        slices = evaluation.curve("slices", method)[:2, 1].tolist() if fitted else [None, None]
        held = f"{evaluation.curve('whole', method, 'within_cone')[0, 1]:.0%}" if fitted else None
        errors.append([LABELS[method], row["median"], span, row["helix_median"], *slices, held])
    modes = [[LABELS[method], *evaluation.curve("modes", method)[:, 1].tolist()] for method in METHODS]
    for member, heart, path in zip(members, living, paths, strict=False):
        atlases = [
            atlas_of([other for other in members if other is not member], ModelSettings(method)) for method in METHODS
        ]
        fields = [path.with_name(path.name.replace("exvivo", "invivo")), *(fit_heart(a, heart) for a in atlases)]
        pairs.append([_median_to(path, field) for field in (*fields, atlas_mean(atlases[0], heart.ventricle))])
    rows = [[f"Pig {n}", *pair] for n, pair in zip(numbers, pairs, strict=True)]
    return f"""### Measured pigs, each left out

{len(numbers)} ex-vivo mid-ventricular rings, measured by DTI (Perotti et al. 2021). Each is fitted with an atlas of the
others. Figures are the median error over a ring in degrees, averaged over the pigs. The aim is at most 12°. On its own
unseen pig, a whole ventricle from other data, the paper has 15.8° with PGD and 17.0° with POD.

{table(["", "Fiber", "Best to worst pig", "Helix", "From 1 slice", "From 2 slices", "In the 95 % cone"], errors)}

{table(["Modes", *range(1, len(modes[0]))], modes)}

### In vivo against ex vivo

The median angle between each pig's in-vivo and ex-vivo field, as measured and after fitting the in-vivo field with an
atlas of the other pigs' ex-vivo fields. The last column uses nothing of that pig's fibers.

{table(["", "As measured", "PGD fit", "POD fit", "Atlas mean"], [*rows, ["Mean", *np.mean(pairs, 0).tolist()]])}"""


def _read(path):
    return read_heart(HeartFile(path), "")


def _median_to(path, field):
    truth = load_samples(path)
    return quantile(angle_between(load_samples(field).at(truth.positions)[0], truth.fibers), truth.volumes, 0.5)


def _two_slices(run):
    seeds = range(1 if run.quick else 2)
    rows = run.map(_family, [(run.scratch / f"family-{seed}", seed) for seed in seeds])
    header = ["", "No atlas", "PGD", "POD", "PGD's mean, no scan", "In PGD's cone", "In POD's cone"]
    return f"""### Two slices of a phantom

Five synthetic hearts of one family and of different shapes train the atlas, with {NOISE:.0f}° of noise each way.
A sixth is scanned with the clinic preset in two slices, and fitted with `fit --atlas`. Figures are the mean error over
the whole wall. The aim is at most 7°, and less than without an atlas. A family shares a pattern by construction, so
real hearts will gain less.

{table(header, [[f"Family {seed + 1}", *row] for seed, row in zip(seeds, rows, strict=True)])}"""


def _family(job):
    folder, seed = job
    example = write_atlas_example(folder, seed=seed)
    case, fields = example.case, []
    truth = load_samples(case.truth)
    for method in METHODS:
        build_atlas(example.hearts, folder / f"{method}.npz", method=method)
        fields.append(fit(case.scans, case.anatomy, atlas=folder / f"{method}.npz").field)
    mean = atlas_mean(load_atlas(folder / "pgd.npz"), fields[0].ventricle)
    errors = [mean_error(field, truth) for field in (fit(case.scans, case.anatomy).field, *fields, mean)]
    true, volumes = truth.at(mean.ventricle.points)[0], mean.ventricle.node_volumes()
    held = [np.average(angle_between(field.fiber, true) <= field.uncertainty, weights=volumes) for field in fields]
    return [*errors, *(f"{share:.0%}" for share in held)]


def _speed(run):
    samples = SAMPLES // 10 if run.quick else SAMPLES
    hearts = run.map(_dense_heart, [(run.scratch, number, samples) for number in range(6)])
    write_heart_table(run.scratch / "hearts.csv", hearts)
    rows = []
    for method in METHODS:
        atlas = run.scratch / f"dense-{method}.npz"
        cost = measure(cardiacfiber("atlas", "build", run.scratch / "hearts.csv", "--method", method, "--out", atlas))
        rows.append([f"`atlas build --method {method}`", cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"])
    pigs = sorted((run.shared / "hearts").glob("pig*-exvivo.vtu"))[: 3 if run.quick else 8]
    cost = measure(cardiacfiber("atlas", "evaluate", *pigs, "--out", run.scratch / "pigs"))
    rows.append([f"`atlas evaluate` of {len(pigs)} pigs", cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"])
    fewest = min(heart.samples for heart in load_atlas(atlas).hearts)
    case = run.shared / "scans" / "clinic"
    for method in (None, *METHODS):
        options = ["--atlas", run.scratch / f"dense-{method}.npz"] if method else []
        files = [case / "dicom", "--anatomy", case / "labels.nii.gz", "--out", run.scratch / f"atlas-fit-{method}"]
        cost = measure(cardiacfiber("fit", *files, "--no-report", *options))
        label = f"`fit --atlas`, {method.upper()}" if method else "`fit`"
        rows.append([label, cost.seconds, cost.cpu_seconds, f"{cost.gigabytes:.2f}"])
    return f"""### Speed of atlases

Whole commands, from start-up to files written. The builds read six synthetic hearts of at least {fewest:,} samples
each: three meshes with cell fibers, and three tensor volumes. The aim is at most 14 s and 2 GB, and 13 s for the
evaluation. The fits are of the five-slice clinic scan, without a report; with an atlas they should take no longer
than without.

{table(["Command", "Seconds", "Processor seconds", "GB"], rows)}"""


def _dense_heart(job):
    folder, number, samples = job
    phantom, path = make_family(6)[number], folder / f"dense-{number}"
    rng, samples = np.random.default_rng(number), 1.03 * samples
    if number % 2:
        size = 3.0
        while len((mesh := phantom.mesh(size))[1]) < samples:
            size *= 0.98
        points, cells = mesh
        fibers = unit(phantom.fiber(points[cells].mean(axis=1)) + rng.normal(0, np.radians(NOISE), (len(cells), 3)))
        write_mesh(Mesh.from_cells(points, cells, cell_data={"fiber": fibers}), path.with_suffix(".vtu"))
        return HeartFile(path.with_suffix(".vtu"), rv_insertion=phantom.rv_insertion)
    volume = 8 * np.sum(label_image(phantom, 2.0)[0] == WALL)
    labels, affine = label_image(phantom, np.cbrt(volume / samples), short_axis=True)
    tensors = np.zeros((*labels.shape, 6), np.float32)
    inside = phantom.tensor(to_world(affine, np.argwhere(labels == WALL))).reshape(-1, 9)
    # MRtrix's order, whose axes are RAS.
    tensors[labels == WALL] = inside[:, [0, 4, 8, 1, 2, 5]] + rng.normal(0, 0.08, (len(inside), 6))
    write_nifti(path.with_suffix(".nii.gz"), tensors, affine)
    write_nifti(path.with_suffix(".labels.nii.gz"), labels, affine)
    return HeartFile(path.with_suffix(".nii.gz"), path.with_suffix(".labels.nii.gz"))
