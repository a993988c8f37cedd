"""Completing the fit of a ring to a whole ventricle, without changing what was measured in the ring."""

from dataclasses import replace

from ..anatomy.completion import completed_ventricle, is_partial, usual_ends
from ..anatomy.ventricle import Ventricle
from ..field.continuation import continued_field
from ..messages import Note
from ..progress import Progress, silent
from ..settings import FitSettings
from .result import Result
from .rois import completed_rois

_ALREADY_WHOLE = Note("already_whole", "The wall has its apex and its base, so `whole_ventricle=True` added nothing.")


def completed_anatomy(ring: Ventricle, settings: FitSettings, progress: Progress = silent) -> Ventricle:
    """Complete a wall for a method that reads no scan."""
    if not is_partial(ring):
        return replace(ring, notes=(*ring.notes, _ALREADY_WHOLE))
    whole = completed_ventricle(ring, usual_ends(ring), settings.mesh_size, progress)
    rois = tuple(replace(roi, ring_nodes=None) for roi in completed_rois(ring.rois, ring, whole))
    return replace(whole, rois=rois, notes=(*ring.notes, _note(ring, whole)))


def completed_result(result: Result, settings: FitSettings, progress: Progress = silent) -> Result:
    """Return the result with its field on the whole ventricle, and the fitted one as its `ring_field`."""
    ring = result.field.ventricle
    if not is_partial(ring):
        return replace(result, notes=(*result.notes, _ALREADY_WHOLE))
    progress("Completing the ventricle", 0)
    whole = completed_ventricle(ring, usual_ends(ring), settings.mesh_size)
    field = continued_field(result.field, replace(whole, rois=completed_rois(ring.rois, ring, whole)))
    completed = replace(result, field=field, ring_field=result.field, notes=(*result.notes, _note(ring, whole)))
    vars(completed)["measures"] = result.measures.with_fields(result.field, field)
    return completed


def _note(ring: Ventricle, whole: Ventricle) -> Note:
    assert whole.added is not None
    volumes = whole.node_volumes()
    return Note(
        "wall_completed",
        f"The wall was completed to {'its base' if ring.closed_apex else 'its apex and its base'} with the shape of a "
        f"usual ventricle. That added {100 * volumes[whole.added].sum() / volumes.sum():.0f} % of it, where both the "
        "shape and the fibers are inferred.",
    )
