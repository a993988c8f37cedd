"""Mapping a fitted field to another ventricle of the same heart, such as that of another cardiac phase."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import Ventricle
from ..field.field import FiberField
from ..field.interpolation import interpolate_frames, interpolate_lines, strongest
from .correspondence import Correspondence
from .layout import WallLayout
from .rule import RULE_SPREAD, Rule

FROM_OTHER_PHASE = "from_other_phase"
"""The key in a field's `parameters` that is true if it was measured in another phase than its wall shows."""


def carry_field(field: FiberField, ventricle: Ventricle, rule: Rule | None = None) -> FiberField:
    """Map the field to `ventricle`, with the same angles, tensors and cones at the same wall coordinates.

    Where the field's own wall does not reach, the fibers are the rule's, `measured` is False, the cone is the rule's,
    and the tensor and the further arrays are NaN (0 for whole numbers). A ring without `levels` gets them from where
    it lies on the long axis of `ventricle`, so both must then be in one frame. New warnings join the field's notes.
    """
    source, notes = _with_levels(field.ventricle, ventricle)
    target, target_notes = _with_levels(ventricle, field.ventricle)
    correspondence = Correspondence(WallLayout(source), WallLayout(target))
    weights, reached = correspondence.matrix(target.circumferential, target.longitudinal, target.depth, target.region)
    weights = weights[reached]
    fiber = (rule or Rule()).directions(target.frame, target.depth)[0]
    # Each rotation takes the source's wall frame to the target's.
    rotations = target.frame[reached].transpose(0, 2, 1) @ interpolate_frames(weights, source)
    fiber[reached] = np.einsum("nij,nj->ni", rotations, interpolate_lines(weights, field.fiber))

    tensor = None
    if field.tensor is not None:
        tensor = _carried(field.tensor, weights, reached)
        tensor[reached] = rotations @ tensor[reached] @ rotations.transpose(0, 2, 1)
    uncertainty = None
    if field.uncertainty is not None:
        uncertainty = np.where(reached, _carried(field.uncertainty, weights, reached), RULE_SPREAD.cone(target.depth))
    return replace(
        field,
        ventricle=ventricle,
        fiber=fiber,
        tensor=tensor,
        uncertainty=uncertainty,
        measured=reached if field.measured is None else _carried(field.measured.astype(bool), weights, reached),
        arrays={name: _carried(values, weights, reached) for name, values in field.arrays.items()},
        notes=field.notes + notes + target_notes,
    )


def _carried(values: np.ndarray, weights: sparse.csr_matrix, reached: np.ndarray) -> np.ndarray:
    """Interpolate node values at the places `reached`. Whole numbers are labels, and take the nearest node's value."""
    carried = np.zeros((len(reached), *values.shape[1:]), values.dtype)
    if values.dtype.kind == "f":
        carried[~reached] = np.nan
        carried[reached] = (weights @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
    else:
        carried[reached] = values[strongest(weights)]
    return carried


def _with_levels(ring: Ventricle, whole: Ventricle) -> tuple[Ventricle, tuple[str, ...]]:
    """Give a ring of unknown level the levels at which it lies in a whole ventricle. Also rerotations a warning."""
    if ring.closed_apex or ring.levels is not None or not whole.closed_apex:
        return ring, ()
    marks = whole.landmarks
    length = np.linalg.norm(marks.base - marks.apex)
    ends = np.array([ring.points[end].mean(axis=0) for end in (ring.longitudinal < 0.02, ring.longitudinal > 0.98)])
    span = min(float(np.linalg.norm(ends[1] - ends[0]) / length), 1.0)
    low = float(np.clip((ends.mean(axis=0) - marks.apex) @ marks.axis / length - span / 2, 0, 1 - span))
    note = (
        f"The slices' levels were taken from where they lie in the anatomy: {low:.2f} to {low + span:.2f} of the way "
        "from the apex to the base. If that is wrong, give --slice-levels."
    )
    return replace(ring, levels=(low, low + span)), (note,)
