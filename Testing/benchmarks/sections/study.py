"""A study's false positives, and its cost for many cases."""

import numpy as np

from CardiacFiberLib.result.folder import save_result
from CardiacFiberLib.study.comparisons import compare_groups, corrected_p
from CardiacFiberLib.study.subjects import make_study

from ..cases import scan_and_fit
from ..cohorts import aged_cases, simulated_cases, write_finished_study
from ..frame import cardiacfiber, measure, table

ORDER = 55
DESIGNS = (
    ((6, 6), (1, 1)),
    ((20, 20), (1, 2)),
    ((30, 10), (1, 2)),
    ((14, 7), (1, 2)),
    ((7, 3), (1, 1)),
    ((7, 2), (1, 1)),
    ((7, 2), (1, 2)),
)
COHORTS = 50


def section(run):
    cohorts, subjects = (2, 5) if run.quick else (COHORTS, 250)
    rates = run.map(_false_positives, [(*design, cohorts) for design in DESIGNS])
    rows = [
        [f"{sizes[0]} and {sizes[1]}", str(spreads[1]), *(f"{100 * rate:.1f} %" for rate in own)]
        for (sizes, spreads), own in zip(DESIGNS, rates, strict=True)
    ]
    head = ["Subjects", "SD of the second group / the first", "Whole wall, p < 0.05", "Any segment, corrected p < 0.05"]
    head += ["Paired change", "Older group, unadjusted", "Older group, adjusted"]

    result_folder, folder = run.scratch / "study-case", run.scratch / "study"
    save_result(scan_and_fit("clinic", "clinic", slices=5, seed=0)[0], result_folder, report=False)
    folder.mkdir()
    cases = simulated_cases(np.random.default_rng(0), (subjects, subjects), e2a=((18, 65), (48, 74)))
    cohort, out = write_finished_study(cases, result_folder, folder)
    cost = measure(cardiacfiber("batch", cohort, "--out", out))
    return f"""## Studies

The share of positive tests where the groups do not differ, which should be 5 %. Each row pools every measure and phase
of {cohorts} simulated cohorts. These are tables of normally distributed numbers, not fits: a subject's phases and
segments are correlated, a tenth of the segments is missing, and the endocardial helix angle straddles 90°. Welch's test
is approximate, and gives too many positives where a small group also varies more than the other.

The paired change is that between the phases, in the whole wall. For the last two columns, the second group is 12 years
older, and every measure rises by about one SD in ten years and differs between the sexes. The whole wall is then
compared in each phase, without and with `--adjust age sex`.

{table(head, rows)}

For {len(cases):,} finished cases in two groups and two phases, `batch` wrote the tables, the page and its figures in
{cost.seconds:.0f} s ({cost.cpu_seconds:.0f} s of processor time) and {cost.gigabytes:.2f} GB.
The page has {(out / "study.html").stat().st_size / 1e6:.0f} MB. The scans had been archived; otherwise, reading them to
detect changes adds to the time."""


def _false_positives(job):
    sizes, spreads, cohorts = job
    rng, positives = np.random.default_rng([*sizes, *spreads]), [[] for _ in range(5)]
    walls, families, paired, unadjusted, adjusted = positives
    for _ in range(cohorts):
        for _, second in compare_groups(make_study(simulated_cases(rng, sizes, spreads))).values():
            walls.append(second.contrast.p[0] < 0.05)
            families.append((corrected_p(second.contrast)[1:] < 0.05).any(axis=0))
            if second.change:
                paired.append(second.change.p[0] < 0.05)
        study = make_study(aged_cases(rng, sizes, spreads), adjust=["age", "sex"])
        for condition, (_, second) in compare_groups(study).items():
            if not condition.factor:
                unadjusted.append(second.contrast.p[0] < 0.05)
                adjusted.append(second.adjusted.p[0] < 0.05)
    return [np.mean(own) for own in positives]
