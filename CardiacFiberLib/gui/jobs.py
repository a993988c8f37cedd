"""Jobs, and their queue for a module's worker: a child process, since a thread would starve beside the event loop."""

import json
import logging
import os
import shutil
import signal
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import qt
import slicer

from ..errors import InputError, RepairableError
from ..files.staging import remove_partial
from ..files.text import plain
from ..scan.scan import UnknownThicknessError
from ..scene.packing import new_scratch_folder
from ..scene.steps import Steps
from .packages import MISSING_KINDS, missing_error, missing_packages, outdated_modules

_PACKAGE_PARENT = Path(__file__).resolve().parents[2]
# The paths travel in the environment, as ASCII, so that no launcher or code page can alter them.
_START = (
    "import json, os, pathlib, sys; place, mailbox, parent, outdated = json.loads(os.environ['CARDIACFIBER_WORKER']); "
    "sys.modules.update(dict.fromkeys(outdated)); sys.path.insert(0, place); "
    "from CardiacFiberLib.cli.serving import serve; serve(pathlib.Path(mailbox), parent)"
)
_KILL_MS = 2000

_GRACE_SECONDS = 0.75  # for the worker to clear up before it is killed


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


class CancelledError(RuntimeError):
    """The job was cancelled."""


class Job:
    """Runs `Steps`. Once `running` is False, it has a `value` or an `error`, and its scratch folder is gone.

    kind: what it does, such as "fit" or "scan".
    listeners: called after each change of `stage` and `fraction`, and at the end.
    out: what it writes outside its scratch folder, to be cleared of partial files after a crash.
    """

    def __init__(self, kind: str, steps: Callable[[Path], Steps], process: WorkerProcess, out: Path | None) -> None:
        self.kind, self.process, self._out = kind, process, out
        self.stage, self.fraction, self.running = "Waiting for the running job", 0.0, True
        self.value: Any = None
        self.error: BaseException | None = None
        self.warnings: list[str] = []
        self.listeners: list[Callable[[], None]] = []
        self.folder = new_scratch_folder()
        self._steps = steps(self.folder)
        self.started = self._cancelled = self._in_worker = self._in_slicer = False

    def start(self) -> None:
        self.stage, self.started = "Starting", True
        self._advance(None)

    def wait(self) -> Any:
        """Keep Slicer responsive until the end, then return the value or raise the error."""
        try:
            while self.running:
                self.process.poll(30)
                slicer.app.processEvents()
        finally:
            self.cancel()
        if self.error is not None:
            raise self.error
        return self.value

    def cancel(self) -> None:
        """End the job within a second."""
        if not self.running or self._cancelled:
            return
        self._cancelled = True
        if self._in_worker and not self.process.withdraw():
            with suppress(OSError):
                (self.folder / "cancel").touch()
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._in_worker and time.monotonic() < deadline:
                self.process.poll(30)
            if self._in_worker:
                self.process.stop()
        if not self._in_slicer:  # otherwise `_advance` ends it at the next request
            self._end(error=CancelledError("Cancelled."))

    def _advance(self, answer: Any) -> None:
        self._in_slicer = True
        try:
            request = self._steps.throw(answer) if isinstance(answer, Exception) else self._steps.send(answer)
            if self._cancelled:
                raise CancelledError("Cancelled.")
            self._in_worker = True
            self.process.send(request | {"folder": self.folder}, self._receive)
        except StopIteration as end:
            self._end(value=end.value)
        except Exception as error:
            self._end(error=error)
        finally:
            self._in_slicer = False

    def _receive(self, event: dict[str, Any]) -> None:
        if not self._in_worker:
            return
        if event["event"] == "progress":
            self.stage, self.fraction = event["stage"], event["fraction"]
            self._tell()
        elif event["event"] == "warning":
            self.warnings.append(event["text"])
        elif event["event"] != "message":
            self._in_worker = False
            if not self._cancelled:
                self._advance(event if event["event"] == "done" else self._failure(event))

    def _failure(self, event: dict[str, Any]) -> Exception:
        if event["event"] == "cancelled":
            return CancelledError("Cancelled.")
        if event.get("kind") in MISSING_KINDS and missing_packages():
            return missing_error()
        if event["event"] == "crashed" or "traceback" in event:
            logging.error("The CardiacFiber worker failed.\n%s", event.get("traceback") or event["log"])
            crash = "The computation ended abruptly, perhaps for lack of memory. Slicer's error log has the details."
            return WorkerError(event.get("message", crash))
        # The user chose a node or a file, and does not know the worker's copy of it.
        message = event["message"].replace(f"{self.folder}{os.sep}", "")
        if event["kind"] == UnknownThicknessError.__name__:
            return UnknownThicknessError(message)
        choices = [(choice["label"], choice["settings"]) for choice in event["choices"]]
        return RepairableError(message, choices) if choices else InputError(message)

    def _end(self, value: Any = None, error: BaseException | None = None) -> None:
        self._steps.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._out is not None:
            remove_partial(self._out)
        self.value, self.error, self.running, self._in_worker = value, error, False, False
        self._tell()

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()


class Worker:
    """Runs a module's jobs in turn. Closing or opening a scene cancels them, and ends the process with its data."""

    def __init__(self) -> None:
        self.process = WorkerProcess()
        self.jobs: list[Job] = []  # those that run or wait
        self.job: Job | None = None  # the one that was asked for last
        self.listeners: list[Callable[[], None]] = []  # called when a job begins or ends
        for event in (slicer.mrmlScene.StartCloseEvent, slicer.mrmlScene.StartImportEvent):
            slicer.mrmlScene.AddObserver(event, lambda *_: self.stop())
        slicer.app.connect("aboutToQuit()", self.stop)

    @property
    def busy(self) -> bool:
        return bool(self.jobs)

    def is_running(self, *kinds: str) -> bool:
        """Whether a job of one of these kinds runs or waits."""
        return any(job.kind in kinds for job in self.jobs)

    def start(self, kind: str, steps: Callable[[Path], Steps], out: Path | None = None, *, apart: bool = False) -> Job:
        """Start a job after those before it. An error that is known at once is raised.

        apart: give it a process of its own, since it may take hours.
        """
        job = self.job = Job(kind, steps, WorkerProcess() if apart else self.process, out)
        self.jobs.append(job)
        job.listeners.append(lambda: self._follow(job))
        self._start_next(job.process)
        if job.error is not None:
            raise job.error
        return job

    def cancel(self, *kinds: str) -> None:
        """Cancel the jobs of these kinds, or all. The process keeps its earlier stages if it can."""
        for job in self.jobs[::-1]:  # the waiting ones first, so that none of them starts
            if not kinds or job.kind in kinds:
                job.cancel()

    def stop(self) -> None:
        self.cancel()
        self.process.stop()

    def _follow(self, job: Job) -> None:
        if not job.running and job in self.jobs:
            self.jobs.remove(job)
            if job.process is not self.process:
                job.process.stop()
            self._start_next(self.process)

    def _start_next(self, process: WorkerProcess) -> None:
        job = next((job for job in self.jobs if job.process is process), None)
        if job is not None and not job.started:
            job.start()
        for listener in self.listeners:
            listener()


@cache
def worker_of(module: str) -> Worker:
    """Return the one worker of a module, which its panel shares with the console."""
    return Worker()
