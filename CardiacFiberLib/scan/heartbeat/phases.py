"""Telling cardiac phases apart, and telling which of them is systole."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..planes import find_planes
from ..scan import Image
from ..series import Series

SYSTOLE, DIASTOLE = "systole", "diastole"
SMALLER, LARGER = "smaller cavity", "larger cavity"


@dataclass(frozen=True)
class PhaseLimits:
    """Times are in ms after the R wave, and follow from the adult cardiac cycle.

    The two limits on the cavity lie between what breathing and contraction did to it in nine simulated patients.
    """

    same_slice: float = 40.0  # between trigger times of one slice that are still one phase
    same_scan: float = 150.0  # likewise for slices that are taken one after another in a heartbeat
    latest_trigger: float = 2000.0  # no heartbeat is longer
    systole: tuple[float, float] = (150.0, 480.0)
    end_diastole: float = 80.0  # until then, the ventricle has not begun to empty
    lowest_b: float = 140.0  # s/mm², from which flowing blood is dark
    similar_b: float = 1.5  # the ratio of b-values at which blood is about equally dark
    cavity_ratio: float = 1.35  # of the radii, from which two files show different phases
    cavity_step: float = 4.0  # mm by which the radii must differ as well
    most_slices: int = 5  # that are compared in one set of files


LIMITS = PhaseLimits()

_WORDS = {SYSTOLE: r"(end|peak)?sys(t|tole|tolic)?|es", DIASTOLE: r"(end)?dia(s|st|stole|stolic|stasis)?|ed"}


def phase_named(text: str) -> str | None:
    """Return `SYSTOLE` or `DIASTOLE` if the text is a name for it, such as "ES" or "End-diastole"."""
    letters = re.sub(r"[\s_-]", "", text.lower())
    return next((phase for phase, words in _WORDS.items() if re.fullmatch(words, letters)), None)


def phases_in(label: str) -> set[str]:
    """Find the phases that a series' description names, as in "cDTI_sys_mid"."""
    return set(filter(None, map(phase_named, re.findall(r"[a-zA-Z]+", label))))


def counts_up(trigger_times: Iterable[float | None]) -> bool:
    """Tell whether a series' trigger times count from its start, as Philips's can, and so are no cardiac phases."""
    return any(time is not None and time > LIMITS.latest_trigger for time in trigger_times)


def find_phase(groups: Sequence[Sequence[Series]], phase: str) -> tuple[int, str] | None:
    """Find which of two groups is the phase that is named. Returns its index and the evidence, or None.

    The groups must differ in nothing but their phase, and all evidence that the files have must agree.
    """
    sources = [[series.source for series in group] for group in groups]
    kinds = {(one.patient, one.study, one.form, one.echo) for group in sources for one in group}
    if phase_named(phase) is None or len(groups) != 2 or len(kinds) > 1:
        return None
    names = [{name for one in group for name in phases_in(one.label)} for group in sources]
    times = [[one.trigger_time for one in group if one.trigger_time is not None] for group in sources]
    shapes = [{{SMALLER: SYSTOLE, LARGER: DIASTOLE}.get(one.shape) for one in group} - {None} for group in sources]
    clues: dict[str, Sequence[set]] = {"series names": names, "trigger times": _by_times(times), "cavity sizes": shapes}
    found = {clue: phases for clue, phases in clues.items() if any(phases)}
    first, second = (set().union(*(phases[index] for phases in found.values())) for index in (0, 1))
    if (first, second) not in (({SYSTOLE}, {DIASTOLE}), ({DIASTOLE}, {SYSTOLE})):
        return None
    return 0 if phase_named(phase) in first else 1, " and ".join(found)


def _by_times(times: list[list[float]]) -> list[set[str]]:
    """Name two groups' phases if one lies in systole, and the other well after it or at the R wave."""
    if all(times):
        middles = [float(np.median(group)) for group in times]
        for index, (own, other) in enumerate((middles, middles[::-1])):
            relaxed = other > max(LIMITS.systole[1], own + LIMITS.same_scan) or other < LIMITS.end_diastole
            if LIMITS.systole[0] <= own <= LIMITS.systole[1] and relaxed:
                return [{SYSTOLE}, {DIASTOLE}] if index == 0 else [{DIASTOLE}, {SYSTOLE}]
    return [set(), set()]


def split_by_shape(group: list[Series]) -> list[list[Series]]:
    """Split series that have no trigger times into those with a clearly smaller and a clearly larger cavity.

    Series that could not be compared then form a third part.
    """
    if len(group) < 2 or all(series.source.trigger_time is not None for series in group):
        return [group]
    steps = [step for members in _comparable(group) if (step := _largest_step(members))]
    # One slice can mislead, as when breathing moves the apex through it. Contraction shows in most.
    if not steps or np.mean([step.is_clear for step in steps]) < 0.5:
        return [group]
    shapes = {series: shape for step in steps if step.is_likely for series, shape in step.shapes.items()}
    parts = defaultdict(list)
    for series in group:
        shape = shapes.get(series, "")
        parts[shape].append(replace(series, source=replace(series.source, shape=shape)))
    return list(parts.values())


@dataclass(frozen=True, eq=False)
class _Step:
    """The largest step in cavity size among some series: each one's side of it, and the radii in mm at its ends."""

    shapes: dict[Series, str]
    small: float
    large: float

    @property
    def is_clear(self) -> bool:
        return self.large >= max(LIMITS.cavity_ratio * self.small, self.small + LIMITS.cavity_step)

    @property
    def is_likely(self) -> bool:
        return self.large >= LIMITS.cavity_ratio**0.5 * self.small


_Slices = list[list[Image]]


def _comparable(group: list[Series]) -> list[dict[Series, _Slices]]:
    """Gather the series that show the same slices at a similar b-value, each with its weighted images by slice."""
    planes = iter(find_planes([image for series in group for image in series.images]).tolist())
    sets: list[tuple[list[int], float, dict[Series, _Slices]]] = []
    for series in group:
        highest = max(image.b for image in series.images)
        by_plane = defaultdict(list)
        for image, plane in zip(series.images, planes, strict=False):
            if image.b >= max(LIMITS.lowest_b, highest / LIMITS.similar_b) and np.isfinite(image.pixels).all():
                by_plane[plane].append(image)
        # In only one or two images, the fibers' directions or a loss of signal make the contrast.
        numbers = sorted(plane for plane, images in by_plane.items() if len(images) >= 3)
        if not numbers:
            continue
        alike = (
            one for shown, b, one in sets if shown == numbers and max(b / highest, highest / b) <= LIMITS.similar_b
        )
        members = next(alike, None)
        if members is None:
            members = {}
            sets.append((numbers, highest, members))
        stride = -(-len(numbers) // LIMITS.most_slices)
        members[series] = [by_plane[number] for number in numbers[stride // 2 :: stride]]
    return [members for _, _, members in sets if len(members) > 1]


def _largest_step(members: dict[Series, _Slices]) -> _Step | None:
    """Measure each series' cavity, and find the largest step between them. Returns None if too few show one."""
    from .cavity import cavity_radii

    measured = np.array(
        [
            cavity_radii([np.mean([image.pixels for image in images], axis=0) for images in one], one[0][0].spacing)
            for one in zip(*members.values(), strict=True)
        ]
    )
    # A slice counts if most series show its cavity, and a series if it shows the cavity in all such slices.
    measured = measured[np.isfinite(measured).mean(axis=1) > 0.5]
    seen = np.isfinite(measured).all(axis=0)
    if not len(measured) or seen.sum() < 2:
        return None
    logs = np.log(measured[:, seen])
    radii = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0) + logs.mean())
    ordered = np.sort(radii)
    cut = int(np.argmax(ordered[1:] / ordered[:-1]))
    judged = [series for series, is_seen in zip(members, seen, strict=True) if is_seen]
    shapes = {one: SMALLER if radius <= ordered[cut] else LARGER for one, radius in zip(judged, radii, strict=True)}
    return _Step(shapes, float(ordered[cut]), float(ordered[cut + 1]))
