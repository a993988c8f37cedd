"""Completing the fit of a ring to a whole ventricle, without changing what was measured in the ring."""

from collections.abc import Sequence
from dataclasses import replace

from ..anatomy.completion import Ends, completed_ventricle, is_partial, usual_ends
from ..anatomy.ventricle import Ventricle
from ..field.continuation import continued_field
from ..field.field import FiberField
from ..messages import COMPLETED, Note, code_of
from ..progress import Progress, silent
from ..registration.long_axis import fit_ends, long_axis_images
from ..settings import FitSettings
from .result import Result
from .rois import completed_rois

_ALREADY_WHOLE = Note("already_whole", "The wall has its apex and its base, so `whole_ventricle=True` added nothing.")


def completed_anatomy(ring: Ventricle, settings: FitSettings) -> Ventricle:
    """Complete a wall for a method that reads no scan."""
    if not is_partial(ring):
        return replace(ring, notes=(*ring.notes, _ALREADY_WHOLE))
    whole = completed_ventricle(
        ring, usual_ends(ring, exact_levels=_has_given_ends(ring, settings)), settings.mesh_size
    )
    rois = tuple(replace(roi, ring_nodes=None) for roi in completed_rois(ring.rois, ring, whole))
    return replace(whole, rois=rois, notes=(*ring.notes, _note(ring, whole)))


def completed_result(result: Result, settings: FitSettings, progress: Progress = silent) -> Result:
    """Return the result with its field on the whole ventricle, and the fitted one as its `ring_field`."""
    ring, scan, alignment = result.field.ventricle, result.scan, result.alignment
    assert scan is not None and alignment is not None
    if not is_partial(ring):
        return replace(result, notes=(*result.notes, _ALREADY_WHOLE))

    def completed_to(ends: Ends, *, seen: bool = False) -> FiberField:
        whole = completed_ventricle(ring, ends, settings.mesh_size)
        whole = replace(whole, rois=completed_rois(ring.rois, ring, whole))
        return continued_field(result.field, whole, ends_seen=seen)

    progress("Completing the ventricle", 0)
    is_given = _has_given_ends(ring, settings)
    field, shown_by = completed_to(usual_ends(ring, exact_levels=is_given)), list[int]()
    # The slices of a carried fit show another cardiac phase than the wall.
    if not is_given and result.scan_field is None and long_axis_images(scan, alignment, ring.landmarks.axis):
        progress("Finding the ends in the long-axis slices", 0.4)
        ends, shown_by = fit_ends(field, scan, alignment)
        field = completed_to(ends, seen=True) if shown_by else field
    if settings.atlas:
        from ..estimators.lowrank.atlas import load_atlas
        from ..estimators.lowrank.estimator import in_added_wall

        field = in_added_wall(load_atlas(settings.atlas), field)
    notes = (*result.notes, _note(ring, field.ventricle, shown_by))
    completed = replace(result, field=field, ring_field=result.field, notes=notes)
    vars(completed)["measures"] = result.measures.with_fields(result.field, field)
    return completed


def _has_given_ends(ring: Ventricle, settings: FitSettings) -> bool:
    """Whether the user's levels or long axis have placed the ends. The slices' names place them only roughly."""
    return ring.levels is not None and not settings.slice_levels and "levels_estimated" not in map(code_of, ring.notes)


def _note(ring: Ventricle, whole: Ventricle, shown_by: Sequence[int] = ()) -> Note:
    """Say what was added, and which long-axis slices showed where it ends."""
    ends, shape = "its base" if ring.closed_apex else "its apex and its base", "the shape of a usual ventricle"
    if shown_by:
        shape += f", stretched to match long-axis slice{'s' * (len(shown_by) > 1)} {', '.join(map(str, shown_by))}"
    return Note(
        COMPLETED,
        f"The wall was completed to {ends} with {shape}. The added wall is {100 * whole.added_share:.0f} % of the "
        "whole. Its shape and its fibers are inferred.",
    )
