"""MD, FA and |E2A| in the simulated patients: their bias, their intervals, and the comparison of two groups."""

import csv

import numpy as np

from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings

from ..frame import table

ORDER = 50
NAMES = ("md", "fa", "e2a")
GROUPS, PHASES = ("normal", "hypertrophic"), ("diastole", "systole")


def section(run):
    folder = run.shared / "patients"
    with (folder / "cohort.csv").open(newline="") as file:
        cases = [case for case in csv.DictReader(file) if case["group"] in GROUPS]
    subjects = [case["subject"] for case in cases]
    cases = [case for case in cases if subjects.count(case["subject"]) == 2]
    cases = cases[:2] + cases[-2:] if run.quick else cases
    results = run.map(_measure, [(folder, case) for case in cases])

    def values(name, group=None, phase=None):
        pairs = zip(cases, results, strict=True)
        return np.array(
            [own[name] for case, own in pairs if group in (None, case["group"]) and phase in (None, case["phase"])]
        )

    rows = [
        [
            f"{group.capitalize()}, {phase}",
            values("wall_thickness", group, phase).mean(),
            *(_spread(values(name, group, phase), 1 if name == "e2a" else 3) for name in NAMES),
            f"{values('true_e2a', group, phase).mean():.0f}",
        ]
        for group in GROUPS
        for phase in PHASES
    ]
    gaps = [100 * (values(name, GROUPS[1]).mean() / values(name, GROUPS[0]).mean() - 1) for name in NAMES[:2]]
    mobilities = [
        " and ".join(f"{np.mean(values(name, g, 'systole') - values(name, g, 'diastole')):.1f}°" for g in GROUPS)
        for name in ("e2a", "true_e2a")
    ]
    errors = np.abs(values("e2a") - values("true_e2a"))
    held = [f"{100 * np.mean(np.concatenate([own['held'][name] for own in results])):.0f} %" for name in NAMES]
    return f"""## Clinical measures

These are the summaries of {len(cases)} simulated patient scans with their cine labels, as mean ± SD. The true
MD is 1.45 and the true FA 0.36 in every wall, and the sheetlets lean both ways in patches. The scans are made
from ACDC's images (Bernard et al., 2018). The measures' constants were chosen on half of these patients.

{table(["", "Wall (mm)", "MD", "FA", "Absolute E2A", "True E2A"], rows)}

- The hypertrophic group differs from the normal one by {gaps[0]:+.1f} % in MD and {gaps[1]:+.1f} % in FA.
- The largest error in MD is {100 * np.abs(values("md") / 1.45 - 1).max():.1f} %.
- The error in absolute E2A is {errors.mean():.1f}° on average, and at most {errors.max():.1f}°.
- The groups' mean mobilities are {mobilities[0]}, where the truth is {mobilities[1]}.
- The segments' 95 % intervals hold the truth in {held[0]} for MD, {held[1]} for FA and {held[2]} for E2A.
- {values("marked").sum()} of {values("segments").sum()} segments are marked for an artefact; none has one.

{_routine(run)}"""


def _routine(run):
    with (run.shared / "routine" / "truth.csv").open(newline="") as file:
        cases = list(csv.DictReader(file))
    cases = cases[-2:] if run.quick else cases
    rows = run.map(_routine_row, [(run.shared / "routine" / case["case"], case) for case in cases])
    head = ["Scan", "Error in MD (%)", "Error in FA", "Error in absolute E2A", "SNR", "Marked segments"]
    return f"""The routine scans, with their cine labels, have infarcts, zero filling and other noise floors.
Their SNR is about 9. Each error is followed by the half-width of the 95 % interval.

{table(head, rows)}"""


def _routine_row(job):
    folder, case = job
    measures = fit_scan([folder / "dwi.nii.gz"], folder / "cine-labels.nii.gz", FitSettings()).measures
    row, errors = measures.wall_row, []
    for name, unit, digits in (("md", 100 / float(case["true_md"]), 1), ("fa", 1, 3), ("e2a", 1, 0)):
        error = None if row[name] is None else unit * (row[name] - float(case[f"true_{name}"]))
        errors.append(None if error is None else f"{error:+.{digits}f} ± {unit * row[f'{name}_ci95']:.{digits}f}")
    return [case["case"], *errors, row["snr"], str(sum(bool(own["caution"]) for own in measures.segment_rows))]


def _spread(values, digits):
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"


def _measure(job):
    folder, case = job
    result = fit_scan([folder / case["scan"]], folder / case["case"] / "cine-labels.nii.gz", FitSettings())
    measures = result.measures
    truth = {"md": 1.45, "fa": 0.36, "e2a": float(case["true_e2a"])}
    rows = [row for row in measures.segment_rows if row["md_ci95"]]
    held = {
        name: [abs(row[name] - true) <= row[f"{name}_ci95"] for row in rows if row[f"{name}_ci95"]]
        for name, true in truth.items()
    }
    marked = sum(bool(row["caution"]) for row in rows)
    return measures.wall_row | {"true_e2a": truth["e2a"], "held": held, "marked": marked, "segments": len(rows)}
