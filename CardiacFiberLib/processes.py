"""A second process for independent work that holds Python's lock, such as drawing figures.

`multiprocessing` would run a user's unguarded script again, or fork a process that has threads. This starts a plain
interpreter instead, and never depends on it: whatever it has not begun, or fails to do, the first process does.
"""

import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from .cores import allowed_cores

Value = TypeVar("Value")

_MAX_BYTES = 200e6  # of the arrays that the second process gets a copy of
_START = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {__name__} import _serve; _serve(sys.argv[2])"
_Process = subprocess.Popen[bytes]
_current: ContextVar[_Process | None] = ContextVar("second_process", default=None)


@contextmanager
def second_process(module: str) -> Iterator[None]:
    """Keep a process ready for the next `share_calls` in a `with` block. It imports this module meanwhile."""
    if _current.get() is not None or (process := _start(f"{__package__}.{module}")) is None:
        yield
        return
    token = _current.set(process)
    try:
        yield
    finally:
        _current.reset(token)
        _end(process)


def share_calls(calls: Sequence[Callable[[], Value]]) -> list[Value]:
    """Make the calls and return their values. A `second_process` takes them from the front, and this one from the back.

    The calls and their values must pickle. A call may be repeated, and must not rely on another's effects.
    """
    process, waiting = _current.get(), deque(range(len(calls)))
    values: dict[int, Value] = {}
    _current.set(None)  # a process serves once
    talk = None if process is None else _start_talk(process, calls, waiting, values)
    gc.freeze()  # or searching the libraries' objects for cycles takes a tenth of the time of drawing
    try:
        while (index := _take(waiting.pop)) is not None:
            values[index] = calls[index]()
    except BaseException:
        if process is not None:
            _end(process)
        raise
    finally:
        gc.unfreeze()
    if talk is not None and len(values) < len(calls):  # a process that is still starting is not waited for
        talk.join()
    return [values[index] if index in values else call() for index, call in enumerate(calls)]


def _start(module: str) -> _Process | None:
    # In a program that embeds Python, the executable may be that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if allowed_cores() < 2 or not is_python:
        return None
    paths = [*map(str, sys.path), str(Path(__file__).resolve().parents[1])]
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(paths), module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return None


def _end(process: _Process) -> None:
    """End the process before the caller clears up, so that it writes nothing afterwards."""
    assert process.stdin and process.stdout
    process.kill()
    with suppress(OSError):
        process.stdin.close()  # which ends the interpreter behind a launcher, such as Slicer's
    process.wait()
    process.stdout.close()


def _take(pop: Callable[[], int]) -> int | None:
    try:
        return pop()
    except IndexError:
        return None


def _start_talk(
    process: _Process, calls: Sequence[Callable[[], Any]], waiting: deque[int], values: dict[int, Any]
) -> threading.Thread | None:
    """Start a thread that hands out the `waiting` calls, and adds to `values`. None if they are too large to copy."""
    arrays: list[pickle.PickleBuffer] = []
    pickle.dumps(calls, protocol=5, buffer_callback=arrays.append)
    if sum(array.raw().nbytes for array in arrays) > _MAX_BYTES:
        return None
    unsent = [pickle.dumps(calls, protocol=5)]  # at once, so that what they share is sent once

    def ask(request: bytes | int | None) -> Any:
        assert process.stdin and process.stdout
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)

    def hand_out() -> None:
        with suppress(Exception):  # the first process then makes these calls, and raises any error that is theirs
            ask(unsent.pop())
            while (index := _take(waiting.popleft)) is not None:
                ask(index)
            values.update(ask(None))

    thread = threading.Thread(target=hand_out, daemon=True)
    thread.start()
    return thread


def _serve(module: str) -> None:
    """Take the calls, make those whose indices follow, and then give their values. It ends when the pipe closes."""
    # Libraries print to the standard output, and on Windows some cannot load while a thread reads the standard input.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    received: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        with suppress(Exception):
            while True:
                received.put(pickle.load(requests))
        os._exit(0)

    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    import_module(module)
    gc.freeze()
    calls, values = pickle.loads(received.get()), {}
    answer(None)
    while (index := received.get()) is not None:
        values[index] = calls[index]()
        answer(None)
    answer(values)
    os._exit(0)
