"""A check that needs no truth: predict each slice's fibers from the other slices."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...field.angles import angle_between
from ...field.field import FiberField
from ...placement.placed_scan import PlacedScan
from ...progress import Progress
from .estimator import fit_patches
from .uncertainty import cone
from .wall_fit import finish_wall

_MOST_SLICES = 12


def held_out_slices(placed: PlacedScan, field: FiberField, phi_max: float, progress: Progress) -> list[dict[str, Any]]:
    """Say for each slice how a fit without it differs there from `field`, the fit with all. Empty for one slice.

    The images keep their registered positions. Of a dense volume, a dozen evenly spread slices are tried.
    """
    geometry, signal, wall = placed.poses.geometry, placed.model, placed.wall
    groups = np.unique(geometry.layout.slice_groups[signal.trusted])
    volumes = field.ventricle.node_volumes()[wall.nodes]
    tried = groups[:: (len(groups) - 1) // _MOST_SLICES + 1] if len(groups) > 1 else groups[:0]
    rows = []
    for done, group in enumerate(tried):
        progress("Leaving out each slice in turn", done / len(tried))
        members = (geometry.layout.slice_groups == group) & signal.trusted
        index = np.flatnonzero(members)[0]
        image, middle = (
            geometry.scan.images[index],
            signal.samples.points[members[signal.samples.pixels.image]].mean(axis=0),
        )
        away = np.abs((wall.points - middle) @ (image.normal @ placed.poses.rotation))
        weights = volumes * (away <= max(image.thickness / 2, 2 * wall.scale))
        if not weights.any():
            continue
        others = fit_patches(replace(placed, model=replace(signal, trusted=signal.trusted & ~members))).levels
        fit = finish_wall(others, others.at_levels(field.parameters["patches"])[0], phi_max, placed.slices)
        difference = angle_between(np.linalg.eigh(fit.tensor)[1][:, :, 2], field.fiber[wall.nodes])
        width = cone(fit.variances)
        figures = np.average([difference, width, difference <= width], axis=1, weights=weights)
        number = int(placed.source.slices[placed.coarse.first_members()[index]])
        rows.append({"slice": number} | dict(zip(("difference", "uncertainty", "within_cone"), figures, strict=True)))
    return sorted(rows, key=lambda row: row["slice"])
