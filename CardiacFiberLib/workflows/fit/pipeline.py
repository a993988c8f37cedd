"""The main job: a scan and an anatomy to a checked fiber field."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...anatomy.ventricle import Ventricle
from ...errors import InputError
from ...estimators.table import ESTIMATORS
from ...measures.slices import RESTORED_LOSS
from ...progress import Progress, silent, within
from ...result.result import Result
from ...scan.inspection import read_choices
from ...scan.scan import Scan
from ...settings import AFTER_MATCH, SCAN_SETTINGS, FitSettings
from .cache import NoCache, StageCache, settings_key
from .estimation import estimate, estimate_without_scan
from .inputs import load_scan
from .matching import Match, match_scan
from .walls import Wall, load_wall, needs_outlines


def run_fit(
    scans: Scan | Sequence[Path],
    anatomy: Ventricle | Path | None,
    settings: FitSettings,
    progress: Progress = silent,
    cache: StageCache | None = None,
) -> Result:
    """Read what is given as files, and fit it. Without an `anatomy`, the wall is found in the scan.

    A `cache` saves time in the next fit, and changes no result.
    """
    cache, scan = cache or NoCache(), None
    if isinstance(scans, Scan):
        scan = scans
    elif scans and (ESTIMATORS[settings.method].needs_scan or needs_outlines(anatomy)):
        key = [*scans, *(getattr(settings, name) for name in SCAN_SETTINGS)]
        scan = cache.get("scan", key, lambda: load_scan(scans, settings, within(progress, 0, 0.05)))
    _check_request(scan, settings)
    wall = load_wall(anatomy, scan, settings, cache, within(progress, 0.05, 0.25))
    return _fit(scan, wall, settings, cache, within(progress, 0.25, 1))


def fit_scan(
    scan: Scan | None, ventricle: Ventricle, settings: FitSettings | None = None, progress: Progress = silent
) -> Result:
    """Place, check and fit a scan in memory. The rule and an atlas's mean need no scan."""
    settings, wall = settings or FitSettings(), Wall(ventricle)
    _check_request(scan, settings)
    return _fit(scan, wall, settings, NoCache(), progress)


def _fit(scan: Scan | None, wall: Wall, settings: FitSettings, cache: StageCache, progress: Progress) -> Result:
    if scan is None or not ESTIMATORS[settings.method].needs_scan:
        return estimate_without_scan(wall.ventricle, settings)
    choices = read_choices(settings.images, scan) if settings.images else {}
    kept = frozenset(index for index, keep in choices.items() if keep)
    dropped = frozenset(choices) - kept
    key = [scan, wall, dropped, *settings_key(settings, {*AFTER_MATCH, "images"})]
    inputs = scan, wall.ventricle, wall.outlined, dropped, settings
    match = cache.get("match", key, lambda: match_scan(*inputs, within(progress, 0, 0.65)))
    result = _corrected_estimate(match, kept, settings, cache, within(progress, 0.65, 1))
    if not match.is_other_phase:
        return result
    from .other_phase import carried_result

    return carried_result(result, match.placed.wall, wall.ventricle)


def _corrected_estimate(
    match: Match, kept: frozenset[int], settings: FitSettings, cache: StageCache, progress: Progress
) -> Result:
    """Estimate the fibers, and correct what the measures find wrong with the images."""
    result = estimate(match, kept, settings, cache, progress)
    if (images := result.measures.images) is not None and images.loss:
        from .signal_loss import is_confirmed

        if is_confirmed(images.loss, match.placed.with_kept(kept)):
            # The loss has moved the images and turned the fibers, which hid a part of it. A second round finds that.
            for _ in range(2):
                images = result.measures.images or images
                again = estimate(match.of_images(images.scan), kept, settings, NoCache(), silent)
                result = _with_restored_loss(replace(again, scan=result.scan), images.loss)
        else:
            result = _with_restored_loss(result, 0.0)
    field = result.measures.field_with_wider_cones()
    return result if field is result.field else replace(result, field=field)


def _with_restored_loss(result: Result, loss: float) -> Result:
    return replace(result, field=replace(result.field, parameters={**result.field.parameters, RESTORED_LOSS: loss}))


def _check_request(scan: Scan | None, settings: FitSettings) -> None:
    if scan is None and ESTIMATORS[settings.method].needs_scan and not settings.atlas:
        raise InputError("A fit needs a diffusion scan. Give one, or ask for --method rule, which needs none.")
    if settings.check_slices and (scan is None or settings.method != "mlfe" or settings.atlas):
        raise InputError("--check-slices tests the default method on a scan. Leave it out, or use that method.")
