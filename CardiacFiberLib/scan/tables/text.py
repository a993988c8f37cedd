"""The small text files that go with a scan."""

import re
from pathlib import Path

from ...errors import InputError
from ..limits import MAX_TEXT_BYTES


def read_text(path: Path) -> str:
    """A UTF-8 file's text. Other bytes, as in a comment saved in another encoding, are replaced."""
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
    """A number with a decimal point or a decimal comma. Raises ValueError for anything else."""
    text = text.strip().replace("−", "-")
    return float(text.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text) else text)
