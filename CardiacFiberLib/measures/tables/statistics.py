"""The columns that describe parts of the wall, and their 95 % intervals.

Samples are divided into `count` groups by a `label` (n,), and each column is an array (count,), NaN where unknown.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import stdtrit

from ...field.angles import wrapped
from ..averages import Groups
from ..pixels.constants import VOXEL
from ..quantities import LAYERS, MEASURES, TENSOR_MEASURES
from ..samples import WallSamples

Columns = dict[str, np.ndarray]

WITH_INTERVALS = tuple(name for name in TENSOR_MEASURES if MEASURES[name].average != "axial")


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
            if measure.average != "slope":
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
        (VOXEL.sectors * pixels.circumferential).astype(int),
        (VOXEL.bands * pixels.longitudinal).astype(int),
    )
    keys = ((pixels.values["slice"] * (VOXEL.sectors + 1) + around) * (VOXEL.bands + 1) + along) * count + label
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
