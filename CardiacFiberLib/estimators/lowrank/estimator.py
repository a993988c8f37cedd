"""An atlas's fiber field on an anatomy: its mean, its fit to a measured field, or its fit to diffusion images.

Images are fitted through the main estimator's registration and signal model. The angles are then the atlas's, plus a
smooth departure as large as what the atlas missed in hearts left out. Without that term, thousands of pixels would bend
the weights to explain what no mode can. A shift of the slices across the wall is fitted too, and left out of the field.
It looks like a helix that varies once around the wall, which the modes would otherwise carry through the whole heart.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from ...anatomy.ventricle import LEFT_WALL, Ventricle
from ...errors import InputError
from ...field.angles import angle_between, angles_from_components, fibers_from_angles
from ...field.field import FiberField, interpolate_lines
from ...matern import matern
from ...messages import Note
from ...progress import Progress, silent
from ...registration.registered_scan import RegisteredScan
from ...signal.equations import CellEquations
from ...signal.wall import DEGREES, NodeProfiles, SurfaceGrid, depth_quadrature, heart_scale
from ..baselines.rule import fit_rule
from ..fiber_fit import fit_fibers
from ..wall_grid import cell_numbers, wall_coordinates
from .atlas import BOXES, Atlas, with_level
from .fitting import WALL_SIZE, Posterior, directions, fit_samples, misfit
from .heart import LIMITS, Heart, field_of_heart
from .training import quantile

DEPARTURE_LENGTH = 25.0
"""The departure's Matérn length, in mm of a human-sized heart."""
_HANDOVER_MM = 10.0
_ANCHORS = 48
_GAP_CONE = 80.0
"""Degrees by which a cone grows per length of the ventricle, away from the slices of an atlas's hearts."""
_LOCAL_SHARES = np.array([0.55, 0.25, 0.1])
"""The departure's variance by Legendre degree in depth. Higher degrees share the rest, alike all over the wall."""
_VARIANCE_PSEUDOCOUNT = 4.0
"""How many observations the atlas's variance of the departure counts for in MacKay's update."""


def atlas_mean(atlas: Atlas, ventricle: Ventricle) -> FiberField:
    """Lay the atlas's mean on an anatomy, with cones as wide as its hearts differ."""
    field = atlas_field(atlas, ventricle, Posterior.prior(atlas.model))
    note = Note("atlas_mean", "No fiber was measured in this heart: these are the atlas's mean.")
    return replace(field, measured=np.zeros(len(field.fiber), bool), notes=(note, *field.notes))


def fit_heart(atlas: Atlas, heart: Heart) -> FiberField:
    """Fit the atlas to a heart's fibers, and return the field on all of its wall.

    The arrays `given_fiber` and `difference` (degrees) hold the heart's own fibers and their angle to the fit; away
    from them they are zero and NaN.
    """
    model, ventricle = atlas.model, heart.ventricle
    samples = replace(heart.samples, coordinates=atlas.extent.place(ventricle, heart.samples.coordinates))
    posterior = fit_samples(model, samples, atlas.held_out.unexplained)
    field = atlas_field(atlas, ventricle, posterior, misfit(model, posterior.weights, samples))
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


def atlas_field(atlas: Atlas, ventricle: Ventricle, posterior: Posterior, misfit: float = 0.0) -> FiberField:
    """Evaluate the atlas on an anatomy at a fit's weights. Returns the field with its 95 % cones.

    misfit: the fit's `misfit` to its data, in degrees. A fit that is grossly off is refused.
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
    gaps = _GAP_CONE * _distance_to_slices(atlas, coordinates) if atlas.from_slices else 90 * ~known
    uncertainty[wall] = np.minimum(np.hypot(held_out.cones(model, posterior, coordinates, misfit), gaps), 90)
    if not known.all():
        cones = "with wider cones" if atlas.from_slices else "and their uncertainty is 90°"
        notes.append(
            Note(
                "atlas_extrapolated",
                f"Fewer than two of the atlas's hearts had fibers in {1 - known.mean():.0%} of this wall. The fibers "
                f"there are extrapolated, {cones}.",
            )
        )
    if not wall.all():
        notes.append(
            Note(
                "right_wall_ruled",
                "An atlas describes the left wall. The right wall follows the rule, with an uncertainty of 90°.",
            )
        )
    described = {
        "method": model.method,
        "modes": model.modes,
        "hearts": len(atlas.hearts),
        "synthetic": atlas.synthetic,
        "description": atlas.description,
    }
    parameters = {"atlas": described, "weights": posterior.weights.round(4).tolist(), "misfit": misfit}
    return FiberField(ventricle, fiber, uncertainty=uncertainty, parameters=parameters, notes=tuple(notes))


def in_added_wall(atlas: Atlas, field: FiberField) -> FiberField:
    """Give the wall that was added to a fitted ring the atlas's fibers at the fit's weights, where it has any.

    They take over from the ring's continued fibers within `_HANDOVER_MM`. The wider of the two cones holds.
    """
    whole = field.ventricle
    assert whole.added is not None and field.uncertainty is not None
    if not atlas.extent.closed_apex:
        return field
    posterior = replace(Posterior.prior(atlas.model), weights=np.array(field.parameters["weights"]))
    own = atlas_field(atlas, whole, posterior, field.parameters["misfit"])
    assert own.uncertainty is not None
    taken = np.flatnonzero(whole.added & (own.uncertainty < 90))
    distance = KDTree(whole.points[~whole.added]).query(whole.points[taken], eps=0.1)[0]
    share = np.minimum(distance / (_HANDOVER_MM * heart_scale(whole)), 1)
    mix = sparse.hstack([sparse.diags_array(1 - share), sparse.diags_array(share)])
    fiber, cones = field.fiber.copy(), field.uncertainty.copy()
    fiber[taken] = interpolate_lines(mix, np.r_[field.fiber[taken], own.fiber[taken]])
    cones[taken] += share * np.maximum(own.uncertainty[taken] - cones[taken], 0)
    return replace(field, fiber=fiber, uncertainty=cones)


def _distance_to_slices(atlas: Atlas, coordinates: np.ndarray) -> np.ndarray:
    """Return the distance (n,) to the nearest box in which two hearts were measured, in lengths of the ventricle."""
    distance, boxes = np.ones(len(coordinates)), np.array(BOXES[1:])
    for box in np.argwhere(atlas.coverage >= 2):
        apart = np.abs(coordinates[:, 1:] - (box + 0.5) / boxes)
        # A slice crosses its box's whole width, but takes only a part of its height.
        apart[:, 0] = np.maximum(np.minimum(apart[:, 0], 1 - apart[:, 0]) - 0.5 / boxes[0], 0)
        distance = np.minimum(distance, np.linalg.norm(apart * WALL_SIZE[1:] / WALL_SIZE[2], axis=1))
    return distance


def _misfit_notes(atlas: Atlas, misfit: float) -> list[str]:
    usual = atlas.held_out.usual_misfit
    finding = f"its best fit stays {misfit:.0f}° from the measured fibers, against {usual:.0f}° for its own hearts"
    if misfit > max(LIMITS.refused_misfit, 2 * usual):
        raise InputError(
            f"The atlas cannot describe this heart: {finding}. Check the heart's landmarks and that its helix is not "
            "mirrored, or fit it without an atlas."
        )
    if misfit > max(2 * usual, usual + 5):
        text = f"This heart is unlike the atlas's: {finding}. The uncertainty is widened to match."
        return [Note("unlike_atlas", text)]
    return []


def fit_atlas_to_scan(atlas: Atlas, registered: RegisteredScan, progress: Progress = silent) -> FiberField:
    """Fit the atlas's weights, and a smooth departure from its angles, to a registered scan."""
    ventricle, grid = registered.wall.ventricle, registered.poses.geometry.surface_grid
    placed = with_level(ventricle) if atlas.from_slices else ventricle
    model = AtlasAngles(atlas, placed, grid, _misplacements(registered))
    signal = fit_fibers(registered.model, model, progress)
    field = replace(atlas_field(atlas, placed, model.posterior, model.misfit), ventricle=ventricle)
    if placed is not ventricle:
        text = "The slices' level is unknown, so the atlas was fitted at mid-ventricle. Give `slice_levels=` to fix it."
        field = replace(field, notes=(*field.notes, Note("atlas_level_assumed", text)))

    wall = ventricle.region == LEFT_WALL
    to_nodes = grid.interpolation(ventricle.circumferential[wall], ventricle.longitudinal[wall])
    helix, transverse = NodeProfiles(registered.wall, grid).values(model.departure).T
    frame, fiber = ventricle.frame[wall], field.fiber.copy()
    own_helix, own_transverse = angles_from_components(np.einsum("nij,nj->ni", frame, fiber[wall]))
    fiber[wall] = fibers_from_angles(frame, own_helix + helix, own_transverse + transverse)
    measured = np.zeros(len(wall), bool)
    measured[wall] = to_nodes @ (model.information > 0.02 * model.information.max()) > 0
    return replace(field, fiber=fiber, measured=measured, parameters={**field.parameters, "noise": signal.sigma})


def _misplacements(registered: RegisteredScan) -> np.ndarray:
    """Return each cell's change of depth (cells, 3) if the slices lie one SD off along each axis of space."""
    wall, grid = registered.wall, registered.poses.geometry.surface_grid
    ventricle, nodes = wall.ventricle, wall.nodes
    to_cells = grid.interpolation(ventricle.circumferential[nodes], ventricle.longitudinal[nodes]).T
    slopes = ventricle.frame[nodes, 2] / np.median(wall.thickness(nodes))
    # Around a ring, half of a shift's square lies across the wall.
    return np.sqrt(2) * registered.slices.position_sd * (to_cells @ slopes) / (to_cells.sum(axis=1)[:, None] + 1e-9)


class AtlasAngles:
    """An `AngleModel`, for slices whose `misplacements` (cells, 3) are changes of depth. After an update:

    posterior: of the atlas's weights, whatever the departure.
    departure: (cells, 2, DEGREES) in radians.
    information: (cells,) how much the images say of each cell's mean helix angle.
    """

    def __init__(self, atlas: Atlas, ventricle: Ventricle, grid: SurfaceGrid, misplacements: np.ndarray) -> None:
        depths, basis, self._to_profile = depth_quadrature()
        cell = np.repeat(np.arange(len(grid)), len(depths))
        table = np.column_stack([np.tile(depths, len(grid)), grid.circumferential[cell], grid.longitudinal[cell]])
        self._model, self._coordinates = atlas.model, atlas.extent.place(ventricle, table).reshape(len(grid), -1, 3)
        self._everywhere = atlas.model.at(self._coordinates.reshape(-1, 3))
        self._shapes = _departure_shapes(grid)
        self._expected = max(atlas.held_out.unexplained, np.radians(1) ** 2)
        self._variances = np.full(2, self._expected)
        self._count = 3 * atlas.model.size
        self._unknowns = np.zeros(self._count + 2 * self._shapes.shape[2] + 3)
        self.posterior = Posterior.prior(atlas.model)
        mean = self._table(self._everywhere.components(self.posterior.weights))
        slopes = np.gradient(mean @ basis.T, depths, axis=-1) @ self._to_profile.T
        self._by_shift = slopes[..., None] * misplacements[:, None, None]
        self.departure = np.zeros((len(grid), 2, DEGREES))
        self.information = np.zeros(len(grid))

    @property
    def misfit(self) -> float:
        """The median size in degrees of the departure, where the images see it."""
        return float(np.degrees(quantile(np.linalg.norm(self.departure, axis=(1, 2)), self.information, 0.5)))

    def update(self, angles: np.ndarray, equations: CellEquations) -> np.ndarray:
        self.information = equations.hessian[:, 0, 0]
        seen = equations.hessian.any(axis=(1, 2))
        hessian, gradient, shapes = equations.hessian[seen], equations.gradient[seen], self._shapes[seen]
        by_shift = self._by_shift[seen]
        sampled = self._model.at(self._coordinates[seen].reshape(-1, 3))
        start = angles[seen].copy()
        # The driver's first helix may be the atlas's turned by 180°, which is the same fiber.
        own = self._table(sampled.components(self.posterior.weights))
        start[:, 0, 0] += np.pi * np.round(np.mean(own[:, 0, 0] - start[:, 0, 0]) / np.pi)

        def misfit_of(unknowns: np.ndarray) -> np.ndarray:
            weights, sizes = self._split(unknowns)
            table = self._table(sampled.components(weights)) + (shapes @ sizes.T).swapaxes(1, 2)
            return (table + by_shift @ unknowns[-3:] - start).reshape(len(start), -1)

        def cost(unknowns: np.ndarray) -> float:
            off = misfit_of(unknowns)
            return np.sum(off * ((hessian @ off[..., None])[..., 0] - 2 * gradient)) + self._prior() @ unknowns**2

        design = np.zeros((len(start), 2, DEGREES, len(self._unknowns)))
        for angle, span in enumerate(self._spans()):
            design[:, angle, :, span] = shapes
        design[..., -3:] = by_shift
        rows = design.reshape(len(start), 2 * DEGREES, -1)
        for _ in range(3):
            weights = self._split(self._unknowns)[0]
            design[..., : self._count] = self._table_jacobian(sampled.components(weights), sampled.jacobian(weights))
            flat = rows.reshape(-1, rows.shape[2])
            curvature = flat.T @ (hessian @ rows).reshape(flat.shape) + np.diag(self._prior())
            pull = gradient - (hessian @ misfit_of(self._unknowns)[..., None])[..., 0]
            slope = pull.ravel() @ flat - self._prior() * self._unknowns
            covariance = linalg.inv(curvature, check_finite=False)
            step, before = covariance @ slope, cost(self._unknowns)
            length = next(
                (length for length in 0.5 ** np.arange(8) if cost(self._unknowns + length * step) < before), 0
            )
            self._unknowns = self._unknowns + length * step
            self._learn_variances(np.diag(covariance))
            if step @ slope < 3:
                break

        weights, sizes = self._split(self._unknowns)
        self.posterior = Posterior(weights, covariance[: self._count, : self._count])
        self.departure = (self._shapes @ sizes.T).swapaxes(1, 2)
        return self._table(self._everywhere.components(weights)) + self.departure + self._by_shift @ self._unknowns[-3:]

    def _split(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return unknowns[: self._count].reshape(3, -1), unknowns[self._count : -3].reshape(2, -1)

    def _spans(self) -> list[slice]:
        size = self._shapes.shape[2]
        return [slice(self._count + angle * size, self._count + (angle + 1) * size) for angle in range(2)]

    def _prior(self) -> np.ndarray:
        return np.r_[np.ones(self._count), np.repeat(1 / self._variances, self._shapes.shape[2]), np.ones(3)]

    def _learn_variances(self, variances: np.ndarray) -> None:
        """MacKay's update, so that a heart unlike the atlas's departs as far as its images demand."""
        for angle, span in enumerate(self._spans()):
            determined = np.sum(1 - variances[span] / self._variances[angle])
            power = np.sum(self._unknowns[span] ** 2)
            self._variances[angle] = (power + _VARIANCE_PSEUDOCOUNT * self._expected) / (
                determined + _VARIANCE_PSEUDOCOUNT
            )

    def _table(self, field: np.ndarray) -> np.ndarray:
        """Convert components (cells x depths, 3) to a table of angles (cells, 2, DEGREES)."""
        angles = np.stack(angles_from_components(field)).reshape(2, -1, self._to_profile.shape[1])
        return (angles @ self._to_profile.T).swapaxes(0, 1)

    def _table_jacobian(self, field: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """Differentiate `_table`, given components (n, 3) and their derivatives (3, n, size).

        Returns (cells, 2, DEGREES, 3 size).
        """
        c, l, r = field.T  # noqa: E741
        plane = np.maximum(c**2 + l**2, 1e-6)
        helix = np.stack([-l, c, 0 * r]) / plane
        transverse = np.stack([-c * r, -l * r, plane]) / (np.sqrt(plane) * (plane + r**2))
        by_weights = np.einsum("acn,cnp->ancp", np.stack([helix, transverse]), jacobian)
        return (self._to_profile @ by_weights.reshape(2, -1, self._to_profile.shape[1], self._count)).swapaxes(0, 1)


def _departure_shapes(grid: SurfaceGrid) -> np.ndarray:
    """Build profiles (cells, DEGREES, shapes) whose sum, with standard normal weights, is a Matérn field."""
    anchors, distance = [0], np.full(len(grid), np.inf)
    while len(anchors) < min(_ANCHORS, len(grid)):
        distance = np.minimum(distance, np.linalg.norm(grid.positions - grid.positions[anchors[-1]], axis=1))
        anchors.append(int(distance.argmax()))
    near = matern(grid.positions[anchors], grid.positions, DEPARTURE_LENGTH)
    root = linalg.cholesky(near[:, anchors] + 1e-8 * np.eye(len(anchors)), lower=True)
    surface = linalg.solve_triangular(root, near, lower=True).T
    local, higher = len(_LOCAL_SHARES), DEGREES - len(_LOCAL_SHARES)
    shapes = np.zeros((len(grid), DEGREES, local * len(anchors) + higher))
    for degree, share in enumerate(_LOCAL_SHARES):
        shapes[:, degree, degree * len(anchors) : (degree + 1) * len(anchors)] = np.sqrt(share) * surface
    shapes[:, local:, -higher:] = np.sqrt((1 - _LOCAL_SHARES.sum()) / higher) * np.eye(higher)
    return shapes
