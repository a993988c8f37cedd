"""Deciding how a field reaches a mesh: by position if it is the same wall in place, else by wall coordinates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...export.assignment import Assignment, Rule, own_ventricle
from ...export.correspondence import Correspondence
from ...export.placement import Placement, find_placement
from ...export.target import Target
from ...field.samples import Samples, load_field
from ...meshes.files import unit_by_size
from .settings import TransferSettings

Built = TypeVar("Built")

_SAME_FRAME = np.cos(np.radians(25))


def plan_transfer(samples: Samples | None, target: Target, settings: TransferSettings) -> tuple[Assignment, list[str]]:
    """How the mesh gets its directions, and what the user should know about that."""
    rule = Rule(settings.endo_angle, settings.epi_angle, settings.sheet_angle)
    as_read = Placement(settings.unit or unit_by_size(target.mesh), False, False, ~target.bath)
    field = None if samples is None else _with_right_wall(lambda wall: load_field(samples, right_wall=wall), None)
    plan = Assignment(target, as_read, rule, field, samples, keep=not settings.replace_fibers)
    if samples is not None and field is not None:
        placement = find_placement(field.ventricle, samples.locator, target, settings.unit)
        if settings.mapping == "position" and placement.covered < 0.01:
            raise InputError(
                f"{target.name} does not lie where the field does, in any unit or space. "
                "Leave out --mapping position, to map it through the wall coordinates."
            )
        if settings.mapping == "position" or (placement.in_place and settings.mapping is None):
            return replace(plan, placement=placement), _reading_notes(placement, target)
        if placement.covered > 0.3 and target.ventricle is None:
            plan = replace(plan, placement=replace(placement, in_place=False, wall=~target.bath))

    options = {name: getattr(settings, name) for name in ("myocardium", "base", "apex", "rv_insertion", "levels")}
    try:
        ventricle = _with_right_wall(
            lambda wall: own_ventricle(target, plan.placement, {**options, "right_wall": wall}), settings.right_wall
        )
    except InputError as error:
        raise InputError(
            f"No left ventricle was found in {target.name}. {error} If the mesh holds more than the ventricles, name "
            "their region tags with --myocardium and --right-wall."
        ) from error
    plan, notes = replace(plan, ventricle=ventricle), _reading_notes(plan.placement, target)
    if field is None:
        return plan, notes
    correspondence = Correspondence(field.ventricle, ventricle)
    turn, turn_notes = _turn(correspondence, field.ventricle, ventricle)
    return replace(plan, correspondence=correspondence, turn=turn), notes + turn_notes


def _with_right_wall(build: Callable[[str | None], Built], right_wall: str | None) -> Built:
    """Both ventricles where there are two, else the left."""
    if right_wall is None:
        with suppress(InputError):
            return build("auto")
    return build(right_wall)


def _reading_notes(placement: Placement, target: Target) -> list[str]:
    if not placement.flipped:
        return []
    return [
        f"The mesh fits the field only if its coordinates are {'RAS' if target.mesh.space == 'LPS' else 'LPS'}, not "
        f"{target.mesh.space}, and was read so. The directions are written in the mesh's own axes."
    ]


def _turn(correspondence: Correspondence, source: Ventricle, ventricle: Ventricle) -> tuple[float, list[str]]:
    """What to add to the mesh's circumferential coordinate, where it shows no right ventricle to start from."""
    ours, theirs = source.landmarks, ventricle.landmarks
    if theirs.rv_source != "orientation":
        guessed = ours.rv_source == "orientation"
        return 0.0, ["The field's RV insertion came from the patient's orientation, so it may be turned."] * guessed
    if (turn := correspondence.turn_by_shape()) is not None:
        return turn, []
    advice = "If that is wrong, the field is turned about the long axis: give --rv-insertion."
    if ours.axis @ theirs.axis < _SAME_FRAME:
        return 0.0, [f"The mesh shows no right ventricle, so its RV insertion was put where it is in a chest. {advice}"]
    start, wanted = (np.cross(theirs.axis, marks.rv_insertion - marks.base) for marks in (theirs, ours))
    angle = np.arctan2(np.cross(start, wanted) @ theirs.axis, start @ wanted)
    note = f"The mesh shows no right ventricle, so its RV insertion was put on the same side as the field's. {advice}"
    return float(-angle / (2 * np.pi)), [note]
