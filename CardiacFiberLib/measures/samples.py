"""Measures at weighted places in the wall, and their statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .averages import Groups
from .quantities import LAYERS, MEASURES

LINE_ANGLES = tuple(name for name, measure in MEASURES.items() if measure.average == "axial")
"""The measures for which 90° and -90° are the same."""

_PLACES = ("weight", "depth", "circumferential", "longitudinal", "segment", "region")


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

    def at(self, rows: np.ndarray) -> Self:
        """Select samples by their indices."""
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
