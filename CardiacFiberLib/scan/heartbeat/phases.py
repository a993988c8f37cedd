"""Telling cardiac phases apart, and telling which of them is systole."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..planes import find_slices, slab_distances
from ..scan import Image
from ..series import Series, with_note
from ..thresholds import SLICES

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
    # A lone trigger time contradicts a phase only where no human heart rate could put it in that phase.
    surely_systole: tuple[float, float] = (150.0, 380.0)
    surely_diastole: float = 550.0
    lowest_b: float = 140.0  # s/mm², from which flowing blood is dark
    similar_b: float = 1.5  # the ratio of b-values at which blood is about equally dark
    cavity_ratio: float = 1.35  # of the radii, from which two files show different phases
    cavity_step: float = 4.0  # mm by which the radii must differ as well
    most_slices: int = 5  # that are compared in one set of files


LIMITS = PhaseLimits()

_STAGGERED = (
    "Slices of different series overlap in part, and were pooled because their cavities show no clear difference. "
    "A weak ventricle can hide its phase. If they are two phases, give only the files of one."
)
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


def contradiction(groups: Sequence[Sequence[Series]], chosen: Sequence[Series], phase: str) -> str | None:
    """Name the evidence, if any, that the `chosen` one of the groups is not the phase that is named."""
    wanted = phase_named(phase)
    if wanted is None:
        return None
    if (found := find_phase(groups, phase)) and groups[found[0]] is not chosen:
        return found[1]
    if names := {name for series in chosen for name in phases_in(series.source.label)}:
        return None if wanted in names else "series names"
    times = [series.source.trigger_time for series in chosen if series.source.trigger_time is not None]
    earliest, latest = (LIMITS.surely_diastole, np.inf) if wanted == SYSTOLE else LIMITS.surely_systole
    return f"trigger time of {min(times):.0f} ms" if times and earliest <= min(times) <= max(times) <= latest else None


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
    sets = _comparable(_acquisitions(group))
    steps = [step for places in sets if (step := _largest_step(places))]
    # One slice can mislead, as when breathing moves the apex through it. Contraction shows in most.
    if not steps or np.mean([step.is_clear for step in steps]) < 0.5:
        planned_apart = any(_is_staggered(place) for places in sets for place in places)
        return [with_note(group, _STAGGERED) if planned_apart else group]
    shapes = {series: shape for step in steps if step.is_likely for own, shape in step.shapes.items() for series in own}
    parts = defaultdict(list)
    for series in group:
        shape = shapes.get(series, "")
        parts[shape].append(replace(series, source=replace(series.source, shape=shape)))
    return list(parts.values())


_Acquisition = tuple[Series, ...]
_Place = dict[_Acquisition, list[Image]]
"""The weighted images with which some acquisitions show one level of the heart."""


@dataclass(frozen=True, eq=False)
class _Step:
    """The largest step in cavity size among acquisitions: each one's side of it, and the radii in mm at its ends."""

    shapes: dict[_Acquisition, str]
    small: float
    large: float

    @property
    def is_clear(self) -> bool:
        return self.large >= max(LIMITS.cavity_ratio * self.small, self.small + LIMITS.cavity_step)

    @property
    def is_likely(self) -> bool:
        return self.large >= LIMITS.cavity_ratio**0.5 * self.small


def _acquisitions(group: list[Series]) -> list[_Acquisition]:
    """Gather the series by file or, for DICOM, by scanner series, which the reader cuts wherever a header changes."""
    parts = defaultdict(list)
    for series in group:
        parts[series.source.number if series.source.form == "DICOM" else series].append(series)
    return [tuple(part) for part in parts.values()]


def _comparable(acquisitions: list[_Acquisition]) -> list[list[_Place]]:
    """Find where slices of several acquisitions overlap, at a similar b-value. Places that share one form a set."""
    places: list[_Place] = []
    leads: list[Image] = []
    for acquisition in acquisitions if len(acquisitions) > 1 else []:
        for images in _weighted_slices(acquisition):
            ratios = np.array([lead.b / images[0].b for lead in leads])
            is_open = np.array([acquisition not in place for place in places], bool)
            is_open &= np.maximum(ratios, 1 / ratios) <= LIMITS.similar_b
            distances = np.where(is_open, slab_distances(images[0], leads), np.inf)
            if np.any(distances < SLICES.overlapping):
                places[distances.argmin()][acquisition] = images
            else:
                places.append({acquisition: images})
                leads.append(images[0])
    sets: list[list[_Place]] = []
    for place in (place for place in places if len(place) > 1):
        linked = [any(other.keys() & place.keys() for other in one) for one in sets]
        joined = [other for one in compress(sets, linked) for other in one]
        sets = [one for one, is_linked in zip(sets, linked, strict=True) if not is_linked] + [[*joined, place]]
    return sets


def _is_staggered(place: _Place) -> bool:
    first, *others = (images[0] for images in place.values())
    return bool(np.any(slab_distances(first, others, SLICES.parallel) > SLICES.same_slice))


def _weighted_slices(acquisition: _Acquisition) -> list[list[Image]]:
    """List by slice the images in which flowing blood is darkest."""
    images = [image for series in acquisition for image in series.images]
    least_b = max(LIMITS.lowest_b, max(image.b for image in images) / LIMITS.similar_b)
    by_slice = defaultdict(list)
    for image, lead in zip(images, find_slices(images), strict=True):
        if image.b >= least_b and np.isfinite(image.pixels).all():
            by_slice[lead].append(image)
    # In only one or two images, the fibers' directions or a loss of signal make the contrast.
    return [own for own in by_slice.values() if len(own) >= 3]


def _largest_step(places: list[_Place]) -> _Step | None:
    """Measure each acquisition's cavity, and find the largest step between them. Returns None if too few show one."""
    from .cavity import cavity_radii, mean_on_grid

    stride = -(-len(places) // LIMITS.most_slices)
    logs = defaultdict(list)
    for place in places[stride // 2 :: stride]:
        grid = next(iter(place.values()))[0]
        measured = np.log(cavity_radii([mean_on_grid(images, grid) for images in place.values()], grid.spacing))
        # A place counts if most acquisitions show its cavity, and an acquisition if it shows it in all such places.
        if np.isfinite(measured).mean() > 0.5:
            for acquisition, log in zip(place, measured, strict=True):
                logs[acquisition].append((log - np.nanmean(measured), np.nanmean(measured)))
    seen = {acquisition: np.array(own) for acquisition, own in logs.items() if np.isfinite(own).all()}
    if len(seen) < 2:
        return None
    level = np.concatenate(list(seen.values()))[:, 1].mean()
    radii = np.exp([np.median(own[:, 0]) + level for own in seen.values()])
    ordered = np.sort(radii)
    cut = int(np.argmax(ordered[1:] / ordered[:-1]))
    shapes = {one: SMALLER if radius <= ordered[cut] else LARGER for one, radius in zip(seen, radii, strict=True)}
    return _Step(shapes, float(ordered[cut]), float(ordered[cut + 1]))
