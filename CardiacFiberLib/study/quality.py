"""The study's quality sheet: each case's outlines and warnings, the worst first."""

import math
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote

from ..messages import REMARKS, code_of
from ..report.markup import Html, bullets, image, tag
from ..scan.scan import counted
from .cases import StudyCase
from .subjects import Study

_MAX_PICTURES = 2000  # about 40 MB of the page
_OPEN_CASES = 24

_SERIOUS = frozenset({
    "flat_helix", "mirrored_helix", "no_anisotropy", "wide_cones", "many_rejected", "slices_left_out", "signal_loss",
    "outflow_tract", "interleaved_phases",
    "fat", "distortion", "unusual_pose", "axis_questioned", "gradients_reread", "incomparable_scales", "nominal_b",
    "voxel_size_contradicted", "two_positions", "wall_ruled", "images_with_holes",
})  # fmt: skip
"""The codes of the warnings that put a case's measures in doubt."""


@dataclass(frozen=True)
class Penalties:
    """What adds one point to a case's score. These only order the sheet, so they are round numbers.

    serious_warnings: each outweighs all that is usual in the other scores. other_warnings: add one point at most.
    rejected_share: of the images. cone_degrees: of mean uncertainty.
    snr: a case gets this number divided by its signal-to-noise ratio.
    """

    serious_warnings: float = 0.2
    other_warnings: float = 4.0
    rejected_share: float = 0.1
    cone_degrees: float = 10.0
    snr: float = 15.0


PENALTIES = Penalties()


def trouble(case: StudyCase) -> float:
    """Score a case: the higher, the sooner someone should look at it. A failed case scores infinity."""
    result = case.result
    if result is None:
        return math.inf
    codes = [code for code in map(code_of, result.warnings) if code not in REMARKS]
    serious = sum(code in _SERIOUS for code in codes)
    points = [
        serious / PENALTIES.serious_warnings,
        min((len(codes) - serious) / PENALTIES.other_warnings, 1),
        result.images_rejected / (result.images or 1) / PENALTIES.rejected_share,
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
        f"{counted(len(cases), 'case')}, worst first"
        + (f". {failed} failed. " if failed else ". ")
        + "The endocardium (red) and the epicardium (yellow) should follow the wall. To leave a case out of the "
        "statistics, write yes in a column exclude of the cohort, and run the batch again."
    )
    cards = [_card(study, case, common, place < _MAX_PICTURES) for place, case in enumerate(cases)]
    parts = [tag("p", text), *([tag("h3", "Warnings of every case"), bullets(common)] if common else [])]
    parts.append(tag("div", *cards[:_OPEN_CASES], kind="sheet"))
    if others := cards[_OPEN_CASES:]:
        summary = tag("summary", f"Show the other {counted(len(others), 'case')}")
        parts.append(tag("details", summary, tag("div", *others, kind="sheet")))
    return parts


def _card(study: Study, case: StudyCase, common: list[str], pictured: bool) -> Html:
    result, reason = case.result, study.left_out.get(case.name)
    name = tag("a", case.name, href="./" + quote(result.report)) if result and result.report else tag("b", case.name)
    parts = [name, tag("small", ", ".join(filter(None, (case.group, case.phase, case.visit))))]
    if result is None:
        return tag("div", *parts, tag("p", reason or "", kind="problem"), kind="serious")
    if result.thumbnail and pictured:
        parts.append(image(result.thumbnail.read_bytes(), f"The outlines of {case.name}", "jpeg"))
    elif result.images and not result.thumbnail:
        parts.append(tag("p", "This older result has no picture. Run the batch with `overwrite=True`."))
    snr, cone = result.wall("snr"), result.wall("uncertainty")
    figures = [
        f"SNR {snr:.0f}" if math.isfinite(snr) else "",
        f"cone {cone:.0f}°" if math.isfinite(cone) else "",
        f"{result.images_rejected} of {result.images} images rejected" if result.images else "",
        "outlined automatically" if result.automatic_outlines else "",
    ]
    parts.append(tag("p", ", ".join(filter(None, figures))))
    if reason:
        parts.append(tag("p", f"Left out. {reason}", kind="problem"))
    warnings = [warning for warning in result.warnings if warning not in common]
    serious = [warning for warning in warnings if code_of(warning) in _SERIOUS]
    if warnings:
        parts.append(bullets([*serious, *(tag("small", warning) for warning in warnings if warning not in serious)]))
    return tag("div", *parts, kind="serious" if serious else "")
