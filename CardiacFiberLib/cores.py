"""Sharing the machine: its cores among array work, and its memory."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from .progress import Progress

Item = TypeVar("Item")
Value = TypeVar("Value")

_M_ARENA_MAX = -8  # from glibc's malloc.h
_MAX_THREADS = 4  # each holds a slice's work in memory


def available_cores() -> int:
    """Count the cores that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_cores() -> int:
    """Count the cores that one command may keep busy: all, unless a batch or the user has set OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit) if limit.isdecimal() else available_cores(), 1)


def limit_blas_threads() -> None:
    """Keep OpenBLAS to one thread, unless the user has set its number. This must precede the import of NumPy.

    A fit's matrices are too small to gain from more, and on a busy machine waiting threads spin for most of the time.
    """
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def one_blas_thread() -> AbstractContextManager[object]:
    """Do as `limit_blas_threads` within a `with` block, in a user's process that has already imported NumPy."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        with suppress(ModuleNotFoundError):  # Slicer does not bundle it, and its panels work in a process of ours
            from threadpoolctl import threadpool_limits

            return threadpool_limits(1, user_api="blas")
    return nullcontext()


def share_one_heap() -> None:
    """Let all threads reuse each other's freed arrays. This affects the whole process, so only our own call it.

    Linux's C library would keep a heap for each thread, and a fit would need a fifth more memory.
    """
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Return freed arrays' memory to the system. Linux's C library keeps it, where no library that loads can use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def thread_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Apply the function to each item, in as many threads as there are `allowed_cores`."""
    with _thread_pool() as pool:
        return list(pool.map(function, items))


def staged_map(
    function: Callable[[Item], Value], items: Iterable[Item], stages: Sequence[str], progress: Progress
) -> list[Value]:
    """Do as `thread_map`, and report each item's stage from the caller's thread while waiting for its value."""
    with _thread_pool() as pool:
        values, done = pool.map(function, items), []
        for index, stage in enumerate(stages):
            progress(stage, index / len(stages))
            done.append(next(values))
        return done


@contextmanager
def _thread_pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(allowed_cores(), _MAX_THREADS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(first: Callable[[], Item], second: Callable[[], Value]) -> tuple[Item, Value]:
    """Call two independent functions at once, as far as `thread_map` allows, and return both values."""
    calls: list[Callable[[], Any]] = [first, second]
    one, other = thread_map(lambda call: call(), calls)
    return one, other
