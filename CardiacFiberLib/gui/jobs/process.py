"""The worker as a child process, since a thread would starve beside Slicer's event loop."""

import json
import os
import shutil
import signal
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer

from ...files.text import plain
from .packages import outdated_modules

_PACKAGE_PARENT = Path(__file__).resolve().parents[3]
# The paths travel in the environment, as ASCII, so that no launcher or code page can alter them.
_START = (
    "import json, os, pathlib, sys; place, mailbox, parent, outdated = json.loads(os.environ['CARDIACFIBER_WORKER']); "
    "sys.modules.update(dict.fromkeys(outdated)); sys.path.insert(0, place); "
    "from CardiacFiberLib.cli.serving import serve; serve(pathlib.Path(mailbox), parent)"
)
_KILL_MS = 2000


class WorkerError(RuntimeError):
    """The worker crashed or met a fault of its own."""


class WorkerProcess:
    """Runs `cli.serving.serve`, from the first request until `stop`.

    Each line that it prints goes to the listener of the present request. So does the event "crashed", with the `log`.
    """

    def __init__(self) -> None:
        self.pid: int | None = None
        self._process: Any = None
        self._mailbox = Path()
        self._outdated: list[str] = []  # the modules that the process refuses to import
        self._waiting: dict[str, Any] | None = None
        self._listener: Callable[[dict[str, Any]], None] = lambda _: None

    def send(self, request: dict[str, Any], listener: Callable[[dict[str, Any]], None]) -> None:
        if self._outdated and self._outdated != outdated_modules():
            self.stop()
        if self._process is None:
            self._launch()
        self._process.readAllStandardError()  # the log of earlier jobs must not pile up
        self._waiting, self._listener = request, listener
        self._post()

    def withdraw(self) -> bool:
        """Take back a request that the worker has not been given yet. Returns whether there was one."""
        waiting, self._waiting = self._waiting, None
        return waiting is not None

    def poll(self, milliseconds: int) -> None:
        """Wait for the worker's next lines, without running Slicer's event loop."""
        if self._process is not None:
            self._process.waitForReadyRead(milliseconds)
            self._read()

    def stop(self) -> None:
        """End the process, and return only when it can no longer write a file."""
        process, self._process, self._waiting = self._process, None, None
        if process is None:
            return
        # PythonSlicer only launches the interpreter, which would outlive it. It ends when the interpreter has.
        if self.pid is not None:
            with suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            process.waitForFinished(_KILL_MS)
        # An interpreter that has not reported yet has no request, and ends when it fails to report.
        process.kill()
        process.waitForFinished(_KILL_MS)
        self._release(process)

    def _launch(self) -> None:
        interpreter = shutil.which("PythonSlicer")
        if interpreter is None:
            raise WorkerError("Slicer's own Python, PythonSlicer, was not found. Start Slicer from its launcher.")
        self._mailbox = Path(slicer.app.temporaryPath) / f"CardiacFiber-{uuid.uuid4().hex}.json"
        environment = qt.QProcessEnvironment.systemEnvironment()
        self._outdated = outdated_modules()
        setup = [str(_PACKAGE_PARENT), str(self._mailbox), os.getpid(), self._outdated]
        environment.insert("CARDIACFIBER_WORKER", json.dumps(setup))
        process = qt.QProcess(slicer.app)  # without a parent, PythonQt would delete it inside its own signal
        process.setProcessEnvironment(environment)
        process.connect("readyReadStandardOutput()", self._read)
        process.connect("finished(int,QProcess::ExitStatus)", self._ended)
        process.start(interpreter, ["-u", "-c", _START])
        if not process.waitForStarted():
            raise WorkerError(f"{interpreter} could not be started: {process.errorString()}")
        self._process = process

    def _post(self) -> None:
        # Only a worker whose process id is known gets work. Any other could not be stopped, and would go on writing.
        if self.pid is not None and self._waiting is not None:
            request, self._waiting = self._waiting, None
            written = Path(request["folder"]) / "request.json"
            written.write_text(json.dumps(plain(request)), encoding="ascii")
            written.replace(self._mailbox)

    def _read(self) -> None:
        while self._process is not None and self._process.canReadLine():
            line = self._process.readLine().data().decode(errors="replace")
            if not line.startswith('{"event"'):  # the launcher and C++ libraries also print
                continue
            event = json.loads(line)
            if event["event"] == "started":
                self.pid = event["pid"]
                self._post()
            else:
                self._listener(event)

    def _ended(self) -> None:
        process, self._process, self._waiting = self._process, None, None
        if process is not None:
            log = process.readAllStandardError().data().decode(errors="replace")
            self._release(process)
            self._listener({"event": "crashed", "log": log})

    def _release(self, process: Any) -> None:
        self.pid = None
        self._mailbox.unlink(missing_ok=True)
        process.deleteLater()
