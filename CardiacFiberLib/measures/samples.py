"""Measures at weighted places in the wall, and their statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..field.helix import doubled, halved, helix_slope, wrapped
from .quantities import LAYERS, MEASURES

LINE_ANGLES = tuple(name for name, measure in MEASURES.items() if measure.average == "axial")
"""The measures for which 90° and -90° are the same."""

_PLACES = ("weight", "depth", "circumferential", "longitudinal", "segment", "region")


@dataclass(frozen=True, eq=False)
class WallSamples:
    """The cells of a mesh or the pixels of slices. Every array is (n,).

    weight: the volume of wall that each stands for, in mm³.
    depth, circumferential, longitudinal, segment, region: as in `Ventricle`.
    values: measures by name, NaN where unknown. A mesh's cells also have `coverage` and `crossing` with a scan (see
        `slice_shares`), and `measured`, from 0 to 1, where the field is partly ruled.
    """

    weight: np.ndarray
    depth: np.ndarray
    circumferential: np.ndarray
    longitudinal: np.ndarray
    segment: np.ndarray
    region: np.ndarray
    values: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.weight)

    def where(self, chosen: np.ndarray) -> Self:
        """The samples for which `chosen` (n,) is True."""
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        places = {name: getattr(self, name)[rows] for name in _PLACES}
        return replace(self, **places, values={name: values[rows] for name, values in self.values.items()})

    def only(self, *names: str) -> Self:
        """The same samples with no other measures, which makes choosing among them quick."""
        return replace(self, values={name: self.values[name] for name in (*names, "measured") if name in self.values})

    def layer(self, layer: str | None) -> Self:
        """The samples in one of `LAYERS`; all for None."""
        if layer is None:
            return self
        return self.where(np.clip((3 * self.depth).astype(int), 0, 2) == LAYERS.index(layer))

    def measured(self) -> Self:
        """Without the cells that a rule fills in, unless there are no others."""
        measured = self.values.get("measured", np.zeros(0)) > 0.5
        return self.where(measured) if measured.any() else self

    def known(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A measure's values and weights where it is known; both empty if the samples do not have it."""
        values = self.values[name] if name in self.values else np.full(len(self), np.nan)
        finite = np.isfinite(values)
        return (values, self.weight) if finite.all() else (values[finite], self.weight[finite])

    def typical(self, name: str) -> float:
        """The average that the table of measures names, or else the mean. NaN if unknown."""
        average = MEASURES[name].average if name in MEASURES else "mean"
        if average == "slope":
            return helix_slope(self.values["helix_angle"], self.depth, self.weight)
        values, weights = self.known(name)
        if not len(values):
            return np.nan
        if average == "median":
            return float(quantiles(values, weights, [0.5])[0])
        if average == "harmonic":
            return float(1 / np.average(1 / values, weights=weights))
        if average == "axial":
            return float(halved(np.sum(weights * doubled(values))))
        return float(np.average(values, weights=weights))

    def deviation(self, name: str) -> float:
        """The standard deviation about `typical`."""
        values, weights = self.known(name)
        if len(values) < 2:
            return np.nan
        offsets = values - self.typical(name)
        return float(np.sqrt(np.average((wrapped(offsets) if name in LINE_ANGLES else offsets) ** 2, weights=weights)))


def quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    """The values below which these shares of the weight lie; NaN if there are none."""
    if not len(values):
        return np.full(len(shares), np.nan)
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(np.multiply(shares, weights.sum()), below, values[order])


def joined(parts: list[WallSamples]) -> WallSamples:
    """One set from several that have the same measures."""
    places = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _PLACES}
    return WallSamples(
        **places, values={name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
    )
