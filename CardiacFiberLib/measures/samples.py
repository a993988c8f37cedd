"""Measures at weighted places in the wall: their averages by group, and their profile through the wall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..anatomy.ventricle import LEFT_WALL
from ..field.angles import doubled, halved, wrapped
from ..field.measures import continuous_helix, helix_slope
from .quantities import FROM_HELIX, LAYERS, MEASURES, SHARES

LINE_ANGLES = tuple(name for name, measure in MEASURES.items() if measure.average == "axial")
"""The measures for which 90° and -90° are the same."""

_PLACES = ("weight", "depth", "circumferential", "longitudinal", "segment", "region")

_BINS = 10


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

        A measure that rests on the lowest b-value's signal counts by its `md_weight`. The thickness of a carried
        field counts by its `thickness_weight`, which turns the anatomy's volume into that of the scan's wall.
        """
        if name in MEASURES and MEASURES[name].needs_sheetlets and "sheet_weight" in self.values:
            return replace(self, weight=self.weight * self.values["sheet_weight"])
        if name in MEASURES and (MEASURES[name].needs_exact_b or name == "fa") and "md_weight" in self.values:
            return replace(self, weight=self.weight * self.values["md_weight"])
        if name == "wall_thickness" and "thickness_weight" in self.values:
            return replace(self, weight=self.weight * self.values["thickness_weight"])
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
        values = self.values.get("helix_angle" if name in FROM_HELIX else name)
        if values is None:
            return np.full(self.count, np.nan)
        if kind == "slope":
            members = np.split(np.argsort(self.label.astype(np.int32), kind="stable"), np.cumsum(self.sizes)[:-1])
            return np.array([helix_slope(values[own], self.depth[own], self.weight[own]) for own in members])
        if kind == "share":
            return self._helix_shares[name]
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

    @cached_property
    def _helix_shares(self) -> dict[str, np.ndarray]:
        """The `SHARES`, which add up to 1."""
        helix, names = self.values["helix_angle"], sorted(SHARES, key=lambda name: MEASURES[name].helix_band)
        band = sum(helix > MEASURES[name].helix_band[0] for name in names[1:])
        sums = np.bincount(len(names) * self.label + band, self.weight * np.isfinite(helix), len(names) * self.count)
        sums = sums.reshape(self.count, -1).T
        return dict(zip(names, sums / np.where(sums.any(axis=0), sums.sum(axis=0), np.nan), strict=True))

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, values, self.count)


@dataclass(frozen=True, eq=False)
class WallSamples:
    """The cells of a mesh or the pixels of slices. Every array is (n,).

    weight: the volume of wall that each stands for, in mm³. A pixel counts for less if it holds other tissue.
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
        """Select the samples for which `chosen` (n,) is True."""
        return self if chosen.all() else self.at(np.flatnonzero(chosen))

    def at(self, rows: np.ndarray | slice) -> Self:
        """Select samples by their indices. A `slice` of them shares their memory."""
        places = {name: getattr(self, name)[rows] for name in _PLACES}
        return replace(self, **places, values={name: values[rows] for name, values in self.values.items()})

    def only(self, *names: str) -> Self:
        """Drop all other measures, which makes selecting samples quick."""
        return replace(self, values={name: self.values[name] for name in (*names, "measured") if name in self.values})

    @property
    def layer_numbers(self) -> np.ndarray:
        """(n,) indices in `LAYERS`."""
        return np.clip((3 * self.depth).astype(int), 0, 2)

    def layer(self, layer: str | None) -> Self:
        """Select the samples in one of `LAYERS`, or all for None."""
        if layer is None:
            return self
        return self.where(self.layer_numbers == LAYERS.index(layer))

    def measured(self) -> Self:
        """Drop the cells that a rule fills in, unless there are no others."""
        measured = self.values.get("measured", np.zeros(0)) > 0.5
        return self.where(measured) if measured.any() else self

    def favouring_measured(self) -> Self:
        """Give the cells that a rule fills in so little weight that they count only in a group with no others."""
        if "measured" not in self.values:
            return self
        return replace(self, weight=self.weight * np.where(self.values["measured"] > 0.5, 1, 1e-9))

    def known(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a measure's finite values and their weights. Both are empty if the samples do not have it."""
        values = self.values[name] if name in self.values else np.full(len(self), np.nan)
        finite = np.isfinite(values)
        return (values, self.weight) if finite.all() else (values[finite], self.weight[finite])

    def typical(self, name: str) -> float:
        """Average a measure over all samples, as `Groups.average` does. Returns NaN if it is unknown."""
        return float(self.grouped(np.zeros(len(self), int), 1).weighted_for(name).average(name)[0])

    def grouped(self, label: np.ndarray, count: int) -> Groups:
        """Divide the samples into `count` groups by their `label` (n,), from 0."""
        return Groups(label, count, self.weight, self.depth, self.values)


def joined(parts: list[WallSamples]) -> WallSamples:
    """Concatenate sets of samples that have the same measures."""
    places = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _PLACES}
    return WallSamples(
        **places, values={name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
    )


@dataclass(frozen=True, eq=False)
class Profile:
    """The median (`middle`) and quartiles of a measure at up to ten depths from 0 to 1; empty if it is unknown."""

    depth: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def transmural_profile(wall: WallSamples, name: str = "helix_angle", region: int = LEFT_WALL) -> Profile:
    """Compute a measure's profile over one wall, or over `wall.where(...)`. The helix angle runs on past ±90°."""
    wall = wall.only(name)
    wall = wall.where((wall.region == region) & np.isfinite(wall.values.get(name, np.nan))).measured()
    values, weights = wall.known(name)
    if name == "helix_angle" and len(wall):
        values = continuous_helix(values, wall.depth, weights)
    bins = np.clip((wall.depth * _BINS).astype(int), 0, _BINS - 1)
    groups = wall.grouped(bins, _BINS)
    columns = np.vstack([groups.mean(wall.depth), groups.quantiles(values, [0.5, 0.25, 0.75])])
    return Profile(*columns[:, np.unique(bins)])
