"""The error of a mean angle, from the field's cones and the correlation of its errors.

A weighted sum Σ wᵢ θᵢ has the variance Σᵢⱼ wᵢ σᵢ wⱼ σⱼ ρᵢⱼ, where σ follows from the cone and ρ is the correlation with
which `export.noise` draws random fields. The cells are first summed on a lattice, which keeps that double sum small.
"""

import numpy as np

from ...estimators.mlfe.patches import matern
from ...estimators.wall_noise import CONE_IN_SD, error_components
from ...field.field import FiberField
from ...field.measures import SLOPE_DEPTHS
from ..quantities import LAYERS
from ..samples import WallSamples

_AROUND, _ALONG, _DEPTHS = 36, 16, 12  # about 5 mm by 6 mm by 1 mm in humans


class AngleErrors:
    """The errors of a field at the `cells` of its mesh."""

    def __init__(self, field: FiberField, cells: WallSamples) -> None:
        ventricle, self._cells = field.ventricle, cells.favouring_measured()
        self._sd = cells.values.get("uncertainty", np.full(len(cells), np.nan)) / CONE_IN_SD
        self._depth = _bins(cells.depth, _DEPTHS)
        keys = (cells.region.astype(int) * _AROUND + _bins(cells.circumferential, _AROUND)) * _ALONG
        self._place = np.unique(keys + _bins(cells.longitudinal, _ALONG), return_inverse=True)[1]
        sizes, corners = np.bincount(self._place), ventricle.points[ventricle.tetrahedra[:, 0]]
        middles = np.transpose([np.bincount(self._place, axis) / sizes for axis in corners.T])
        depths = (np.arange(_DEPTHS)[:, None] + 0.5) / _DEPTHS
        self._correlations = [
            (part.share * matern(middles, middles, part.length_mm), matern(depths, depths, part.depth_length))
            for part in error_components(field.parameters)
        ]

    def intervals(self, label: np.ndarray, count: int, least: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the half-widths (count,) of the 95 % intervals of the mean angles in groups of cells, by column.

        label: (cells,) their groups. least: (count,) the error in degrees that an artefact may have caused.
        """
        cells, groups = self._cells, self._cells.grouped(label, count)
        intervals = {}
        for number, layer in enumerate(LAYERS):
            within = 1.0 * (cells.layer_numbers == number)
            interval = self._half_width(within, groups.mean(within), label, count)
            intervals[f"helix_angle_{layer}_ci95"] = np.maximum(interval, least)
        # A least-squares slope is a weighted sum too.
        inner = (cells.depth >= SLOPE_DEPTHS[0]) & (cells.depth <= SLOPE_DEPTHS[1])
        lever = 100 * inner * (cells.depth - np.nan_to_num(groups.mean(np.where(inner, cells.depth, np.nan)))[label])
        slope = self._half_width(lever, groups.mean(lever**2), label, count)
        intervals["helix_slope_ci95"] = np.maximum(slope, np.sqrt(2) * least / (200 / 3))
        intervals["ta_ci95"] = self._half_width(np.ones(len(cells)), np.ones(count), label, count)
        return intervals

    def _half_width(self, factors: np.ndarray, divisors: np.ndarray, label: np.ndarray, count: int) -> np.ndarray:
        """Return 1.96 SDs (count,) of each group's mean of `factors` (cells,) times the angle, over its divisor."""
        shape = count, self._place.max() + 1, _DEPTHS
        index = np.ravel_multi_index((label, self._place, self._depth), shape)
        sums = np.bincount(index, self._cells.weight * factors * self._sd, np.prod(shape)).reshape(shape)
        variance = sum(np.sum(sums * (along @ sums @ through), axis=(1, 2)) for along, through in self._correlations)
        totals = np.bincount(label, self._cells.weight, count) * divisors
        return 1.96 * np.sqrt(np.maximum(variance, 0)) / np.where(totals > 0, totals, np.nan)


def _bins(coordinate: np.ndarray, count: int) -> np.ndarray:
    return np.clip((count * coordinate).astype(int), 0, count - 1)
