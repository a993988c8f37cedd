"""A ring's fibers, continued into the wall that was added to it, with cones that grow away from the ring."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Polynomial
from scipy.spatial import KDTree

from ..anatomy.ventricle import Ventricle
from ..matern import matern_at
from .angles import angles_from_components, cone, fibers_from_angles, local_components
from .field import FiberField, interpolate_lines, nearest_nodes
from .mapping import RULE_SPREAD, carried_values
from .measures import continuous_helix


@dataclass(frozen=True)
class AddedWallErrors:
    """The SDs of what is unknown in the added wall, beside the regional differences of `RULE_SPREAD`.

    The values are round figures, with which the cones hold about 90 % of a measured dog's and a rabbit's added wall.

    drift: mm by which its surfaces are off, for each mm from the ring. seen_drift: the same, if a long-axis slice
        showed the ends.
    depth: the most that this moves a point through the wall, whose surfaces bound it. An even spread gives √(1/12).
    ends: degrees, of both angles at the apex and the base, where real fibers turn from one surface to the other.
    end_length: the share of the wall's length over which that fades.
    roughness: degrees by which the fibers in such a heart's ring scatter about its mean helix. The SDs of the angles
        scale with the ring's own scatter, by a factor within `roughness_factors`.
    """

    drift: float = 0.15
    seen_drift: float = 0.08
    depth: float = 0.29
    ends: float = 20.0
    end_length: float = 0.25
    roughness: float = 20.0
    roughness_factors: tuple[float, float] = (0.6, 1.25)


ADDED = AddedWallErrors()

_NEIGHBOURS = 8
_DEPTH_WEIGHT = 3.0  # fibers change several times faster across the wall than along it


def continued_field(ring: FiberField, whole: Ventricle, *, ends_seen: bool = False) -> FiberField:
    """Lay a ring's field on the ventricle that was completed from it.

    In the added wall, the helix is the ring's mean at each depth, plus the departure from it at the ring's end, which
    fades as regional differences do. There `measured` is False, and the tensor and the further arrays are NaN.

    ends_seen: long-axis slices showed where the wall ends.
    """
    assert whole.added is not None
    kept = ~whole.added
    weights = ring.ventricle.locator.matrix(whole.points[kept])[0]
    fiber = np.zeros_like(whole.points)
    fiber[kept] = interpolate_lines(weights, ring.fiber)
    cones = carried_values(np.zeros(len(ring.fiber)) if ring.uncertainty is None else ring.uncertainty, weights, kept)
    drift = ADDED.seen_drift if ends_seen else ADDED.drift
    for region in np.unique(whole.region[whole.added]):
        known, added = (np.flatnonzero(part & (whole.region == region)) for part in (kept, whole.added))
        fiber[added], cones[added] = _inferred(whole, known, added, fiber[known], cones[known], drift)
    measured = kept.copy()
    if ring.measured is not None:
        measured[kept] = ring.measured[nearest_nodes(weights)]
    return replace(
        ring,
        ventricle=whole,
        fiber=fiber,
        tensor=None if ring.tensor is None else carried_values(ring.tensor, weights, kept),
        uncertainty=None if ring.uncertainty is None else cones,
        measured=measured & ~whole.is_built,
        arrays={name: carried_values(values, weights, kept) for name, values in ring.arrays.items()},
    )


def _inferred(
    whole: Ventricle, known: np.ndarray, added: np.ndarray, fibers: np.ndarray, cones: np.ndarray, drift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Infer fibers (added, 3) and cones (added,) from those at the `known` nodes of the same wall."""
    depth, volumes = whole.depth[known], whole.node_volumes()[known]
    local = local_components(whole.frame[known], fibers)
    helix = np.radians(continuous_helix(np.degrees(angles_from_components(local)[0]), depth, volumes))
    # Where the helix has passed ±90°, the transverse angle is that of the opposite vector.
    transverse = angles_from_components(local)[1] * np.where(np.cos(helix) < 0, -1, 1)
    mean = Polynomial.fit(depth, helix, 3, w=np.sqrt(volumes), domain=(0, 1))

    scatter = (
        np.degrees(np.hypot(helix - mean(depth), transverse)) ** 2 + (cones / cone(np.radians([[1, 1]]) ** 2)) ** 2
    )
    roughness = np.clip(np.sqrt(np.average(scatter, weights=volumes)) / ADDED.roughness, *ADDED.roughness_factors)

    # The neighbours are sought by coordinates, since the nearest node in space may lie at another depth.
    thickness = float(np.median(1 / np.maximum(np.linalg.norm(whole.depth_gradient[known], axis=1), 1e-3)))
    distance, nearest = KDTree(whole.points[known]).query(whole.points[added], eps=0.1)
    turn = whole.radius * np.exp(2j * np.pi * whole.circumferential)
    along = 3 * whole.radius * whole.longitudinal
    places = np.column_stack([turn.real, turn.imag, along, _DEPTH_WEIGHT * thickness * whole.depth])
    wanted = places[added]
    wanted[:, 2] = along[known[nearest]]
    neighbours = KDTree(places[known]).query(wanted, min(_NEIGHBOURS, len(known)))[1].reshape(len(added), -1)
    last = np.column_stack([helix - mean(depth), transverse, cones])[neighbours].mean(axis=1).T

    length = RULE_SPREAD.length * whole.radius
    correlation = matern_at(distance, length)
    depth = whole.depth[added]
    fibers = fibers_from_angles(whole.frame[added], mean(depth) + correlation * last[0], correlation * last[1])

    # Real hearts also vary over shorter lengths, so the variance rises faster than a Matérn-3/2 field's does.
    unknown = 1 - np.exp(-np.sqrt(3) * distance / length)
    to_end = 0.5 - np.abs(whole.longitudinal[added, None] - 0.5)
    spreads = np.hypot(
        [RULE_SPREAD.helix, RULE_SPREAD.transverse], ADDED.ends * np.exp(-((to_end / ADDED.end_length) ** 2))
    )
    regional = unknown[:, None] * np.radians(roughness * spreads) ** 2
    misplaced = drift * distance
    turning = mean(1) - mean(0)
    by_depth = turning * ADDED.depth * np.tanh(misplaced / thickness / ADDED.depth)
    # Near the apex the fibers circle a point that is itself misplaced.
    marks = whole.landmarks
    by_axis = np.arctan2(misplaced, np.linalg.norm(np.cross(whole.points[added] - marks.apex, marks.axis), axis=1))
    regional[:, 0] += by_depth**2 + by_axis**2
    return fibers, np.minimum(np.hypot(last[2], cone(regional)), 90)
