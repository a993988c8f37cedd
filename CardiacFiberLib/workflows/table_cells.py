"""Settings as people type them into the cells of a table."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..scan.tables.text import parse_number
from ..settings import setting_types

# A spreadsheet saves TRUE and FALSE in its user's language.
_YES = re.compile(
    "x|t|true|wahr|vrai|vero|verdadero|verdadeiro|waar|sant|sand|sann|tosi|prawda|pravda|igaz|doğru|истина|"
    "y|yes|j|ja|oui|s[iíì]|sim|tak|да|是|はい"
)
_NO = re.compile(
    "f|false|falsch|faux|falso|fals|onwaar|falskt|falsk|usann|epätosi|fałsz|nepravda|hamis|yanl[iı]ş|ложь|"
    "n|no|nein|non|nee|nej|nei|n[aã]o|nie|нет|否|いいえ|off|ok|keep|included?"
)


def yes_or_no(cell: str) -> bool | None:
    """Read a word for yes or no, or a number, of which only 0 is no. Returns None for any other text."""
    word = cell.lower().strip("'=(). ")
    with suppress(ValueError):
        return parse_number(word) != 0
    return True if _YES.fullmatch(word) else False if _NO.fullmatch(word) else None


def parse_setting(settings: type, name: str, cell: str, folder: Path, column: str = "") -> Any:
    """Parse the value of the field `name` of a settings dataclass.

    folder: where a relative path starts. column: what a message calls the cell, if not `name`.
    """
    kind, count = setting_types(settings)[name]
    if kind is Path:
        return parse_path(cell, folder)
    if kind is str:
        return cell.removeprefix("'")  # a spreadsheet needs an apostrophe before -x,y,z, and some save it
    try:
        if kind is bool:
            if (answer := yes_or_no(cell)) is None:
                raise ValueError
            return answer
        if count is None:
            return parse_number(cell)
        # A comma is a decimal comma, unless a space follows it or nothing else separates the numbers.
        parts = re.split(r"\s*,\s+|,?[\s;]+", cell.strip("'()[] "))
        numbers = [parse_number(part) for part in (parts[0].split(",") if len(parts) == 1 else parts)]
        if len(numbers) != count:
            raise ValueError
    except ValueError:
        wanted = "yes or no" if kind is bool else f"{count} numbers with spaces between them" if count else "a number"
        raise InputError(f"{column or name} must be {wanted}, not '{cell}'.") from None
    return numbers


def parse_path(cell: str, folder: Path) -> Path:
    """Make a path absolute. It may be quoted, start with ~ or have backslashes; a relative one starts at `folder`."""
    text = cell.strip().strip('"')
    if text.startswith(("~/", "~\\")):
        text = str(Path.home()) + text[1:]
    return (folder / text.replace("\\", "/")).absolute()
