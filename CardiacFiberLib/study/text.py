"""The study page's group tables and its methods paragraph."""

from collections.abc import Sequence

import numpy as np

from ..measures.columns import SUMMARY_COLUMNS, Column
from ..report.markup import Html, table, tag
from ..report.methods import REFERENCES, TITLES
from ..scan.scan import counted
from .cases import COLUMN_INDEX, WALL
from .groups import Comparisons, GroupResult
from .statistics import FEW_SUBJECTS, LEVEL, STUDENT, WELCH
from .subjects import MOBILITY, Condition, Study

_CITATIONS = {"mlfe": "nagler", "published": "nagler", "clti": "toussaint", "atlas": "stimm"}


def group_table(condition: Condition, results: Sequence[GroupResult]) -> Html:
    """Tabulate the whole wall's measures in one condition, with a column for each group."""
    rows: list[list[str]] = []
    for column in SUMMARY_COLUMNS.values():
        if column.measure.needs_sheetlets and column.measure.average == "axial":
            continue  # sheetlets lean both ways, so a whole wall's signed mean says little
        cells = [_cell(result, column) for result in results]
        title = ", ".join(filter(None, (column.measure.title, column.layer)))
        unit = " " + f"({column.measure.unit})".replace(" ", "\u00a0") if column.measure.unit else ""
        if any(cells) and condition.measure_name(column.name) == "e2a_mobility":
            rows.insert(0, [f"E2A mobility{unit}", *cells])
        elif any(cells):
            rows.append([title + unit, *cells])
    return table(
        ["Whole wall", *(tag("div", one.group, tag("small", f"n = {len(one.values)}")) for one in results)],
        rows,
        "groups",
    )


def _cell(result: GroupResult, column: Column) -> str:
    place, summary, contrast = (WALL, COLUMN_INDEX[column.name]), result.description, result.contrast

    def number(values: np.ndarray, sign: str = "") -> str:
        return f"{values[place]:{sign}z.{column.measure.decimals + 1}f}".replace("-", "−")

    if not summary.n[place]:
        return ""
    text = number(summary.mean) + (f"\u00a0±\u00a0{number(summary.sd)}" if summary.n[place] > 1 else "")
    if summary.n[place] < len(result.values):
        text += f" (n\u00a0=\u00a0{summary.n[place]})"
    if contrast is None or np.isnan(contrast.difference[place]):
        return text
    test, p = number(contrast.difference, "+"), contrast.p[place]
    if np.isfinite(p):
        test += f" ({number(contrast.low)} to {number(contrast.high)}), "
        test += "p\u00a0<\u00a00.001" if p < 0.001 else f"p\u00a0=\u00a0{p:.3f}"
    return tag("div", text, tag("small", test), kind="found" if p < LEVEL else "")


def methods(study: Study, comparisons: Comparisons) -> list[Html]:
    """Write the methods paragraph, from what was done, and its references."""
    results = study.results
    if not results:
        return []
    subjects = [subject for subject in study.subjects if subject.group and subject.values]
    used = sorted({result.method for result in results})
    keys = dict.fromkeys(_CITATIONS[name] for name in used if name in _CITATIONS)
    cited = [REFERENCES[key] for key in (*keys, "aha")]
    marks = f" [{', '.join(str(number + 1) for number in range(len(keys)))}]" if keys else ""
    versions = " and ".join(sorted({result.program_version for result in results}))
    sentences = [f"{counted(len(results), 'case')} of {counted(len(subjects), 'subject')} entered the analysis."]
    if study.left_out:
        sentences.append(f"Of the cohort's {len(study.cases)} cases, {len(study.left_out)} had to be left out.")
    titles = "; ".join(TITLES.get(name, name).lower() for name in used)
    sentences.append(f"Fiber fields were estimated with CardiacFiber {versions} (method: {titles}){marks}.")
    if automatic := sum(result.automatic_outlines for result in results):
        share = "every case" if automatic == len(results) else counted(automatic, "case")
        sentences.append(f"The left ventricular wall was outlined automatically in {share}.")
    if images := sum(result.images or 0 for result in results):
        rejected = images - sum(result.images_used or 0 for result in results)
        sentences.append(f"Of {images:,} diffusion images, {rejected:,} were rejected.")
    sentences.append(
        f"Measures were averaged in each of the 17 AHA segments [{len(cited)}], and over the left ventricular wall "
        "without the segments that no slice covered; the absolute second eigenvector angle (|E2A|) by its median. "
        "Tensor measures of segments with too few pixels were left out."
    )
    if any(MOBILITY in subject.values for subject in subjects):
        sentences.append("E2A mobility is |E2A| in systole minus |E2A| in diastole, in subjects with both phases.")
    sentences.append("The unit of analysis was the subject, and values are mean ± standard deviation.")
    if len(study.groups) > 1:
        sentences.append(
            f"Each group was compared with the group {study.groups[0]} by {WELCH} (two-sided, SciPy), with 95 % "
            "confidence intervals."
        )
        if any(one.contrast and one.contrast.pooled.any() for results in comparisons.values() for one in results):
            sentences.append(
                f"Where a group had fewer than {FEW_SUBJECTS} subjects, {STUDENT} was used if its p-value was larger."
            )
        sentences.append(
            "For each measure, p-values were corrected for the number of segments by Holm's method; they were not "
            "corrected for the number of measures, phases or groups."
        )
    references = tag("ol", *(tag("li", line) for line in cited), kind="note")
    return [tag("p", " ".join(sentences)), tag("h3", "References"), references]
