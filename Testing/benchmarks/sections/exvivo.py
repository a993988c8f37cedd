"""The paper's ex-vivo experiment, on the dog, and both ventricles."""

import numpy as np

from CardiacFiberLib.anatomy.ventricle import LEFT_WALL, RIGHT_WALL
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.scanner import simulate_scan

from ..cases import measured_heart, reference, scan_files
from ..frame import table

ORDER = 35
SEEDS = (300, 310, 320)
SCANS = {
    "Dense, 1 mm": ("mlfe", None),
    "5 slices, still": ("mlfe", 0.0),
    "5 slices, σ_δ = 7.5 mm": ("mlfe", 7.5),
    "5 slices, still, `clti`": ("clti", 0.0),
    "5 slices, σ_δ = 7.5 mm, `clti`": ("clti", 7.5),
}


def section(run):
    assert run.shared
    truth = reference("dog-dense", "4")
    ventricle, region = truth.ventricle, truth.nearest(truth.ventricle.region)
    jobs = [
        (name, seed) for name, (_, breathing) in SCANS.items() for seed in SEEDS[: 1 if breathing is None else None]
    ]
    fields = {name: [] for name in SCANS} | {"The rule": [fit_rule(ventricle)]}
    for (name, _), field in zip(jobs, run.map(_fit, jobs), strict=True):
        fields[name].append(field)
    dense, left = fields["Dense, 1 mm"][0], ventricle.node_volumes() * (ventricle.region == LEFT_WALL)

    def figures(field):
        walls = [truth.error(field, region == wall) for wall in (LEFT_WALL, RIGHT_WALL)]
        apart = np.average(angle_between(field.fiber, dense.fiber), weights=left)
        if field.uncertainty is None:
            return truth.error(field), *walls, apart
        cones, right = truth.weights @ field.uncertainty, region == RIGHT_WALL
        return (
            truth.error(field),
            *walls,
            apart,
            truth.mean(cones, right),
            truth.mean(truth.errors(field) <= cones, right),
        )

    rows = []
    for name, own in fields.items():
        *errors, apart = np.mean([figures(field)[:4] for field in own], axis=0).tolist()
        cones = np.mean([figures(field)[4:] for field in own], axis=0).tolist()
        rows.append([name, *errors, apart if own[0] is not dense else None])
        rows[-1] += [cones[0], f"{cones[1]:.0%}"] if cones else [None, None]
    header = ["Scan", "Error", "Left wall", "Right wall", "Left wall against the dense fit"]
    return f"""## Dense against sparse, with both ventricles

Section 4 of Nagler et al. compares a dense ex-vivo scan with sparse scans of the same heart. Here the heart is the
measured dog, fitted with `--right-wall`. The dense scan is the reference scan dog-dense. The sparse ones are new, with
the clinic preset, and their figures are means of three seeds. The priors were set on this heart, with other seeds.

{table([*header, "Right wall's cone", "Truth in that cone"], rows)}"""


def _fit(job):
    name, seed = job
    method, breathing = SCANS[name]
    if breathing is None:
        scan = read_scan(scan_files("dog-dense"))
    else:
        scan = simulate_scan(measured_heart("dog-dense")[0], "clinic", breathing=breathing, seed=seed).scan
    return fit_scan(scan, reference("dog-dense", "4").ventricle, FitSettings(method=method)).field
