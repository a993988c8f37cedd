"""Whole fiber fields drawn at random from a transfer's uncertainty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..estimators.wall_noise import CONE_IN_SD, Component, WallNoise, error_components
from ..field.correspondence import WallLayout
from ..field.field import RULED
from ..field.mapping import RULE_SPREAD
from .plan import TransferPlan
from .source import FROM_FIELD, Directions, across_fiber

_CHUNK = 100_000


class FieldSamples:
    """`count` random fields around `directions`. Each is a `Directions`, and is drawn when it is asked for.

    A fiber is turned by a normal error with two components: within the wall's plane and out of it. The error is scaled
    at each place so that 95 % of the fields lie within the cone there. The sheet turns with the fiber. Kept fibers
    stay. A field depends on the seed and on its own number, but not on `count`.
    """

    def __init__(self, plan: TransferPlan, directions: Directions, count: int, seed: int) -> None:
        self._directions, self._count, self._seed = directions, count, seed
        self._fitted = np.flatnonzero(np.isin(directions.source, FROM_FIELD))
        self._ruled = np.flatnonzero(directions.source == RULED)
        if len(self._fitted):
            assert plan.source is not None
            if np.isnan(directions.uncertainty[self._fitted]).any():
                raise InputError(
                    "The field has no uncertainty to draw samples from. Give the result of a fit with the default "
                    "method, or leave out `samples=`."
                )
            field = plan.source.field
            self._fit_noise = WallNoise(
                plan.correspondence.source if plan.correspondence else WallLayout(field.ventricle),
                error_components(field.parameters),
                directions.place[self._fitted],
            )
        if len(self._ruled):
            regional = Component(1.0, RULE_SPREAD.length * plan.wall.radius, RULE_SPREAD.depth_length)
            layout = plan.correspondence.other if plan.correspondence else WallLayout(plan.wall)
            self._rule_noise = WallNoise(layout, [regional], directions.place[self._ruled])
            # A field may give its ruled part a cone of its own.
            self._rule_scale = directions.uncertainty[self._ruled] / RULE_SPREAD.cone(directions.place[self._ruled, 2])

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Directions]:
        return (self[index] for index in range(self._count))

    def __getitem__(self, index: int) -> Directions:
        errors, given = np.radians(self._errors(range(self._count)[index])), self._directions
        fiber, sheet = np.empty_like(given.fiber), np.empty_like(given.sheet)
        for start in range(0, len(errors), _CHUNK):
            rows = slice(start, start + _CHUNK)
            fiber[rows], sheet[rows] = _turned(given.fiber[rows], given.sheet[rows], given.outward[rows], errors[rows])
        return replace(given, fiber=fiber, sheet=sheet)

    def _errors(self, index: int) -> np.ndarray:
        """Draw one field's errors (n, 2) in degrees: within the wall's plane, and out of it."""
        cones, errors = self._directions.uncertainty[:, None], np.zeros((len(self._directions.source), 2))
        fit_rng, rule_rng = np.random.default_rng([self._seed, index]).spawn(2)
        if len(self._fitted):
            errors[self._fitted] = self._fit_noise.draw(fit_rng) * cones[self._fitted] / CONE_IN_SD
        if len(self._ruled):
            depth = self._directions.place[self._ruled, 2]
            endo, epi = rule_rng.normal(0, RULE_SPREAD.surface_angle, 2)
            ruled = self._rule_noise.draw(rule_rng) * [RULE_SPREAD.helix, RULE_SPREAD.transverse]
            ruled[:, 0] += endo + (epi - endo) * depth
            errors[self._ruled] = ruled * self._rule_scale[:, None]
        return errors


def _turned(
    fiber: np.ndarray, sheet: np.ndarray, outward: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn fibers and sheets (n, 3) by the shortest rotation that moves each fiber by its error (n, 2) in radians.

    With the angle a towards the unit vector t: f' = f cos a + t sin a, and s' = s - (s·t) (t (1 - cos a) + f sin a).
    """
    in_wall, leaving = across_fiber(outward, fiber)
    angle = np.hypot(errors[:, :1], errors[:, 1:])
    towards = (errors[:, :1] * in_wall + errors[:, 1:] * leaving) / np.maximum(angle, 1e-300)
    cos, sin, share = np.cos(angle), np.sin(angle), np.einsum("ij,ij->i", sheet, towards)[:, None]
    return fiber * cos + towards * sin, sheet - share * (towards * (1 - cos) + fiber * sin)
