"""The paper's patches with a smoothness prior in place of its eigenvalue threshold.

Each angle has a Legendre profile in depth. Its first three coefficients vary from corner to corner of the patches,
and the rest are shared. The corners' prior is a sum of three Matérn fields (along the ventricle only, broad, and
narrow) whose strengths maximise the evidence.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from ...forward.constants import APPEARANCE
from ...forward.equations import CellEquations
from ...forward.surface_grid import DEGREES, SurfaceGrid
from .constants import PATCHES
from .kernels import matern
from .patches import aicc, corner_coordinates, patch_basis

_ROWS = [(angle, degree) for angle in range(2) for degree in range(DEGREES)]
_LOCAL = [row for row, (_, degree) in enumerate(_ROWS) if degree < PATCHES.local_degrees]
_TYPICAL = np.outer(np.radians(PATCHES.typical_sd_degrees) ** 2, PATCHES.typical_shares)
_TYPICAL_WORTH = np.array(PATCHES.typical_worth)


class SmoothPatches:
    """An `AngleModel`. `levels` is (k_h, k_t).

    `expected` (2, DEGREES) with `trust` gives the shared profile a prior mean in radians and caps its standard
    deviations, in degrees, for a wall too thin to tell its own.
    """

    def __init__(
        self, grid: SurfaceGrid, levels: tuple[int, int], expected: np.ndarray | None = None, trust: float = np.inf
    ) -> None:
        self.levels = levels
        self._grid = grid
        self._expected = np.zeros((2, DEGREES)) if expected is None else expected
        self._shared = np.radians(np.minimum(APPEARANCE.profile_sd_degrees, trust)).ravel() ** 2
        self._strengths = _TYPICAL.copy()
        self._bases: dict[int, np.ndarray] = {}
        self._kernels: dict[int, np.ndarray] = {}
        self.effective_parameters = 0.0

    def update(self, angles: np.ndarray, equations: CellEquations) -> np.ndarray:
        levels = self._row_levels(self.levels)
        hessian, information, spans = self._system(angles, equations, [[level] for level in levels])
        rows = [spans[row][level] for row, level in enumerate(levels)]
        for remaining in (2, 1, 0):
            priors = [self._prior_precision(row, level) for row, level in enumerate(levels)]
            covariance = _inverse(hessian + linalg.block_diag(*priors))
            corners = covariance @ information
            if remaining:
                self._learn_strengths(levels, rows, priors, corners, covariance)
        self._covariance, self._rows = covariance, rows
        self.effective_parameters = float(np.sum(covariance * hessian))
        table = np.column_stack([self._basis(level) @ corners[span] for level, span in zip(levels, rows, strict=True)])
        return table.reshape(-1, 2, DEGREES) + self._expected

    def choose_levels(self, angles: np.ndarray, equations: CellEquations, aicc_map: np.ndarray) -> np.ndarray:
        """As `update`, at the levels of least AICc. Levels that all but tie with them are blended into the table.

        Rounding in a file can break a near tie either way, and must not change the fibers.
        """
        order = np.argsort(aicc_map, axis=None, kind="stable")
        ranked = np.r_[aicc_map.flat[order], [np.inf] * PATCHES.most_tied]
        margins = np.zeros(PATCHES.most_tied)
        if np.isfinite(ranked[0]):
            margins = np.maximum(
                min(ranked[0] + PATCHES.aicc_tie, ranked[PATCHES.most_tied]) - ranked[: PATCHES.most_tied], 0
            )
        margins[0] += 1e-9
        strengths, tables = self._strengths, []
        # The best comes last, so that the model is left at its levels.
        tied = np.flatnonzero(margins)[::-1]
        for rank in tied:
            helix, transverse = np.unravel_index(order[rank], aicc_map.shape)
            self.levels, self._strengths = (int(helix) + 1, int(transverse) + 1), strengths.copy()
            tables.append(self.update(angles, equations))
        return np.average(tables, axis=0, weights=margins[tied])

    def aicc_map(self, angles: np.ndarray, equations: CellEquations, finest: int) -> np.ndarray:
        """(finest, finest) AICc by k_h and k_t, counting parameters by the trace of the hat matrix.

        The likelihood is taken as quadratic about `angles`, a converged fit, so no cell needs the pixels again.
        """
        wanted = [list(range(1, top + 1)) for top in self._row_levels((finest, finest))]
        hessian, information, spans = self._system(angles, equations, wanted)
        priors = [{level: self._prior_precision(row, level) for level in wanted[row]} for row in range(len(_ROWS))]
        offset = (angles - self._expected).reshape(len(angles), -1)
        at_expected = equations.deviance + np.einsum("ci,cij,cj->", offset, equations.hessian, offset, optimize=True)
        at_expected += 2 * np.sum(offset * equations.gradient)
        values = np.empty((finest, finest))
        for helix, transverse in np.ndindex(values.shape):
            levels = self._row_levels((helix + 1, transverse + 1))
            kept = np.r_[tuple(spans[row][level] for row, level in enumerate(levels))]
            part = hessian.take(kept, axis=0).take(kept, axis=1)
            covariance = _inverse(part + linalg.block_diag(*(priors[row][level] for row, level in enumerate(levels))))
            corners = covariance @ information[kept]
            deviance = at_expected + corners @ part @ corners - 2 * corners @ information[kept]
            values[helix, transverse] = aicc(deviance, np.sum(covariance * part) + 5, equations.samples)
        return values

    def covariances(self) -> np.ndarray:
        """(cells, 2, DEGREES, DEGREES) posterior covariance of each angle's profile after the last update, in rad²."""
        bases = [self._basis(level) for level in self._row_levels(self.levels)]
        result = np.zeros((len(self._grid), 2, DEGREES, DEGREES))
        for first, second in combinations_with_replacement(range(len(_ROWS)), 2):
            (angle, degree), (other_angle, other_degree) = _ROWS[first], _ROWS[second]
            if angle == other_angle:
                block = self._covariance[self._rows[first], self._rows[second]]
                value = np.sum(bases[first] @ block * bases[second], axis=1)
                result[:, angle, degree, other_degree] = result[:, angle, other_degree, degree] = value
        return result

    def _system(
        self, angles: np.ndarray, equations: CellEquations, levels: Sequence[Sequence[int]]
    ) -> tuple[np.ndarray, np.ndarray, list[dict[int, slice]]]:
        """The likelihood's matrix and linear term in the corner values of each row's `levels`, and where those are."""
        seen = equations.hessian.any(axis=(1, 2))
        hessians, offset = equations.hessian[seen], (angles - self._expected).reshape(len(angles), -1)[seen]
        informations = equations.gradient[seen] + np.einsum("cij,cj->ci", hessians, offset)
        bases = [np.hstack([self._basis(level)[seen] for level in row]) for row in levels]
        spans: list[dict[int, slice]] = [{} for _ in levels]
        starts = [0]
        for row, row_levels in enumerate(levels):
            start = starts[-1]
            for level in row_levels:
                spans[row][level] = slice(start, start := start + self._basis(level).shape[1])
            starts.append(start)
        hessian = np.empty((starts[-1], starts[-1]))
        for first, second in combinations_with_replacement(range(len(levels)), 2):
            block = bases[first].T @ (hessians[:, first, second, None] * bases[second])
            rows, columns = slice(*starts[first : first + 2]), slice(*starts[second : second + 2])
            hessian[rows, columns], hessian[columns, rows] = block, block.T
        return (
            hessian,
            np.concatenate([information @ basis for information, basis in zip(informations.T, bases, strict=True)]),
            spans,
        )

    def _learn_strengths(
        self,
        levels: list[int],
        rows: list[slice],
        priors: list[np.ndarray],
        corners: np.ndarray,
        covariance: np.ndarray,
    ) -> None:
        """MacKay's update: each field's fitted power over the number of its modes that the data determine."""
        for number, row in enumerate(_LOCAL):
            span, prior, kernels = rows[row], priors[row], self._kernel(levels[row])
            scaled, strengths = prior @ corners[span], self._strengths[number]
            power = strengths**2 * (kernels @ scaled @ scaled)
            determined = strengths * np.tensordot(kernels, prior - prior @ covariance[span, span] @ prior)
            self._strengths[number] = (power + _TYPICAL_WORTH * _TYPICAL[number]) / (determined + _TYPICAL_WORTH)

    def _prior_precision(self, row: int, level: int) -> np.ndarray:
        if row not in _LOCAL:
            return np.array([[1 / self._shared[row]]])
        varying = np.tensordot(self._strengths[_LOCAL.index(row)], self._kernel(level), 1)
        return _inverse(self._shared[row] + varying + 1e-7 * np.eye(len(varying)))

    def _kernel(self, level: int) -> np.ndarray:
        if level not in self._kernels:
            corners = self._grid.interpolation(*corner_coordinates(level)) @ self._grid.positions
            corners[0] = self._grid.positions[: self._grid.ring_sizes[0]].mean(axis=0)
            meridian = np.column_stack([np.hypot(corners[:, 0], corners[:, 1]), corners[:, 2]])
            places = (meridian, corners, corners)
            self._kernels[level] = np.stack(
                [matern(at, at, size) for at, size in zip(places, PATCHES.lengths_mm, strict=True)]
            )
        return self._kernels[level]

    def _basis(self, level: int) -> np.ndarray:
        if level not in self._bases:
            self._bases[level] = patch_basis(level, self._grid.circumferential, self._grid.longitudinal)
        return self._bases[level]

    @staticmethod
    def _row_levels(levels: tuple[int, int]) -> list[int]:
        return [levels[angle] if degree < PATCHES.local_degrees else 1 for angle, degree in _ROWS]


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, in a third of the general inverse's time."""
    upper = linalg.lapack.dpotri(linalg.cholesky(matrix, check_finite=False))[0]
    return upper + np.triu(upper, 1).T
