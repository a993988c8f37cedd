"""The main job: a scan and an anatomy to a checked fiber field."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Landmarks, Ventricle
from ...errors import InputError
from ...estimators.table import ESTIMATORS
from ...field.field import FiberField
from ...placement.landmarks import UNMOVED, LandmarkTransform
from ...placement.placed_scan import PlacedScan, place_scan
from ...placement.slices import is_drawn_on
from ...progress import Progress, silent, within
from ...scan.gradients import reread
from ...scan.scan import Scan
from ...scan.tables.image_table import read_choices
from ..json_types import plain
from ..results.result import Result
from .gradient_check import check_gradients
from .inputs import load_anatomy, load_scan
from .match_check import check_match, describe_match
from .settings import FitSettings

_WIDE_CONE = 40.0  # degrees: such a cone holds a quarter of all directions


def run_fit(scan_paths: Sequence[Path], anatomy: Path, settings: FitSettings, progress: Progress = silent) -> Result:
    """Read the files and fit them."""
    scan = None
    if scan_paths and ESTIMATORS[settings.method].needs_scan:
        scan = load_scan(scan_paths, settings, within(progress, 0, 0.1))
    _check_request(scan, settings)
    ventricle = load_anatomy(anatomy, settings, scan, within(progress, 0.1, 0.3))
    return fit_scan(scan, ventricle, settings, within(progress, 0.3, 1))


def fit_scan(
    scan: Scan | None, ventricle: Ventricle, settings: FitSettings | None = None, progress: Progress = silent
) -> Result:
    """Register, check and fit a scan in memory. The rule and an atlas's mean need no scan."""
    settings = settings or FitSettings()
    _check_request(scan, settings)
    if scan is None or not ESTIMATORS[settings.method].needs_scan:
        field = _without_scan(ventricle, settings)
        return Result(field, None, None, settings.recorded(), {}, (*ventricle.notes, *field.notes))

    as_read, scan = scan, reread(scan, settings.gradients) if settings.gradients else scan
    choices = read_choices(settings.images, scan) if settings.images else None
    transform = _transform(ventricle, settings)
    drawn = transform is UNMOVED and is_drawn_on(ventricle, scan)
    placed = place_scan(scan, ventricle, within(progress, 0, 0.6), choices, transform, drawn)
    check_match(placed)
    progress("Checking the gradient table", 0.6)
    checks: dict[str, Any] = {
        "gradient_table": check_gradients(as_read, placed, settings.gradients, settings.accept_mirrored_helix)
    }
    checks["registration"], warnings = describe_match(placed)
    field = _estimate(placed, settings, within(progress, 0.62, 0.75 if settings.check_slices else 1))
    if settings.check_slices:
        from ...estimators.mlfe.held_out import held_out_slices

        checks["held_out_slices"] = held_out_slices(placed, field, settings.phi_max, within(progress, 0.75, 1))
    if checks["gradient_table"]["helix"] == "mirrored":
        warnings.append("The helix is mirrored, which was accepted on request.")
    if checks["gradient_table"]["anisotropy_to_noise"] < 6:
        warnings.append(
            "The images show almost no anisotropy above their noise, so these fibers are not a measurement."
        )
    elif field.uncertainty is not None and (width := _mean_cone(field)) > _WIDE_CONE:
        warnings.append(
            f"The fibers are poorly determined: their 95 % cones are {width:.0f}° wide on average. Check the outlines "
            "over the images; if they fit, the scan has too few slices for this heart."
        )
    warnings = [*warnings, *field.notes, *scan.notes, *ventricle.notes]
    return Result(field, scan, placed.alignment(), settings.recorded(), plain(checks), tuple(warnings))


def _check_request(scan: Scan | None, settings: FitSettings) -> None:
    if scan is None and ESTIMATORS[settings.method].needs_scan and not settings.atlas:
        raise InputError("A fit needs a diffusion scan. Give one, or ask for --method rule, which needs none.")
    if settings.check_slices and (scan is None or settings.method != "mlfe" or settings.atlas):
        raise InputError("--check-slices tests the default method on a scan. Leave it out, or use that method.")


def _mean_cone(field: FiberField) -> float:
    """In degrees, over the left wall."""
    volumes = field.ventricle.node_volumes() * (field.ventricle.region == LEFT_WALL)
    return float(volumes @ np.asarray(field.uncertainty) / volumes.sum())


def _transform(ventricle: Ventricle, settings: FitSettings) -> LandmarkTransform:
    if settings.scan_base is None:
        return UNMOVED
    base, apex, insertion = np.array([settings.scan_base, settings.scan_apex, settings.scan_rv_insertion])
    return LandmarkTransform.between(Landmarks(base, apex, insertion, "user"), ventricle.landmarks)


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
