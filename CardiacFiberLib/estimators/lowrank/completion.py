"""Completing the hearts that were measured in a few slices, since the models decompose whole fields.

Where a heart was not measured, it is given the mean of the hearts that were measured there, plus its own departure
from that mean in its nearest slices. The departures that fill one place are centred. So they show how hearts vary, and
the atlas's mean there is that of the measured hearts alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..wall_grid import knots
from .training import KNOTS, TRAINING, TrainingHeart, meridian


def completed(hearts: Sequence[TrainingHeart]) -> list[TrainingHeart]:
    """Fill the gaps of the hearts that are `in_slices`, from these hearts alone."""
    if not any(heart.in_slices for heart in hearts):
        return list(hearts)
    seen, smooth = np.array([_seen(heart) for heart in hearts]), np.array([heart.smooth for heart in hearts])
    weights = np.array([heart.weight for heart in hearts])[:, None, None]
    mean = _spread(np.einsum("hcdij,hij->cdij", smooth, weights * seen), np.sum(weights * seen, axis=0))
    departures = np.array([_spread(known * (own - mean), known) for own, known in zip(smooth, seen, strict=True)])
    unseen = weights * (1 - seen)
    departures -= np.einsum("hcdij,hij->cdij", departures, unseen / (unseen.sum(axis=0) + 1e-12))
    return [
        _filled(heart, known, mean + departure) if heart.in_slices else heart
        for heart, known, departure in zip(hearts, seen, departures, strict=True)
    ]


def _seen(heart: TrainingHeart) -> np.ndarray:
    """Return how well the heart was measured at the knots (24, 10) of its surface, from 0 to 1."""
    if not heart.in_slices:
        return np.ones(KNOTS[1:])
    density = heart.gram.sum(axis=1).reshape(KNOTS).sum(axis=0) / _surface()[0]
    return np.minimum(density / np.quantile(density[density > 0], 0.75), 1)


def _filled(heart: TrainingHeart, seen: np.ndarray, filling: np.ndarray) -> TrainingHeart:
    """Fill a heart's smooth field, and add the filling to its normal equations as weak samples at the knots."""
    area = _surface()[0]
    added = np.broadcast_to(TRAINING.filling_weight * (1 - seen) * area / KNOTS[0], KNOTS)
    measured = np.sum(seen * area)
    return replace(
        heart,
        gram=(measured * heart.gram + sparse.diags_array(added.ravel())) / (measured + added.sum()),
        moments=(measured * heart.moments + added * filling) / (measured + added.sum()),
        smooth=seen * heart.smooth + (1 - seen) * filling,
        in_slices=False,
    )


def _spread(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Interpolate over the surface by inverse distances, given weighted values (..., 24, 10) and their weights."""
    area, nearness = _surface()
    spread = (sums * area).reshape(-1, len(nearness)) @ nearness / ((weights * area).ravel() @ nearness)
    return spread.reshape(sums.shape)


@cache
def _surface() -> tuple[np.ndarray, np.ndarray]:
    """Return the knots' shares (24, 10) of a usual ventricle's surface, and their nearness (240, 240) to each other."""
    radius, height, _ = meridian(knots(2, KNOTS[2]))
    turn = 2 * np.pi * knots(1, KNOTS[1])[:, None]
    points = np.stack(np.broadcast_arrays(radius * np.cos(turn), radius * np.sin(turn), height), axis=-1).reshape(-1, 3)
    area = np.tile(np.maximum(radius, radius[1] / 3), (KNOTS[1], 1))
    area[:, [0, -1]] /= 2  # the hat functions at the two ends are half as wide
    return area / area.sum(), (cdist(points, points, "sqeuclidean") + TRAINING.filling_mm**2) ** -2.0
