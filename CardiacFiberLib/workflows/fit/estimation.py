"""Running the chosen estimator, and saying what the user should know about its field."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...estimators.table import ESTIMATORS
from ...field.field import FiberField
from ...placement.placed_scan import PlacedScan
from ...progress import Progress, silent, within
from ..json_types import plain
from ..results.result import Result
from .cache import StageCache
from .match_check import describe_match
from .matching import Match
from .settings import FitSettings
from .walls import Wall

_WIDE_CONE = 40.0  # degrees: such a cone holds a quarter of all directions
_LEAST_ANISOTROPY_TO_NOISE = 6.0


def estimate(
    match: Match, choices: Mapping[int, bool], wall: Wall, settings: FitSettings, cache: StageCache, progress: Progress
) -> Result:
    """Fit the fibers to the images that remain after the user's `choices`, and give them the coordinates of `wall`."""
    placed = cache.get("chosen images", [match, *sorted(choices.items())], lambda: match.placed.with_choices(choices))
    checks: dict[str, Any] = {"gradient_table": match.gradient_table}
    checks["registration"], warnings = describe_match(placed)
    if wall.outlined is not None and wall.outlined.doubt > 0:
        checks["outlines"] = wall.outlined.records()
    field = _field(placed, settings, cache, within(progress, 0, 0.3 if settings.check_slices else 1))
    field = replace(field, ventricle=wall.ventricle)
    if settings.check_slices:
        from ...estimators.mlfe.held_out import held_out_slices

        checks["held_out_slices"] = held_out_slices(placed, field, settings.phi_max, within(progress, 0.3, 1))
    warnings += [*_warnings(match.gradient_table, field), *field.notes, *placed.source.notes, *wall.ventricle.notes]
    alignment = cache.get("alignment", [placed], placed.alignment)
    return Result(field, placed.source, alignment, settings.recorded(), plain(checks), tuple(warnings))


def estimate_without_scan(ventricle: Ventricle, settings: FitSettings) -> Result:
    """Give the ventricle the fibers of the rule, or the mean of an atlas."""
    if settings.atlas is None:
        field = _run_estimator(ventricle, settings, silent)
    else:
        from ...estimators.lowrank.atlas import load_atlas
        from ...estimators.lowrank.field_fit import atlas_mean

        field = atlas_mean(load_atlas(settings.atlas), ventricle)
    return Result(field, None, None, settings.recorded(), {}, (*ventricle.notes, *field.notes))


def _field(placed: PlacedScan, settings: FitSettings, cache: StageCache, progress: Progress) -> FiberField:
    if settings.atlas is not None:
        from ...estimators.lowrank.atlas import load_atlas
        from ...estimators.lowrank.scan_fit import fit_atlas_to_scan

        return fit_atlas_to_scan(load_atlas(settings.atlas), placed, progress)
    estimator, source = ESTIMATORS[settings.method], placed
    if prepare := estimator.prepare:
        source = cache.get("prepared", [placed, prepare], lambda: prepare(placed, within(progress, 0, 0.6)))
        progress = within(progress, 0.6, 1)
    key = [source, settings.method, *(getattr(settings, name) for name in estimator.settings)]
    return cache.get("field", key, lambda: _run_estimator(source, settings, progress))


def _run_estimator(source: object, settings: FitSettings, progress: Progress) -> FiberField:
    estimator = ESTIMATORS[settings.method]
    return estimator.fit(source, progress, **{name: getattr(settings, name) for name in estimator.settings})


def _warnings(gradient_table: Mapping[str, Any], field: FiberField) -> list[str]:
    warnings = []
    if gradient_table["helix"] == "mirrored":
        warnings.append("The helix is mirrored, which --accept-mirrored-helix accepted.")
    if gradient_table["anisotropy_to_noise"] < _LEAST_ANISOTROPY_TO_NOISE:
        warnings.append(
            "The images show almost no anisotropy above their noise, so these fibers are not a measurement. Check the "
            "gradient table with `inspect`, or give more repeats."
        )
    elif field.uncertainty is not None and (width := _mean_cone(field)) > _WIDE_CONE:
        warnings.append(
            f"The fibers are poorly determined: their 95 % cones are {width:.0f}° wide on average. Check the outlines "
            "over the images, and give another --anatomy if they do not fit. If they fit, the scan has too few slices."
        )
    return warnings


def _mean_cone(field: FiberField) -> float:
    """Average the cones over the left wall, in degrees."""
    volumes = field.ventricle.node_volumes() * (field.ventricle.region == LEFT_WALL)
    return float(volumes @ np.asarray(field.uncertainty) / volumes.sum())
