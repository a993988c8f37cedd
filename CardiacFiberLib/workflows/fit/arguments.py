"""Settings as a command line, for those who run a command in a process of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..setting_types import option_name
from .settings import FitSettings


def as_options(settings: Mapping[str, Any]) -> list[str]:
    """Arguments that set these settings. `None` and `False` need none."""
    arguments = []
    for name, value in settings.items():
        if value is True:
            arguments.append(option_name(name))
        elif value is None or value is False:
            continue
        elif isinstance(value, str | Path):
            arguments.append(f"{option_name(name)}={value.absolute() if isinstance(value, Path) else value}")
        else:
            arguments += [option_name(name), *map(str, value if isinstance(value, Iterable) else [value])]
    return arguments


def fit_arguments(
    scans: Sequence[Path | str],
    anatomy: Path | str | None,
    out: Path | str,
    settings: FitSettings,
    *,
    report: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """List the command line's arguments, from "fit" on, that run this fit."""
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    changed = {name: value for name, value in values.items() if value != getattr(FitSettings, name)}
    files = {"anatomy": anatomy and Path(anatomy), "out": Path(out), "no_report": not report, "overwrite": overwrite}
    return ["fit", *(str(Path(scan).absolute()) for scan in scans), *as_options(files | changed)]
