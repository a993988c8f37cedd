"""The tables of the study's page, which are about the whole wall or a region."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..measures.quantities import MAIN_COLUMNS, SUMMARY_COLUMNS, Column
from ..report.markup import Html, table, tag
from .cases import COLUMN_INDEX, WALL
from .comparisons import GroupResult
from .conditions import Condition
from .statistics import LEVEL, LIMITS_OF_AGREEMENT, Contrast


def group_table(condition: Condition, results: Sequence[GroupResult]) -> Html:
    """Tabulate the measures in one condition, with a column for each group."""
    rows: list[list[str]] = []
    for column in SUMMARY_COLUMNS.values():
        if column.measure.needs_sheetlets and column.measure.average == "axial":
            continue  # sheetlets lean both ways, so a whole wall's signed mean says little
        if any(cells := [_cell(result, column) for result in results]):
            first = condition.is_mobility and column.name == "e2a"
            rows.insert(0 if first else len(rows), [_title(condition, column), *cells])
    groups = (tag("div", one.group, tag("small", f"n = {len(one.values)}")) for one in results)
    return table(["Region" if condition.region else "Whole wall", *groups], rows, "groups")


def agreement_table(condition: Condition, results: Sequence[GroupResult]) -> Html:
    """Tabulate the agreement of the main measures between the two visits of a difference."""
    head = ["Measure", "Group", "n", "Mean", "Bias", "95 % limits of agreement", "CoV", "ICC (95 % interval)"]
    columns = [column for name, column in MAIN_COLUMNS.items() if name == "e2a" or not condition.is_mobility]
    return table(head, [row for column in columns for row in _agreement_rows(condition, column, results)])


def _agreement_rows(condition: Condition, column: Column, results: Sequence[GroupResult]) -> Iterator[list[str]]:
    place = WALL, COLUMN_INDEX[column.name]
    for result in results:
        if (own := result.agreement) and (count := result.description.n[place]):
            bias, reach = result.description.mean[place], LIMITS_OF_AGREEMENT * result.description.sd[place]
            icc, low, high = (_text(values[place], 2) for values in (own.icc, own.icc_low, own.icc_high))
            yield [
                *(_title(condition, column), result.group, str(count)),
                *(_number(value, column) for value in (own.mean[place], bias)),
                f"{_number(bias - reach, column)} to {_number(bias + reach, column)}" if count > 1 else "–",
                f"{own.cov[place]:.1f} %" if np.isfinite(own.cov[place]) else "–",
                f"{icc} ({low} to {high})" if np.isfinite(own.icc_low[place]) else icc,
            ]


def _title(condition: Condition, column: Column) -> str:
    title = ", ".join(filter(None, (column.measure.title, column.layer)))
    unit = " " + f"({column.measure.unit})".replace(" ", "\u00a0") if column.measure.unit else ""
    return ("E2A mobility" if condition.is_mobility and column.name == "e2a" else title) + unit


def _cell(result: GroupResult, column: Column) -> str:
    place, summary = (WALL, COLUMN_INDEX[column.name]), result.description
    if not summary.n[place]:
        return ""
    text = _number(summary.mean[place], column)
    if summary.n[place] > 1:
        text += f"\u00a0±\u00a0{_number(summary.sd[place], column)}"
    if summary.n[place] < len(result.values):
        text += f" (n\u00a0=\u00a0{summary.n[place]})"
    tests = {"paired": result.change, "difference": result.contrast, "adjusted": result.adjusted}
    return tag("div", text, *(_test(name, test, column) for name, test in tests.items() if test))


def _test(name: str, contrast: Contrast, column: Column) -> Html:
    place = WALL, COLUMN_INDEX[column.name]
    if np.isnan(contrast.difference[place]):
        return Html()
    text, p = f"{name} {_number(contrast.difference[place], column, '+')}", contrast.p[place]
    if np.isfinite(p):
        text += f" ({_number(contrast.low[place], column)} to {_number(contrast.high[place], column)}), "
        text += "p\u00a0<\u00a00.001" if p < 0.001 else f"p\u00a0=\u00a0{p:.3f}"
    return tag("small", text, kind="found" if p < LEVEL else "")


def _number(value: float, column: Column, sign: str = "") -> str:
    return _text(value, column.measure.decimals + 1, sign)


def _text(value: float, decimals: int, sign: str = "") -> str:
    return f"{value:{sign}z.{decimals}f}".replace("-", "−") if np.isfinite(value) else "–"
