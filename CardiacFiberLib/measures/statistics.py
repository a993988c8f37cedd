"""The columns that describe any part of the wall, and their 95 % intervals."""

import numpy as np
from scipy.special import stdtrit

from ..field.helix import helix_slope, wrapped
from .quantities import LAYERS, MEASURES, TENSOR_MEASURES
from .samples import LINE_ANGLES, WallSamples, quantiles

# A normal error that a cone holds with 95 % probability has, along one axis, this much of the cone as its 95 % bound.
_AXIS_PER_CONE = 1.96 / np.sqrt(-2 * np.log(0.05))
_SECTORS, _BANDS = 48, 16
_LEAST_SECTORS = 4


def describe(part: WallSamples) -> dict[str, float]:
    """Each measure over the whole depth and by layer, with its spread. NaN where the samples do not have it."""
    layers = {layer: part.layer(layer) for layer in LAYERS}
    row = {}
    for name, measure in MEASURES.items():
        if measure.whole:
            row[name] = part.typical(name)
        if measure.average == "median":
            row[f"{name}_q1"], row[f"{name}_q3"] = quantiles(*part.known(name), [0.25, 0.75]).tolist()
        elif measure.whole and measure.average != "slope":
            row[f"{name}_sd"] = part.deviation(name)
        if measure.layered:
            row |= {f"{name}_{layer}": own.typical(name) for layer, own in layers.items()}
    return row


def centred_helix(pixels: WallSamples) -> dict[str, float]:
    """Each layer's helix angle, moved along the slope from its pixels' mean depth to the layer's middle.

    Pixels at the surfaces are left out, so a thin wall's lie nearer mid-wall and would make its helix look flatter.
    """
    slope = np.nan_to_num(100 * helix_slope(pixels.values["helix_angle"], pixels.depth, pixels.weight))
    row = {}
    for place, layer in enumerate(LAYERS):
        if len(own := pixels.layer(layer)):
            shift = slope * ((place + 0.5) / 3 - np.average(own.depth, weights=own.weight))
            row[f"helix_angle_{layer}"] = float(wrapped(own.typical("helix_angle") + shift))
    return row


def angle_intervals(part: WallSamples) -> dict[str, float]:
    """The mean cones, and the half-widths in degrees of the 95 % intervals that they imply for mean angles.

    The errors of a smooth field do not average out within a segment, so they are taken to be wholly shared within a
    layer. That can only widen an interval.
    """
    part = part.only("uncertainty", "helix_angle")
    cones = {layer: part.layer(layer).typical("uncertainty") for layer in LAYERS}
    row = {"uncertainty": part.typical("uncertainty")} | {f"uncertainty_{layer}": cones[layer] for layer in LAYERS}
    row |= {f"helix_angle_{layer}_ci95": _AXIS_PER_CONE * cones[layer] for layer in LAYERS}
    row["helix_slope_ci95"] = _AXIS_PER_CONE * np.hypot(cones["endo"], cones["epi"]) / (200 / 3)
    row["ta_ci95"] = _AXIS_PER_CONE * row["uncertainty"]
    return row


def tensor_intervals(part: WallSamples, pixels: WallSamples | None) -> dict[str, float]:
    """Half-widths of the 95 % intervals of the field's MD, FA and |E2A|, from the unsmoothed pixels of that part.

    A smooth field hides its own noise, so the standard error comes from the scatter between narrow sectors of each
    slice. What the field and the pixels disagree by, which smoothing or partial volume may cause, is added to it.
    """
    row = dict.fromkeys((f"{name}_ci95" for name in TENSOR_MEASURES), np.nan)
    if pixels is None:
        return row
    around, along = (_SECTORS * pixels.circumferential).astype(int), (_BANDS * pixels.longitudinal).astype(int)
    keys = (pixels.values["slice"] * _SECTORS + around) * (_BANDS + 1) + along
    sectors, sector = np.unique(keys, return_inverse=True)
    count = len(sectors)
    for name in TENSOR_MEASURES:
        if count >= _LEAST_SECTORS and name in pixels.values and name not in LINE_ANGLES:
            values = pixels.values[name]
            sums = np.bincount(sector, values - values.mean())
            error = np.sqrt(sums @ sums * count / (count - 1)) / len(values)
            if MEASURES[name].average == "median":
                error *= np.sqrt(np.pi / 2)  # a median is that much less precise than a mean
            scatter, gap = stdtrit(count - 1, 0.975) * error, abs(part.typical(name) - pixels.typical(name))
            # MD is smoothed least, so the field shares the pixels' noise there, and the two do not partly cancel.
            row[f"{name}_ci95"] = scatter + gap if name == "md" else np.hypot(scatter, gap)
    return row
