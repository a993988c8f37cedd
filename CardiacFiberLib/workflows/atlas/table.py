"""A heart's file with its own landmarks, and a table of such hearts."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...estimators.lowrank.tensors import AXES
from ...files.tables import Row, read_rows, write_rows
from ...settings import FitSettings, Point, coerce_fields, parse_setting, setting_types

ANATOMY_SETTINGS = ("myocardium", "base", "apex", "rv_insertion", "levels", "mesh_size", "frame")


@dataclass(frozen=True)
class HeartFile:
    """One heart on disk. The landmarks and the rest are as in `FitSettings`, and are found automatically if left out.

    field: a result folder, a mesh with a `fiber` array, or a tensor volume.
    anatomy: the wall in which the fibers lie. A tensor volume needs it; the others bring their own.
    tensor_axes: the axes in which a tensor volume is expressed, where they are not the usual ones for its format.
    """

    field: Path
    anatomy: Path | None = None
    myocardium: str | None = None
    base: Point | None = None
    apex: Point | None = None
    rv_insertion: Point | None = None
    levels: tuple[float, float] | None = None
    mesh_size: float | None = None
    tensor_axes: str | None = None
    frame: int | None = None

    def __post_init__(self) -> None:
        coerce_fields(self, {}, {"tensor_axes": AXES})
        FitSettings(**self.anatomy_settings())

    def anatomy_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ANATOMY_SETTINGS if getattr(self, name) is not None}


_COLUMNS = tuple(setting_types(HeartFile))


def read_heart_table(path: Path) -> list[HeartFile]:
    """Read a row per heart, with columns named as the fields of `HeartFile`. Paths are relative to the table."""
    rows = read_rows(path, ["field"])
    if not rows:
        raise InputError(f"{path} lists no hearts. Add a row for each, under the header.")
    _check_columns(rows[0])
    hearts = []
    for row in rows:
        if not row.cells["field"]:
            raise row.error("the column `field` is empty. Name the heart's file, or remove the row.")
        try:
            hearts.append(
                HeartFile(**{name: parse_cell(name, row.cells.get(name, ""), path.parent) for name in _COLUMNS})
            )
        except InputError as error:
            raise row.error(str(error)) from error
    return hearts


def write_heart_table(path: Path, hearts: Sequence[HeartFile]) -> None:
    write_rows(path, [{name: cell_text(value) for name, value in vars(heart).items()} for heart in hearts])


def parse_cell(name: str, text: str, folder: Path = Path()) -> Any:
    """Parse a field of `HeartFile` as a person types it. Paths are relative to `folder`; empty is None."""
    return parse_setting(HeartFile, name, text.strip(), folder) if text.strip() else None


def cell_text(value: Any) -> str:
    """Write a value as the text that `parse_cell` reads back."""
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, tuple | list):
        return " ".join(map(cell_text, value))
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _check_columns(row: Row) -> None:
    """Refuse a column whose name looks like a misspelt setting. Other columns are the user's own."""
    absent = [name for name in _COLUMNS if name not in row.cells]
    for column in sorted(row.cells.keys() - _COLUMNS):
        if meant := get_close_matches(column, absent, 1, 0.75):
            raise InputError(
                f"{row.path} has a column `{column}`, which is not read. Name it `{meant[0]}`, or remove it."
            )
