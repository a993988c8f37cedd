"""The types of a settings dataclass's fields, from which its checks and its options follow."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from ..errors import InputError

Ranges = Mapping[str, tuple[float, float, str]]


def option_name(setting: str) -> str:
    """The command line's name for a setting."""
    return "--" + setting.replace("_", "-")


@cache
def setting_types(settings: type) -> dict[str, tuple[type, int | None]]:
    """For each field, the type of its values and, if it is a tuple, their number."""
    kinds: dict[str, tuple[type, int | None]] = {}
    for name, hint in get_type_hints(settings).items():
        given = next(part for part in get_args(hint) if part is not NoneType) if get_origin(hint) is UnionType else hint
        kinds[name] = (get_args(given)[0], len(get_args(given))) if get_origin(given) is tuple else (given, None)
    return kinds


def coerce_fields(settings: Any, ranges: Ranges, choices: Mapping[str, Sequence[str]] | None = None) -> None:
    """Give a frozen dataclass's fields their declared types, and refuse what has no such form or is out of range."""
    declared: type = type(settings)
    for name, (kind, count) in setting_types(declared).items():
        value = getattr(settings, name)
        if value is None:
            object.__setattr__(settings, name, getattr(type(settings), name))
            continue
        try:
            values = [_coerced(part, kind) for part in (value if count else [value])]
            if len(values) != (count or 1):
                raise ValueError
        except (TypeError, ValueError):
            one = {int: "whole number", float: "number", bool: "truth value", Path: "path", str: "text"}[kind]
            wanted = f"{count} {one}s" if count else f"a {one}"
            raise InputError(f"{option_name(name)} takes {wanted}, not {value!r}.") from None
        if name in ranges and not all(ranges[name][0] <= part <= ranges[name][1] for part in values):
            low, high, unit = ranges[name]
            allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
            given = " ".join(f"{part:g}" for part in values)
            raise InputError(f"{option_name(name)} must be {allowed}{unit}, not {given}.")
        if choices and name in choices:
            values = [_chosen(name, values[0], choices[name])]
        object.__setattr__(settings, name, tuple(values) if count else values[0])


def _chosen(name: str, given: str, choices: Sequence[str]) -> str:
    """The choice that is meant, in any letter case, and with the micro sign for u."""
    spelled = given.casefold().replace("μ", "u")
    for choice in choices:
        if choice.casefold() == spelled:
            return choice
    raise InputError(f"{option_name(name)} must be one of {', '.join(choices)}, not '{given}'.")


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
