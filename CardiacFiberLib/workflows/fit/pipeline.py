"""The main job: a scan and an anatomy to a checked fiber field."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...estimators.table import ESTIMATORS
from ...field.field import FiberField
from ...measures.slices import RESTORED_LOSS
from ...placement.placed_scan import PlacedScan
from ...progress import Progress, silent, within
from ...scan.scan import Scan
from ..json_types import plain
from ..results.result import Result
from .cache import NoCache, StageCache, file_key, settings_key
from .inputs import load_anatomy, load_scan
from .match_check import describe_match
from .matching import Match, match_scan
from .settings import FitSettings

if TYPE_CHECKING:
    from ..segment.anatomy import FoundAnatomy

_WIDE_CONE = 40.0  # degrees: such a cone holds a quarter of all directions
_LEAST_ANISOTROPY_TO_NOISE = 6.0

# The settings that do not enter each stage.
_AFTER_MATCH = {"case", "method", "atlas", "check_slices"}.union(*(each.settings for each in ESTIMATORS.values()))
_AFTER_ANATOMY = _AFTER_MATCH | {"accept_mirrored_helix"}


def run_fit(
    scan_paths: Sequence[Path],
    anatomy: Path | None,
    settings: FitSettings,
    progress: Progress = silent,
    cache: StageCache | None = None,
) -> Result:
    """Read the files and fit them. Without an `anatomy`, the wall is found in the scan."""
    cache, scan = cache or NoCache(), None

    def key(without: set[str]) -> Callable[[], Hashable]:
        return lambda: (file_key([*scan_paths, anatomy] if anatomy else scan_paths), settings_key(settings, without))

    if scan_paths and (ESTIMATORS[settings.method].needs_scan or anatomy is None or _has_outlines(anatomy)):
        scan = load_scan(scan_paths, settings, within(progress, 0, 0.05))
    _check_request(scan, settings)
    # An anatomy from a file does not depend on which images are dropped.
    without = _AFTER_ANATOMY if anatomy is None else _AFTER_ANATOMY | {"images"}
    ventricle, outlined = cache.get(
        "anatomy", key(without), lambda: _anatomy(anatomy, scan, settings, within(progress, 0.05, 0.25))
    )
    if scan is None or not ESTIMATORS[settings.method].needs_scan:
        return fit_scan(None, ventricle, settings)
    match = cache.get(
        "match", key(_AFTER_MATCH), lambda: match_scan(scan, ventricle, outlined, settings, within(progress, 0.25, 0.7))
    )
    return _fit_match(match, settings, within(progress, 0.7, 1))


def fit_scan(
    scan: Scan | None, ventricle: Ventricle, settings: FitSettings | None = None, progress: Progress = silent
) -> Result:
    """Place, check and fit a scan in memory. The rule and an atlas's mean need no scan."""
    settings = settings or FitSettings()
    _check_request(scan, settings)
    if scan is None or not ESTIMATORS[settings.method].needs_scan:
        field = _without_scan(ventricle, settings)
        return Result(field, None, None, settings.recorded(), {}, (*ventricle.notes, *field.notes))
    match = match_scan(scan, ventricle, None, settings, within(progress, 0, 0.6))
    return _fit_match(match, settings, within(progress, 0.6, 1))


def _has_outlines(anatomy: Path) -> bool:
    return anatomy.suffix.lower() == ".json"


def _anatomy(
    path: Path | None, scan: Scan | None, settings: FitSettings, progress: Progress
) -> tuple[Ventricle, "FoundAnatomy | None"]:
    if path is not None and not _has_outlines(path):
        return load_anatomy(path, settings, scan, progress), None
    if scan is None:
        raise InputError("Without a scan, a fit needs a label image, a .seg.nrrd or a mesh. Give one as --anatomy.")
    from ..segment.anatomy import find_anatomy, load_outlined_anatomy

    found = (
        find_anatomy(scan, settings, progress)
        if path is None
        else load_outlined_anatomy(path, scan, settings, progress)
    )
    return found.ventricle, found


def _fit_match(match: Match, settings: FitSettings, progress: Progress) -> Result:
    """Estimate the fibers, correct what the measures find wrong with the images, and carry them to the anatomy."""
    result, placed = _result(match, settings, progress), match.placed
    if (images := result.measures.images) is not None and images.loss:
        from .signal_loss import is_better_fitted

        loss = images.loss if is_better_fitted(placed.with_pixels_of(images.scan), placed) else 0.0
        if loss:
            # A loss of signal moves the images and turns the fibers too, so the restored images are fitted again.
            again = _result(match.of_images(images.scan), settings, silent)
            result = replace(again, scan=result.scan)
        field = replace(result.field, parameters={**result.field.parameters, RESTORED_LOSS: loss})
        result = replace(result, field=field)
    if (field := result.measures.field_with_wider_cones()) is not result.field:
        result = replace(result, field=field)
    if match.carry_to is None:
        return result
    from .other_phase import carried_alignment, carried_field

    field = carried_field(result.field, match.carry_to)
    alignment = carried_alignment(placed.alignment(), placed.source, placed.wall, match.carry_to)
    warnings = tuple(dict.fromkeys([*result.warnings, *field.notes, *match.carry_to.notes]))
    checks = {**result.checks, "carried": True}
    return replace(result, field=field, alignment=alignment, checks=checks, warnings=warnings)


def _result(match: Match, settings: FitSettings, progress: Progress) -> Result:
    placed = match.placed
    checks: dict[str, Any] = {"gradient_table": match.gradient_table}
    checks["registration"], warnings = describe_match(placed)
    if match.outlined is not None and match.outlined.doubt > 0:
        checks["outlines"] = match.outlined.records()
    field = _estimate(placed, settings, within(progress, 0, 0.3 if settings.check_slices else 1))
    if settings.check_slices:
        from ...estimators.mlfe.held_out import held_out_slices

        checks["held_out_slices"] = held_out_slices(placed, field, settings.phi_max, within(progress, 0.3, 1))
    if match.gradient_table["helix"] == "mirrored":
        warnings.append("The helix is mirrored, which --accept-mirrored-helix accepted.")
    if match.gradient_table["anisotropy_to_noise"] < _LEAST_ANISOTROPY_TO_NOISE:
        warnings.append(
            "The images show almost no anisotropy above their noise, so these fibers are not a measurement. Check the "
            "gradient table with `inspect`, or give more repeats."
        )
    elif field.uncertainty is not None and (width := _mean_cone(field)) > _WIDE_CONE:
        warnings.append(
            f"The fibers are poorly determined: their 95 % cones are {width:.0f}° wide on average. Check the outlines "
            "over the images, and give another --anatomy if they do not fit. If they fit, the scan has too few slices."
        )
    warnings = [*warnings, *field.notes, *placed.source.notes, *placed.wall.ventricle.notes]
    return Result(field, placed.source, placed.alignment(), settings.recorded(), plain(checks), tuple(warnings))


def _check_request(scan: Scan | None, settings: FitSettings) -> None:
    if scan is None and ESTIMATORS[settings.method].needs_scan and not settings.atlas:
        raise InputError("A fit needs a diffusion scan. Give one, or ask for --method rule, which needs none.")
    if settings.check_slices and (scan is None or settings.method != "mlfe" or settings.atlas):
        raise InputError("--check-slices tests the default method on a scan. Leave it out, or use that method.")


def _mean_cone(field: FiberField) -> float:
    """In degrees, over the left wall."""
    volumes = field.ventricle.node_volumes() * (field.ventricle.region == LEFT_WALL)
    return float(volumes @ np.asarray(field.uncertainty) / volumes.sum())


def _without_scan(ventricle: Ventricle, settings: FitSettings) -> FiberField:
    if settings.atlas is None:
        return _run_estimator(ventricle, settings)
    from ...estimators.lowrank.atlas import load_atlas
    from ...estimators.lowrank.field_fit import atlas_mean

    return atlas_mean(load_atlas(settings.atlas), ventricle)


def _estimate(placed: PlacedScan, settings: FitSettings, progress: Progress) -> FiberField:
    if settings.atlas is None:
        return _run_estimator(placed, settings, progress)
    from ...estimators.lowrank.atlas import load_atlas
    from ...estimators.lowrank.scan_fit import fit_atlas_to_scan

    return fit_atlas_to_scan(load_atlas(settings.atlas), placed, progress)


def _run_estimator(source: PlacedScan | Ventricle, settings: FitSettings, progress: Progress = silent) -> FiberField:
    estimator = ESTIMATORS[settings.method]
    return estimator.fit(source, progress, **{name: getattr(settings, name) for name in estimator.settings})
