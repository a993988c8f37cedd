"""The rows of segments.csv, rois.csv and slices.csv, the summary, and their cautions. A None is a blank cell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.aha import NAMES
from ..anatomy.ventricle import Roi, Ventricle
from ..field.field import FiberField
from ..messages import Note
from ..signal.wall import heart_scale
from .artefacts import CAUTIONS, DETECTION, marked_groups, shows_sheetlets, unaffected
from .quantities import LAYERS, MEASURES, TENSOR_MEASURES
from .samples import WallSamples
from .slices import ScanMeasures
from .statistics import WITH_INTERVALS, AngleErrors, Columns, averages, centred_helix, sampling_errors
from .wall import PARTS, RIGHT_PART, covered_parts, label_corners, part_numbers

Row = dict[str, int | float | str | None]

WHOLE_WALL = "left wall"
FEW_PIXELS = "few pixels"
MIN_PIXELS = 12  # with fewer, a segment's average was further from the truth than the 3D field's

FROM_PIXELS = (*TENSOR_MEASURES, "snr")
"""The measures that come from the images, because smoothing and partial volume bias those of the 3D field."""

_LEAST_COVERAGE = 0.25  # a slice that breathing spreads over twice its thickness still covers its middle by half

_PART_NAMES = (WHOLE_WALL, *NAMES, "right wall")


def segment_rows(wall: WallSamples, angles: AngleErrors, images: ScanMeasures | None) -> list[Row]:
    """Build a row for each AHA segment, or one for a left wall without segments, and one for a right wall."""
    label, covered = part_numbers(wall.segment, wall.region), covered_parts(wall)
    pixel_label = None if images is None else part_numbers(images.pixels.segment, images.pixels.region)
    rows = _rows(wall, angles, label, covered, images, pixel_label)
    parts = [*(range(1, RIGHT_PART) if wall.segment.any() else [0]), *([RIGHT_PART] if RIGHT_PART in label else [])]
    return [_head(part) | rows[part] for part in parts]


def with_volumes_of(whole: Ventricle, rows: Sequence[Row]) -> list[Row]:
    """Give a ring's `segment_rows` the `volume_ml` and the `coverage` of the same parts in the completed ventricle."""
    parts = part_numbers(whole.aha_segment, whole.region)[label_corners(whole)]
    volumes = np.bincount(parts, whole.cell_volumes, PARTS) / 1000
    volumes[0] = volumes[:RIGHT_PART].sum()
    sized = []
    for row in rows:
        volume = float(volumes[_PART_NAMES.index(str(row["name"]))])
        covered = float(row["volume_ml"] or 0) * float(row["coverage"] or 0)
        sized.append(row | {"volume_ml": volume, "coverage": min(covered / volume, 1.0) if volume else 0.0})
    return sized


def wall_row(wall: WallSamples, angles: AngleErrors, images: ScanMeasures | None) -> Row:
    """Build the same columns for the whole left wall, without the segments that no slice covers."""
    label, kept = part_numbers(wall.segment, wall.region), covered_parts(wall)
    kept[RIGHT_PART] = False
    covered = kept[label].any()
    kept[:RIGHT_PART] |= not covered
    # Group 0 is the wall, and group 1 what is left out.
    pixel_label = None if images is None else 1 - kept[part_numbers(images.pixels.segment, images.pixels.region)]
    return _head(0) | _rows(wall, angles, 1 - kept[label], np.array([covered, False]), images, pixel_label)[0]


def roi_row(roi: Roi, held: np.ndarray, wall: WallSamples, angles: AngleErrors, images: ScanMeasures | None) -> Row:
    """Build the same columns for a region, which has the cells `held` (cells,), as far as slices cover it."""
    pixel_label = None if images is None else 1 - roi.nodes[images.pixels.values["node"]]
    # A region's border is where the tissue changes, so what the field infers between the slices would blur it.
    seen = held & (wall.values["coverage"] >= _LEAST_COVERAGE) if "coverage" in wall.values else held
    row = _rows(wall, angles, 1 - seen, np.array([seen.any(), False]), images, pixel_label)[0]
    whole = wall.grouped(1 - held, 2)
    size = {"volume_ml": whole.total_weight[0] / 1000, "coverage": np.nan_to_num(whole.average("coverage")[0])}
    return {"roi": roi.number, "name": roi.name, **row, **{name: float(value) for name, value in size.items()}}


def slice_rows(images: ScanMeasures) -> list[Row]:
    """Build rows for each slice with fitted pixels: one for its left wall, and one for each segment that it cuts."""
    pixels, used = images.pixels, {own.number: len(own.images) for own in images.slices}
    parts = part_numbers(pixels.segment, pixels.region)
    names = [name for name in MEASURES if name != "uncertainty"]
    rows: dict[int, Row] = {}
    for part in (parts, np.where(parts == RIGHT_PART, RIGHT_PART, 0)):
        keys, label = np.unique(pixels.values["slice"] * PARTS + part, return_inverse=True)
        columns = _pixel_averages(pixels, label, len(keys), names)
        columns |= centred_helix(pixels, label, len(keys), columns)
        for key, size, cells in zip(keys.tolist(), np.bincount(label).tolist(), _cells(columns), strict=True):
            number = key // PARTS
            rows[key] = {"slice": number, **_head(key % PARTS), "images": used[number], "pixels": size, **cells}
    return [rows[key] for key in sorted(rows)]


def _head(part: int) -> Row:
    return {"segment": 0 if part == RIGHT_PART else part, "name": _PART_NAMES[part]}


def _rows(
    wall: WallSamples,
    angles: AngleErrors,
    label: np.ndarray,
    covered: np.ndarray,
    images: ScanMeasures | None,
    pixel_label: np.ndarray | None,
) -> list[Row]:
    """Build a row for each group of cells and pixels. Its measures are blank unless it is `covered` (groups,)."""
    count = len(covered)
    intervals = {f"{name}_ci95": np.full(count, np.nan) for name in WITH_INTERVALS}
    marks: dict[str, np.ndarray] = {}
    angle_error = np.zeros(count)
    columns = averages(wall.favouring_measured(), label, count, MEASURES)
    if images is not None and pixel_label is not None:
        pixels = images.pixels
        groups = pixels.grouped(pixel_label, count)
        enough = groups.sizes >= MIN_PIXELS
        measured = _pixel_averages(pixels, pixel_label, count, FROM_PIXELS)
        columns |= {name: np.where(enough, values, columns[name]) for name, values in measured.items()}
        marks = marked_groups(pixels, pixel_label, count)
        errors = _tensor_intervals(images, pixel_label, measured, np.any(list(marks.values()), axis=0))
        intervals = {name: np.where(enough, values, np.nan) for name, values in errors.items()}
        offsets = np.abs(pixels.values["helix_offset"])
        angle_error = np.nan_to_num(groups.mean(offsets)) + images.loss_angle
        marks = {CAUTIONS[name]: marked for name, marked in marks.items()} | {FEW_PIXELS: ~enough}
        if images.loss:
            marks[CAUTIONS["loss"]] = enough

    cells = wall.grouped(label, count)
    coverage, rows = np.nan_to_num(cells.average("coverage")), []
    for group, measures in enumerate(_cells(columns | angles.intervals(label, count, angle_error) | intervals)):
        source = "no scan" if "coverage" not in wall.values else "scan" if covered[group] else "not covered"
        head: Row = {"volume_ml": float(cells.total_weight[group] / 1000), "coverage": float(coverage[group])}
        caution = "; ".join(text for text, marked in marks.items() if marked[group] and covered[group])
        rows.append(
            head | {"source": source, "caution": caution} | (measures if covered[group] else dict.fromkeys(measures))
        )
    return rows


def _pixel_averages(pixels: WallSamples, label: np.ndarray, count: int, names: Sequence[str]) -> Columns:
    """Compute the `averages`, with NaN for layers of few pixels, and for sheetlet angles where λ2 and λ3 are alike."""
    angles = [name for name in names if MEASURES[name].needs_sheetlets]
    columns: Columns = {}
    defined = shows_sheetlets(pixels.grouped(label, count))
    sizes = pixels.grouped(3 * label + pixels.layer_numbers, 3 * count).sizes.reshape(count, 3).T
    for name in names:
        own = averages(pixels, label, count, [name])
        for layer, size in zip(LAYERS, sizes, strict=True):
            if (key := f"{name}_{layer}") in own:
                own[key] = np.where(3 * size >= MIN_PIXELS, own[key], np.nan)
        columns |= {key: np.where(defined, values, np.nan) for key, values in own.items()} if name in angles else own
    return columns


def _tensor_intervals(images: ScanMeasures, label: np.ndarray, columns: Columns, marked: np.ndarray) -> Columns:
    """Combine the pixels' scatter, each measure's bias and, in `marked` groups, the gap to the unaffected wall."""
    errors = sampling_errors(images.pixels, label, len(marked), columns)
    sound = images.pixels.where(unaffected(images.pixels))
    groups = images.pixels.grouped(label, len(marked)).weighted_for("md")
    ringing, floor = images.pixels.values["md_error"].T
    # Ripples of either sign cancel only as far as the edge's position is known.
    diffusivity = np.linalg.norm([groups.mean(ringing), groups.mean(np.abs(ringing)) / 3, groups.mean(floor)], axis=0)
    # FA changes with MD by FA (1 - 2 FA² / 3) / MD.
    md, fa = groups.mean(np.einsum("nii->n", images.pixels.values["tensor"])) / 3, columns["fa"]
    by_md = {"fa": fa * (1 - 2 * fa**2 / 3) / md} | {name: 1 for name in errors if MEASURES[name].needs_exact_b}
    # The noise's variance, and so what is taken from FA for it, is known to about a fifth.
    errors["fa"] = np.hypot(errors["fa"], (groups.average("raw_fa") - fa) / 5)
    intervals = {}
    for name, error in errors.items():
        # A signal loss is corrected only about as well as the other biases are known.
        bias = np.hypot(MEASURES[name].bias * (2 if images.loss else 1), diffusivity * by_md.get(name, 0))
        gap = np.abs(columns[name] - sound.typical(name)) if marked.any() else 0.0
        intervals[f"{name}_ci95"] = np.hypot(error, bias) + np.where(marked, np.nan_to_num(gap), 0)
    return intervals


def _cells(columns: Mapping[str, np.ndarray]) -> list[Row]:
    table = np.column_stack(list(columns.values()))
    return [
        {name: v if math.isfinite(v) else None for name, v in zip(columns, row, strict=True)} for row in table.tolist()
    ]


def _loss_note(images: ScanMeasures) -> str:
    lost = 1 - np.exp(-1e-3 * images.loss * images.scan.b.max())
    return Note(
        "signal_loss",
        f"The wall loses {100 * lost:.0f} % of its signal when the gradient points along the long axis, as happens "
        "when the heart moves during the encoding. MD, FA and E2A are corrected for this and have wider intervals. "
        f"The fibers may still be turned by up to {images.loss_angle:.0f}°. No option removes the cause: check the "
        "scan's trigger delay.",
    )


def caution_notes(images: ScanMeasures, rows: Sequence[Row]) -> tuple[str, ...]:
    """Write a warning for each kind of artefact in the `rows` of segments.csv."""
    notes = [_loss_note(images)] if images.loss else []
    texts = {
        "fat": "MD is unusually low in {}, as it is where unsuppressed fat overlaps the wall. The intervals there are "
        "widened. No option removes fat: look at the images with the highest b-value before you report a lesion.",
        "distortion": "The wall seems displaced from its outline in {}, as it is where the images are distorted. The "
        "intervals there are widened. If the outline is wrong, correct it and give it as `anatomy=`.",
    }
    for kind, text in texts.items():
        marked = [str(row["segment"]) for row in rows if CAUTIONS[kind] in str(row["caution"])]
        if marked == ["0"]:
            notes.append(Note(kind, text.format("a part of the left wall")))
        elif marked:
            notes.append(Note(kind, text.format(f"{'segments' if len(marked) > 1 else 'segment'} {', '.join(marked)}")))
    return tuple(notes)


def widened_cones(field: FiberField, images: ScanMeasures) -> FiberField:
    """Add to the cones the turn that a signal loss may have left, and the helix offset of marked pixels nearby."""
    pixels = images.pixels
    is_marked = marked_groups(pixels, np.arange(len(pixels)), len(pixels))["distortion"]
    displaced = pixels.where(is_marked & (pixels.values["helix_offset"] != 0))
    if field.uncertainty is None or not (len(displaced) or images.loss):
        return field
    cones = field.uncertainty + images.loss_angle
    if len(displaced):
        points = field.ventricle.points
        distance, nearest = KDTree(points[displaced.values["node"]]).query(points)
        nearness = np.exp(-0.5 * (distance / (DETECTION.reach_mm * heart_scale(field.ventricle))) ** 2)
        cones = np.hypot(cones, displaced.values["helix_offset"][nearest] * nearness)
    return replace(field, uncertainty=np.minimum(cones, 90))
