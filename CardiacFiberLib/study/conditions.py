"""What a subject was measured under: a cardiac phase, a visit and a region, and the differences between two of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

from ..files.text import name_key
from ..scan.phases import DIASTOLE, SYSTOLE, phase_named, plain_phase

MAX_PHASES, MAX_VISITS, MAX_REGIONS = 8, 8, 6

_FIRST_VISIT = re.compile(r"base ?line|bl|pre\b.*|before.*|acute|first|initial|test|scan")
_REMOTE = re.compile(r"(remote|normal|healthy)\b.*")


@dataclass(frozen=True)
class Condition:
    """Each field holds no name, one name, or two for the first minus the second. No region means the whole wall."""

    phase: tuple[str, ...] = ()
    visit: tuple[str, ...] = ()
    region: tuple[str, ...] = ()

    @classmethod
    def of(cls, phase: str, visit: str = "", region: str = "") -> "Condition":
        """Make a condition that is no difference. Names may be empty."""
        return cls(*((name,) if name else () for name in (phase, visit, region)))

    @property
    def factor(self) -> str | None:
        """The field in which this is a difference, if any. A change in mobility is one between visits."""
        return next((name for name in ("region", "visit", "phase") if len(getattr(self, name)) == 2), None)

    @property
    def terms(self) -> tuple["Condition", ...]:
        """The baseline and the condition that it is subtracted from; empty if this is no difference."""
        factor = self.factor
        return tuple(replace(self, **{factor: (name,)}) for name in getattr(self, factor)[::-1]) if factor else ()

    @property
    def cells(self) -> dict[str, str]:
        """Its cells in a table, by column."""
        return {name: " minus ".join(getattr(self, name)) for name in ("phase", "visit", "region")}

    @property
    def name(self) -> str:
        phase, visit, region = self.cells.values()
        return ", ".join(filter(None, (phase, f"visit {visit}" if visit[:1].isdigit() else visit, region)))

    @property
    def is_mobility(self) -> bool:
        return self.phase == (SYSTOLE, DIASTOLE)

    def measure_name(self, column: str) -> str:
        """Name what one of `COLUMNS` holds in this condition."""
        if self.is_mobility and column == "e2a":
            return "e2a_mobility" if self.factor == "phase" else "e2a_mobility_difference"
        return f"{column}_difference" if self.factor else column


def list_conditions(phases: Sequence[str], visits: Sequence[str], regions: Sequence[str]) -> list[Condition]:
    """List the plain conditions, then the differences, each after its terms.

    Phases and visits are compared with the first, and regions each with each.
    """
    plain = [Condition.of(phase, visit, region) for region, visit, phase in product(("", *regions), visits, phases)]
    by_phase = [replace(one, phase=(*one.phase, phases[0])) for one in plain if one.phase not in ((), (phases[0],))]
    changing = [*plain, *(one for one in by_phase if one.is_mobility)]
    by_visit = [replace(one, visit=(*one.visit, visits[0])) for one in changing if one.visit not in ((), (visits[0],))]
    pairs = list(combinations(regions, 2))
    by_region = [replace(one, region=pair[::-1]) for one in plain if not one.region for pair in pairs]
    return [*plain, *by_phase, *by_visit, *by_region]


def phase_names(typed: Iterable[str]) -> dict[str, str]:
    """Map each typed phase to its name in the statistics. "Mid-systole" is "systole", unless there is another."""
    names = {text: phase_named(name_key(text)) or name_key(text.replace("_", " ")) for text in typed}
    meanings = {name: plain_phase(name) for name in names.values()}
    counts = Counter(meanings.values())
    plain = {name: meaning for name, meaning in meanings.items() if counts[meaning] == 1}
    return {text: plain.get(name, name) for text, name in names.items()}


def ordered_phases(names: Iterable[str]) -> list[str]:
    """List the first `MAX_PHASES` phases, with diastole first."""
    phases = list(dict.fromkeys(names))[:MAX_PHASES]
    return sorted(phases, key=lambda phase: {DIASTOLE: 0, SYSTOLE: 1, "": 3}.get(phase, 2))


def visit_names(typed: Iterable[str]) -> dict[str, str]:
    """Map each typed visit to its name in the statistics, with the first visit first. An empty one is the first.

    Visits that differ only in their numbers are ordered by those. Others keep their order, after one such as baseline.
    """
    names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for text in filter(str.strip, typed):
        name = re.sub(r"^(\d+)[.,]0+$", r"\1", name_key(text.replace("_", " ")))
        names[text] = spellings.setdefault(re.sub(r"(?<=\D)[ -]|[ -](?=\D)", "", name), name)
    later = [name for name in spellings.values() if not _FIRST_VISIT.fullmatch(name)]
    if len({re.sub(r"[\d\s]+|s$", "", name) for name in later}) == 1:
        later.sort(key=_numbers)
    ordered = sorted(names, key=lambda text: later.index(names[text]) if names[text] in later else -1)
    return {text: names[text] for text in ordered} | {"": names[ordered[0]] if ordered else ""}


def ordered_regions(names: Iterable[str]) -> list[str]:
    """List the `MAX_REGIONS` regions that the most cases have, with remote muscle first."""
    regions = [name for name, _ in Counter(names).most_common(MAX_REGIONS)]
    return sorted(regions, key=lambda name: (not _REMOTE.fullmatch(name), _numbers(name), name))


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]
