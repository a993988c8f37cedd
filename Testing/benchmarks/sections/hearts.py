"""New scans of measured hearts: the dog and the rabbit with new seeds, and eight pigs."""

from itertools import product

import numpy as np

from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.field.samples import load_samples
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.field_heart import FieldHeart
from CardiacFiberLib.simulation.scanner import simulate_scan

from ..cases import SHARED, Truth, measured_heart
from ..frame import table
from ..page import in_short

ORDER = 15
SEEDS = (601, 602, 603)
TO_PIG_BASE = np.array([0.62, -0.55, 0.56])


def section(run):
    assert run.shared
    hearts, pigs = (["dog"], [1]) if run.quick else (["dog", "rabbit"], range(1, 9))
    seeds = np.reshape(run.map(_new_seed, list(product(hearts, SEEDS))), (len(hearts), len(SEEDS), -1))
    found = np.array(run.map(_pig, pigs))
    rows = [_row(f"The {name}", figures.mean(axis=0)) for name, figures in zip(hearts, seeds, strict=True)]
    rows += [_row(f"Pig {number}", figures) for number, figures in zip(pigs, found, strict=True)]
    rows.append(_row("Mean of the pigs", found.mean(axis=0)))
    short = "Eight pigs with measured fibers: {:.1f}°, against {:.1f}° by tensor interpolation."
    short = short.format(*rows[-1][1:3])
    return f"""## Measured hearts
{in_short(short)}

New scans with the clinic preset. The dog and the rabbit have five slices, and their figures are means of three seeds
that nothing was tuned on; the priors and the cones were set on these two hearts. The pigs (ex-vivo diffusion tensors
of Perotti et al. 2021) set no prior, though four of them showed a fault of the cones and were used to check its repair.
Each is a mid-ventricular ring, scanned with three slices.

{table(["Heart", "`mlfe`", "`clti`", "Mean cone", "Truth in the cone"], rows)}"""


def _row(name, figures):
    error, cone, held, interpolated = figures.tolist()
    return [name, error, interpolated, cone, f"{held:.0%}"]


def _figures(scan, truth):
    default, interpolated = (
        fit_scan(scan, truth.ventricle, FitSettings(method=name)).field for name in ("mlfe", "clti")
    )
    return [*truth.cones(default), truth.error(interpolated)]


def _new_seed(job):
    heart, truth = measured_heart(job[0])
    return _figures(simulate_scan(heart, "clinic", seed=job[1]).scan, truth)


def _pig(number):
    path = SHARED / "hearts" / f"pig{number}-exvivo.vtu"
    marks = load_ventricle(path, mesh_size=4.0).landmarks
    base, apex = sorted((marks.base, marks.apex), key=lambda end: -end @ TO_PIG_BASE)
    ventricle = load_ventricle(path, base=base, apex=apex)
    scan = simulate_scan(FieldHeart(path, landmarks=ventricle.landmarks), "clinic", slices=3, seed=610 + number).scan
    return _figures(scan, Truth.on(ventricle, *load_samples(path).quadrature()))
