"""The hearts that a study gives an atlas: one for each subject, all in one cardiac phase and at one visit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..files.text import name_key
from ..messages import Note
from ..scan.phases import plain_phase
from ..scan.scan import counted
from ..study.conditions import Condition, ordered_phases, phase_names, visit_names
from ..study.subjects import ONE_GROUP
from ..study.tables import STUDY_MARKER, ListedCase, list_cases, list_subjects


@dataclass(frozen=True)
class StudyHearts:
    """The result folders of one group, or of all if `group` is empty, in one phase and at one visit.

    notes: what was left out or pooled. They name no case.
    """

    group: str
    phase: str
    visit: str
    folders: tuple[Path, ...]
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        """Such as "control, systole, visit 2"."""
        return ", ".join(filter(None, (self.group or "all subjects", Condition.of(self.phase, self.visit).name)))

    @property
    def description(self) -> str:
        """What an atlas records of them, unless its builder has other words."""
        return f"From a study: {self.title}."


def is_study(path: Path) -> bool:
    """Tell whether a folder is the output of a batch."""
    return (path / STUDY_MARKER).is_file()


def study_hearts(
    study: Path, group: str | None = None, phase: str | None = None, visit: str | None = None
) -> StudyHearts:
    """Choose among the cases that count in a study's statistics.

    By default these are of all groups, at the first visit, and in the phase that the most subjects have.
    """
    return _Cases(study).chosen(group, phase, visit)


def study_choices(study: Path) -> list[StudyHearts]:
    """List every group, phase and visit that has hearts, and then the same for all groups together."""
    cases = _Cases(study)
    found = sorted({(case.group, case.phase, case.visit) for case in cases.used}, key=cases.rank)
    pooled = Counter((phase, visit) for _, phase, visit in found)
    return [cases.chosen(*names) for names in (*found, *((None, *one) for one in pooled if pooled[one] > 1))]


class _Cases:
    """A study's cases, with their groups, phases and visits named as in its statistics."""

    def __init__(self, study: Path) -> None:
        listed, self.subjects, self.study = list_cases(study), list_subjects(study), study
        phases, visits = phase_names(case.phase for case in listed), visit_names(case.visit for case in listed)
        self.all = [
            replace(
                case,
                group=self.subjects.get(case.name, (case.name, case.group))[1],
                phase=phases[case.phase],
                visit=visits[case.visit],
            )
            for case in listed
        ]
        self.used = [case for case in self.all if case.folder and not case.left_out]
        if not self.used:
            raise InputError(f"{study} has no case that was fitted and counts in its statistics. See its cases.csv.")
        self.groups = list(dict.fromkeys(case.group for case in self.used))
        self.phases = ordered_phases(phases.values())
        self.visits = list(dict.fromkeys(visits.values()))

    def rank(self, names: tuple[str, str, str]) -> tuple[int, ...]:
        """Order a group, a phase and a visit as the study does."""
        return self.groups.index(names[0]), self.visits.index(names[2]), self.phases.index(names[1])

    def chosen(self, group: str | None, phase: str | None, visit: str | None) -> StudyHearts:
        """Do the work of `study_hearts`."""
        cases, notes = self.used, []
        if group is not None:
            group = self._named("group", [group], self.groups)
            cases = [case for case in cases if case.group == group]
        if phase is not None:
            spellings = [phase_names([phase])[phase], plain_phase(phase)]
            phase = self._named("phase", [phase.replace("_", " "), *spellings], (case.phase for case in cases))
            cases = [case for case in cases if case.phase == phase]

        visits = sorted({case.visit for case in cases}, key=self.visits.index)
        if visit is None and len(visits) > 1:
            text = f"Of the study's {len(visits)} visits, only the first, {visits[0]}, was taken. `visit=` picks one."
            notes.append(Note("atlas_first_visit", text))
        visit = visits[0] if visit is None else self._named("visit", [visit, visit_names([visit])[visit]], visits)
        cases = [case for case in cases if case.visit == visit]

        by_phase = {name: self._one_each(case for case in cases if case.phase == name) for name in self.phases}
        phase = max(by_phase, key=lambda name: len(by_phase[name]))
        if any(case.phase != phase for case in cases):
            text = (
                f"An atlas describes one cardiac phase, so only the cases in {phase or 'no named phase'} were taken. "
                "`phase=` picks another."
            )
            notes.append(Note("atlas_one_phase", text))
        taken = by_phase[phase]
        if len(groups := dict.fromkeys(case.group for case in taken)) > 1:
            text = f"The hearts of the groups {', '.join(groups)} were pooled. `group=` picks one."
            notes.append(Note("atlas_groups_pooled", text))
        wanted = [
            case for case in self.all if (case.phase, case.visit) == (phase, visit) and group in (None, case.group)
        ]
        folders = tuple(case.folder for case in taken if case.folder)
        group = taken[0].group if len(groups) == 1 and taken[0].group != ONE_GROUP else ""
        return StudyHearts(group, phase, visit, folders, (*notes, *_omissions(wanted, len(taken))))

    def _one_each(self, cases: Iterable[ListedCase]) -> list[ListedCase]:
        """Keep each subject's first case. Its repeats would make an atlas too sure of itself."""
        first: dict[str, ListedCase] = {}
        for case in cases:
            first.setdefault(self.subjects.get(case.name, (case.name,))[0], case)
        return list(first.values())

    def _named(self, setting: str, spellings: Sequence[str], names: Iterable[str]) -> str:
        """Find the study's name for what the user typed, which is the first of `spellings`."""
        known = {name_key(name): name for name in names}
        for key in map(name_key, spellings):
            if key in known:
                return known[key]
        listed = ", ".join(filter(None, known.values()))
        remedy = f"Give one of these as `{setting}=`: {listed}" if listed else f"Leave out `{setting}=`"
        raise InputError(f"{self.study} has no usable case of the {setting} '{spellings[0]}' to choose. {remedy}.")


def _omissions(wanted: Sequence[ListedCase], taken: int) -> list[Note]:
    """Count the cases of the chosen group, phase and visit that give no heart."""
    failed = sum(case.folder is None for case in wanted)
    unused = sum(bool(case.folder and case.left_out) for case in wanted)
    reasons = {
        "whose fit failed": failed,
        "that the study's statistics exclude": unused,
        "of a subject who was taken already": len(wanted) - failed - unused - taken,
    }
    parts = [f"{counted(count, 'case')} {reason}" for reason, count in reasons.items() if count]
    return [Note("cases_left_out", f"Left out: {'; '.join(parts)}.")] if parts else []
