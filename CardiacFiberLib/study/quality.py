"""The quality sheet: every case's outlines and signs of trouble, worst first."""

import math
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote

from ..report.markup import Html, bullets, image, table, tag
from ..scan.scan import counted
from .cases import CaseResult, StudyCase
from .subjects import Study

_MOST_PICTURES = 2000  # about 40 MB of the page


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
    rows = [_row(study, case, common, place < _MOST_PICTURES) for place, case in enumerate(cases)]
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
        picture = tag("small", "This older result has no picture. Run the batch with --overwrite.")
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
