"""Tables with named columns, as spreadsheets save them, and cells as people type them."""

import csv
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

from ..errors import InputError, MissingPackageError
from .text import MAX_TEXT_BYTES, parse_number, read_text

Column = str | tuple[str, ...] | re.Pattern[str]
"""A column's name, several names of which any one will do, or a pattern for its name."""

WORKBOOKS = (".xlsx", ".xlsm")
_MAX_CELLS = 2_000_000

# A spreadsheet saves TRUE and FALSE in its user's language.
_YES = re.compile(
    "x|t|true|wahr|vrai|vero|verdadero|verdadeiro|waar|sant|sand|sann|tosi|prawda|pravda|igaz|doğru|истина|"
    "y|yes|j|ja|oui|s[iíì]|sim|tak|да|是|はい"
)
_NO = re.compile(
    "f|false|falsch|faux|falso|fals|onwaar|falskt|falsk|usann|epätosi|fałsz|nepravda|hamis|yanl[iı]ş|ложь|"
    "n|no|nein|non|nee|nej|nei|n[aã]o|nie|нет|否|いいえ|off|ok|keep|included?"
)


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


@dataclass(frozen=True)
class _Record:
    """A row as the file has it: the number of its first line, its lines, and its cells."""

    line: int
    text: list[str]
    cells: list[str]


def read_rows(path: Path, required: Sequence[Column]) -> list[Row]:
    """Read the rows under the first line that names all `required` columns, of a workbook or a text with any separator.

    Titles above that line, empty rows, comment lines and repeats of the header are passed over.
    """
    if path.suffix.lower() in WORKBOOKS:
        return _workbook_rows(path, required)
    lines = io.StringIO(read_text(path)).readlines()
    for separator in ",;\t|":
        records = _records(path, lines, separator)
        for start, header in enumerate(records):
            names = _names(header.cells)
            if all(_has_column(names, column) for column in required):
                for record in records[start:]:
                    _check_quotes(path, record, separator, len(names))
                return _rows(path, header.cells, [(record.line, record.cells) for record in records[start + 1 :]])
    for number, line in enumerate(lines, 1):
        if line.count('"') % 2:
            raise _open_quote(path, number)
    raise _no_header(path, required)


def _no_header(path: Path, required: Sequence[Column]) -> InputError:
    wanted = [" or ".join(one) if isinstance(one, tuple) else str(getattr(one, "pattern", one)) for one in required]
    return InputError(f"{path} has no header line with the columns {', '.join(wanted)}. Add it, and save as CSV.")


def _workbook_rows(path: Path, required: Sequence[Column]) -> list[Row]:
    """Read the one sheet that has the `required` columns."""
    tables = {}
    for title, lines in _read_sheets(path).items():
        for start, cells in enumerate(lines):
            if all(_has_column(_names(cells), column) for column in required):
                tables[title] = _rows(path, cells, list(enumerate(lines, 1))[start + 1 :])
                break
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on several sheets: {', '.join(tables)}. Hide all but one.")
    if not tables:
        raise _no_header(path, required)
    return next(iter(tables.values()))


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Read each visible sheet's cells as text. A formula gives the value that was last saved with it."""
    try:
        import openpyxl
    except ImportError:
        raise MissingPackageError.reading(path, "openpyxl") from None
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size <= MAX_TEXT_BYTES:
            values, formulas = (openpyxl.load_workbook(path, data_only=saved) for saved in (True, False))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, ParseError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged, has a password, or is no workbook. Save it again, or as CSV.") from error
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{path} unpacks to more than {MAX_TEXT_BYTES // 10**6} MB, the limit. Save it as CSV.")
    sheets = {}
    for sheet in (sheet for sheet in values.worksheets if sheet.sheet_state == "visible"):
        if sheet.max_row * sheet.max_column > _MAX_CELLS:
            raise InputError(f"The sheet {sheet.title} of {path} spans over {_MAX_CELLS:,} cells. Save it as CSV.")
        for merged in list(sheet.merged_cells.ranges):  # a cell that spans several rows holds for each of them
            sheet.unmerge_cells(merged.coord)
            for row in range(merged.min_row, merged.max_row):
                sheet.cell(row + 1, merged.min_col, sheet.cell(row, merged.min_col).value)
        for cell in (cell for row in formulas[sheet.title] for cell in row if cell.data_type == "f"):
            if (saved := sheet[cell.coordinate]).value is None and saved.data_type == "n":
                raise InputError(
                    f"The formula in cell {cell.coordinate} of {path} has no value yet. Open the workbook in a "
                    "spreadsheet, and save it."
                )
        sheets[sheet.title] = [["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values]
    return sheets


def _records(path: Path, lines: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, done = [], 0
    try:
        for cells in reader:
            records.append(_Record(done + 1, lines[done : reader.line_num], [cell.strip() for cell in cells]))
            done = reader.line_num
    except csv.Error as error:
        if reader.line_num > done + 1:
            raise _open_quote(path, done + 1) from error
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save the table again as CSV.") from error
    return records


def _has_column(names: list[str], column: Column) -> bool:
    if isinstance(column, re.Pattern):
        return any(map(column.fullmatch, names))
    return column in names if isinstance(column, str) else not set(column).isdisjoint(names)


def _check_quotes(path: Path, record: _Record, separator: str, columns: int) -> None:
    """Refuse a stray quotation mark, which takes the rows after it into one cell. A cell may have several lines."""
    try:
        list(csv.reader(record.text, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        # Text after a closing mark, as in `"a" ,b`, does no harm within one line.
        if len(record.text) > 1 or "end of data" in str(error):
            raise _open_quote(path, record.line) from None
    later_lines = [line for cell in record.cells for line in cell.split("\n")[1:]]
    if columns > 1 and any(line.count(separator) >= columns - 1 for line in later_lines):
        raise _open_quote(path, record.line)


def _open_quote(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a quotation mark is opened and not closed. Close or remove it.")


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


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows that share their columns as a CSV file, with four decimals."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows([round(cell, 4) if isinstance(cell, float) else cell for cell in row.values()] for row in rows)


def as_plain_text(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would take for a formula, at any of its separators."""
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""", r"\1'", text)


def yes_or_no(cell: str) -> bool | None:
    """Read a word for yes or no, or a number, of which only 0 is no. Returns None for any other text."""
    word = cell.lower().strip("'=(). ")
    with suppress(ValueError):
        return parse_number(word) != 0
    return True if _YES.fullmatch(word) else False if _NO.fullmatch(word) else None


def parse_path(cell: str, folder: Path) -> Path:
    """Make a path absolute. It may be quoted, start with ~ or have backslashes; a relative one starts at `folder`."""
    text = cell.strip().strip('"')
    if text.startswith(("~/", "~\\")):
        text = str(Path.home()) + text[1:]
    return (folder / text.replace("\\", "/")).absolute()
