"""An atlas's fiber field on an anatomy: its mean, or its fit to a measured field."""

from dataclasses import replace

import numpy as np

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...field.angles import angle_between
from ...field.field import FiberField
from ...messages import Note
from ..baselines.rule import fit_rule
from ..wall_grid import cell_numbers, wall_coordinates
from .atlas import Atlas
from .cones import misfit
from .coverage import BOXES
from .fitting import Posterior, directions, fit_samples
from .heart import Heart, field_of_heart
from .models.samples import quantile
from .priors import LIMITS


def atlas_mean(atlas: Atlas, ventricle: Ventricle) -> FiberField:
    """Lay the atlas's mean on an anatomy, with cones as wide as its hearts differ."""
    field = laid_field(atlas, ventricle, Posterior.prior(atlas.model))
    note = "No fiber was measured in this heart: these are the atlas's mean."
    return replace(field, measured=np.zeros(len(field.fiber), bool), notes=(note, *field.notes))


def fit_heart(atlas: Atlas, heart: Heart) -> FiberField:
    """Fit the atlas to a heart's fibers, and return the field on all of its wall.

    The arrays `given_fiber` and `difference` (degrees) hold the heart's own fibers and their angle to the fit; away
    from them they are zero and NaN.
    """
    model, ventricle = atlas.model, heart.ventricle
    samples = replace(heart.samples, coordinates=atlas.extent.place(ventricle, heart.samples.coordinates))
    posterior = fit_samples(model, samples, atlas.held_out.unexplained)
    field = laid_field(atlas, ventricle, posterior, misfit(model, posterior.weights, samples))
    given = field_of_heart(heart)
    difference = np.where(given.fiber.any(axis=1), angle_between(given.fiber, field.fiber), np.nan)
    medians = {
        f"median_difference_{when}": quantile(
            angle_between(samples.local, directions(model, weights, samples.coordinates)), samples.weights, 0.5
        )
        for when, weights in (("before", 0 * posterior.weights), ("after", posterior.weights))
    }
    return replace(
        field,
        measured=given.measured,
        arrays={"given_fiber": given.fiber, "difference": difference},
        parameters={**field.parameters, **medians},
    )


def laid_field(atlas: Atlas, ventricle: Ventricle, posterior: Posterior, misfit: float = 0.0) -> FiberField:
    """Evaluate the atlas on an anatomy at a fit's weights. Returns the field with its 95 % cones.

    misfit: the fit's `cones.misfit` to its data, in degrees. A fit that is grossly off is refused.
    """
    model, held_out = atlas.model, atlas.held_out
    notes = [*_misfit_notes(atlas, misfit), *atlas.notes]
    if atlas.synthetic:
        text = "The atlas was built from SYNTHETIC hearts. It shows the method, and describes no real heart."
        notes.insert(0, Note("synthetic", text))
    wall = ventricle.region == LEFT_WALL
    coordinates = atlas.extent.place(ventricle, wall_coordinates(ventricle)[wall])
    fiber, uncertainty = fit_rule(ventricle).fiber, np.full(len(wall), 90.0)
    fiber[wall] = np.einsum("ni,nij->nj", directions(model, posterior.weights, coordinates), ventricle.frame[wall])
    known = atlas.coverage.ravel()[cell_numbers(BOXES, coordinates)] >= 2
    uncertainty[wall] = np.where(known, held_out.cones(model, posterior, coordinates, misfit), 90)
    if not known.all():
        notes.append(
            f"Fewer than two of the atlas's hearts had fibers in {1 - known.mean():.0%} of this wall. The fibers there "
            "are extrapolated, and their uncertainty is 90°."
        )
    if not wall.all():
        notes.append("An atlas describes the left wall. The right wall follows the rule, with an uncertainty of 90°.")
    described = {
        "method": model.method,
        "modes": model.modes,
        "hearts": len(atlas.hearts),
        "synthetic": atlas.synthetic,
        "description": atlas.description,
    }
    parameters = {"atlas": described, "weights": posterior.weights.round(4).tolist(), "misfit": misfit}
    return FiberField(ventricle, fiber, uncertainty=uncertainty, parameters=parameters, notes=tuple(notes))


def _misfit_notes(atlas: Atlas, misfit: float) -> list[str]:
    usual = atlas.held_out.misfit
    finding = f"its best fit stays {misfit:.0f}° from the measured fibers, against {usual:.0f}° for its own hearts"
    if misfit > max(LIMITS.refused_misfit, 2 * usual):
        raise InputError(
            f"The atlas cannot describe this heart: {finding}. Check the heart's landmarks and that its helix is not "
            "mirrored, or fit it without an atlas."
        )
    if misfit > max(2 * usual, usual + 5):
        return [f"This heart is unlike the atlas's: {finding}. The uncertainty is widened to match."]
    return []
