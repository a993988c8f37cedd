"""Weighted averages of many groups of samples at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..field.angles import doubled, halved, wrapped
from ..field.measures import helix_slope
from .quantities import MEASURES


@dataclass(frozen=True, eq=False)
class Groups:
    """Samples (n,) in `count` groups. Results are (count,), and NaN for a group without a finite value.

    label: each sample's group, from 0. weight, depth, values: as in `WallSamples`.
    """

    label: np.ndarray
    count: int
    weight: np.ndarray
    depth: np.ndarray
    values: Mapping[str, np.ndarray]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of samples."""
        return np.bincount(self.label, minlength=self.count)

    @cached_property
    def total_weight(self) -> np.ndarray:
        return self._sum(self.weight)

    def weighted_for(self, name: str) -> Self:
        """Return the same groups, in which a pixel's sheetlet angle counts by its `sheet_weight`.

        A measure that rests on the lowest b-value's signal counts by its `md_weight`.
        """
        if name in MEASURES and MEASURES[name].needs_sheetlets and "sheet_weight" in self.values:
            return replace(self, weight=self.weight * self.values["sheet_weight"])
        if name in MEASURES and (MEASURES[name].needs_exact_b or name == "fa") and "md_weight" in self.values:
            return replace(self, weight=self.weight * self.values["md_weight"])
        return self

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Compute the weighted mean of the finite `values` (n,)."""
        known = np.isfinite(values)
        if known.all():
            sums, totals = self._sum(self.weight * values), self.total_weight
        else:
            sums, totals = self._sum(np.where(known, self.weight * values, 0)), self._sum(self.weight * known)
        return sums / np.where(totals > 0, totals, np.nan)

    def quantiles(self, values: np.ndarray, shares: Sequence[float | np.ndarray]) -> np.ndarray:
        """Find the weighted quantiles (shares, count) of `values` (n,). A share may differ by group."""
        known = np.flatnonzero(np.isfinite(values))
        if not len(known):
            return np.full((len(shares), self.count), np.nan)
        order = known[np.argsort(self.label[known] * (np.ptp(values[known]) + 1.0) + values[known])]
        label = self.label[order]
        weight = self.weight[order] / np.bincount(label, self.weight[order])[label]
        below = np.cumsum(weight) - weight / 2  # runs through one unit for each group that has values
        first, end = np.searchsorted(label, np.arange(self.count) + np.array([[0], [1]]))
        start = np.cumsum(end > first) - 1
        limits = below[np.minimum(first, len(order) - 1)], below[end - 1]
        found = [np.interp(np.clip(start + share, *limits), below, values[order]) for share in shares]
        return np.where(end > first, found, np.nan)

    def average(self, name: str) -> np.ndarray:
        """Average a measure in the way that the table of measures names, or else by the mean."""
        kind = MEASURES[name].average if name in MEASURES else "mean"
        values = self.values.get("helix_angle" if kind == "slope" else name)
        if values is None:
            return np.full(self.count, np.nan)
        if kind == "slope":
            members = np.split(np.argsort(self.label.astype(np.int32), kind="stable"), np.cumsum(self.sizes)[:-1])
            return np.array([helix_slope(values[own], self.depth[own], self.weight[own]) for own in members])
        if kind == "median":
            return self.quantiles(values, [0.5])[0]
        if kind == "axial":
            turns = doubled(values)
            return halved(self.mean(turns.real) + 1j * self.mean(turns.imag))
        if kind == "harmonic":
            return 1 / self.mean(1 / values)
        return self.mean(values)

    def deviation(self, name: str, average: np.ndarray) -> np.ndarray:
        """Compute the standard deviation of a measure about its `average` (count,)."""
        if name not in self.values:
            return np.full(self.count, np.nan)
        offsets = self.values[name] - average[self.label]
        if MEASURES[name].average == "axial":
            offsets = wrapped(offsets)
        return np.where(self.sizes > 1, np.sqrt(self.mean(offsets**2)), np.nan)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, values, self.count)
