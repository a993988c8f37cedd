"""The main job on one page: a scan, and perhaps an anatomy, to a checked fiber field.

Each stage's value is kept in a `StageCache` under what it depends on, so a refit repeats only what a change touches.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .anatomy.building import LANDMARK_OPTIONS, VentricleBuilder
from .anatomy.rois import merged, read_rois
from .anatomy.ventricle import LEFT_WALL, Ventricle
from .errors import InputError
from .estimators.table import ESTIMATORS
from .field.field import FiberField
from .files.cache import NoCache, StageCache, digests
from .files.text import plain
from .inputs import anatomy_files, load_scan, read_anatomy
from .measures.slices import RESTORED_LOSS
from .messages import Note
from .progress import Progress, silent, within
from .registration.checks import TABLE, describe_registration
from .registration.matching import CheckedScan, register
from .result.completing import completed_anatomy, completed_result
from .result.result import Result
from .result.rois import is_in_scan, placed_rois, rois_in_wall
from .scan.inspection import read_choices
from .scan.reading import scan_files
from .scan.scan import Scan, scan_digest
from .settings import ESTIMATOR_SETTINGS, SCAN_SETTINGS, FitSettings

if TYPE_CHECKING:
    from .segmentation.anatomy import FoundAnatomy, OutlinedWall

_WIDE_CONE = 40.0  # degrees: such a cone holds a quarter of all directions


def fit_scan(
    scans: Scan | Sequence[Path] | None,
    anatomy: Ventricle | Path | None,
    settings: FitSettings | None = None,
    progress: Progress = silent,
    cache: StageCache | None = None,
) -> Result:
    """Read what is given as files, and fit it. Without an `anatomy`, the wall is found in the scan.

    The rule and an atlas's mean need no scan. A `cache` saves time in the next fit, and changes no result.
    """
    settings, cache = settings or FitSettings(), cache or NoCache()
    labels = read_rois(settings.roi) if settings.roi else None
    needs_scan = ESTIMATORS[settings.method].needs_scan
    scan = scans if isinstance(scans, Scan) else None
    if scans and not isinstance(scans, Scan) and (needs_scan or _needs_outlines(anatomy)):
        key = chain(digests(lambda: scan_files(scans)), (getattr(settings, name) for name in SCAN_SETTINGS))
        scan = cache.get("scan", key, lambda: load_scan(scans, settings, within(progress, 0, 0.05)))
    if scan is None and needs_scan and not settings.atlas:
        raise InputError("A fit needs a diffusion scan. Give one, or ask for `method='rule'`, which needs none.")
    if settings.check_slices and (scan is None or settings.method != "mlfe" or settings.atlas):
        raise InputError("`check_slices=True` tests the default method on a scan. Leave it out, or use that method.")

    ventricle, outlined = _wall(anatomy, scan, settings, cache, within(progress, 0.05, 0.25))
    if labels is not None and not is_in_scan(labels, ventricle, scan):
        rois_in_wall(labels, ventricle, ventricle.points, settings.roi)  # refuses the wrong file before the long work
    if scan is None or not needs_scan:
        ventricle = completed_anatomy(ventricle, settings) if settings.whole_ventricle else ventricle
        field = _field(ventricle, settings, silent)
        result = Result(field, None, None, settings.recorded(), {}, (*ventricle.notes, *field.notes))
    else:
        share = 0.9 if settings.whole_ventricle else 1.0
        result = _fit_in_wall(scan, ventricle, outlined, settings, cache, within(progress, (1 - share) / 3, share))
        if settings.whole_ventricle:
            result = completed_result(result, settings, within(progress, share, 1))
    if labels is None:
        return result
    return result.with_rois(merged(placed_rois(labels, result.measures, settings.roi), result.field.ventricle.rois))


def _fit_in_wall(
    scan: Scan,
    ventricle: Ventricle,
    outlined: "FoundAnatomy | None",
    settings: FitSettings,
    cache: StageCache,
    progress: Progress,
) -> Result:
    """Register the scan and fit its fibers. A fit in the scan's own wall is then carried to the `ventricle`."""
    choices = read_choices(settings.images, scan) if settings.images else {}
    kept = frozenset(index for index, keep in choices.items() if keep)
    inputs = scan, ventricle, outlined, frozenset(choices) - kept
    checked = cache.get(
        "registration",
        [*inputs, *_values(settings, {*ESTIMATOR_SETTINGS, "images"})],
        lambda: register(*inputs, settings, within(progress, 0.25, 0.74)),
    )

    result = _estimate(checked, kept, settings, cache, within(progress, 0.74, 1))
    result = _without_signal_loss(result, checked, kept, settings)
    if (field := result.measures.field_with_wider_cones()) is not result.field:
        result = replace(result, field=field)
    if not checked.is_other_phase:
        return result
    from .result.carrying import carried_result

    return carried_result(result, checked.registered.wall, ventricle)


def _wall(
    anatomy: Ventricle | Path | None, scan: Scan | None, settings: FitSettings, cache: StageCache, progress: Progress
) -> "tuple[Ventricle, FoundAnatomy | None]":
    """Read or find the wall, and mesh it with the user's landmarks. Also returns the outlines that gave it, if any."""
    if isinstance(anatomy, Ventricle):
        return anatomy, None
    unmarked = replace(settings, base=None, apex=None, rv_insertion=None, levels=None)

    def surfaces() -> "VentricleBuilder | OutlinedWall":
        progress("Reading the anatomy", 0)
        if anatomy is not None and not _needs_outlines(anatomy):
            return read_anatomy(anatomy, unmarked, scan)
        if scan is None:
            raise InputError(
                "Without a scan, a fit needs a label image, a .seg.nrrd or a mesh. Give one as `anatomy=`."
            )
        from .segmentation.anatomy import OutlinedWall

        if anatomy is None:
            return OutlinedWall.found_in(scan, unmarked, within(progress, 0, 0.4))
        return OutlinedWall.from_file(anatomy, scan, unmarked)

    def meshed() -> "tuple[Ventricle, FoundAnatomy | None]":
        if isinstance(source, VentricleBuilder):
            return source.ventricle(within(progress, 0.4, 1), **landmarks), None
        outlined = source.anatomy(settings, within(progress, 0.4, 1))
        return outlined.ventricle, outlined

    # Only outlines that are found in the scan depend on which images are dropped.
    files = digests(lambda: anatomy_files(anatomy) if anatomy else [settings.images] if settings.images else [])
    source = cache.get("surfaces", chain(files, [scan, *_values(unmarked, {*ESTIMATOR_SETTINGS, "images"})]), surfaces)
    landmarks = {name: getattr(settings, name) for name in LANDMARK_OPTIONS}
    return cache.get("ventricle", [source, *landmarks.values()], meshed)


def _estimate(
    checked: CheckedScan, kept: frozenset[int], settings: FitSettings, cache: StageCache, progress: Progress
) -> Result:
    """Fit the fibers to the sound images, and to those that the user has `kept`."""
    registered = cache.get("kept images", [checked, kept], lambda: checked.registered.with_kept(kept))
    estimator, fitting = ESTIMATORS[settings.method], within(progress, 0, 0.3 if settings.check_slices else 1)
    source, start = registered, 0.0
    if not settings.atlas and (prepare := estimator.prepare):
        source = cache.get("prepared", [registered, prepare], lambda: prepare(registered, within(fitting, 0, 0.6)))
        start = 0.6
    own = [source, settings.method, *(getattr(settings, name) for name in estimator.settings)]
    key = chain(own, digests(lambda: [settings.atlas] if settings.atlas else []))
    field = cache.get("field", key, lambda: _field(source, settings, within(fitting, start, 1)))

    checks: dict[str, Any] = {"gradient_table": checked.gradient_table}
    checks["scan_digest"] = cache.get("digest", [registered.source], lambda: scan_digest(registered.source))
    checks["registration"], warnings = describe_registration(registered)
    if checked.outlined is not None and checked.outlined.ventricle.outline_sd > 0:
        checks["outlines"] = checked.outlined.records()
    if settings.check_slices:
        from .estimators.mlfe.estimator import held_out_slices

        checks["held_out_slices"] = held_out_slices(registered, field, settings.phi_max, within(progress, 0.3, 1))
    notes = [*warnings, *_warnings(checked, field), *field.notes, *registered.source.notes, *field.ventricle.notes]
    alignment = cache.get("alignment", [registered], registered.alignment)
    result = Result(field, registered.source, alignment, settings.recorded(), plain(checks), tuple(notes))
    # Outlines in the frame of a CT would not lie on the scan.
    return replace(result, outlines=checked.outlined.wall) if checked.outlined and not settings.scan_base else result


def _field(source: Any, settings: FitSettings, progress: Progress) -> FiberField:
    """Run the chosen estimator on what it takes. An atlas is fitted to a scan, and gives a bare ventricle its mean."""
    if settings.atlas is None:
        estimator = ESTIMATORS[settings.method]
        return estimator.fit(source, progress, **{name: getattr(settings, name) for name in estimator.settings})
    from .estimators.lowrank.atlas import load_atlas
    from .estimators.lowrank.estimator import atlas_mean, fit_atlas_to_scan

    atlas = load_atlas(settings.atlas)
    return atlas_mean(atlas, source) if isinstance(source, Ventricle) else fit_atlas_to_scan(atlas, source, progress)


def _without_signal_loss(result: Result, checked: CheckedScan, kept: frozenset[int], settings: FitSettings) -> Result:
    """Correct the images for a loss of signal along the long axis, if the pixels and the signal model both show one."""
    if (images := result.measures.images) is None or not images.loss:
        return result
    from .estimators.mlfe.signal_loss import is_confirmed

    def recorded(fit: Result, loss: float) -> Result:
        field = replace(fit.field, parameters={**fit.field.parameters, RESTORED_LOSS: loss})
        return replace(fit, field=field, scan=result.scan)

    if not is_confirmed(images.loss, checked.registered.with_kept(kept)):
        return recorded(result, 0.0)
    # The loss has moved the images and turned the fibers, which hid a part of it. A second round finds that.
    for _ in range(2):
        images = result.measures.images or images
        result = recorded(_estimate(checked.of_images(images.scan), kept, settings, NoCache(), silent), images.loss)
    return result


def _warnings(checked: CheckedScan, field: FiberField) -> list[Note]:
    warnings = []
    if checked.gradient_table["helix"] == "mirrored":
        warnings.append(Note("mirrored_helix", "The helix is mirrored, which `accept_mirrored_helix=True` accepted."))
    volumes = field.ventricle.node_volumes() * (field.ventricle.region == LEFT_WALL)
    if checked.gradient_table["anisotropy_to_noise"] < TABLE.clear_errors:
        text = (
            "The images show almost no anisotropy above their noise, so these fibers are not a measurement. Check the "
            "gradient table with `inspect`, or give more repeats."
        )
        warnings.append(Note("no_anisotropy", text))
    elif field.uncertainty is not None and (width := np.average(field.uncertainty, weights=volumes)) > _WIDE_CONE:
        text = (
            f"The fibers are poorly determined: their 95 % cones are {width:.0f}° wide on average. Check the outlines "
            "over the images, and give another `anatomy=` if they do not fit. If they fit, the scan has too few slices."
        )
        warnings.append(Note("wide_cones", text))
    return warnings


def _needs_outlines(anatomy: Ventricle | Path | None) -> bool:
    """Whether the wall is to be found in the scan, or read from a file of its outlines."""
    return anatomy is None or (isinstance(anatomy, Path) and anatomy.suffix.lower() == ".json")


def _values(settings: FitSettings, without: set[str]) -> list[Any]:
    """List the values of all settings but those that a stage does not depend on."""
    return [value for name, value in vars(settings).items() if name not in without]
