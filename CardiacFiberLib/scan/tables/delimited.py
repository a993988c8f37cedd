"""Tables with named columns, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from .text import parse_number, read_text


@dataclass(frozen=True)
class Row:
    """One row's cells, stripped, by column name in lower case with underscores. Absent cells are empty."""

    path: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def number(self, column: str) -> float:
        try:
            return parse_number(self.cells[column])
        except ValueError:
            raise self.error(f"{column} must be a number, not '{self.cells[column]}'.") from None

    def index(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer() or value < 0:
            raise self.error(f"{column} must be a whole number from 0, not '{self.cells[column]}'.")
        return int(value)


def read_rows(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names all `required` columns, whichever separator it uses.

    Titles above that line, empty rows, comment lines and repeats of the header are passed over.
    """
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Save the table again as CSV.") from error
        for start, (_, cells) in enumerate(lines):
            if set(required) <= set(_names(cells)):
                return _rows(path, cells, lines[start + 1 :])
    raise InputError(f"{path} has no header line with the columns {', '.join(required)}. Add it, and save as CSV.")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.lower().lstrip("#\ufeff -")) for cell in cells]


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> list[Row]:
    names = _names(header)
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}. Remove one.")
    rows = []
    for line, cells in lines:
        is_comment = bool(cells) and cells[0].startswith("#") and (cells[0].startswith("# ") or not any(cells[1:]))
        if not any(cells) or is_comment or _names(cells) == names:
            continue
        padded = cells + [""] * (len(names) - len(cells))
        row = Row(path, line, {name: cell for name, cell in zip(names, padded, strict=False) if name})
        if any(cells[len(names) :]):
            raise row.error("there are more cells than columns. Put quotes round a cell that holds the separator.")
        rows.append(row)
    return rows
