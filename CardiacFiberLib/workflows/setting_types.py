"""The types of a settings dataclass's fields, from which its checks and its options follow."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from ..errors import InputError

Ranges = Mapping[str, tuple[float, float, str]]

ANY_COUNT = -1  # the number of values of a field such as `tuple[str, ...]`

_TYPE_NAMES = {int: "whole number", float: "number", bool: "truth value", Path: "path", str: "text"}
_SYNONYMS = {
    "se": "spinecho",
    "ste": "steam",
    "stimulatedecho": "steam",
    "apex": "apical",
    "middle": "mid",
    "base": "basal",
}


def option_name(setting: str) -> str:
    """Return the command line's name for a setting."""
    return "--" + setting.replace("_", "-")


@cache
def setting_types(settings: type) -> dict[str, tuple[type, int | None]]:
    """Return, for each field, the type of its values and, if it is a tuple, their number or `ANY_COUNT`."""
    kinds: dict[str, tuple[type, int | None]] = {}
    for name, hint in get_type_hints(settings).items():
        given = next(part for part in get_args(hint) if part is not NoneType) if get_origin(hint) is UnionType else hint
        if get_origin(given) is tuple:
            parts = get_args(given)
            kinds[name] = parts[0], ANY_COUNT if parts[-1] is Ellipsis else len(parts)
        else:
            kinds[name] = given, None
    return kinds


def coerce_fields(settings: Any, ranges: Ranges, choices: Mapping[str, Sequence[str]] | None = None) -> None:
    """Give a frozen dataclass's fields their declared types, and refuse what has no such form or is out of range."""
    declared: type = type(settings)
    for name, (kind, count) in setting_types(declared).items():
        value = getattr(settings, name)
        values = [] if value is None else _typed_values(name, value, kind, count)
        if not values:
            object.__setattr__(settings, name, getattr(declared, name))
            continue
        if name in ranges and not all(ranges[name][0] <= part <= ranges[name][1] for part in values):
            low, high, unit = ranges[name]
            allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
            given = " ".join(f"{part:g}" for part in values)
            raise InputError(f"{option_name(name)} must be {allowed}{unit}, not {given}.")
        if choices and name in choices:
            values = [_chosen(name, part, choices[name]) for part in values]
        object.__setattr__(settings, name, tuple(values) if count else values[0])


def _typed_values(name: str, value: Any, kind: type, count: int | None) -> list[Any]:
    try:
        if count == ANY_COUNT:
            # A table's cell or a text box holds the whole list as one text.
            text = value if isinstance(value, str) else " ".join(map(str, value))
            return [_coerced(word, kind) for word in re.findall(r"""[^\s,;/|'"()\[\]]+""", text)]
        values = [_coerced(part, kind) for part in (value if count else [value])]
        if len(values) != (count or 1):
            raise ValueError
    except (TypeError, ValueError):
        one = _TYPE_NAMES[kind]
        wanted = f"one or more {one}s" if count == ANY_COUNT else f"{count} {one}s" if count else f"a {one}"
        raise InputError(f"{option_name(name)} takes {wanted}, not {value!r}.") from None
    return values


def _chosen(name: str, given: str, choices: Sequence[str]) -> str:
    """Find the choice that is meant, whatever its letter case and hyphens, and with the micro sign for u."""
    spelled = _letters(given)
    for choice in choices:
        if _letters(choice) in (spelled, _SYNONYMS.get(spelled)):
            return choice
    raise InputError(f"{option_name(name)} must be one of {', '.join(choices)}, not '{given}'.")


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.casefold().replace("μ", "u"))


def _coerced(value: Any, kind: type) -> Any:
    if kind is str and isinstance(value, list | tuple):  # labels
        return ",".join(map(str, value))
    if kind is bool and value not in (True, False):
        raise ValueError
    if kind in (int, float):
        number = float(value)
        if not math.isfinite(number) or kind(number) != number:
            raise ValueError
        return kind(number)
    return kind(value)
