"""Bringing a scan and an anatomy together, or saying why they do not belong together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...anatomy.landmarks import TO_INSERTION
from ...anatomy.ventricle import Landmarks, Ventricle
from ...errors import InputError, MismatchError
from ...progress import Progress, silent, within
from ...registration.poses import UNMOVED, LandmarkTransform
from ...registration.registered_scan import (
    RegisteredScan,
    RegisteredSlices,
    is_drawn_on,
    register_images,
    register_slices,
)
from ...registration.search import search_scans
from ...scan.gradients import directions_of, readings, reread
from ...scan.scan import Scan
from ...settings import FitSettings
from .gradient_check import TABLE, check_gradients
from .match_check import LIMITS, REMEDY, is_doubtful, may_have_wrong_table, mismatch_of

if TYPE_CHECKING:
    from ...contours.wall import FoundWall
    from ..segment.anatomy import FoundAnatomy


@dataclass(frozen=True, eq=False)
class Match:
    """placed: the scan in the wall that is to be fitted. gradient_table: what the check of that table saw.

    outlined: the outlines that gave that wall, if any.
    is_other_phase: the anatomy has another shape than the scan, as in another phase, so that wall is the scan's own.
    dropped: the images that the placement did not see.
    """

    placed: RegisteredScan
    gradient_table: dict[str, Any]
    outlined: "FoundAnatomy | None"
    is_other_phase: bool
    dropped: Collection[int]

    def of_images(self, scan: Scan) -> "Match":
        """Place the same images with other gains again, in the same wall."""
        placed = self.placed
        inputs = placed.wall.ventricle, self.dropped, placed.transform, placed.slices.drawn_on_scan
        return replace(self, placed=_with_outlines(register_images(register_slices(scan, *inputs)), self.outlined))


def match_scan(
    as_read: Scan,
    ventricle: Ventricle,
    outlined: "FoundAnatomy | None",
    dropped: Collection[int],
    settings: FitSettings,
    progress: Progress,
) -> Match:
    """Place a scan in a ventricle, which may come from its own outlines, and check both against each other."""
    scan = reread(as_read, settings.gradients) if settings.gradients else as_read
    transform = _transform(ventricle, settings)
    drawn = transform is UNMOVED and is_drawn_on(ventricle, scan)
    progress("Placing the slices", 0)
    located = register_slices(scan, ventricle, dropped, transform, drawn)
    if may_have_wrong_table(located.slices):
        _check_other_readings(as_read, located, settings)
    own = None if drawn else _in_own_wall(located, settings)
    located, outlined = own or (located, outlined)
    if problem := mismatch_of(located.slices):
        raise MismatchError(problem)

    placed = _with_outlines(register_images(located, within(progress, 0.4, 0.95)), outlined)
    progress("Checking the gradient table", 0.95)
    table = check_gradients(as_read, placed, settings.gradients, settings.accept_mirrored_helix)
    if problem := mismatch_of(located.slices, table["anisotropy_to_noise"] >= TABLE.clear_errors):
        raise MismatchError(problem)
    return Match(placed, table, outlined, own is not None, dropped)


def _with_outlines(placed: RegisteredScan, outlined: "FoundAnatomy | None") -> RegisteredScan:
    return placed if outlined is None else placed.without_slices(outlined.wall.left_out)


def _transform(ventricle: Ventricle, settings: FitSettings) -> LandmarkTransform:
    if settings.scan_base is None:
        return UNMOVED
    base, apex, insertion = np.array([settings.scan_base, settings.scan_apex, settings.scan_rv_insertion])
    return LandmarkTransform.between(Landmarks(base, apex, insertion, "user"), ventricle.landmarks)


def _in_own_wall(located: RegisteredSlices, settings: FitSettings) -> "tuple[RegisteredSlices, FoundAnatomy] | None":
    """Outline the scan's own wall if the placement is doubtful, and place the scan there if that has another shape.

    A contracted heart looks much like a relaxed one nearer the apex, but its wall is thicker.
    """
    poses, marks = located.slices.poses, located.slices.poses.geometry.wall.ventricle.landmarks
    usual = located.transform.rotation @ TO_INSERTION
    turned = marks.rv_source != "orientation" and _around(marks, marks.rv_insertion - marks.apex, usual) > LIMITS.turn
    if not turned and not is_doubtful(located.slices):
        return None
    from ...contours.wall import NoHeartError, find_wall
    from .other_phase import is_other_phase, outline_differences, own_anatomy

    scan = located.transform.moved(located.source)
    try:
        wall = find_wall(scan, silent, located.dropped)
    except NoHeartError:
        return None
    if turned:
        _check_right_ventricle(wall, marks, usual, settings)
    thicker, apart = np.divide(outline_differences(wall, poses), poses.geometry.wall.scale)
    if not mismatch_of(located.slices) and apart < LIMITS.apart_mm and abs(thicker) < LIMITS.thickness_mm:
        return None
    own = own_anatomy(wall, scan, poses.geometry.wall, settings)
    if own is None:
        raise MismatchError(f"The anatomy's wall does not lie where the scan's images show the wall. {REMEDY}")
    problem = mismatch_of(located.slices)
    if problem and not is_other_phase(own.ventricle, poses.geometry.wall.ventricle):
        raise MismatchError(problem)
    again = register_slices(located.source, own.ventricle, located.dropped, located.transform, True)
    # Automatic outlines can be wrong too, so an anatomy that matches the images as well stays.
    return (again, own) if problem or again.slices.match > located.slices.match else None


def _check_right_ventricle(wall: "FoundWall", marks: Landmarks, usual: np.ndarray, settings: FitSettings) -> None:
    """Refuse an RV insertion that both the images and the patient's orientation contradict."""
    sides = [one.right_ventricle.mean(axis=0) - one.centre for one in wall.outlines if one.right_ventricle is not None]
    if not sides:
        return
    # The middle of the septum lies about 60° before the anterior insertion.
    septum = np.mean([side / np.linalg.norm(side) for side in sides], axis=0)
    seen = 0.5 * septum + 0.866 * np.cross(marks.axis, septum)
    away = _around(marks, marks.rv_insertion - marks.apex, seen)
    if away < LIMITS.turn or _around(marks, seen, usual) > LIMITS.turn / 2:
        return
    if settings.scan_rv_insertion is not None:
        raise InputError(
            f"--scan-rv-insertion lies {away:.0f}° around the ventricle from the scan's anterior insertion, "
            "and may be the inferior one. Place it where the right ventricle joins the left one in front."
        )
    raise MismatchError(
        f"The anatomy's RV insertion lies {away:.0f}° around the ventricle from the one that the scan shows. The "
        "anatomy may be a mirror image, or --rv-insertion the inferior insertion. Check how the anatomy was saved, or "
        "give the anterior insertion."
    )


def _around(marks: Landmarks, first: np.ndarray, second: np.ndarray) -> float:
    """Measure the degrees between two directions, seen along the long axis."""
    first, second = (np.cross(marks.axis, direction) for direction in (first, second))
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second)))


def _check_other_readings(as_read: Scan, located: RegisteredSlices, settings: FitSettings) -> None:
    """Raise the repair of the gradient table if the anatomy matches clearly better under another reading.

    A wrong table hides the helix, by which the wall is found. The slices may then settle in a wrong place, where the
    usual check of the table sees nothing.
    """
    geometry, drawn = located.slices.poses.geometry, located.slices.drawn_on_scan
    names, first = ["x,y,z", *readings(as_read)], located.coarse.first_members()
    scans = []
    for name in names:
        directions = directions_of(as_read, name)[first] @ located.transform.rotation.T
        pairs = zip(geometry.scan.images, directions, strict=True)
        scans.append(replace(geometry.scan, images=tuple(replace(image, direction=new) for image, new in pairs)))
    scores = search_scans(geometry, located.aligned, [geometry.scan, *scans])
    if scores[1:].max() <= scores[0] + LIMITS.clearly_better * abs(scores[0]):
        return
    best = reread(as_read, names[int(np.argmax(scores[1:]))])
    again = register_slices(best, geometry.wall.ventricle, located.dropped, located.transform, drawn)
    if not mismatch_of(again.slices) and again.slices.helix_share > located.slices.helix_share + LIMITS.clearly_better:
        check_gradients(as_read, register_images(again), settings.gradients, accept_mirrored=True)
