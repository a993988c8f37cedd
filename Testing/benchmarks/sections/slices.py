"""Error and uncertainty against the number of slices."""

from itertools import product

import numpy as np

from ..cases import scan_and_fit
from ..frame import table

ORDER = 30
HEARTS = {"dog": "clinic", "clinic": "clinic", "perturbed": "paper"}
COUNTS = (10, 5, 3, 1)


def section(run):
    assert run.shared
    setups = [("clinic", 1)] if run.quick else list(product(HEARTS, COUNTS))
    found = np.reshape(run.map(_cones, [(*setup, seed) for setup in setups for seed in (200, 201)]), (-1, 2, 3))
    rows = [
        [name, count, error, cone, cone / error, f"{held:.0%}"]
        for (name, count), (error, cone, held) in zip(setups, found.mean(axis=1).tolist(), strict=True)
    ]
    return f"""## Slices and uncertainty

New scans of the measured dog and of two phantoms, with evenly spread slices, averaged over two seeds. The perturbed
phantom has the paper's scan, and the others the clinic preset. The cones' constants were set on these kinds of heart
and on the rabbit, with other seeds, so this is no test on an unseen heart.

{table(["Heart", "Slices", "Mean error", "Mean cone", "Cone / error", "Truth in the cone"], rows)}"""


def _cones(job):
    name, count, seed = job
    result, truth = scan_and_fit(name, HEARTS[name], slices=count, seed=seed)
    return truth.cones(result.field)
