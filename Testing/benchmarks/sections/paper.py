"""The synthetic experiment of Nagler 2017, section 3."""

from itertools import product

import numpy as np

from ..cases import scan_and_fit
from ..frame import table
from ..page import in_short

ORDER = 20
KINDS, BREATHING, NOISES = ("smooth", "perturbed"), (0.0, 7.5), (7.0, 0.0)
SEEDS = {"published": 1, "mlfe": 3, "clti": 1, "rule": 1}

# The paper's figure 11 and, without noise, its table 2: for each amount of breathing, MLFE and CLTI.
PUBLISHED = {
    ("smooth", 7.0): [(4.78, 6.11), (5.47, 18.10)],
    ("perturbed", 7.0): [(4.36, 5.87), (5.07, 18.82)],
    ("smooth", 0.0): [(2.65, None), (3.29, None)],
    ("perturbed", 0.0): [(2.89, None), (3.52, None)],
}


def section(run):
    setups = list(product(KINDS, NOISES, BREATHING))
    setups = [("smooth", 7.0, 7.5)] if run.quick else setups
    jobs = [(method, *setup, seed) for method in SEEDS for setup in setups for seed in range(_seeds(method, *setup))]
    found = dict(zip(jobs, run.map(_errors, jobs), strict=True))

    def mean(method, *setup):
        return float(np.mean([found[method, *setup, seed] for seed in range(_seeds(method, *setup))]))

    order = ("mlfe", "published", "clti", "rule")
    rows = []
    for kind, noise, breathing in setups:
        ours = [mean(method, kind, noise, breathing) for method in order]
        rows.append([kind, f"{noise:g}", f"{breathing:g}", *ours, *PUBLISHED[kind, noise][BREATHING.index(breathing)]])
    names = [f"`{method}`" for method in order]
    short = "With noise and breathing, {:.1f}° on the smooth phantom, where the paper has 5.5°."
    short = short.format(mean("mlfe", "smooth", 7.0, 7.5))
    return f"""## The paper's phantom
{in_short(short)}

The two phantoms of Nagler et al. 2017, scanned as there: five slices, 15 directions, Rician noise σ on a signal of 100,
and breathing of SD σ_δ. With noise, `mlfe` is averaged over three seeds; the other figures have one. Every method here
starts from a 1 mm label image and finds each image's position itself. The paper had the exact geometry and a true
mask for each image.

{table(["Phantom", "σ", "σ_δ (mm)", *names, "Paper: MLFE", "Paper: CLTI"], rows)}"""


def _seeds(method, kind, noise, breathing):
    return SEEDS[method] if noise else 1


def _errors(job):
    method, kind, noise, breathing, seed = job
    result, truth = scan_and_fit(kind, "paper", method, noise=noise, breathing=breathing, seed=100 + seed)
    return truth.error(result.field)
