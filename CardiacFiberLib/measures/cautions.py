"""What the artefacts in the images mean for the user: warnings, and wider cones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..field.field import FiberField
from .pixels.artefacts import CAUTIONS, marked_groups
from .samples import WallSamples
from .segments import Row
from .slices import ScanMeasures

_REACH_MM = 10.0  # about half of a segment's width, and the usual distance between slices


def loss_note(images: ScanMeasures, *, refitted: bool = True) -> str:
    """Describe the signal loss that was found. `refitted` says that the fibers come from the restored images."""
    lost = 1 - np.exp(-1e-3 * images.loss * images.scan.b.max())
    outcome = (
        "The images were corrected for this, but the fibers and the measures are less certain than they seem."
        if refitted
        else f"MD, FA and E2A are corrected for this, but the fibers may be turned by up to {images.loss_angle:.0f}°."
    )
    return (
        f"The wall loses {100 * lost:.0f} % of its signal when the gradient points along the long axis, as happens "
        f"when the heart moves during the encoding. {outcome} No option removes the cause: check the trigger delay."
    )


def caution_notes(images: ScanMeasures, rows: Sequence[Row]) -> tuple[str, ...]:
    """A sentence or two for each kind of artefact in the `rows` of segments.csv."""
    notes = [loss_note(images, refitted=False)] if images.loss else []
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


def widened_cones(field: FiberField, pixels: WallSamples) -> FiberField:
    """Add the helix offset of the displaced pixels to the cones near them."""
    if field.uncertainty is None or not marked_groups(pixels, np.zeros(len(pixels), int), 1)["distortion"][0]:
        return field
    displaced = pixels.where(pixels.values["helix_offset"] != 0)
    points = field.ventricle.points
    distance, nearest = KDTree(points[displaced.values["node"]]).query(points)
    added = np.abs(displaced.values["helix_offset"][nearest]) * np.exp(-0.5 * (distance / _REACH_MM) ** 2)
    return replace(field, uncertainty=np.minimum(field.uncertainty + added, 90))
