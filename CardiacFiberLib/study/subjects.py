"""Cases gathered by subject, with the differences between their phases, visits and regions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..field.angles import wrapped
from ..files.text import name_key
from ..messages import Note
from ..scan.protocol import B_RATIO
from ..scan.series import STEAM
from ..version import __version__
from .cases import IS_AXIAL, CaseResult, StudyCase
from .conditions import (
    MAX_PHASES,
    MAX_REGIONS,
    MAX_VISITS,
    Condition,
    list_conditions,
    ordered_phases,
    ordered_regions,
    phase_names,
    visit_names,
)
from .covariates import Covariates
from .statistics import unwrapped

ONE_GROUP = "all"
"""The group's name in a cohort that names none."""

MAX_GROUPS = 50


@dataclass(frozen=True, eq=False)
class Subject:
    """One person or animal: the unit of every statistic.

    cases: all of the subject's, also those that were left out.
    values: like `CaseResult.values`, for each condition that the subject has.
    profiles: like `CaseResult.profile`, for each phase and visit.
    used: the cases behind each phase and visit.
    group: empty if the subject is in no comparison.
    """

    cases: tuple[StudyCase, ...]
    group: str
    values: dict[Condition, np.ndarray]
    profiles: dict[Condition, np.ndarray]
    used: dict[Condition, list[StudyCase]]

    @property
    def label(self) -> str:
        """The subject's name in outputs, which is that of its cases."""
        return " + ".join(case.name for case in self.cases)

    def cases_for(self, condition: Condition) -> list[StudyCase]:
        """List the cases in the order in which their cells hold for a condition.

        The condition's own come first, which for a difference are its baseline's, and then those of its visit.
        """
        while condition.terms:
            condition = condition.terms[0]
        same_visit = [case for one, cases in self.used.items() if one.visit == condition.visit for case in cases]
        return [*self.used[replace(condition, region=())], *same_visit, *self.cases]

    def covariates(self, condition: Condition) -> Covariates:
        """Give the covariates in a condition. One of the subject's rows is enough to give each."""
        return {name: value for case in self.cases_for(condition)[::-1] for name, value in case.covariates.items()}


@dataclass(frozen=True, eq=False)
class Study:
    """A cohort, ready for its statistics.

    groups: the reference group first.
    conditions: the phases of each visit and region, then their differences.
    left_out: why a case is in no comparison, by the case's name.
    notes: what else a reader of the statistics should know.
    adjusted_for: the covariates' columns.
    """

    cases: tuple[StudyCase, ...]
    subjects: tuple[Subject, ...]
    groups: tuple[str, ...]
    conditions: tuple[Condition, ...]
    left_out: dict[str, Note]
    notes: tuple[str, ...]
    adjusted_for: tuple[str, ...] = ()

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
    if reference is not None and name_key(reference) not in groups:
        raise InputError(
            f"The cohort has no group '{reference}'. Give one of these as `reference_group=`: "
            f"{', '.join(groups.values())}."
        )
    return sorted(groups.values(), key=lambda name: name_key(name) != name_key(reference or ""))


def make_study(cases: Sequence[StudyCase], reference_group: str | None = None, adjust: Sequence[str] = ()) -> Study:
    """Pair the cases by subject. A case without a subject is a subject of its own."""
    groups = ordered_groups((case.group for case in cases), reference_group)[:MAX_GROUPS]
    phase_of, visit_of = phase_names(case.phase for case in cases), visit_names(case.visit for case in cases)
    condition_of = {case: Condition.of(phase_of[case.phase], visit_of[case.visit]) for case in cases}
    regions = [name for case in cases if case.result and not case.excluded for name in case.result.regions]
    visits = list(dict.fromkeys(visit_of.values()))[:MAX_VISITS]
    conditions = list_conditions(ordered_phases(phase_of.values()), visits, ordered_regions(regions))
    any_scanned = any(case.result and case.result.images for case in cases)
    grouped = any(case.group.strip() for case in cases)

    by_subject = defaultdict(list)
    for case in cases:
        by_subject[name_key(case.subject) or case].append(case)
    copies = _copies(list(by_subject.values()), condition_of)
    subjects, left_out = [], {}
    for own in by_subject.values():
        group, no_group = _group_of(own, groups) if grouped else (ONE_GROUP, None)
        used = defaultdict(list)
        for case in own:
            unusable = _why_unusable(case, any_scanned, condition_of[case] in conditions) or copies.get(case)
            if reason := unusable or no_group:
                left_out[case.name] = reason
            # Cases with one subject's name in two groups may be two people.
            if not unusable and len(_spellings(other.group for other in own)) <= 1:
                used[condition_of[case]].append(case)
        subjects.append(_subject(own, group, dict(used), conditions))
    notes = _pairing_notes(subjects, conditions, len(set(regions))) | _covariate_notes(subjects, adjust)
    notes |= _mixture_notes([case.result for case in cases if case.result and case.name not in left_out])
    coded = tuple(Note(code, text) for code, text in notes.items())
    return Study(tuple(cases), tuple(subjects), tuple(groups), tuple(conditions), left_out, coded, tuple(adjust))


def _spellings(typed: Iterable[str]) -> dict[str, str]:
    """Map the `name_key` of each name to its first spelling."""
    spellings: dict[str, str] = {}
    for text in filter(str.strip, typed):
        spellings.setdefault(name_key(text), text)
    return spellings


def _group_of(cases: Sequence[StudyCase], groups: Sequence[str]) -> tuple[str, Note | None]:
    """Find a subject's group, which one of its rows is enough to give. Returns it, or else why there is none."""
    own = _spellings(case.group for case in cases)
    if not own:
        return "", Note("no_group", "It has no group. Fill in the column group.")
    if len(own) > 1:
        return "", Note(
            "no_group",
            f"Its subject is in the groups {' and '.join(own.values())}. Give different people different names in "
            "the column subject, and tell one person's visits apart in the column visit.",
        )
    group = next((name for name in groups if name_key(name) in own), "")
    text = f"Only the first {MAX_GROUPS} groups are compared. Merge some in the column group."
    return group, None if group else Note("not_listed", text)


def _copies(subjects: Sequence[Sequence[StudyCase]], condition_of: dict[StudyCase, Condition]) -> dict[StudyCase, Note]:
    """Find the cases whose scan another subject has too, with the reason to leave them out.

    The first stays if all agree in group, phase and visit. Otherwise nothing shows which row is right.
    """
    paired = any(case.subject.strip() for own in subjects for case in own)
    # A result without a digest of its pixels is still known by its files.
    fitted = [(case.scan, case.result) for own in subjects for case in own if case.result]
    digests = {files: result.scan_digest for files, result in fitted if result.scan_digest}
    owners, labels = defaultdict(list), defaultdict(set)
    for number, own in enumerate(subjects):
        for case in own:
            if case.scan and case.result and not case.excluded:
                # Phases that are not paired are never compared, so a scan may then stand in several.
                key = digests.get(case.scan, case.scan), None if paired else condition_of[case]
                owners[key].append((number, case))
                labels[key].add((*_spellings(other.group for other in own), condition_of[case]))
    reasons = {}
    for key, found in owners.items():
        for number, case in found:
            other = next((other for owner, other in found if owner != number), None)
            if other and (number != found[0][0] or len(labels[key]) > 1):
                text = f"It has the same scan as {other.name}. Correct the column scan, or remove a row."
                reasons[case] = Note("same_scan", text)
    return reasons


def _why_unusable(case: StudyCase, any_scanned: bool, is_listed: bool) -> Note | None:
    if case.result is None:
        return Note("fit_failed", f"The fit failed. {case.problem}")
    if case.excluded:
        return Note("excluded", "It is marked in the column exclude.")
    if any_scanned and not case.result.images:
        return Note("no_scan", "Its fibers are assumed, not measured. Give it a scan, and a method other than rule.")
    if not is_listed:
        text = f"Only the first {MAX_PHASES} phases and {MAX_VISITS} visits are compared. Merge some in their column."
        return Note("not_listed", text)
    return None


def _subject(
    cases: Sequence[StudyCase], group: str, used: dict[Condition, list[StudyCase]], conditions: list[Condition]
) -> Subject:
    values: dict[Condition, np.ndarray] = {}
    profiles = {}
    for condition in conditions:
        results = [case.result for case in used.get(replace(condition, region=()), ()) if case.result]
        if terms := condition.terms:
            if all(term in values for term in terms):
                difference = values[terms[1]] - values[terms[0]]
                values[condition] = np.where(IS_AXIAL, wrapped(difference), difference)
        elif condition.region:
            if repeats := [one.regions[condition.region[0]] for one in results if condition.region[0] in one.regions]:
                values[condition] = _mean(unwrapped(np.array(repeats), IS_AXIAL))
        elif results:
            values[condition] = _mean(unwrapped(np.array([result.values for result in results]), IS_AXIAL))
            profiles[condition] = _mean(np.array([result.profile for result in results]))
    return Subject(tuple(cases), group, values, profiles, used)


def _mean(repeats: np.ndarray) -> np.ndarray:
    counts = np.isfinite(repeats).sum(axis=0)
    return np.nansum(repeats, axis=0) / np.where(counts, counts, np.nan)


def _pairing_notes(subjects: list[Subject], conditions: list[Condition], regions: int) -> dict[str, str]:
    """Warn of cases that may not be paired as the user meant. Returns the texts by code."""
    notes, cases = {}, [case for subject in subjects for case in subject.cases]
    if repeated := [one for one in subjects if any(len(own) > 1 for own in one.used.values())]:
        notes["repeats_averaged"] = (
            f"Cases of one subject in one phase and visit were averaged: {_some(repeated)}. The column visit tells "
            "them apart."
        )
    differences = [condition for condition in conditions if condition.factor and not condition.region]
    if differences and not any(case.subject.strip() for case in cases):
        notes["not_paired"] = (
            f"The {differences[0].factor}s are not paired, as the cohort names no subjects. Add the column subject."
        )
    if same := [one for one in subjects if any(_is_zero(one.values[key]) for key in differences if key in one.values)]:
        notes["same_measures"] = (
            f"Two phases or visits have exactly the same measures in {_some(same)}. Check that their rows name "
            "different images, in the column scan or scan_group."
        )
    if conditions[0].visit and (blank := [one for one in subjects if not all(case.visit for case in one.cases)]):
        notes["visits_missing"] = (
            f"An empty visit counts as the first, {conditions[0].visit[0]}, in {_some(blank)}. Fill in the column."
        )
    if regions > MAX_REGIONS:
        notes["regions_left_out"] = (
            f"Only the {MAX_REGIONS} commonest of {regions} regions are compared; rois.csv has all. Give a region the "
            "same name or number in every case."
        )
    return notes


def _covariate_notes(subjects: list[Subject], adjust: Sequence[str]) -> dict[str, str]:
    notes = {}
    compared = [one for one in subjects if one.group and one.used]
    if lacking := [one for one in compared if not {*adjust} <= {name for c in one.cases for name in c.covariates}]:
        notes["covariates_missing"] = (
            f"These subjects lack {' or '.join(adjust)}, and are in no adjusted comparison: {_some(lacking)}. Fill in "
            "their cells."
        )
    if adjust and len({one.group for one in compared}) < 2:
        notes["nothing_to_adjust"] = "`adjust=` needs two groups to compare. Name them in the column group."
    return notes


def _is_zero(difference: np.ndarray) -> bool:
    return bool(np.isfinite(difference).any()) and not np.nan_to_num(difference).any()


def _mixture_notes(results: list[CaseResult]) -> dict[str, str]:
    """Warn of differences in the acquisition and analysis, which could pass for differences between groups."""
    notes = {}
    if results and not any(result.images for result in results):
        notes["no_scans"] = "No case has a scan, so all fibers are assumed. To measure them, leave out `method='rule'`."
    if len(methods := {result.method for result in results}) > 1:
        notes["mixed_methods"] = (
            f"The cases have different methods: {', '.join(sorted(methods))}. Use one, in the column method."
        )
    if others := [result.program_version for result in results if result.program_version != __version__]:
        notes["mixed_versions"] = (
            f"Version {' or '.join(sorted(set(others)))} fitted {len(others)} of the {len(results)} cases, and its "
            f"measures can differ from those of this version, {__version__}. `overwrite=True` fits them again."
        )
    if 0 < (count := sum(result.automatic_outlines for result in results)) < len(results):
        notes["mixed_outlines"] = (
            f"The wall was found automatically in {count} of {len(results)} cases, and given in the others. To treat "
            "all alike, fill in the column anatomy in every row, or in none."
        )
    if len({result.protocol.sequence for result in results if result.protocol}) > 1:
        notes["mixed_sequences"] = (
            "Some scans were read as STEAM and others as spin echo, whose MD and FA differ in any heart. The column "
            "read_as of cases.csv tells which. Make a study of each sequence."
        )
    highest = [own.b_values[-1] for one in results if (own := one.protocol) and own.sequence != STEAM]
    if highest and max(highest) > B_RATIO * min(highest):
        notes["mixed_b_values"] = (
            f"The scans' highest b-values range from {min(highest):.0f} to {max(highest):.0f} s/mm², so their "
            "protocols or sequences differ, and MD and FA with them. Make a study of each protocol."
        )
    return notes


def _some(subjects: Sequence[Subject], most: int = 5) -> str:
    more = f" and {len(subjects) - most} more" if len(subjects) > most else ""
    return "; ".join(subject.label for subject in subjects[:most]) + more
