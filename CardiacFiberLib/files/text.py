"""Text files: small ones and their numbers as people type them, long tables of numbers, and JSON."""

import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np

from ..errors import InputError

MAX_TEXT_BYTES = 32_000_000

_ROWS_AT_ONCE = 50_000


def read_text(path: Path) -> str:
    """Read a UTF-8 file. Other bytes, as in a comment saved in another encoding, are replaced."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than {MAX_TEXT_BYTES // 10**6} MB, the limit for a text file.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text or CSV, in UTF-8.")
    return text


def name_key(text: str) -> str:
    """Normalise a name for comparisons, which ignore letter case, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def parse_number(text: str) -> float:
    """Parse a number with a decimal point or comma, and any thousands separators. Raises ValueError."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    # A lone point or comma is always the decimal one.
    grouped = re.fullmatch(r"[-+]?\d{1,3}(?:([ '])\d{3}(?:[.,]\d+)?|(,)\d{3}\.\d+|(\.)\d{3},\d+)", text)
    if grouped:
        text = text.replace(grouped[1] or grouped[2] or grouped[3], "")
    return float(text.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text) else text)


def parse_numbers(text: str | bytes) -> np.ndarray:
    """Read all the numbers of a text, separated by white space. Raises ValueError if it holds anything else."""
    if not text.strip():
        return np.empty(0)
    with warnings.catch_warnings():
        # NumPy before 2.3 only warns, and returns what came before the fault.
        warnings.simplefilter("error", DeprecationWarning)
        try:
            return np.fromstring(text, sep=" ")
        except DeprecationWarning as warning:
            raise ValueError(str(warning)) from None


def write_numbers(file: IO[str], pattern: str, table: np.ndarray) -> None:
    """Write each row of a table (n, k) by a %-pattern with k places."""
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        file.write(pattern * len(rows) % tuple(rows.ravel().tolist()))


def plain(value: Any) -> Any:
    """Convert arrays and tuples to lists, paths to text, and NaN and infinity, which JSON lacks, to `None`."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value


def write_json(path: Path, content: Any) -> None:
    """Write `plain(content)` as an indented JSON file."""
    path.write_text(json.dumps(plain(content), indent=1) + "\n", encoding="utf-8")
