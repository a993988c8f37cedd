"""The columns of a cohort that group differences are adjusted for, such as age and sex."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..files.tables import Row
from ..files.text import name_key, parse_number

Covariates = Mapping[str, float | str]
"""A number or a category by column. A column whose value is unknown is absent."""

_MAX_CATEGORIES = 20
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown", "missing"}


def read_covariates(rows: Sequence[Row], columns: Sequence[str]) -> list[Covariates]:
    """Read each row's covariates. A column holds either numbers or categories."""
    found: list[dict[str, float | str]] = [{} for _ in rows]
    for column in columns:
        values = {n: _value(key) for n, row in enumerate(rows) if (key := name_key(row.cells[column])) not in _UNKNOWN}
        if not values:
            raise InputError(
                f"The column {column} of {rows[0].path} is empty. Fill it in, or leave it out of `adjust=`."
            )
        words = {n: value for n, value in values.items() if isinstance(value, str)}
        if 0 < len(words) < len(values):
            row = rows[min(words)]
            raise row.error(
                f"{column} is '{row.cells[column]}', but a number in other rows. Give a number without a unit, or "
                "leave the cell empty."
            )
        _check_categories(list(dict.fromkeys(words.values())), len(words), f"The column {column} of {rows[0].path}")
        for number, value in values.items():
            found[number][column] = value
    return list(found)


def _value(cell: str) -> float | str:
    with suppress(ValueError):
        if math.isfinite(number := parse_number(cell)):
            return number
    return cell


def _check_categories(categories: list[str], rows: int, name: str) -> None:
    with_numbers = all(category[0].isdigit() for category in categories)
    # Two such as 1.5T and 3T are categories, but more are likely to be numbers with a unit.
    if len(categories) > (2 if with_numbers else np.clip(rows // 2, 3, _MAX_CATEGORIES)):
        raise InputError(
            f"{name} has {len(categories)} different texts, such as '{categories[0]}', which are too many categories "
            "to adjust for. Give numbers without a unit, or fewer categories whose names start with a letter."
        )
    for short in (category for category in categories if len(category) == 1):
        if long := next((one for one in categories if one.isalpha() and one != short and one[0] == short), None):
            raise InputError(f"{name} has both '{short}' and '{long}'. Spell each category in one way.")


def design_columns(subjects: Sequence[Covariates], names: Sequence[str]) -> np.ndarray:
    """Code covariates for a regression, as (subjects, terms). NaN marks a subject that lacks one.

    A number is one term. Categories have an indicator each, but for the first.
    """
    terms = [[0.0 if all(name in own for name in names) else np.nan for own in subjects]]
    for name in names:
        values = [own.get(name, np.nan) for own in subjects]
        if categories := sorted({value for value in values if isinstance(value, str)}):
            terms += [[float(value == category) for value in values] for category in categories[1:]]
        else:
            terms.append([float(value) for value in values])
    return np.transpose(terms)
