"""The ventricle that a fit is made in: from a file, or from the outlines that the scan shows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...anatomy.building import LANDMARK_OPTIONS, VentricleBuilder
from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...progress import Progress, within
from ...scan.scan import Scan
from ...settings import AFTER_MATCH, FitSettings
from .cache import StageCache, settings_key
from .inputs import read_anatomy

if TYPE_CHECKING:
    from ..segment.anatomy import FoundAnatomy, OutlinedWall


@dataclass(frozen=True, eq=False)
class Wall:
    """A ventricle, and the outlines that gave it, if any."""

    ventricle: Ventricle
    outlined: "FoundAnatomy | None" = None


def needs_outlines(anatomy: Ventricle | Path | None) -> bool:
    """Whether the wall is to be found in the scan, or read from a file of its outlines."""
    return anatomy is None or (isinstance(anatomy, Path) and anatomy.suffix.lower() == ".json")


def load_wall(
    anatomy: Ventricle | Path | None, scan: Scan | None, settings: FitSettings, cache: StageCache, progress: Progress
) -> Wall:
    """Read or find the wall, and mesh it with the user's landmarks. Other landmarks reuse its surfaces."""
    if isinstance(anatomy, Ventricle):
        return cache.get("wall", [anatomy], lambda: Wall(anatomy))
    found = replace(settings, base=None, apex=None, rv_insertion=None, levels=None)
    # An anatomy from a file does not depend on which images are dropped.
    key = [anatomy, scan, *settings_key(found, AFTER_MATCH if anatomy is None else {*AFTER_MATCH, "images"})]
    source = cache.get("anatomy", key, lambda: _source(anatomy, scan, found, within(progress, 0, 0.4)))
    landmarks = [getattr(settings, name) for name in LANDMARK_OPTIONS]
    return cache.get("wall", [source, *landmarks], lambda: _wall(source, settings, within(progress, 0.4, 1)))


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
