"""A check that needs no truth: predict each slice's fibers from the other slices."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ...field.angles import angle_between
from ...field.field import FiberField
from ...motion.alternation import improve_fibers
from ...motion.registration import Registration
from ...progress import Progress
from .smooth_patches import SmoothPatches
from .wall_fit import finish_wall

_MOST_SLICES = 12


def held_out_slices(
    registration: Registration, field: FiberField, phi_max: float, progress: Progress
) -> list[dict[str, Any]]:
    """For each slice, how a fit without it differs there from `field`, the fit with all. Empty for a single slice.

    The images keep their registered positions. Of a dense volume, a dozen evenly spread slices are tried.
    """
    signal = registration.model
    trusted, myocardium, brightness = signal.trusted, signal.myocardium, signal.brightness
    stations = np.unique(signal.layout.slice_groups[trusted])
    nodes = signal.wall.nodes
    volumes = field.ventricle.node_volumes()[nodes]
    rows = []
    tried = stations[:: (len(stations) - 1) // _MOST_SLICES + 1] if len(stations) > 1 else stations[:0]
    for done, station in enumerate(tried):
        progress("Leaving out each slice in turn", done / len(tried))
        members = signal.layout.slice_groups == station
        image = np.flatnonzero(members & trusted)[0]
        middle = signal.points[(members & trusted)[signal.pixels.image]].mean(axis=0)
        slab = registration.scan.images[image]
        number = registration.source.slices[registration.first_members[image]]
        away = np.abs((signal.wall.points - middle) @ (slab.normal @ registration.rotation()))
        weights = volumes * (away <= max(slab.thickness / 2, 2 * signal.wall.scale))
        if not weights.any():
            continue

        signal.trusted, signal.brightness = trusted & ~members, deepcopy(brightness)
        signal.set_myocardium(replace(myocardium, phi_max=np.inf))
        patches = SmoothPatches(signal.chart, tuple(field.parameters["patches"]))
        for _ in range(3):
            improve_fibers(signal, patches)
        fit = finish_wall(signal, patches, phi_max, None)
        difference, width = angle_between(fit.fiber, field.fiber[nodes]), fit.uncertainty
        figures = np.average([difference, width, difference <= width], axis=1, weights=weights)
        rows.append(
            {"slice": int(number)} | dict(zip(("difference", "uncertainty", "within_cone"), figures, strict=True))
        )
    signal.trusted, signal.brightness = trusted, brightness
    signal.set_myocardium(myocardium)
    return sorted(rows, key=lambda row: row["slice"])
