"""Sharing array work among the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_THREADS = 4  # each holds a slice's work in memory


def available_cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_blas_threads() -> None:
    """Keep OpenBLAS to one thread, unless the user has set its number. This must precede the import of NumPy.

    A fit's matrices are too small to gain from more, and on a busy machine waiting threads spin for most of the time.
    """
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def thread_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """The function's value for each item, in order. Within OMP_NUM_THREADS, which a batch sets for its cases."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    pool = ThreadPoolExecutor(max(min(int(limit) if limit.isdecimal() else available_cores(), _MOST_THREADS), 1))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
