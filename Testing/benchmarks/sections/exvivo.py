"""The paper's ex-vivo experiment, on the dog, and both ventricles."""

import numpy as np

from CardiacFiberLib.anatomy.ventricle import LEFT_WALL, RIGHT_WALL
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.scanner import simulate_scan
from CardiacFiberLib.workflows.fit.pipeline import fit_scan
from CardiacFiberLib.workflows.fit.settings import FitSettings

from ..cases import measured_heart, reference, scan_files
from ..frame import table

ORDER = 35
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
    fields = dict(zip(SCANS, run.map(_fit, SCANS.values()), strict=True)) | {"The rule": fit_rule(ventricle)}
    dense, left = fields["Dense, 1 mm"], ventricle.node_volumes() * (ventricle.region == LEFT_WALL)
    rows = []
    for name, field in fields.items():
        walls = [truth.error(field, region == wall) for wall in (LEFT_WALL, RIGHT_WALL)]
        apart = float(np.average(angle_between(field.fiber, dense.fiber), weights=left))
        cone = (
            None if field.uncertainty is None else truth.mean(truth.weights @ field.uncertainty, region == RIGHT_WALL)
        )
        rows.append([name, truth.error(field), *walls, None if field is dense else apart, cone])
    header = ["Scan", "Error", "Left wall", "Right wall", "Left wall against the dense fit", "Right wall's cone"]
    return f"""## Dense against sparse, with both ventricles

Section 4 of Nagler et al. compares a dense ex-vivo scan with sparse scans of the same heart. Here the heart is the
measured dog, fitted with `--right-wall`. The dense scan is the reference scan dog-dense; the sparse ones are new, with
the clinic preset.

{table(header, rows)}"""


def _fit(job):
    method, breathing = job
    if breathing is None:
        scan = read_scan(scan_files("dog-dense"))
    else:
        scan = simulate_scan(measured_heart("dog-dense")[0], "clinic", breathing=breathing, seed=300).scan
    return fit_scan(scan, reference("dog-dense", "4").ventricle, FitSettings(method=method)).field
