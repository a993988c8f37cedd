"""Artefacts that recur in every repeat, a lesion, and a heart without sheetlets."""

from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

from ..cases import phantom
from ..frame import table

ORDER = 51
TRUTH = {"md": 1.45, "fa": 0.36, "e2a": 25.0}
CASES = {
    "No artefact": ("clinic", {}, {}),
    "Loss of 20 % along the long axis": ("clinic", {}, {"axial_loss": 0.2}),
    "Fat of 30 %, displaced by 7 mm": ("clinic", {}, {"residual_fat": 0.3}),
    "Local distortion of 4 mm": ("clinic", {}, {"local_distortion": 4.0}),
    "No sheetlets": ("clinic", {"diffusivities": (2.085, 1.1325, 1.1325)}, {}),
    "Fibrosis, mid inferolateral": ("fibrosis", {}, {}),
}


def section(run):
    rows = run.map(_row, list(CASES)[: 2 if run.quick else None])
    head = [
        "",
        "MD",
        "FA",
        "Absolute E2A",
        "Segments outside their interval",
        "Marked segments",
        "Fiber error",
        "In the cone",
    ]
    return f"""## Recurring artefacts

One phantom, with MD 1.45, FA 0.36 and sheetlets at 25°, is scanned with the clinic preset and one change at a time. The
measures are the summary's, with their 95 % intervals. A segment counts as outside if its MD, FA or E2A misses those
values, as the fibrotic one should. The fiber error is in degrees.

{table(head, rows)}"""


def _row(label):
    kind, tissue, acquisition = CASES[label]
    truth = phantom(kind)[1]
    result = fit_scan(
        simulate_scan(make_phantom(kind, **tissue), "clinic", seed=501, **acquisition).scan, truth.ventricle
    )
    measures = result.measures
    summary, rows = measures.wall_row, [row for row in measures.segment_rows if row["md_ci95"]]
    cells = [
        summary[name] and f"{summary[name]:.{digits}f} ± {summary[f'{name}_ci95']:.{digits}f}"
        for name, digits in zip(TRUTH, (2, 3, 1), strict=True)
    ]
    outside = [
        str(row["segment"])
        for row in rows
        if any(row[f"{name}_ci95"] and abs(row[name] - true) > row[f"{name}_ci95"] for name, true in TRUTH.items())
    ]
    marked = [str(row["segment"]) for row in rows if row["caution"]]
    marks = f"{summary['caution']}: {'all' if len(marked) == len(rows) else ', '.join(marked)}" if marked else None
    error, _, within = truth.cones(result.field)
    return [label, *cells, ", ".join(outside) or None, marks, error, f"{100 * within:.0f} %"]
