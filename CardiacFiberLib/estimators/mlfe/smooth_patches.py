"""The paper's patches with a smoothness prior in place of its eigenvalue threshold.

Each angle has a Legendre profile in depth. Its first three coefficients vary from corner to corner of the patches,
and the rest are shared. The corners' prior is a sum of two Matérn fields, one of which varies only along the ventricle.
Their strengths maximise the evidence.

A row is one coefficient of one angle: `angle * DEGREES + degree`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy import linalg

from ...matern import matern
from ...signal.constants import APPEARANCE
from ...signal.equations import CellEquations
from ...signal.wall import DEGREES, SurfaceGrid
from .patches import corner_coordinates, patch_basis, wall_kernel


@dataclass(frozen=True)
class PatchConstants:
    """The corners' smoothness prior: two Matérn fields, along the ventricle only and over the wall."""

    level: int = 9  # at which the signal model is fitted: patches about 2 cm wide, as the default Π gives
    local_degrees: int = 3  # of each angle's Legendre profile vary between corners; voxels do not show more
    lengths_mm: tuple[float, float] = (22.0, 55.0)  # around the ventricle and along it; chosen on the dog and rabbit
    # What the strengths fall back on where the scan says little, as along the ventricle with one slice: SDs in degrees
    # by angle and degree, after a measured dog and rabbit; each field's share of that variance; and how many
    # observations that guess is worth.
    typical_sd_degrees: tuple[tuple[float, ...], ...] = ((7, 5, 3, 2, 1, 0.5), (5, 3, 2, 1, 0.5, 0.3))
    typical_shares: tuple[float, float] = (1, 0.6)
    typical_worth: tuple[float, float] = (2, 0.5)
    lesion_factor: float = 4.0  # on those SDs, for the change where the tissue has lost all its anisotropy


PATCHES = PatchConstants()


_ROWS = range(2 * DEGREES)
_TYPICAL = np.outer(np.radians(PATCHES.typical_sd_degrees) ** 2, PATCHES.typical_shares)
_TYPICAL_WORTH = np.array(PATCHES.typical_worth)


@dataclass(frozen=True, eq=False)
class LevelFit:
    """One angle's profiles (cells, DEGREES) at one level, the change in deviance, and the trace of the hat matrix."""

    profiles: np.ndarray
    deviance_change: float
    parameters: float


class SmoothPatches:
    """An `AngleModel`, which learns its prior's strengths with each update.

    `expected` (2, DEGREES) with `trust` gives the shared profile a prior mean in radians and caps its standard
    deviations, in degrees, for a wall too thin to tell its own.
    """

    def __init__(self, grid: SurfaceGrid, expected: np.ndarray | None = None, trust: float = np.inf) -> None:
        self._grid, self._lesion = grid, np.zeros(len(grid))
        self._expected = np.zeros((2, DEGREES)) if expected is None else expected
        self._shared = np.radians(np.minimum(APPEARANCE.profile_sd_degrees, trust)).ravel() ** 2
        self._strengths = _TYPICAL
        self._bases: dict[int, np.ndarray] = {}
        self._kernels: dict[int, np.ndarray] = {}

    def with_lesion(self, lesion: np.ndarray) -> "SmoothPatches":
        """Copy these patches, and let their angles also change in proportion to a map (cells,) of diseased tissue."""
        patches = copy(self)
        patches._lesion, patches._bases = lesion, {}
        return patches

    def update(self, angles: np.ndarray, equations: CellEquations) -> np.ndarray:
        hessian, information, spans = self._system(angles, equations, _ROWS, PATCHES.level)
        self._strengths = self._strengths.copy()  # a copy of this model shares the old array
        for remaining in (2, 1, 0):
            priors = [self._prior_precision(row, PATCHES.level) for row in _ROWS]
            covariance = _inverse(hessian + linalg.block_diag(*priors))
            corners = covariance @ information
            for row in filter(_is_local, _ROWS) if remaining else ():
                self._learn_strengths(row, priors[row], corners[spans[row]], covariance[spans[row], spans[row]])
        self._covariance, self._spans = covariance, spans
        return self._table(corners, spans, _ROWS, PATCHES.level).reshape(-1, 2, DEGREES)

    def fit_level(self, angles: np.ndarray, equations: CellEquations, angle: int, level: int) -> LevelFit:
        """Fit the helix (0) or the transverse `angle` (1) at another `level`, with the other angle held at `angles`."""
        rows = _ROWS[angle * DEGREES : (angle + 1) * DEGREES]
        hessian, information, spans = self._system(angles, equations, rows, level)
        covariance = _inverse(hessian + linalg.block_diag(*(self._prior_precision(row, level) for row in rows)))
        profiles = self._table(covariance @ information, spans, rows, level)
        step = np.zeros((len(angles), len(_ROWS)))
        step[:, rows] = profiles - angles[:, angle]
        return LevelFit(profiles, equations.after(step).deviance - equations.deviance, np.sum(covariance * hessian))

    def covariances(self, remainder: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Return each angle's posterior covariance (cells, 2, DEGREES, DEGREES) after the last update, in rad².

        `remainder` takes a row and its basis (cells, corners) to what other fields would leave of that basis.
        """
        bases = [remainder(row, self._basis(row, PATCHES.level)) for row in _ROWS]
        result = np.zeros((len(self._grid), 2, DEGREES, DEGREES))
        for angle in range(2):
            for one, other in combinations_with_replacement(range(DEGREES), 2):
                first, second = angle * DEGREES + one, angle * DEGREES + other
                block = self._covariance[self._spans[first], self._spans[second]]
                value = np.sum(bases[first] @ block * bases[second], axis=1)
                result[:, angle, one, other] = result[:, angle, other, one] = value
        return result

    def _system(
        self, angles: np.ndarray, equations: CellEquations, rows: Sequence[int], level: int
    ) -> tuple[np.ndarray, np.ndarray, list[slice]]:
        """Build the likelihood's matrix and linear term in the corner values of `rows`, and each row's span."""
        seen = equations.hessian.any(axis=(1, 2))
        hessians = equations.hessian[seen].take(rows, axis=1).take(rows, axis=2)
        offset = equations.project((angles - self._expected).reshape(len(angles), -1))[seen][:, rows]
        informations = equations.gradient[seen][:, rows] + np.einsum("cij,cj->ci", hessians, offset)
        local, shared = (equations.project(self._basis(row, level))[seen] for row in (0, DEGREES - 1))
        bases = [local if _is_local(row) else shared for row in rows]
        spans = [slice(*pair) for pair in pairwise(np.cumsum([0, *(basis.shape[1] for basis in bases)]))]
        hessian = np.empty((spans[-1].stop, spans[-1].stop))
        for first, second in combinations_with_replacement(range(len(rows)), 2):
            block = bases[first].T @ (hessians[:, first, second, None] * bases[second])
            hessian[spans[first], spans[second]], hessian[spans[second], spans[first]] = block, block.T
        return hessian, np.concatenate([own @ basis for own, basis in zip(informations.T, bases, strict=True)]), spans

    def _table(self, corners: np.ndarray, spans: list[slice], rows: Sequence[int], level: int) -> np.ndarray:
        """Interpolate the corner values to the cells. Returns (cells, rows)."""
        columns = [self._basis(row, level) @ corners[span] for row, span in zip(rows, spans, strict=True)]
        return np.column_stack(columns) + self._expected.ravel()[rows]

    def _learn_strengths(self, row: int, prior: np.ndarray, corners: np.ndarray, covariance: np.ndarray) -> None:
        """Apply MacKay's update: each field's fitted power over the number of its modes that the data determine."""
        kernels, scaled, strengths = self._kernel(PATCHES.level), (prior @ corners)[:-1], self._strengths[row]
        power = strengths**2 * (kernels @ scaled @ scaled)
        determined = strengths * np.tensordot(kernels, (prior - prior @ covariance @ prior)[:-1, :-1])
        self._strengths[row] = (power + _TYPICAL_WORTH * _TYPICAL[row]) / (determined + _TYPICAL_WORTH)

    def _prior_precision(self, row: int, level: int) -> np.ndarray:
        if not _is_local(row):
            return np.array([[1 / self._shared[row]]])
        varying = np.tensordot(self._strengths[row], self._kernel(level), 1)
        corners = _inverse(self._shared[row] + varying + 1e-7 * np.eye(len(varying)))
        return linalg.block_diag(corners, 1 / (PATCHES.lesion_factor**2 * _TYPICAL[row, 0]))

    def _kernel(self, level: int) -> np.ndarray:
        if level not in self._kernels:
            corners = self._grid.interpolation(*corner_coordinates(level)) @ self._grid.positions
            corners[0] = self._grid.positions[: self._grid.ring_sizes[0]].mean(axis=0)
            meridian = np.column_stack([np.hypot(corners[:, 0], corners[:, 1]), corners[:, 2]])
            along = matern(meridian, meridian, PATCHES.lengths_mm[1])
            self._kernels[level] = np.stack([along, wall_kernel(corners, corners, *PATCHES.lengths_mm)])
        return self._kernels[level]

    def _basis(self, row: int, level: int) -> np.ndarray:
        if not _is_local(row):
            return np.ones((len(self._grid), 1))
        if level not in self._bases:
            corners = patch_basis(level, self._grid.circumferential, self._grid.longitudinal)
            self._bases[level] = np.column_stack([corners, self._lesion])
        return self._bases[level]


def _is_local(row: int) -> bool:
    return row % DEGREES < PATCHES.local_degrees


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix, in a third of the general inverse's time."""
    upper = linalg.lapack.dpotri(linalg.cholesky(matrix, check_finite=False))[0]
    return upper + np.triu(upper, 1).T
