"""Long tables of numbers as text, read and written without a Python step for each row."""

import warnings
from typing import IO

import numpy as np

_ROWS_AT_ONCE = 50_000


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


def parse_rows(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read rows of whole numbers that differ in length. Returns all values, and each row's start and length."""
    values = parse_numbers(("\n" + text + "\n").replace("\n", " nan "))
    breaks = np.flatnonzero(np.isnan(values))
    values[breaks] = 0
    if not np.all((np.abs(values) < 2**53) & (values == np.floor(values))):
        raise ValueError("not a whole number")
    lengths = np.diff(breaks) - 1
    return values.astype(np.int64), breaks[:-1][lengths > 0] + 1, lengths[lengths > 0]


def runs(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay n runs of `values` end to end. Returns their offsets (n + 1,) and their values."""
    offsets = np.r_[0, np.cumsum(lengths)]
    return offsets, values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]


def write_numbers(file: IO[str], pattern: str, table: np.ndarray) -> None:
    """Write each row of a table (n, k) by a %-pattern with k places."""
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        file.write(pattern * len(rows) % tuple(rows.ravel().tolist()))
