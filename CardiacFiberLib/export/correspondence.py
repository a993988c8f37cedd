"""The same place in two ventricles of different pose or shape: the one with the same wall coordinates."""

import numpy as np
from scipy import sparse

from ..anatomy.ventricle import LEFT_WALL, Ventricle
from ..errors import InputError
from ..field.interpolation import pole_gap
from ..meshes.locator import Locator
from ..meshes.mesh import signed_volumes

_THICKNESS = 0.2  # of the disc, whose radius is 1: about a wall's proportions, so that cells keep their shape
_STOREY = 10.0  # how far above the left wall's disc the right wall's lies
_REACH = 0.08
_TURNS = 36


class Correspondence:
    """Finds places of another ventricle in `source`, by laying both walls out as a disc or a ring."""

    def __init__(self, source: Ventricle, other: Ventricle) -> None:
        self._source, self._other = source, other
        self._span, self._other_span = _span(source), _span(other)
        if self._span is None or self._other_span is None:
            if source.closed_apex or other.closed_apex:
                ring, advice = ("mesh", "Give its") if source.closed_apex else ("field", "Fit it again with")
                raise InputError(
                    f"The {ring} is a ring whose level in the ventricle is unknown, so it cannot be matched to a "
                    f"whole ventricle. {advice} --levels."
                )
            self._span = self._other_span = (0.0, 1.0)
        nodes = self._laid_out(source.circumferential, source.longitudinal, source.depth, source.region)
        cells = source.tetrahedra[np.ptp(source.region[source.tetrahedra], axis=1) == 0]
        volumes = signed_volumes(nodes, cells)
        cells = np.where(volumes[:, None] < 0, cells[:, [0, 2, 1, 3]], cells)
        self._locator = Locator(nodes, cells[np.abs(volumes) > 1e-6 * np.abs(volumes).mean()])

    def matrix(
        self, circumferential: np.ndarray, longitudinal: np.ndarray, depth: np.ndarray, region: np.ndarray
    ) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Weights (n, source's nodes) at the other's coordinates, each (n,), and whether the source reaches there."""
        assert self._span and self._other_span
        level = self._other_span[0] + longitudinal * (self._other_span[1] - self._other_span[0])
        along = (level - self._span[0]) / (self._span[1] - self._span[0])
        reached = np.isin(region, self._source.region) & (np.abs(along - 0.5) <= 0.52)
        # What has no counterpart is looked for where that is quick.
        places = self._laid_out(circumferential, np.clip(along, 0, 1), depth, np.where(reached, region, LEFT_WALL))
        weights, distance = self._locator.matrix(places)
        return weights, reached & (distance <= _REACH)

    def turn_by_shape(self) -> float | None:
        """What to add to the other's circumferential coordinate if it is clearly the source's own wall, moved."""
        other = self._other
        nodes = np.flatnonzero((other.region == LEFT_WALL) & (np.abs(other.depth - 0.5) < 0.45))
        nodes = np.random.default_rng(0).permutation(nodes)[:1000]

        def misfit(turn: float) -> float:
            place = other.longitudinal[nodes], other.depth[nodes], other.region[nodes]
            weights, reached = self.matrix(other.circumferential[nodes] + turn, *place)
            return _shape_misfit((weights @ self._source.points)[reached], other.points[nodes][reached])

        turns = np.arange(_TURNS) / _TURNS
        misfits = np.array([misfit(turn) for turn in turns])
        rivals = np.abs((turns - turns[misfits.argmin()] + 0.5) % 1 - 0.5) > 0.15
        best = min(turns[misfits.argmin()] + np.linspace(-0.5, 0.5, 11) / _TURNS, key=misfit)
        return float(best) if misfit(best) < min(0.5 * misfits[rivals].min(), 0.03) else None

    def _laid_out(self, around: np.ndarray, along: np.ndarray, depth: np.ndarray, region: np.ndarray) -> np.ndarray:
        plane = (along + pole_gap(self._source)) * np.exp(2j * np.pi * around)
        return np.column_stack([plane.real, plane.imag, _THICKNESS * depth + _STOREY * (region != LEFT_WALL)])


def _span(ventricle: Ventricle) -> tuple[float, float] | None:
    return (0.0, 1.0) if ventricle.closed_apex else ventricle.levels


def _shape_misfit(first: np.ndarray, second: np.ndarray) -> float:
    """What is left between paired points (n, 3) after the best move and scaling, as a share of their spread."""
    if len(first) < 10:
        return np.inf
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    match = np.linalg.svd(first.T @ second, compute_uv=False).sum() / np.linalg.norm(first) / np.linalg.norm(second)
    return float(np.sqrt(max(1 - match**2, 0)))
