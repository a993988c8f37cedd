"""Running the chosen estimator, and saying what the user should know about its field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...estimators.table import ESTIMATORS
from ...field.field import FiberField
from ...files.text import plain
from ...progress import Progress, silent, within
from ...result.result import Result
from ...settings import FitSettings
from .cache import StageCache
from .gradient_check import TABLE
from .match_check import describe_match
from .matching import Match

_WIDE_CONE = 40.0  # degrees: such a cone holds a quarter of all directions


def estimate(
    match: Match, kept: frozenset[int], settings: FitSettings, cache: StageCache, progress: Progress
) -> Result:
    """Fit the fibers to the sound images, and to those that the user has `kept`."""
    placed = cache.get("kept images", [match, kept], lambda: match.placed.with_kept(kept))
    checks: dict[str, Any] = {"gradient_table": match.gradient_table}
    checks["registration"], warnings = describe_match(placed)
    if match.outlined is not None and match.outlined.ventricle.outline_sd > 0:
        checks["outlines"] = match.outlined.records()
    fitting, source = within(progress, 0, 0.3 if settings.check_slices else 1), placed
    if not settings.atlas and (prepare := ESTIMATORS[settings.method].prepare):
        source = cache.get("prepared", [placed, prepare], lambda: prepare(placed, within(fitting, 0, 0.6)))
    key = [source, *(getattr(settings, name) for name in ("method", "atlas", *ESTIMATORS[settings.method].settings))]
    field = cache.get(
        "field", key, lambda: _field(source, settings, within(fitting, 0 if source is placed else 0.6, 1))
    )
    if settings.check_slices:
        from ...estimators.mlfe.estimator import held_out_slices

        checks["held_out_slices"] = held_out_slices(placed, field, settings.phi_max, within(progress, 0.3, 1))
    warnings += [*_warnings(match.gradient_table, field), *field.notes, *placed.source.notes, *field.ventricle.notes]
    alignment = cache.get("alignment", [placed], placed.alignment)
    return Result(field, placed.source, alignment, settings.recorded(), plain(checks), tuple(warnings))


def estimate_without_scan(ventricle: Ventricle, settings: FitSettings) -> Result:
    """Give the ventricle the fibers of the rule, or the mean of an atlas."""
    if settings.atlas is None:
        field = _field(ventricle, settings, silent)
    else:
        from ...estimators.lowrank.atlas import load_atlas
        from ...estimators.lowrank.estimator import atlas_mean

        field = atlas_mean(load_atlas(settings.atlas), ventricle)
    return Result(field, None, None, settings.recorded(), {}, (*ventricle.notes, *field.notes))


def _field(source: Any, settings: FitSettings, progress: Progress) -> FiberField:
    """Fit an atlas to a `RegisteredScan`, or run the chosen estimator on what it takes."""
    if settings.atlas is not None:
        from ...estimators.lowrank.atlas import load_atlas
        from ...estimators.lowrank.estimator import fit_atlas_to_scan

        return fit_atlas_to_scan(load_atlas(settings.atlas), source, progress)
    estimator = ESTIMATORS[settings.method]
    return estimator.fit(source, progress, **{name: getattr(settings, name) for name in estimator.settings})


def _warnings(gradient_table: Mapping[str, Any], field: FiberField) -> list[str]:
    warnings = []
    if gradient_table["helix"] == "mirrored":
        warnings.append("The helix is mirrored, which --accept-mirrored-helix accepted.")
    if gradient_table["anisotropy_to_noise"] < TABLE.clear_errors:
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
