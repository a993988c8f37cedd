"""The ventricle that a fit reports on, and the one that it is made in."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...anatomy.building import LANDMARK_OPTIONS, VentricleBuilder
from ...anatomy.ventricle import Landmarks, Ventricle
from ...errors import InputError
from ...progress import Progress, within
from ...scan.scan import Scan
from .cache import StageCache, settings_key
from .inputs import read_anatomy
from .settings import AFTER_MATCH, FitSettings

if TYPE_CHECKING:
    from ..segment.anatomy import FoundAnatomy, OutlinedWall

_NEAR = 0.08
"""The share of the long axis by which landmarks may move without a new fit: about 7 mm, or 5° of the axis."""


@dataclass(frozen=True, eq=False)
class Wall:
    """A ventricle, and the outlines that gave it, if any."""

    ventricle: Ventricle
    outlined: "FoundAnatomy | None" = None


def needs_outlines(anatomy: Path | None) -> bool:
    """Whether the wall is to be found in the scan, or read from a file of its outlines."""
    return anatomy is None or anatomy.suffix.lower() == ".json"


def load_walls(
    anatomy: Path | None, scan: Scan | None, settings: FitSettings, cache: StageCache, progress: Progress
) -> tuple[Wall, Wall]:
    """Return the wall with the user's landmarks, and the wall to fit in. Both have the same nodes.

    Landmarks say how angles and segments are counted. The default method finds the fibers in space just as accurately
    with a slightly different axis, so it fits with the found landmarks for as long as the user's lie near them.
    """
    found = replace(settings, base=None, apex=None, rv_insertion=None, levels=None)
    # An anatomy from a file does not depend on which images are dropped.
    key = [anatomy, scan, *settings_key(found, AFTER_MATCH if anatomy is None else {*AFTER_MATCH, "images"})]
    source = cache.get("anatomy", key, lambda: _source(anatomy, scan, found, within(progress, 0, 0.4)))

    def wall(stage: str, own: FitSettings) -> Wall:
        landmarks = [getattr(own, name) for name in LANDMARK_OPTIONS]
        return cache.get(stage, [source, *landmarks], lambda: _wall(source, own, within(progress, 0.4, 1)))

    is_default = settings.method == "mlfe" and not settings.atlas and not settings.scan_base
    may_reuse = is_default and (settings.base or settings.rv_insertion)
    landmarks = cache.get("landmarks", [source], lambda: _found_landmarks(source)) if may_reuse else None
    if landmarks is None or not _are_near(settings, landmarks):
        return (own := wall("fitted wall", settings)), own
    fitted, own = wall("fitted wall", replace(found, levels=settings.levels)), wall("user's wall", settings)
    return own, fitted if own.ventricle.points is fitted.ventricle.points else own


def _source(
    path: Path | None, scan: Scan | None, settings: FitSettings, progress: Progress
) -> "VentricleBuilder | OutlinedWall":
    progress("Reading the anatomy", 0)
    if path is not None and not needs_outlines(path):
        return read_anatomy(path, settings, scan)
    if scan is None:
        raise InputError("Without a scan, a fit needs a label image, a .seg.nrrd or a mesh. Give one as --anatomy.")
    from ..segment.anatomy import OutlinedWall

    if path is None:
        return OutlinedWall.found_in(scan, settings, progress)
    return OutlinedWall.from_file(path, scan, settings)


def _wall(source: "VentricleBuilder | OutlinedWall", settings: FitSettings, progress: Progress) -> Wall:
    if isinstance(source, VentricleBuilder):
        return Wall(source.ventricle(progress, **{name: getattr(settings, name) for name in LANDMARK_OPTIONS}))
    outlined = source.anatomy(settings, progress)
    return Wall(outlined.ventricle, outlined)


def _found_landmarks(source: "VentricleBuilder | OutlinedWall") -> Landmarks | None:
    """Find the landmarks without the user's. None if the anatomy needs those."""
    try:
        return source.landmarks()
    except InputError:
        return None


def _are_near(settings: FitSettings, found: Landmarks) -> bool:
    pairs = (settings.base, found.base), (settings.apex, found.apex), (settings.rv_insertion, found.rv_insertion)
    reach = _NEAR * np.linalg.norm(found.base - found.apex)
    return all(np.linalg.norm(point - own) < reach for point, own in pairs if point is not None)
