"""Telling cardiac phases apart and which is systole, by the headers or by the size of the cavity.

In a mean of diffusion-weighted images the cavity is dark and has bright muscle on all sides. Breathing moves it and
blurs it, but hardly changes its width, whereas contraction takes a third or more of that.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import ndimage

from ..messages import Note
from .planes import find_slices, parallel_sets, resample_image, slab_distances
from .scan import SLICES, Image
from .series import Series, with_note

SYSTOLE, DIASTOLE = "systole", "diastole"
SMALLER, LARGER = "smaller cavity", "larger cavity"

_STAGGERED = Note(
    "overlapping_slices_pooled",
    "Slices of different series overlap in part, and were pooled because their cavities show no clear difference. "
    "A weak ventricle can hide its phase. If they are two phases, give only the files of one.",
)
_INTERLEAVED = Note(
    "interleaved_phases",
    "A slice shows a clearly smaller cavity than the slices of other series on both sides of it, so the files may hold "
    "two cardiac phases. They were pooled. Look at the slices, and if the phases differ, give only the files of one.",
)
_WORDS = {SYSTOLE: r"(end|peak)?sys(t|tole|tolic)?|es", DIASTOLE: r"(end)?dia(s|st|stole|stolic|stasis)?|ed"}

_Acquisition = tuple[Series, ...]
_Place = dict[_Acquisition, list[Image]]
"""The weighted images with which some acquisitions show one level of the heart."""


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
    max_slices: int = 5  # that are compared in one set of files


LIMITS = PhaseLimits()


def phase_named(text: str) -> str | None:
    """Return `SYSTOLE` or `DIASTOLE` if the text is a name for it, such as "ES" or "End-diastole"."""
    letters = re.sub(r"[\s_-]", "", text.lower())
    return next((phase for phase, words in _WORDS.items() if re.fullmatch(words, letters)), None)


def plain_phase(text: str) -> str:
    """Return `SYSTOLE` or `DIASTOLE` for any time within it, such as "Mid-systole", and else the text in lower case."""
    return phase_named(re.sub(r"^(early|mid|late)", "", text.lower())) or text.lower()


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
    acquisitions = _acquisitions(group)
    sets = _comparable(acquisitions)
    steps = [step for places in sets if (step := _largest_step(places))]
    # One slice can mislead, as when breathing moves the apex through it. Contraction shows in most.
    if not steps or np.mean([step.is_clear for step in steps]) < 0.5:
        planned_apart = any(_is_staggered(place) for places in sets for place in places)
        pooled = with_note(group, _STAGGERED) if planned_apart else group
        return [with_note(pooled, _INTERLEAVED) if _has_waist(acquisitions) else pooled]
    shapes = {series: shape for step in steps if step.is_likely for own, shape in step.shapes.items() for series in own}
    parts = defaultdict(list)
    for series in group:
        shape = shapes.get(series, "")
        parts[shape].append(replace(series, source=replace(series.source, shape=shape)))
    return list(parts.values())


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


def _has_waist(acquisitions: list[_Acquisition]) -> bool:
    """Tell whether a slice's cavity is clearly smaller than those of other acquisitions on both sides of it.

    Slices that do not overlap differ in one phase too, as the cavity narrows towards the apex. But it has no waist.
    """
    slices = [(one, images) for one in acquisitions for images in _weighted_slices(one)]
    if len(acquisitions) < 2 or len(slices) < 3:
        return False
    leads = [images[0] for _, images in slices]
    stack = max(parallel_sets(leads), key=len)
    normal = leads[stack[0]].normal
    stack.sort(key=lambda index: leads[index].affine[:3, 3] @ normal)
    triples = [
        (middle, below, above)
        for below, middle, above in zip(stack, stack[1:], stack[2:], strict=False)
        if slices[middle][0] not in (slices[below][0], slices[above][0])
        and np.all(slab_distances(leads[middle], [leads[below], leads[above]]) >= SLICES.overlapping)
    ]
    skipped = max(len(triples) - LIMITS.max_slices, 0) // 2
    for triple in triples[skipped : skipped + LIMITS.max_slices]:
        grid = leads[triple[0]]
        own, *beside = cavity_radii([mean_on_grid(slices[index][1], grid) for index in triple], grid.spacing)
        if np.isfinite([own, *beside]).all() and _Step({}, own, min(beside)).is_clear:
            return True
    return False


def _weighted_slices(acquisition: _Acquisition) -> list[list[Image]]:
    """List by slice the images in which flowing blood is darkest."""
    images = [image for series in acquisition for image in series.images]
    min_b = max(LIMITS.lowest_b, max(image.b for image in images) / LIMITS.similar_b)
    by_slice = defaultdict(list)
    for image, lead in zip(images, find_slices(images), strict=True):
        if image.b >= min_b and np.isfinite(image.pixels).all():
            by_slice[lead].append(image)
    # In only one or two images, the fibers' directions or a loss of signal make the contrast.
    return [own for own in by_slice.values() if len(own) >= 3]


def _largest_step(places: list[_Place]) -> _Step | None:
    """Measure each acquisition's cavity, and find the largest step between them. Returns None if too few show one."""

    stride = -(-len(places) // LIMITS.max_slices)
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


@dataclass(frozen=True)
class CavitySearch:
    """Lengths are in mm. They follow from the size of adult hearts and of breathing.

    The score's form and `darkest_sectors` were chosen by how often it found the heart in nine simulated patients.
    """

    pixel: float = 2.5  # of the grid that is searched
    radii: tuple[float, ...] = (10, 12.5, 15, 17.5, 20, 23, 26, 29, 32, 36, 40)  # of the middle of the wall
    reach: float = 20.0  # how far breathing can move the heart between two files
    sectors: int = 16
    darkest_sectors: int = 3  # that stand for the wall; with more, fat around a vessel wins
    same_shape: float = 0.85  # the correlation that means one shape; there, two phases gave 0.76 at most
    min_contrast: float = 0.2  # (wall - cavity) / (wall + cavity), below which a place is no ventricle


SEARCH = CavitySearch()


@dataclass(frozen=True, eq=False)
class _Rings:
    """For every pixel of an image, the best ring around it: its score, its radius in pixels, and its contrast."""

    image: np.ndarray
    score: np.ndarray
    radius: np.ndarray
    contrast: np.ndarray


def mean_on_grid(images: Sequence[Image], grid: Image) -> np.ndarray:
    """Average the images of one slice, and project the mean onto the pixels (rows, columns) of a slice near it."""
    mean = np.mean([image.pixels for image in images], axis=0)
    return resample_image(mean, images[0].affine, grid.affine, grid.pixels.shape)


def cavity_radii(means: Sequence[np.ndarray], spacing: np.ndarray) -> np.ndarray:
    """Measure the cavity in several images of one slice. Returns (images,) radii in mm, NaN where none is seen.

    means: (rows, columns) each. spacing: (2,) mm between columns and between rows.
    """
    rings = [_find_rings(_resampled(mean, spacing)) for mean in means]
    window = 2 * round(SEARCH.reach / SEARCH.pixel) + 1
    nearby = np.mean([ndimage.maximum_filter(one.score, window) for one in rings], axis=0)
    # The clearest ring that the other images bear out marks the heart in all of them.
    lead = max(rings, key=lambda one: np.max(one.score + nearby))
    place = np.unravel_index(np.argmax(lead.score + nearby), nearby.shape)
    near = _distances(nearby.shape, place) <= SEARCH.reach / SEARCH.pixel
    centres = [np.unravel_index(np.argmax(np.where(near, one.score, -np.inf)), near.shape) for one in rings]
    radii = np.full(len(rings), np.nan)
    for index, (one, centre) in enumerate(zip(rings, centres, strict=True)):
        if one.contrast[centre] >= SEARCH.min_contrast:
            radii[index] = _dark_radius(one, centre)
    if np.isnan(radii).all():
        return radii
    # Two rings can score alike, so a difference in size counts only if the images really differ there.
    widest = int(np.nanargmax(radii))
    for index, one in enumerate(rings):
        is_narrower = radii[index] < radii[widest]
        if is_narrower and _best_correlation(rings[widest], centres[widest], one.image) >= SEARCH.same_shape:
            radii[index] = radii[widest]
    return SEARCH.pixel * radii


def _best_correlation(rings: _Rings, centre: tuple[np.intp, ...], other: np.ndarray) -> float:
    """Return the best correlation, over the shifts that breathing allows, of a ring's inside with another image."""
    rows, columns = np.nonzero(_distances(other.shape, centre) <= rings.radius[centre])
    reach = round(SEARCH.reach / SEARCH.pixel)
    down, across = np.indices((2 * reach + 1, 2 * reach + 1)).reshape(2, -1, 1)
    # The square root keeps bright fat at the rim from deciding.
    own = np.sqrt(rings.image[rows, columns])
    moved = np.pad(np.sqrt(other), reach, "edge")[rows + down, columns + across]
    own, moved = own - own.mean(), moved - moved.mean(axis=1, keepdims=True)
    return float(np.max(moved @ own / (np.linalg.norm(moved, axis=1) * np.linalg.norm(own) + 1e-30)))


def _resampled(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    zoom = spacing[::-1] / SEARCH.pixel
    return ndimage.zoom(ndimage.gaussian_filter(np.abs(image), 0.5 / zoom), zoom, order=1)


def _find_rings(image: np.ndarray) -> _Rings:
    """Score each centre and radius by how much brighter the ring's darker sectors are than what it encloses."""
    margin = int(1.2 * max(SEARCH.radii) / SEARCH.pixel)
    padded = np.pad(image, margin)
    angles = np.linspace(0, 2 * np.pi, SEARCH.sectors, endpoint=False)

    def around(radius: float) -> np.ndarray:
        corners = margin + np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(int)
        return np.array([padded[top : top + image.shape[0], left : left + image.shape[1]] for top, left in corners])

    walls, cavities = [], []
    radii = np.array(SEARCH.radii) / SEARCH.pixel
    for radius in radii:
        # A ventricle is not quite round, so each sector looks a little inwards and outwards.
        sectors = np.max([around(radius * factor) for factor in (0.88, 1, 1.12)], axis=0)
        walls.append(np.sort(sectors, axis=0)[: SEARCH.darkest_sectors].mean(axis=0))
        cavities.append(ndimage.uniform_filter(image, 2 * int(0.4 * radius) + 1))
    wall, cavity = np.array(walls), np.array(cavities)
    # The mean signal in the denominator keeps rings of noise from scoring, and large rings seldom arise by chance.
    scores = (wall - cavity) / (wall + cavity + 0.25 * image.mean() + 1e-30) * radii[:, None, None] ** 0.25
    best = scores.argmax(axis=0)[None]
    contrast = (wall - cavity) / (wall + cavity + 1e-30)
    score, contrast = (np.take_along_axis(values, best, axis=0)[0] for values in (scores, contrast))
    return _Rings(image, score, radii[best[0]], contrast)


def _dark_radius(rings: _Rings, centre: tuple[np.intp, ...]) -> float:
    """Return the cavity's radius in pixels, as the median over rays of where the signal has risen halfway."""
    angles = np.linspace(0, 2 * np.pi, 4 * SEARCH.sectors, endpoint=False)
    steps = np.arange(0, 1.3 * rings.radius[centre], 0.1)
    points = np.array(centre)[:, None, None] + np.array([np.sin(angles), np.cos(angles)])[..., None] * steps
    rays = ndimage.map_coordinates(rings.image, points, order=1)
    floor = np.quantile(rays[:, steps < 0.5 * rings.radius[centre]], 0.25)
    halfway = (floor + rays.max(axis=1, keepdims=True)) / 2
    edges = steps[np.argmax(rays >= halfway, axis=1)]
    # Opposite rays together give a diameter, which an error in the centre hardly changes.
    return max(float(np.median(edges + np.roll(edges, len(edges) // 2))) / 2, 1.0)


def _distances(shape: tuple[int, ...], centre: tuple[np.intp, ...]) -> np.ndarray:
    rows, columns = np.indices(shape)
    return np.hypot(rows - centre[0], columns - centre[1])
