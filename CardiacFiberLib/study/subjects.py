"""Cases gathered by subject, with the differences between their phases, and the comparison of their groups."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..field.angles import wrapped
from ..scan.phases import phase_named
from ..version import __version__
from .cases import IS_AXIAL, WALL, CaseResult, StudyCase
from .statistics import Contrast, Description, compare_means, describe, holm, unwrapped

ONE_GROUP = "all"
"""The group's name in a cohort that names none."""

MAX_GROUPS, MAX_PHASES = 50, 8


@dataclass(frozen=True)
class Condition:
    """A phase, or with a `baseline` the difference of that phase minus the baseline phase."""

    phase: str
    baseline: str | None = None

    @property
    def name(self) -> str:
        return self.phase if self.baseline is None else f"{self.phase} minus {self.baseline}"

    def measure_name(self, column: str) -> str:
        """Name what one of `COLUMNS` holds in this condition."""
        if self == MOBILITY and column == "e2a":
            return "e2a_mobility"
        return column if self.baseline is None else f"{column}_difference"


MOBILITY = Condition("systole", "diastole")


@dataclass(frozen=True, eq=False)
class Subject:
    """One person or animal: the unit of every statistic.

    cases: all of the subject's, also those that were left out.
    values: like `CaseResult.values`, for each condition that the subject has.
    profiles: like `CaseResult.profile`, for each phase.
    group: empty if the subject is in no comparison.
    """

    cases: tuple[StudyCase, ...]
    group: str
    values: dict[Condition, np.ndarray]
    profiles: dict[Condition, np.ndarray]

    @property
    def label(self) -> str:
        """The subject's name in outputs, which is that of its cases."""
        return " + ".join(case.name for case in self.cases)


@dataclass(frozen=True, eq=False)
class Study:
    """A cohort, ready for its statistics.

    groups: the reference group first.
    conditions: the phases, then their differences.
    left_out: why a case is in no comparison, by the case's name.
    notes: what else a reader of the statistics should know.
    """

    cases: tuple[StudyCase, ...]
    subjects: tuple[Subject, ...]
    groups: tuple[str, ...]
    conditions: tuple[Condition, ...]
    left_out: dict[str, str]
    notes: tuple[str, ...]

    @property
    def results(self) -> list[CaseResult]:
        """Those of the cases in the comparisons."""
        return [case.result for case in self.cases if case.result and case.name not in self.left_out]

    def members(self, group: str, condition: Condition) -> list[Subject]:
        """Find the subjects of a group that have values in a condition."""
        return [subject for subject in self.subjects if subject.group == group and condition in subject.values]


def ordered_groups(typed: Iterable[str], reference: str | None = None) -> list[str]:
    """List the groups by their first spelling, in order of appearance but with the reference group first."""
    groups = _spellings(typed) or {ONE_GROUP: ONE_GROUP}
    if reference is not None and _key(reference) not in groups:
        raise InputError(
            f"The cohort has no group '{reference}'. Give one of these as `reference_group=`: "
            f"{', '.join(groups.values())}."
        )
    return sorted(groups.values(), key=lambda name: _key(name) != _key(reference or ""))


def make_study(cases: Sequence[StudyCase], reference_group: str | None = None) -> Study:
    """Pair the cases by subject. A case without a subject is a subject of its own."""
    groups = ordered_groups((case.group for case in cases), reference_group)[:MAX_GROUPS]
    phase_of = _phase_names(case.phase for case in cases)
    phases = list(dict.fromkeys(phase_of.values()))[:MAX_PHASES]
    phases.sort(key=lambda phase: {"diastole": 0, "systole": 1, "": 3}.get(phase, 2))
    conditions = [*map(Condition, phases), *(Condition(phase, phases[0]) for phase in phases[1:] if phase)]
    any_scanned = any(case.result and case.result.images for case in cases)
    grouped = any(case.group.strip() for case in cases)

    by_subject = defaultdict(list)
    for case in cases:
        by_subject[_key(case.subject) or case].append(case)
    copies = _copies(list(by_subject.values()), phase_of)
    subjects, left_out, repeated = [], {}, []
    for own in by_subject.values():
        group, no_group = _group_of(own, groups) if grouped else (ONE_GROUP, "")
        by_phase = defaultdict(list)
        for case in own:
            unusable = _why_unusable(case, any_scanned, phase_of[case.phase] in phases) or copies.get(case, "")
            if unusable or no_group:
                left_out[case.name] = unusable or no_group
            # Cases with one subject's name in two groups may be two people.
            if case.result and not unusable and len(_spellings(other.group for other in own)) <= 1:
                by_phase[Condition(phase_of[case.phase])].append(case.result)
        subjects.append(_subject(own, group, by_phase, conditions))
        if any(len(results) > 1 for results in by_phase.values()):
            repeated.append(subjects[-1])
    notes = _pairing_notes(subjects, repeated, conditions)
    notes += _mixture_notes([case.result for case in cases if case.result and case.name not in left_out])
    return Study(tuple(cases), tuple(subjects), tuple(groups), tuple(conditions), left_out, tuple(notes))


def _key(text: str) -> str:
    """Normalise a name for comparisons, which ignore letter case, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def _spellings(typed: Iterable[str]) -> dict[str, str]:
    """Map the `_key` of each name to its first spelling."""
    spellings: dict[str, str] = {}
    for text in filter(str.strip, typed):
        spellings.setdefault(_key(text), text)
    return spellings


def _phase_names(typed: Iterable[str]) -> dict[str, str]:
    """Map each typed phase to its name in the statistics. "Mid-systole" is "systole", unless there is another."""
    names = {text: phase_named(_key(text)) or _key(text.replace("_", " ")) for text in typed}
    meanings = {name: phase_named(re.sub(r"^(early|mid|late)", "", name)) for name in names.values()}
    counts = Counter(meanings.values())
    plain = {name: meaning for name, meaning in meanings.items() if meaning and counts[meaning] == 1}
    return {text: plain.get(name, name) for text, name in names.items()}


def _group_of(cases: Sequence[StudyCase], groups: Sequence[str]) -> tuple[str, str]:
    """Find a subject's group, which one of its rows is enough to give. Returns it, or else why there is none."""
    own = _spellings(case.group for case in cases)
    if not own:
        return "", "It has no group. Fill in the column group."
    if len(own) > 1:
        return "", (
            f"Its subject is in the groups {' and '.join(own.values())}. Give different people different names in "
            "the column subject, and tell one person's visits apart in the column phase."
        )
    group = next((name for name in groups if _key(name) in own), "")
    return group, "" if group else f"Only the first {MAX_GROUPS} groups are compared. Merge some in the column group."


def _copies(subjects: Sequence[Sequence[StudyCase]], phase_of: dict[str, str]) -> dict[StudyCase, str]:
    """Find the cases whose scan another subject has too, with the reason to leave them out.

    The first stays if all agree in group and phase. Otherwise nothing shows which row is right.
    """
    paired = any(case.subject.strip() for own in subjects for case in own)
    owners, labels = defaultdict(list), defaultdict(set)
    for number, own in enumerate(subjects):
        for case in own:
            if case.scan and case.result and not case.excluded:
                # Phases that are not paired are never compared, so a scan may then stand in several.
                key = case.scan, "" if paired else phase_of[case.phase]
                owners[key].append((number, case))
                labels[key].add((*_spellings(other.group for other in own), phase_of[case.phase]))
    reasons = {}
    for key, found in owners.items():
        for number, case in found:
            other = next((other for owner, other in found if owner != number), None)
            if other and (number != found[0][0] or len(labels[key]) > 1):
                reasons[case] = f"It has the same scan as {other.name}. Correct the column scan, or remove a row."
    return reasons


def _why_unusable(case: StudyCase, any_scanned: bool, phase_listed: bool) -> str:
    if case.result is None:
        return f"The fit failed. {case.problem}"
    if case.excluded:
        return "It is marked in the column exclude."
    if any_scanned and not case.result.images:
        return "Its fibers are assumed, not measured. Give it a scan, and a method other than rule."
    if not phase_listed:
        return f"Only the first {MAX_PHASES} phases are compared. Merge some in the column phase."
    return ""


def _subject(
    cases: Sequence[StudyCase], group: str, results: dict[Condition, list[CaseResult]], conditions: list[Condition]
) -> Subject:
    values, profiles = {}, {}
    for phase, own in results.items():
        values[phase] = _mean(unwrapped(np.array([result.values for result in own]), IS_AXIAL))
        profiles[phase] = _mean(np.array([result.profile for result in own]))
    for condition in conditions:
        later, earlier = Condition(condition.phase), Condition(condition.baseline or "")
        if condition.baseline is not None and later in values and earlier in values:
            difference = values[later] - values[earlier]
            values[condition] = np.where(IS_AXIAL, wrapped(difference), difference)
    return Subject(tuple(cases), group, values, profiles)


def _mean(repeats: np.ndarray) -> np.ndarray:
    counts = np.isfinite(repeats).sum(axis=0)
    return np.nansum(repeats, axis=0) / np.where(counts, counts, np.nan)


def _pairing_notes(subjects: list[Subject], repeated: list[Subject], conditions: list[Condition]) -> list[str]:
    notes = []
    if repeated:
        notes.append(
            f"Cases of one subject in one phase were averaged: {_some(repeated)}. The column phase tells them apart."
        )
    differences = [condition for condition in conditions if condition.baseline is not None]
    if differences and not any(case.subject.strip() for subject in subjects for case in subject.cases):
        notes.append("The phases are not paired, as the cohort names no subjects. Add the column subject.")
    same = [one for one in subjects if any(_is_zero(one.values[pair]) for pair in differences if pair in one.values)]
    if same:
        notes.append(
            f"Two phases have exactly the same measures in {_some(same)}. Check that their rows name different "
            "images, in the column scan or scan_group."
        )
    return notes


def _is_zero(difference: np.ndarray) -> bool:
    return bool(np.isfinite(difference).any()) and not np.nan_to_num(difference).any()


def _mixture_notes(results: list[CaseResult]) -> list[str]:
    """Warn of differences in the analysis, which could pass for differences between groups."""
    notes = []
    if results and not any(result.images for result in results):
        notes.append("No case has a scan, so all fibers are assumed. To measure them, leave out `method='rule'`.")
    if len(methods := {result.method for result in results}) > 1:
        notes.append(f"The cases have different methods: {', '.join(sorted(methods))}. Use one, in the column method.")
    if others := [result.program_version for result in results if result.program_version != __version__]:
        notes.append(
            f"Version {' or '.join(sorted(set(others)))} fitted {len(others)} of the {len(results)} cases, and its "
            f"measures can differ from those of this version, {__version__}. `overwrite=True` fits them again."
        )
    if 0 < (count := sum(result.automatic_outlines for result in results)) < len(results):
        notes.append(
            f"The wall was found automatically in {count} of {len(results)} cases, and given in the others. To treat "
            "all alike, fill in the column anatomy in every row, or in none."
        )
    return notes


def _some(subjects: Sequence[Subject], most: int = 5) -> str:
    more = f" and {len(subjects) - most} more" if len(subjects) > most else ""
    return "; ".join(subject.label for subject in subjects[:most]) + more


@dataclass(frozen=True, eq=False)
class GroupResult:
    """One group in one condition. The arrays of `description` and `contrast` are like `CaseResult.values`.

    values: (subjects, 18, columns), with angles unwrapped alike in all groups.
    contrast: None for the reference group, and if that has no subject in this condition.
    p_corrected: the contrast's p, corrected for the number of segments. The whole wall's stays as it is.
    """

    group: str
    values: np.ndarray
    description: Description
    contrast: Contrast | None = None
    p_corrected: np.ndarray | None = None


Comparisons = dict[Condition, list[GroupResult]]
"""The groups that have subjects in a condition, in the study's order, for each condition that any has."""


def compare_groups(study: Study) -> Comparisons:
    """Describe every group, and test it against the reference group."""
    comparisons = {condition: _compare(study, condition) for condition in study.conditions}
    return {condition: results for condition, results in comparisons.items() if results}


def _compare(study: Study, condition: Condition) -> list[GroupResult]:
    members = {group: own for group in study.groups if (own := study.members(group, condition))}
    if not members:
        return []
    everyone = unwrapped(np.array([one.values[condition] for own in members.values() for one in own]), IS_AXIAL)
    values = dict(zip(members, np.split(everyone, np.cumsum([len(own) for own in members.values()])), strict=False))
    descriptions = {group: describe(own) for group, own in values.items()}
    reference = descriptions.get(study.groups[0])
    results = []
    for group, description in descriptions.items():
        if reference is None or description is reference:
            results.append(GroupResult(group, values[group], description))
        else:
            contrast = compare_means(description, reference)
            corrected = np.vstack([contrast.p[WALL], holm(contrast.p[WALL + 1 :])])
            results.append(GroupResult(group, values[group], description, contrast, corrected))
    return results
