"""The study's methods paragraphs, written from what was done. Square brackets mark what no result records."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..report.markup import Html, tag
from ..report.methods import FRAME, PIXEL_MEASURES, REFERENCES, REGISTRATION, TITLES, with_citations
from ..scan.protocol import Protocol
from ..scan.scan import counted, span
from ..scan.series import STEAM
from .cases import CaseResult
from .comparisons import Comparisons
from .statistics import FEW_SUBJECTS, STUDENT, WELCH
from .subjects import Study

_CITATIONS = {"mlfe": "nagler", "published": "nagler", "clti": "toussaint", "atlas": "stimm"}
_REFERENCES = REFERENCES | {
    "bland": "Bland JM, Altman DG. Statistical methods for assessing agreement between two methods of clinical "
    "measurement. Lancet 327, 307–310, 1986.",
    "shrout": "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater reliability. Psychological "
    "Bulletin 86, 420–428, 1979.",
}
_EXCLUSIONS = {
    "fit_failed": "the analysis failed",
    "excluded": "the investigators excluded {}",
    "no_scan": "there was no scan",
    "same_scan": "the scan repeated another case's",
    "no_group": "the group was unknown or ambiguous",
    "not_listed": "the group, phase or visit was not compared",
}


def methods(study: Study, comparisons: Comparisons) -> list[Html]:
    """Write the paragraphs and their references."""
    if not (results := study.results):
        return []
    paragraphs = {
        "Subjects.": _subjects(study),
        "Acquisition.": _acquisition([result.protocol for result in results if result.protocol]),
        "Image analysis.": _analysis(results),
        "Measures.": _measures(results, comparisons),
        "Statistics.": _statistics(study, comparisons),
    }
    texts = {title: " ".join(sentences) for title, sentences in paragraphs.items() if sentences}
    numbered, references = with_citations(list(texts.values()), _REFERENCES)
    return [
        tag("p", "Fill in the words in square brackets, which the results do not record.", kind="note"),
        *(tag("p", tag("b", title), f" {text}") for title, text in zip(texts, numbered, strict=True)),
        *references,
    ]


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def _subjects(study: Study) -> list[str]:
    sizes = Counter(subject.group for subject in study.subjects if subject.group and subject.values)
    groups = f" ({', '.join(f'{group}, n = {sizes[group]}' for group in study.groups)})" * (len(study.groups) > 1)
    included = f"{counted(len(study.results), 'scan')} of {counted(sizes.total(), 'subject')}{groups}"
    sentences = [f"The analysis included {included}."]
    if study.left_out:
        reasons = Counter(reason.code for reason in study.left_out.values())
        parts = [f"{n} because {_EXCLUSIONS[code].format('it' if n == 1 else 'them')}" for code, n in reasons.items()]
        verb = "was" if len(study.left_out) == 1 else "were"
        sentences.append(f"Of the {len(study.cases)} scans, {len(study.left_out)} {verb} left out: {_listed(parts)}.")
    else:
        sentences.append("No scan was left out.")
    plain = [one for one in study.conditions if not one.factor]
    if phases := dict.fromkeys(name for one in plain for name in one.phase):
        sentences.append(f"Images were taken in {_listed(phases)}.")
    if len(visits := dict.fromkeys(name for one in plain for name in one.visit)) > 1:
        sentences.append(f"The visits were {_listed(visits)}.")
    return sentences


def _acquisition(protocols: Sequence[Protocol]) -> list[str]:
    if not protocols:
        return []
    steam = sum(one.sequence == STEAM for one in protocols)
    sequence = "a stimulated echo (STEAM) sequence" if steam else "[sequence]"
    if 0 < steam < len(protocols):
        sequence += f" in {steam} scans and [sequence] in the others"
    slices, directions = (span(getattr(one, name) for one in protocols) for name in ("slices", "directions"))
    shells = sorted({len(one.b_values) for one in protocols})
    weightings = [
        _listed(span(round(b) for b in shell) for shell in zip(*own, strict=True))
        for own in ([one.b_values for one in protocols if len(one.b_values) == count] for count in shells)
    ]
    return [
        f"Diffusion images were acquired on [scanner, field strength] with {sequence} ([echo time, repetition time, "
        f"breathing]). Scans had {slices} slice{'' if slices == '1' else 's'}, "
        f"{span(one.thickness for one in protocols)} mm thick, with reconstructed pixels of "
        f"{span(one.pixel for one in protocols)} mm, {directions} gradient directions, and "
        f"b = {', or '.join(weightings)} s/mm²."
    ]


def _analysis(results: Sequence[CaseResult]) -> list[str]:
    def share(count: int) -> str:
        return "every scan" if count == len(results) else counted(count, "scan")

    versions = _listed(sorted({result.program_version for result in results}))
    sentences = [f"The analysis used CardiacFiber {versions}."]
    automatic = sum(result.automatic_outlines for result in results)
    walls = [f"found automatically in the diffusion images in {share(automatic)}"] if automatic else []
    walls += [f"taken from [source of the anatomy] in {share(len(results) - automatic)}"] * (automatic < len(results))
    sentences.append(f"The left ventricular wall was {_listed(walls)}.")
    if images := sum(result.images or 0 for result in results):
        sentences.append(REGISTRATION)
        if warped := sum(result.warped for result in results):
            sentences.append(f"In {share(warped)}, slices were deformed smoothly to match the anatomy's shape.")
        rejected = [result.images_rejected for result in results]
        sentences.append(
            f"Of {images:,} images, {sum(rejected):,} ({100 * sum(rejected) / images:.1f} %; {span(rejected)} "
            "per scan) were rejected."
        )
    titles = [
        TITLES.get(name, name).lower() + (f" [{_CITATIONS[name]}]" if name in _CITATIONS else "")
        for name in sorted({result.method for result in results})
    ]
    return [*sentences, f"The 3D fiber field was estimated by this method: {'; or '.join(titles)}."]


def _measures(results: Sequence[CaseResult], comparisons: Comparisons) -> list[str]:
    sentences = [FRAME, *([PIXEL_MEASURES] if any(result.images for result in results) else [])]
    regions = dict.fromkeys(name for one in comparisons if not one.factor for name in one.region)
    sentences.append(
        "Measures were averaged in each of the 17 AHA segments [aha], "
        + (f"in the regions of interest ({_listed(regions)}), " if regions else "")
        + "and over the left ventricular wall without the segments that no slice covered. Tensor measures were left "
        "out where pixels were too few."
    )
    if any(condition.is_mobility for condition in comparisons):
        sentences.append("E2A mobility is |E2A| in systole minus |E2A| in diastole, in subjects with both phases.")
    return sentences


def _statistics(study: Study, comparisons: Comparisons) -> list[str]:
    results = [result for own in comparisons.values() for result in own]
    sentences = ["The unit of analysis was the subject, and values are mean ± standard deviation."]
    if any(len(cases) > 1 for subject in study.subjects for cases in subject.used.values()):
        sentences.append("Repeated scans of one subject in one phase and visit were averaged.")
    tests = []
    if any(result.contrast for result in results):
        tests.append(f"Each group was compared with the group {study.groups[0]} by {WELCH}.")
    if any(result.contrast and result.contrast.pooled.any() for result in results):
        tests.append(
            f"Where a group had fewer than {FEW_SUBJECTS} subjects, {STUDENT} was used if its p-value was larger."
        )
    if adjusted := [result.adjusted for result in results if result.adjusted]:
        small = f", or ordinary ones if those were larger and a group had fewer than {FEW_SUBJECTS} subjects"
        tests.append(
            f"Differences were adjusted for {_listed(study.adjusted_for).replace('_', ' ')} by analysis of covariance "
            "of the subjects with complete data, with heteroscedasticity-consistent (HC3) standard errors"
            f"{small if any(one.pooled.any() for one in adjusted) else ''}."
        )
    if factors := dict.fromkeys(f"{condition.factor}s" for condition in comparisons if condition.factor):
        tests.append(f"Within each group, {_listed(factors)} were compared by paired t-tests.")
    if tests:
        tests.append(
            "Tests were two-sided, with 95 % confidence intervals. For each measure, p-values were corrected for the "
            "number of segments by Holm's method, and for nothing else."
        )
    if any(result.agreement for result in results):
        tests.append(
            "The agreement between visits is given by the 95 % limits of agreement [bland], the within-subject "
            "coefficient of variation, and the intraclass correlation for absolute agreement, ICC(2,1) [shrout]."
        )
    return [*sentences, *tests]
