"""Splitting series into groups that must not be pooled unasked: other patients, visits, sequences or phases."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import combinations
from operator import attrgetter

from ..errors import InputError, RepairableError
from ..messages import Note
from . import phases
from .planes import find_planes, find_slices, overlap
from .scan import SLICES, WEIGHTING, Image, counted, span
from .series import STEAM, Series, Source, cluster, with_note

Group = list[Series]

ALL_GROUPS = 0
_patient, _study = attrgetter("patient"), attrgetter("study")


class Groups(list[Group]):
    """The groups that have diffusion-weighted images. `unweighted` holds the series that belong to none of them."""

    unweighted: Sequence[Series] = ()


def split(series: Sequence[Series]) -> Groups:
    """Sort series into the groups that are scans of their own, in order of appearance."""
    parts = [_without_counting_triggers(series)]
    for rule in _RULES:
        parts = [part for group in parts for part in rule(group)]
    groups = Groups(part for part in parts if any(image.b > WEIGHTING.unweighted_b for image in _images(part)))
    if not groups:
        return Groups([list(series)])
    groups.unweighted = [one for part in parts if part not in groups for one in part]
    return groups


def describe(groups: Sequence[Group]) -> list[str]:
    """Describe each group in a line that tells it from the others, with no name or identifier from the files."""
    lines = []
    for group in groups:
        sources = [series.source for series in group]
        parts = []
        for word, key in (("patient", _patient), ("study", _study), ("sequence", _sequence), ("protocol", _label)):
            values = list(dict.fromkeys(key(other[0].source) for other in groups))
            if len(values) > 1:
                parts.append(f"{word} {values.index(key(sources[0])) + 1}")
        parts += sorted({source.form for source in sources} - {""})
        if sources[0].echo == STEAM:
            parts.append("STEAM")
        if sources[0].shape:
            parts.append(sources[0].shape)
        parts += _span("series {}", [source.number for source in sources])
        parts += _span("echo time {} ms", [source.echo_time for source in sources])
        parts += _span("trigger time {} ms", [source.trigger_time for source in sources])
        images = _images(group)
        slices = counted(len(set(find_slices(images))), "slice")
        lines.append(f"{', '.join(parts)}: {slices}, {counted(len(images), 'image')}")
    return lines


def choose(name: str, groups: Groups, number: int | None, phase: str | None = None) -> Group:
    """Pick group `number`, counted from 1, or pool all of one patient's groups for `ALL_GROUPS`.

    phase: such as "systole". Without a number, it picks the group if the files show which one that is.
        A group that they show to be the other phase is refused.
    """
    patients = {_patient(series.source) for group in groups for series in group} - {""}
    one_patient = len(patients) <= 1
    if number == ALL_GROUPS and one_patient:
        own = [series for series in groups.unweighted if _patient(series.source) in (*patients, "")]
        pooled = [series for group in groups for series in group] + own
        if len(groups) == 1 and not own:
            return pooled
        text = "Images that differ in study, sequence or cardiac phase were pooled on request."
        return with_note(pooled, Note("groups_pooled", text))
    if (len(groups) == 1 and number is None) or (number is not None and 1 <= number <= len(groups)):
        group = groups[(number or 1) - 1]
        if phase and (evidence := phases.contradiction(groups, group, phase)):
            raise InputError(
                f"The phase is given as {phases.phase_named(phase)}, but {name} shows the other phase, by its "
                f"{evidence}. Check that phases and files are not swapped. If the files are wrong about it, give only "
                "those of this scan, with `group=0`."
            )
        return _noting_unweighted(group, groups)
    if number is None and phase and (found := phases.find_phase(groups, phase)):
        index, evidence = found
        note = Note(
            "group_chosen",
            f"Group {index + 1} ({describe(groups)[index]}) was taken as {phases.phase_named(phase)}, by the "
            f"{evidence}. `group=` picks another.",
        )
        return with_note(_noting_unweighted(groups[index], groups), note)
    lines = [f"Group {index}: {line}" for index, line in enumerate(describe(groups), 1)]
    if len(groups) == 1:
        raise InputError(f"There is no group {number}: {name} holds one scan. Leave the group out.")
    if number == ALL_GROUPS:
        problem = "Different patients are never pooled."
    elif number is not None:
        problem = f"There is no group {number} in {name}."
    elif any(series.source.shape for group in groups for series in group):
        problem = f"Files of {name} show the same slice with cavities of different size, as two cardiac phases do."
    else:
        problem = f"{name} holds {len(groups)} groups of images, from different patients, sequences or cardiac phases."
    remedy = "Pick one with `group=`" + (", or pool them with `group=0` if they are one scan." if one_patient else ".")
    choices: list[tuple[str, dict[str, object]]] = [(line, {"group": index}) for index, line in enumerate(lines, 1)]
    raise RepairableError("\n".join([f"{problem} {remedy}", *(f"  {line}" for line in lines)]), choices)


def _noting_unweighted(group: Group, groups: Groups) -> Group:
    if not groups.unweighted:
        return group
    note = Note(
        "unweighted_left_out",
        f"{len(_images(list(groups.unweighted)))} unweighted images were left out, as their sequence or phase has no "
        "weighted ones. If they belong to the scan, give only its files, with `group=0`.",
    )
    return with_note(group, note)


def _without_counting_triggers(series: Sequence[Series]) -> Group:
    """Drop the trigger times of scanner series in which they count up. A converter writes a file for each time."""
    counting = {one.source.number for one in series if phases.counts_up([one.source.trigger_time])}
    return [
        replace(one, source=replace(one.source, trigger_time=None)) if one.source.number in counting else one
        for one in series
    ]


def _images(group: Group) -> list[Image]:
    return [image for series in group for image in series.images]


def _span(form: str, values: Sequence[float | None]) -> list[str]:
    known = [round(value, 1) for value in values if value is not None]
    return [form.format(span(known))] if known else []


def _sequence(source: Source) -> str:
    """Return the sequence's name without its numbers, which for Siemens are the b-value and direction."""
    return re.sub(r"[^a-z]", "", source.sequence.lower())


def _label(source: Source) -> str:
    """Return the description's words, less those for repeats and b-values, but with the motion compensation."""
    words = re.findall(r"(?<![a-z])m[0-3](?!\d)|[^\W\d_]+", source.label.lower())
    return " ".join(sorted(set(words) - {"b", "rep", "repeat", "avg", "average", "run", "ref", "wip", "dir"}))


def _parts(group: Group, keys: Sequence[Hashable]) -> list[Group]:
    parts = defaultdict(list)
    for key, series in zip(keys, group, strict=True):
        parts[key].append(series)
    return list(parts.values())


def _share_a_slice(parts: list[Group]) -> bool:
    """Tell whether two parts show one slice. Those of one scanner series may overlap in part, as a dense stack does."""

    def numbers(part: Group) -> set[int | None]:
        return {series.source.number for series in part} - {None}

    return any(
        overlap(_images(first), _images(second), partly=numbers(first).isdisjoint(numbers(second)))
        for first, second in combinations(parts, 2)
    )


def _by_name(key: Callable[[Source], str], *, anywhere: bool) -> Callable[[Group], list[Group]]:
    """Make a rule that splits where names differ: `anywhere`, or only on one slice. An empty name matches any."""

    def rule(group: Group) -> list[Group]:
        parts = _parts(group, [key(series.source) for series in group])
        named = [part for part in parts if key(part[0].source)]
        return parts if len(named) > 1 and (anywhere or _share_a_slice(named)) else [group]

    return rule


def _by_time(key: Callable[[Source], float | None], gap: float, on_one_slice: float) -> Callable[[Group], list[Group]]:
    """Make a rule that splits at steps of more than `gap` ms, or of more than `on_one_slice` ms within a slice."""

    def clustered(group: Group, step: float) -> list[Group]:
        ranks = iter(cluster([time for series in group if (time := key(series.source)) is not None], step))
        return _parts(group, [None if key(series.source) is None else next(ranks) for series in group])

    def timed(parts: list[Group]) -> list[Group]:
        return [part for part in parts if key(part[0].source) is not None]

    def rule(group: Group) -> list[Group]:
        if len(timed(coarse := clustered(group, gap))) > 1:
            return [part for one in coarse for part in rule(one)]
        fine = clustered(group, on_one_slice)
        if not _share_a_slice(timed(fine)):
            return [group]
        # If every slice was scanned equally often, its first time goes with the other slices' first, and so on.
        by_slice = _parts(group, find_planes([series.images[0] for series in group]).tolist())
        ranked = [sorted(clustered(one, on_one_slice), key=lambda part: key(part[0].source) or 0) for one in by_slice]
        if len({len(parts) for parts in ranked}) > 1 or len(ranked[0]) == 1:
            return fine
        rank = {series: place for parts in ranked for place, part in enumerate(parts) for series in part}
        return _parts(group, [rank[series] for series in group])

    return rule


_RULES = (
    _by_name(_patient, anywhere=True),
    _by_name(_study, anywhere=True),
    # A scan beside its own conversion would otherwise count twice.
    _by_name(attrgetter("form"), anywhere=False),
    _by_name(attrgetter("echo"), anywhere=True),
    _by_name(_sequence, anywhere=True),
    _by_time(attrgetter("echo_time"), SLICES.same_scan_echo, SLICES.same_slice_echo),
    _by_name(lambda source: " ".join(sorted(phases.phases_in(source.label))), anywhere=True),
    _by_name(_label, anywhere=False),
    _by_time(attrgetter("trigger_time"), phases.LIMITS.same_scan, phases.LIMITS.same_slice),
    phases.split_by_shape,
)
