"""A scan of another shape than its anatomy, as in another phase, is fitted in its own wall and carried over."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...contours.wall import FoundWall
from ...field.correspondence import Correspondence, WallLayout
from ...field.field import FiberField
from ...field.mapping import FROM_OTHER_PHASE, Deformation, Rule, carry_field
from ...field.measures import continuous_helix
from ...measures.points import SCAN_THICKNESS
from ...motion.alignment import Alignment
from ...registration.poses import Poses
from ...result.result import Result
from ...scan.scan import Scan
from ...settings import FitSettings
from ...signal.wall import WallLookup
from ..segment.anatomy import FoundAnatomy, anatomy_from_outlines
from .match_check import LIMITS

CARRIED_NOTE = (
    "The heart has another shape in the scan than in the anatomy. Either they show different cardiac phases, or the "
    "anatomy is the wrong file, such as another patient's: check that. The fibers and all measures are those of the "
    "wall that the scan shows, which was found automatically, and were carried to the anatomy by wall coordinates. "
    "To use your own outlines, give them as --anatomy."
)


def outline_differences(wall: FoundWall, poses: Poses) -> tuple[float, float]:
    """Compare outlines with the rigidly placed anatomy, in mm and as medians over the slices.

    Returns how much thicker the outlined wall is, and the root mean square distance between the surfaces.
    """
    lookup, groups, scan = poses.geometry.wall, poses.geometry.layout.slice_groups, poses.geometry.scan
    differences = []
    for outline in wall.outlines:
        offset = poses.offsets[groups[np.argmax(scan.slices == outline.slice)]]
        outside = []
        for surface, curve in enumerate((outline.endocardium, outline.epicardium)):
            node, depth = lookup.nearest((curve - offset - lookup.centre) @ poses.rotation + lookup.centre)
            outside.append((depth - surface) * lookup.thickness(node))
        differences.append([outside[1].mean() - outside[0].mean(), np.sqrt(np.mean(np.concatenate(outside) ** 2))])
    thicker, apart = np.median(differences, axis=0)
    return float(thicker), float(apart)


def own_anatomy(wall: FoundWall, scan: Scan, anatomy: WallLookup, settings: FitSettings) -> FoundAnatomy | None:
    """Mesh the outlines of a `scan` in the anatomy's frame, with the anatomy's RV insertion, apex and base.

    The long axis is the slices' normal, as it is without an anatomy. Returns None if the anatomy lies further from the
    outlines than breathing and contraction can explain.
    """
    marks, normal = anatomy.ventricle.landmarks, wall.outlines[0].normal
    centre = np.mean([outline.centre for outline in wall.outlines], axis=0)
    aside = centre - marks.apex - marks.axis * ((centre - marks.apex) @ marks.axis)
    tilt = np.degrees(np.arccos(min(abs(normal @ marks.axis), 1)))
    if np.linalg.norm(aside) > LIMITS.off_axis_mm * anatomy.scale or tilt > LIMITS.tilt:
        return None
    turn = Rotation.align_vectors(normal * np.sign(normal @ marks.axis), marks.axis)[0]
    ends = turn.apply(np.array([marks.base, marks.apex, marks.rv_insertion]) + aside - centre) + centre
    base, apex, insertion = (tuple(point) for point in ends)
    own = FitSettings(base=base, apex=apex, rv_insertion=insertion, slice_levels=settings.slice_levels)
    return anatomy_from_outlines(wall, scan, own, notes=(CARRIED_NOTE,))


def is_other_phase(own: Ventricle, anatomy: Ventricle) -> bool:
    """Whether two ventricles differ as two cardiac phases of one heart do."""
    deformation = Deformation.between(Correspondence(WallLayout(own), WallLayout(anatomy)))
    return deformation is not None and deformation.is_other_phase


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
