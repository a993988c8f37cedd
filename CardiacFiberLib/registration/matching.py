"""Bringing a scan and an anatomy together, or saying why they do not belong together.

A scan of another shape than its anatomy, as in another phase, is registered to its own outlines instead.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..anatomy.ventricle import Landmarks, Ventricle
from ..errors import MismatchError
from ..field.correspondence import Correspondence, WallLayout
from ..field.mapping import Deformation
from ..messages import Note
from ..progress import Progress, silent, within
from ..scan.gradients import reread
from ..scan.scan import Scan
from ..segmentation.anatomy import FoundAnatomy, anatomy_from_outlines
from ..segmentation.outlines import FoundWall
from ..segmentation.wall import NoHeartError, find_wall
from ..settings import FitSettings
from ..signal.wall import WallLookup
from .checks import (
    LIMITS,
    REMEDY,
    TABLE,
    check_gradients,
    check_other_readings,
    check_right_ventricle,
    fits_badly,
    has_slid,
    is_turned,
    may_have_wrong_table,
    mismatch_of,
)
from .poses import UNMOVED, LandmarkTransform, Poses
from .registered_scan import RegisteredScan, RegisteredSlices, is_drawn_on, register_images, register_slices

CARRIED_NOTE = Note(
    "carried",
    "The heart has another shape in the scan than in the anatomy. Either they show different cardiac phases, or the "
    "anatomy misses the wall or is the wrong file, such as another patient's: check that. The fibers and all measures "
    "are those of the wall that the scan shows, which was found automatically, and were carried to the anatomy by wall "
    "coordinates. If that wall is wrong, correct the automatic outlines and give them as `anatomy=`.",
)


@dataclass(frozen=True, eq=False)
class CheckedScan:
    """registered: the scan in the wall that is to be fitted. gradient_table: what the check of that table saw.

    outlined: the outlines that gave that wall, if any.
    is_other_phase: the anatomy has another shape than the scan, as in another phase, so that wall is the scan's own.
    dropped: the images that the registration did not see.
    """

    registered: RegisteredScan
    gradient_table: dict[str, Any]
    outlined: FoundAnatomy | None
    is_other_phase: bool
    dropped: Collection[int]

    def of_images(self, scan: Scan) -> "CheckedScan":
        """Register the same images with other gains again, in the same wall."""
        registered = self.registered
        inputs = registered.wall.ventricle, self.dropped, registered.transform, registered.slices.drawn_on_scan
        return replace(self, registered=_with_outlines(register_images(register_slices(scan, *inputs)), self.outlined))


def register(
    as_read: Scan,
    ventricle: Ventricle,
    outlined: FoundAnatomy | None,
    dropped: Collection[int],
    settings: FitSettings,
    progress: Progress,
) -> CheckedScan:
    """Register a scan in a ventricle, which may come from its own outlines, and check both against each other."""
    scan = reread(as_read, settings.gradients) if settings.gradients else as_read
    transform = _transform(ventricle, settings)
    drawn = transform is UNMOVED and is_drawn_on(ventricle, scan)
    progress("Registering the slices", 0)
    start = register_slices(scan, ventricle, dropped, transform, drawn)
    if may_have_wrong_table(start.slices):
        check_other_readings(as_read, start, settings)
    # A wall that began as automatic outlines of this scan is those, or the user's correction of them.
    own = None if drawn and (outlined or ventricle.outline_sd) else _in_own_wall(start, settings)
    start, outlined = own or (start, outlined)
    if problem := mismatch_of(start.slices):
        raise MismatchError(problem)

    registered = _with_outlines(register_images(start, within(progress, 0.4, 0.95)), outlined)
    progress("Checking the gradient table", 0.95)
    table = check_gradients(as_read, registered, settings.gradients, settings.accept_mirrored_helix)
    if problem := mismatch_of(start.slices, table["anisotropy_to_noise"] >= TABLE.clear_errors):
        raise MismatchError(problem)
    return CheckedScan(registered, table, outlined, own is not None, dropped)


def _with_outlines(registered: RegisteredScan, outlined: FoundAnatomy | None) -> RegisteredScan:
    return registered if outlined is None else registered.without_slices(outlined.wall.left_out)


def _transform(ventricle: Ventricle, settings: FitSettings) -> LandmarkTransform:
    if settings.scan_base is None:
        return UNMOVED
    base, apex, insertion = np.array([settings.scan_base, settings.scan_apex, settings.scan_rv_insertion])
    return LandmarkTransform.between(Landmarks(base, apex, insertion, "user"), ventricle.landmarks)


def _in_own_wall(start: RegisteredSlices, settings: FitSettings) -> tuple[RegisteredSlices, FoundAnatomy] | None:
    """Outline the scan's own wall if the registration is doubtful, and register to it if that has another shape.

    A contracted heart looks much like a relaxed one nearer the apex, but its wall is thicker.
    """
    poses, drawn = start.slices.poses, start.slices.drawn_on_scan
    turned = not drawn and is_turned(start)
    if not (turned or fits_badly(start.slices) or has_slid(start.slices)):
        return None

    scan = start.transform.moved(start.source)
    try:
        wall = find_wall(scan, silent, start.dropped)
    except NoHeartError:
        return None
    if turned:
        check_right_ventricle(wall, start, settings)
    problem, match = mismatch_of(start.slices), start.slices.match
    agrees = outline_distance(wall, poses) < LIMITS.outline_sds * wall.outline_sd
    # A mask on the scan's pixels cannot have slid to another level that merely resembles the outlines.
    if agrees and (drawn or (not problem and match >= LIMITS.doubtful_match)):
        return None
    own = own_anatomy(wall, scan, poses.geometry.wall, settings)
    if own is None and drawn:
        return None
    if own is None:
        raise MismatchError(f"The anatomy's wall does not lie where the scan's images show the wall. {REMEDY}")
    if problem and not is_other_phase(own.ventricle, poses.geometry.wall.ventricle):
        raise MismatchError(problem)
    again = register_slices(start.source, own.ventricle, start.dropped, start.transform, True)
    # Automatic outlines can be wrong too. But a deformed anatomy can match a wall's middle as well as a right one does,
    # so two good matches cannot be ranked.
    return (again, own) if problem or again.slices.match > min(match, LIMITS.doubtful_match) else None


def outline_distance(wall: FoundWall, poses: Poses) -> float:
    """Measure the RMS mm between outlines and the rigidly registered anatomy, as the median over the slices."""
    lookup, groups, scan = poses.geometry.wall, poses.geometry.layout.slice_groups, poses.geometry.scan
    distances = []
    for outline in wall.outlines:
        group = groups[np.argmax(scan.slices == outline.slice)]
        outside = []
        for surface, curve in enumerate((outline.endocardium, outline.epicardium)):
            node, depth = lookup.nearest(poses.from_slice(group, curve))
            outside.append((depth - surface) * lookup.thickness(node))
        distances.append(np.sqrt(np.mean(np.concatenate(outside) ** 2)))
    return float(np.median(distances))


def own_anatomy(wall: FoundWall, scan: Scan, anatomy: WallLookup, settings: FitSettings) -> FoundAnatomy | None:
    """Mesh the outlines of a `scan` in the anatomy's frame, with the anatomy's RV insertion, apex and base.

    The long axis is the slices' normal, as it is without an anatomy. Returns None if the anatomy lies further from the
    outlines than breathing and contraction can explain.
    """
    marks, normal = anatomy.ventricle.landmarks, wall.outlines[0].normal
    centre = np.mean([outline.centre for outline in wall.outlines], axis=0)
    aside = centre - marks.apex - marks.axis * ((centre - marks.apex) @ marks.axis)
    tilt = np.degrees(np.arccos(min(abs(normal @ marks.axis), 1)))
    if np.linalg.norm(aside) > LIMITS.off_axis_mm * anatomy.scale or tilt > LIMITS.tilt:
        return None
    turn = Rotation.align_vectors(normal * np.sign(normal @ marks.axis), marks.axis)[0]
    ends = turn.apply(np.array([marks.base, marks.apex, marks.rv_insertion]) + aside - centre) + centre
    base, apex, insertion = (tuple(point) for point in ends)
    own = FitSettings(base=base, apex=apex, rv_insertion=insertion, slice_levels=settings.slice_levels)
    return anatomy_from_outlines(wall, scan, own, notes=(CARRIED_NOTE,))


def is_other_phase(own: Ventricle, anatomy: Ventricle) -> bool:
    """Whether two ventricles differ as two cardiac phases of one heart do."""
    deformation = Deformation.between(Correspondence(WallLayout(own), WallLayout(anatomy)))
    return deformation is not None and deformation.is_other_phase
