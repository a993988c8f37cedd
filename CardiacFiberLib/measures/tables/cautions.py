"""What the artefacts in the images mean for the user: warnings, and wider cones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...field.field import FiberField
from ...signal.wall import heart_scale
from ..pixels.artefacts import CAUTIONS, marked_groups
from ..pixels.constants import DETECTION
from ..slices import ScanMeasures
from .segments import Row


def _loss_note(images: ScanMeasures) -> str:
    lost = 1 - np.exp(-1e-3 * images.loss * images.scan.b.max())
    return (
        f"The wall loses {100 * lost:.0f} % of its signal when the gradient points along the long axis, as happens "
        "when the heart moves during the encoding. MD, FA and E2A are corrected for this and have wider intervals. "
        f"The fibers may still be turned by up to {images.loss_angle:.0f}°. No option removes the cause: check the "
        "scan's trigger delay."
    )


def caution_notes(images: ScanMeasures, rows: Sequence[Row]) -> tuple[str, ...]:
    """Write a warning for each kind of artefact in the `rows` of segments.csv."""
    notes = [_loss_note(images)] if images.loss else []
    texts = {
        "fat": "MD is unusually low in {}, as it is where unsuppressed fat overlaps the wall. The intervals there are "
        "widened. No option removes fat: look at the images with the highest b-value before you report a lesion.",
        "distortion": "The wall seems displaced from its outline in {}, as it is where the images are distorted. The "
        "intervals there are widened. If the outline is wrong, correct it and give it as --anatomy.",
    }
    for kind, text in texts.items():
        marked = [str(row["segment"]) for row in rows if CAUTIONS[kind] in str(row["caution"])]
        if marked == ["0"]:
            notes.append(text.format("a part of the left wall"))
        elif marked:
            notes.append(text.format(f"{'segments' if len(marked) > 1 else 'segment'} {', '.join(marked)}"))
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
