"""Running commands in separate processes, so that a crash or a lack of memory ends only one case."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...progress import Progress

_PACKAGE_PARENT = Path(__file__).resolve().parents[3]
# The package need not be installed, as in Slicer. The arguments travel as ASCII, which no code page alters.
_START = (
    "import json, sys; place, arguments = json.load(sys.stdin); sys.path.insert(0, place); "
    "import CardiacFiberLib; del sys.path[0]; from CardiacFiberLib.cli import main; sys.exit(main(arguments))"
)
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


class Subprocesses:
    """Runs commands from any thread. Each gets `threads` threads, and keeps its temporary files in `scratch`."""

    def __init__(self, scratch: Path, threads: int) -> None:
        self.scratch = scratch
        self._environment = {**dict.fromkeys(_THREAD_LIMITS, str(threads)), **os.environ, "TMPDIR": str(scratch)}
        self._running: set[int] = set()
        self._stopped = threading.Event()

    def run(self, arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
        """Run a command and return its outcome, as `--json` gives it. If it fails, raise `InputError`."""
        if self._stopped.is_set():
            raise InputError("The batch was cancelled.")
        # A child ends by itself once its parent or the scratch folder is gone.
        control = ["--json", f"--cancel-file={self.scratch / 'cancel'}", f"--parent={os.getpid()}"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        last: dict[str, Any] = {}
        with subprocess.Popen([sys.executable, "-P", "-c", _START], env=self._environment, **pipes) as process:
            assert process.stdin and process.stdout
            pids = {process.pid}
            self._watch(pids)
            with suppress(OSError), process.stdin:
                process.stdin.write(json.dumps([str(_PACKAGE_PARENT), [*arguments, *control]]).encode())
            for line in process.stdout:
                if line.startswith(b'{"event"') and line.endswith(b"\n"):  # C++ libraries also print
                    last = json.loads(line)
                    if last["event"] == "started":  # a launcher, such as Slicer's, is not the interpreter
                        pids.add(last["pid"])
                        self._watch(pids)
                    elif last["event"] == "progress":
                        progress(last["stage"], last["fraction"])
            self._running -= pids
        if last.get("event") == "error":
            repairs = [f"{choice['label']} ({shlex.join(choice['options'])})" for choice in last["choices"]]
            advice = f" In this case's row, set the column for: {'; or '.join(repairs)}." if repairs else ""
            raise InputError(last["message"] + advice)
        if last.get("event") != "done":
            raise InputError(
                f"The fit ended abruptly with status {process.returncode}, perhaps for lack of memory. "
                "Run the batch again, with fewer --jobs."
            )
        return last

    def stop(self) -> None:
        """End the running commands at once, and start no other."""
        self._stopped.set()
        self._watch(set())

    def _watch(self, pids: set[int]) -> None:
        """Note that these processes run. Once `stop` has been called, kill all that do."""
        self._running |= pids
        if not self._stopped.is_set():
            return
        for pid in list(self._running):
            with suppress(OSError):
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
