"""The study page's tables and sentences: the groups, the methods paragraph and the quality sheet."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from ..measures.quantities import SUMMARY_COLUMNS, Column
from ..report.markup import Html, bullets, image, table, tag
from ..report.methods import REFERENCES, TITLES
from ..scan.scan import counted
from .cases import COLUMN_INDEX, WALL, CaseResult, StudyCase
from .statistics import FEW_SUBJECTS, LEVEL, STUDENT, WELCH
from .subjects import MOBILITY, Comparisons, Condition, GroupResult, Study

_CITATIONS = {"mlfe": "nagler", "published": "nagler", "clti": "toussaint", "atlas": "stimm"}


_MAX_PICTURES = 2000  # about 40 MB of the page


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


@dataclass(frozen=True)
class Penalties:
    """What adds one point to a case's score. These only order the sheet, so they are round numbers.

    rejected_share: of the images. cone_degrees: of mean uncertainty.
    snr: a case gets this number divided by its signal-to-noise ratio.
    """

    warnings: float = 1.0
    rejected_share: float = 0.1
    cone_degrees: float = 10.0
    snr: float = 15.0


PENALTIES = Penalties()


def trouble(case: StudyCase) -> float:
    """Score a case: the higher, the sooner someone should look at it. A failed case scores infinity."""
    result = case.result
    if result is None:
        return math.inf
    points = [
        len(result.warnings) / PENALTIES.warnings,
        _rejected(result) / (result.images or 1) / PENALTIES.rejected_share,
        result.wall("uncertainty") / PENALTIES.cone_degrees,
        PENALTIES.snr / max(result.wall("snr"), 0.1),
    ]
    return sum(point for point in points if math.isfinite(point))


def quality_sheet(study: Study) -> list[Html]:
    """Make the sheet. A warning that every case has is shown once, above it."""
    cases = sorted(study.cases, key=trouble, reverse=True)
    results = [case.result for case in cases if case.result]
    counts = Counter(warning for result in results for warning in result.warnings)
    common = [warning for warning, count in counts.items() if count == len(results) > 1]
    failed = len(cases) - len(results)
    text = (
        f"{counted(len(cases), 'case')}, worst first; the list scrolls"
        + (f". {failed} failed. " if failed else ". ")
        + "The endocardium (red) and the epicardium (yellow) should follow the wall. To leave a case out of the "
        "statistics, write yes in a column exclude of the cohort, and run the batch again."
    )
    rows = [_row(study, case, common, place < _MAX_PICTURES) for place, case in enumerate(cases)]
    head = ("Case", "SNR", "Rejected images", "Cone", "Outlines and warnings")
    shared = [tag("h3", "Warnings of every case"), bullets(common)] if common else []
    return [tag("p", text), *shared, tag("div", table(head, rows, "quality"), kind="sheet")]


def _row(study: Study, case: StudyCase, common: list[str], pictured: bool) -> list[str]:
    result = case.result
    name = tag("a", case.name, href="./" + quote(result.report)) if result and result.report else tag("b", case.name)
    label = tag("div", name, tag("small", ", ".join(filter(None, (case.group, case.phase)))))
    reason = study.left_out.get(case.name)
    if result is None:
        return [label, "", "", "", tag("p", reason or "", kind="problem")]
    left_out = tag("p", f"Left out. {reason}", kind="problem") if reason else Html()
    picture: str = ""
    if result.thumbnail and pictured:
        picture = image(result.thumbnail.read_bytes(), f"The outlines of {case.name}", "jpeg")
        picture = tag("div", picture, tag("small", "found automatically" if result.automatic_outlines else ""))
    elif result.images and not result.thumbnail:
        picture = tag("small", "This older result has no picture. Run the batch with `overwrite=True`.")
    snr, cone = result.wall("snr"), result.wall("uncertainty")
    warnings = [warning for warning in result.warnings if warning not in common]
    return [
        label,
        f"{snr:.0f}" if math.isfinite(snr) else "",
        f"{_rejected(result)} of {result.images}" if result.images else "",
        f"{cone:.0f}°" if math.isfinite(cone) else "",
        tag("div", picture, left_out, bullets(warnings) if warnings else ""),
    ]


def _rejected(result: CaseResult) -> int:
    return (result.images or 0) - (result.images_used or 0)
