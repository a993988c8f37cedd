"""MD, FA and |E2A|: their bias, and whether they tell groups apart."""

import numpy as np
from scipy.stats import ttest_ind

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_family
from CardiacFiberLib.simulation.scanner import simulate_scan
from CardiacFiberLib.workflows.fit.pipeline import fit_scan

from ..cases import reference, scan_and_fit, scan_files
from ..frame import table

ORDER = 50
NAMES = ("md", "fa", "e2a")
GROUPS = {
    "Wall of 8 mm": {"thickness": 8.0},
    "Wall of 14 mm": {"thickness": 14.0, "apex_thickness": 9.0},
    "Wall of 8 mm, FA 0.31": {"thickness": 8.0, "diffusivities": (1.96, 1.35, 1.04)},
}


def section(run):
    assert run.shared
    clinic = _figures(fit_scan(read_scan(scan_files("clinic")), reference("clinic").ventricle))
    size = 2 if run.quick else 5
    found = np.reshape(run.map(_member, [(group, n) for group in GROUPS for n in range(size)]), (len(GROUPS), size, -1))
    rows = [["Truth", "1.45", "0.36", "25", "1.45", "0.36"], ["Reference scan clinic", *_texts(clinic)]]
    for group, values in zip(GROUPS, found, strict=True):
        cells = zip(_texts(values.mean(axis=0)), _texts(values.std(axis=0, ddof=1)), strict=True)
        rows.append([group, *map(" ± ".join, cells)])
    for label, other in (("p, 8 against 14 mm", found[1]), ("p, FA 0.36 against 0.31", found[2])):
        rows.append([label, *(f"{p:.2g}" for p in ttest_ind(found[0], other, equal_var=False).pvalue)])
    return f"""## Clinical measures

Whole-wall values of the 3D field, and of the unsmoothed pixels. Each group has {size} phantoms of different shape, pose
and helix, scanned with the clinic preset; figures are mean ± SD, and p is Welch's. Within a group the true MD, FA and
|E2A| do not vary at all, so the test sees far smaller biases than a study could. To compare groups,
use the pixels' values, which depend least on the wall's thickness.

{table(["", "MD", "FA", "Absolute E2A", "MD, pixels", "FA, pixels"], rows)}

{_fibrosis()}"""


def _texts(values):
    return [f"{value:.{1 if column == 2 else 3}f}" for column, value in enumerate(values)]


def _figures(result):
    measures = Measures(result.field, result.scan, result.alignment)
    return [*(measures.wall_row[name] for name in NAMES), *(measures.pixels.typical(name) for name in NAMES[:2])]


def _member(job):
    group, number = job
    heart = make_family(number + 1, 500, **GROUPS[group])[number]
    scan = simulate_scan(heart, "clinic", seed=500 + 10 * list(GROUPS).index(group) + number).scan
    return _figures(fit_scan(scan, ventricle_from_labels(*label_image(heart, 1.0))))


def _fibrosis():
    result, _ = scan_and_fit("fibrosis", "clinic", seed=501)
    rows = [row for row in Measures(result.field, result.scan, result.alignment).segment_rows if row["md"]]
    high, low = max(rows, key=lambda row: row["md"]), min(rows, key=lambda row: row["fa"])
    md, fa = (np.median([row[name] for row in rows]) for name in NAMES[:2])
    return (
        f"A phantom has a patch of raised MD and lowered FA in its mid inferolateral wall. The highest MD is "
        f"{high['md']:.2f}, {high['name']},\nagainst a median of {md:.2f}. The lowest FA is {low['fa']:.2f}, "
        f"{low['name']}, against {fa:.2f}."
    )
