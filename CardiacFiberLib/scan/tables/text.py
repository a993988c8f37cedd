"""The small text files that go with a scan."""

import re
import unicodedata
from pathlib import Path

from ...errors import InputError
from ..limits import MAX_TEXT_BYTES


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


def parse_number(text: str) -> float:
    """Parse a number with a decimal point or comma, and any thousands separators. Raises ValueError."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    # A lone point or comma is always the decimal one.
    grouped = re.fullmatch(r"[-+]?\d{1,3}(?:([ '])\d{3}(?:[.,]\d+)?|(,)\d{3}\.\d+|(\.)\d{3},\d+)", text)
    if grouped:
        text = text.replace(grouped[1] or grouped[2] or grouped[3], "")
    return float(text.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text) else text)
