"""The tables' columns and a result's key figures, as they follow from the table of measures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .quantities import LAYERS, MEASURES, Measure


@dataclass(frozen=True)
class Column:
    """A column that holds a measure's average in one of `LAYERS`, or over the whole depth if `layer` is None.

    The half-width of its 95 % interval, where it has one, is in the column `NAME_ci95`.
    """

    measure_name: str
    layer: str | None

    @property
    def name(self) -> str:
        return f"{self.measure_name}_{self.layer}" if self.layer else self.measure_name

    @property
    def measure(self) -> Measure:
        return MEASURES[self.measure_name]

    @property
    def heading(self) -> str:
        """A short title, such as "HA endo (°)". It leaves out a unit that is too long for a narrow column."""
        title = f"{self.measure.short or self.measure.title} {self.layer or ''}".strip()
        unit = self.measure.unit.replace(" per % of depth", "/%")
        return f"{title} ({unit})" if 0 < len(unit) <= 3 else title


def _layers(measure: Measure) -> list[str | None]:
    layers: list[str | None] = [None] if measure.whole else []
    return [*layers, *LAYERS] if measure.layered else layers


COLUMNS = {
    column.name: column for name, one in MEASURES.items() for column in (Column(name, layer) for layer in _layers(one))
}
"""Every column of averages, by name."""

SUMMARY_COLUMNS = {name: one for name, one in COLUMNS.items() if one.layer is None or not one.measure.whole}
"""One column for each measure; three for the helix angle, which has no average over the whole depth."""

MAIN_COLUMNS = {name: column for name, column in SUMMARY_COLUMNS.items() if column.measure.main}
"""Those for a short table."""


def key_figures(row: Mapping[str, Any], *, main_only: bool = True) -> dict[str, str]:
    """Format a summary or a segment's row, such as {"FA": "0.36"}. Measures that the row lacks are left out."""
    figures = {}
    for name, measure in MEASURES.items():
        values = [row.get(key) for key, column in SUMMARY_COLUMNS.items() if column.measure_name == name]
        if None in values or (main_only and not measure.main):
            continue
        title = measure.title if measure.whole else f"{measure.title}, {' / '.join(LAYERS)}"
        numbers = " / ".join(measure.text(value) for value in values if value is not None)
        figures[title] = f"{numbers} {measure.unit}".replace(" °", "°").strip()
    return figures
