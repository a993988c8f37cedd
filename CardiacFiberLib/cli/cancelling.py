"""Cancelling a command by a signal, by a file or when its parent process ends, without leaving files behind."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..files.staging import abandon_outputs, is_running

CANCELLED = 130

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.5  # for the work to unwind, which it cannot do inside a long numerical call


@contextmanager
def cancellable(cancel_file: Path | None, parent: int | None, announce: Callable[[], None]) -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the `with` block when the command is cancelled.

    If the block does not end soon after, remove its unfinished outputs, call `announce` and end the process.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    finished, interrupted = threading.Event(), threading.Event()
    should_stop = stop_request(cancel_file, parent)
    # Temporary files can hold a patient's images, so they share one folder that a forced end also removes.
    usual_folder, scratch = tempfile.tempdir, tempfile.mkdtemp(prefix="cardiacfiber-")

    def interrupt(*_: Any) -> None:
        if not interrupted.is_set():  # a second Ctrl-C must not break off the clearing up
            interrupted.set()
            raise KeyboardInterrupt

    def watch() -> None:
        while not (interrupted.is_set() or should_stop()):
            if finished.wait(_POLL_SECONDS):
                return
        _signal_main_thread()
        if not finished.wait(_GRACE_SECONDS):
            abandon_outputs()
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):
                announce()
            os._exit(CANCELLED)

    names = [getattr(signal, name) for name in ("SIGINT", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    # What `nohup` or a shell has set to be ignored stays so.
    handled = [signal.SIGTERM, *(number for number in names if signal.getsignal(number) != signal.SIG_IGN)]
    usual_handlers = {number: signal.signal(number, interrupt) for number in handled}
    watcher = threading.Thread(target=watch, daemon=True)
    try:
        tempfile.tempdir = scratch
        watcher.start()
        yield
    finally:
        finished.set()
        interrupted.set()
        tempfile.tempdir = usual_folder
        shutil.rmtree(scratch, ignore_errors=True)
        if watcher.is_alive():
            watcher.join()
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)


def stop_request(cancel_file: Path | None, parent: int | None) -> Callable[[], bool]:
    """Return a function that tells whether the caller wants the work to stop, or has ended."""
    if cancel_file is None and parent is None:
        return lambda: False
    first_parent = os.getppid()

    def should_stop() -> bool:
        if cancel_file and (cancel_file.exists() or not cancel_file.parent.is_dir()):
            return True
        return os.getppid() != first_parent or not is_running(parent or first_parent)

    return should_stop


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:  # only a signal to that very thread wakes it from waiting on a child process
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
