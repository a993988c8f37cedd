"""Carrying a fit in the scan's own wall to an anatomy of another shape, as that of another cardiac phase is."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..field.correspondence import Correspondence, WallLayout
from ..field.field import FiberField
from ..field.mapping import FROM_OTHER_PHASE, Rule, carry_field
from ..field.measures import continuous_helix
from ..measures.wall import SCAN_THICKNESS
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from ..signal.wall import WallLookup
from .result import Result


def carried_result(result: Result, own: WallLookup, anatomy: Ventricle) -> Result:
    """Carry a fit in the scan's `own` wall to the anatomy."""
    assert result.scan is not None and result.alignment is not None
    arrays = {**result.field.arrays, SCAN_THICKNESS: result.measures.probe.thickness}
    field = _carried_field(replace(result.field, arrays=arrays), anatomy)
    return replace(
        result,
        field=field,
        scan_field=result.field,
        alignment=_carried_alignment(result.alignment, result.scan, own, anatomy),
        checks={**result.checks, "carried": True},
        notes=tuple(dict.fromkeys([*result.notes, *field.notes, *anatomy.notes])),
    )


def _carried_field(field: FiberField, anatomy: Ventricle) -> FiberField:
    """Carry a field to the anatomy. Beyond the slices' wall, the rule takes the mean helix that was measured."""
    depth, volumes = field.ventricle.depth, field.ventricle.node_volumes()
    slope, endo = np.polyfit(depth, continuous_helix(field.helix_angle, depth, volumes), 1, w=np.sqrt(volumes))
    carried = carry_field(field, anatomy, Rule(endo, endo + slope))
    return replace(carried, parameters={**carried.parameters, FROM_OTHER_PHASE: True})


def _carried_alignment(alignment: Alignment, scan: Scan, own: WallLookup, anatomy: Ventricle) -> Alignment:
    """Add the warps that take each pixel of the scan's `own` wall to the same wall coordinates in the anatomy."""
    source, target = own.ventricle, WallLookup(anatomy)
    correspondence = Correspondence(WallLayout(anatomy), WallLayout(source))
    weights, _ = correspondence.matrix(source.circumferential, source.longitudinal, source.depth, source.region)
    left = np.flatnonzero(anatomy.region == LEFT_WALL)
    across = np.zeros_like(anatomy.points)
    across[left] = anatomy.frame[left, 2] * target.thickness(left)[:, None]
    moves = weights @ anatomy.points - source.points
    stretches = weights @ across - source.frame[:, 2] * own.thickness(np.arange(len(moves)))[:, None]

    shared: dict[tuple[float, ...], np.ndarray] = {}
    warps = {}
    for index, image in enumerate(scan.images):
        # The warp is steep across the wall, so only images at nearly the same position share one.
        key = (image.slice, *np.rint(alignment.shifts[index] / (0.5 * own.scale)))
        if key not in shared:
            node, depth = own.nearest(alignment.positions(scan, index).reshape(-1, 3), 15 * own.scale)
            warp = moves[node] + (np.clip(depth, -0.5, 1.5) - source.depth[node])[:, None] * stretches[node]
            # Pixels far from the wall move like the nearest pixel that is near it.
            far = (node < 0).reshape(image.pixels.shape)
            nearest = ndimage.distance_transform_edt(far, return_distances=False, return_indices=True)
            shared[key] = warp.reshape(*far.shape, 3)[*nearest].astype(np.float32) * (not far.all())
        warps[index] = shared[key]
    return replace(alignment, warps=warps)
