"""The columns that describe parts of the wall, and their 95 % intervals.

Samples are divided into `count` groups by a `label` (n,), and each column is an array (count,), NaN where unknown.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from ..estimators.wall_noise import CONE_IN_SD, error_components
from ..field.angles import wrapped
from ..field.field import FiberField
from ..field.measures import SLOPE_DEPTHS
from ..matern import matern
from .quantities import FROM_HELIX, LAYERS, MEASURES, SHARES, TENSOR_MEASURES
from .samples import Groups, WallSamples

_SECTORS, _BANDS = 48, 16  # around and along the wall; each is about as wide as the pixels that share their errors

Columns = dict[str, np.ndarray]

WITH_INTERVALS = tuple(name for name in TENSOR_MEASURES if MEASURES[name].average != "axial")

_AROUND, _ALONG, _DEPTHS = 36, 16, 12  # about 5 mm by 6 mm by 1 mm in humans

_NEAR_LIMIT = 15  # degrees to either side of a share's limit, over which the density of helix angles there is taken
_SHARE_BIAS = 0.03  # a round figure for the fibers' scatter about a smooth field, which also moves a share


def averages(samples: WallSamples, label: np.ndarray, count: int, names: Iterable[str]) -> Columns:
    """Average the named measures over the whole depth, with their spread, and by layer."""
    groups = samples.grouped(label, count), samples.grouped(3 * label + samples.layer_numbers, 3 * count)
    columns = {}
    for name in names:
        measure = MEASURES[name]
        whole, layers = (own.weighted_for(name) for own in groups)
        if measure.average == "median":
            quartiles = whole.quantiles(samples.values.get(name, np.empty(0)), [0.5, 0.25, 0.75])
            columns[name], columns[f"{name}_q1"], columns[f"{name}_q3"] = quartiles
        elif measure.whole:
            columns[name] = whole.average(name)
            if name not in FROM_HELIX:
                columns[f"{name}_sd"] = whole.deviation(name, columns[name])
        if measure.layered:
            by_layer = layers.average(name).reshape(count, 3).T
            columns |= {f"{name}_{layer}": values for layer, values in zip(LAYERS, by_layer, strict=True)}
    return columns


def centred_helix(pixels: WallSamples, label: np.ndarray, count: int, columns: Columns) -> Columns:
    """Move each layer's helix angle in `columns` along the slope, from its pixels' mean depth to the layer's middle.

    Pixels at the surfaces are left out, so a thin wall's lie nearer mid-wall and would make its helix look flatter.
    """
    depths = pixels.grouped(3 * label + pixels.layer_numbers, 3 * count).mean(pixels.depth).reshape(count, 3).T
    slope = np.nan_to_num(100 * columns["helix_slope"])
    return {
        f"helix_angle_{layer}": wrapped(columns[f"helix_angle_{layer}"] + slope * ((place + 0.5) / 3 - depths[place]))
        for place, layer in enumerate(LAYERS)
    }


def sampling_errors(pixels: WallSamples, label: np.ndarray, count: int, columns: Columns) -> Columns:
    """Find how far the pixels' scatter may have moved each tensor measure's average in `columns`, by measure.

    Neighbouring pixels share errors, so narrow sectors of each slice are the independent units (a cluster-robust
    standard error). A median takes Woodruff's interval: the quantiles at a half ± that of the share below it.
    """
    around, along = (
        (_SECTORS * pixels.circumferential).astype(int),
        (_BANDS * pixels.longitudinal).astype(int),
    )
    keys = ((pixels.values["slice"] * (_SECTORS + 1) + around) * (_BANDS + 1) + along) * count + label
    keys, sector = np.unique(keys, return_inverse=True)
    sectors = np.bincount(keys % count, minlength=count).astype(float)
    sectors[sectors < 2] = np.nan

    def half_width(groups: Groups, residuals: np.ndarray) -> np.ndarray:
        shares = groups.weight / groups.total_weight[label]
        squares = np.bincount(keys % count, np.bincount(sector, shares * residuals) ** 2, count)
        return stdtrit(sectors - 1, 0.975) * np.sqrt(squares * sectors / (sectors - 1))

    errors = {}
    for name in WITH_INTERVALS:
        values = pixels.values.get(name, np.full(len(pixels), np.nan))
        groups, residuals = pixels.grouped(label, count).weighted_for(name), values - columns[name][label]
        if MEASURES[name].average == "median":
            share = half_width(groups, np.sign(residuals) / 2)
            errors[name] = np.abs(groups.quantiles(values, [0.5 - share, 0.5 + share]) - columns[name]).max(axis=0)
        else:
            errors[name] = half_width(groups, residuals)
    return errors


class AngleErrors:
    """The errors of a field at the `cells` of its mesh.

    A weighted sum Σ wᵢ θᵢ has the variance Σᵢⱼ wᵢ σᵢ wⱼ σⱼ ρᵢⱼ, where σ follows from the cone and ρ is the correlation
    with which `WallNoise` draws random fields. The cells are first summed on a lattice, which keeps that double sum
    small.
    """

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
        shape = count, self._place.max() + 1, _DEPTHS
        index, weighted = np.ravel_multi_index((label, self._place, self._depth), shape), cells.weight * self._sd

        def sums_of(factors: np.ndarray | float) -> np.ndarray:
            return np.bincount(index, weighted * factors, np.prod(shape)).reshape(shape)

        intervals, plain = {}, sums_of(1.0)
        for number, layer in enumerate(LAYERS):
            within = np.arange(_DEPTHS) * len(LAYERS) // _DEPTHS == number
            interval = self._half_width(plain * within, np.bincount(label, cells.weight * within[self._depth], count))
            intervals[f"helix_angle_{layer}_ci95"] = np.maximum(interval, least)
        # A least-squares slope is a weighted sum too.
        inner = (cells.depth >= SLOPE_DEPTHS[0]) & (cells.depth <= SLOPE_DEPTHS[1])
        lever = 100 * inner * (cells.depth - np.nan_to_num(groups.mean(np.where(inner, cells.depth, np.nan)))[label])
        slope = self._half_width(sums_of(lever), groups.total_weight * groups.mean(lever**2))
        intervals["helix_slope_ci95"] = np.maximum(slope, np.sqrt(2) * least / (200 / 3))
        intervals["ta_ci95"] = self._half_width(plain, groups.total_weight)
        # So is a share's error: it gains what crosses the lower limit of its band, and loses what crosses the upper.
        crossing = {limit: sums_of(near) / (2 * _NEAR_LIMIT) for limit, near in self._near_limits.items()}
        for name in SHARES:
            low, high = (crossing[limit % 180] for limit in MEASURES[name].helix_band)
            intervals[f"{name}_ci95"] = np.hypot(self._half_width(low - high, groups.total_weight), _SHARE_BIAS)
        return intervals

    @cached_property
    def _near_limits(self) -> dict[float, np.ndarray]:
        """For each limit between the `SHARES`, from 0° to 180°, the mask (cells,) of the helix angles near it."""
        helix = self._cells.values["helix_angle"]
        limits = {limit % 180 for name in SHARES for limit in MEASURES[name].helix_band}
        return {limit: np.abs(wrapped(helix - limit)) < _NEAR_LIMIT for limit in limits}

    def _half_width(self, sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Return 1.96 SDs (count,) of weighted sums over `totals`, from weights times SDs (count, places, depths)."""
        variance = np.zeros(len(sums))
        for group, everywhere in enumerate(sums):
            places = np.flatnonzero(everywhere.any(axis=1))
            own = everywhere[places]
            for along, through in self._correlations:
                # A segment holds few of the places, and only their rows of the correlation are needed.
                spread = along[places] @ everywhere if 2 * len(places) < len(along) else (along @ everywhere)[places]
                variance[group] += np.sum(own * (spread @ through))
        return 1.96 * np.sqrt(np.maximum(variance, 0)) / np.where(totals > 0, totals, np.nan)


def _bins(coordinate: np.ndarray, count: int) -> np.ndarray:
    return np.clip((count * coordinate).astype(int), 0, count - 1)
