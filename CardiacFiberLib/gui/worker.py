"""The command line as a child process, since a thread would starve beside Slicer's event loop."""

import json
import logging
import os
import shutil
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer

from ..errors import InputError, RepairableError
from ..scene.packing import new_scratch_folder
from ..workflows.staging import remove_partial

Prepare = Callable[[Path], Sequence[str]]
"""Writes a job's inputs into its scratch folder, and returns its command line from the verb on."""

Finish = Callable[[Path, dict[str, Any]], Any]
"""Takes what it needs from the scratch folder and from the last line of `--json`. Returns the job's value."""

_PACKAGE_PARENT = Path(__file__).resolve().parents[2]
# The arguments travel in the environment, as ASCII, so that no launcher or code page can alter a path.
_START = (
    "import json, os, sys; place, arguments = json.loads(os.environ['CARDIACFIBER_JOB']); sys.path.insert(0, place); "
    "from CardiacFiberLib.cli import main; sys.exit(main(arguments))"
)
_GRACE = 750  # ms for a worker to clear up before it is killed


class CancelledError(RuntimeError):
    """The job was cancelled."""


class WorkerError(RuntimeError):
    """The worker crashed or met a fault of its own."""


class Job:
    """One command. Once `running` is False, it has a `value` or an `error`, and its scratch folder is gone.

    listeners: called after each change of `stage` and `fraction`, and at the end.
    out: what the command writes outside its scratch folder, to be cleared of partial files after a crash.
    """

    def __init__(self, prepare: Prepare, finish: Finish, out: Path | None = None) -> None:
        self.stage, self.fraction, self.running = "Starting", 0.0, True
        self.value: Any = None
        self.error: BaseException | None = None
        self.messages: list[str] = []
        self.warnings: list[str] = []
        self.listeners: list[Callable[[], None]] = []
        self.pid: int | None = None
        self._finish, self._out, self._last, self._cancelled = finish, out, dict[str, Any](), False
        self.folder = new_scratch_folder()
        try:
            self._launch(prepare(self.folder))
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise

    def wait(self) -> Any:
        """Keep Slicer responsive until the end, then return the value or raise the error."""
        try:
            while self.running:
                self._process.waitForFinished(30)
                slicer.app.processEvents()
        finally:
            self.cancel()
        if self.error is not None:
            raise self.error
        return self.value

    def cancel(self) -> None:
        """End the worker within a second."""
        if not self.running or self._cancelled or self._process is None:
            return
        self._cancelled, process = True, self._process
        with suppress(OSError):
            (self.folder / "cancel").touch()
        process.waitForFinished(_GRACE)
        if self.running:
            # PythonSlicer only launches the interpreter, which would outlive it.
            if self.pid is not None:
                with suppress(OSError):
                    os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            process.kill()
            process.waitForFinished(200)
            self._end()

    def _launch(self, arguments: Sequence[str]) -> None:
        interpreter = shutil.which("PythonSlicer")
        if interpreter is None:
            raise WorkerError("Slicer's own Python, PythonSlicer, was not found. Start Slicer from its launcher.")
        steering = ["--json", f"--cancel-file={self.folder / 'cancel'}", f"--parent={os.getpid()}"]
        environment = qt.QProcessEnvironment.systemEnvironment()
        environment.insert("CARDIACFIBER_JOB", json.dumps([str(_PACKAGE_PARENT), [*map(str, arguments), *steering]]))
        environment.insert("TMPDIR", str(self.folder))
        self._process: Any = qt.QProcess(slicer.app)  # without a parent, PythonQt would delete it inside its own signal
        self._process.setProcessEnvironment(environment)
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._end)
        self._process.start(interpreter, ["-u", "-c", _START])
        if not self._process.waitForStarted():
            raise WorkerError(f"{interpreter} could not be started: {self._process.errorString()}")

    def _read(self) -> None:
        while self._process is not None and self._process.canReadLine():
            line = self._process.readLine().data().decode(errors="replace")
            if not line.startswith('{"event"'):  # the launcher and C++ libraries also print
                continue
            event = json.loads(line)
            if event["event"] == "started":
                self.pid = event["pid"]
            elif event["event"] == "progress":
                self.stage, self.fraction = event["stage"], event["fraction"]
                self._tell()
            elif event["event"] in ("message", "warning"):
                (self.messages if event["event"] == "message" else self.warnings).append(event["text"])
            else:
                self._last = event

    def _end(self) -> None:
        self._read()
        process, self._process = self._process, None
        if process is None:
            return
        try:
            self._raise_failure(process.readAllStandardError().data().decode(errors="replace"))
            self.value = self._finish(self.folder, self._last)
        except Exception as error:
            self.error = error
            if not isinstance(error, InputError | CancelledError | WorkerError):
                logging.exception("A CardiacFiber job could not be finished.")
        finally:
            process.deleteLater()
            shutil.rmtree(self.folder, ignore_errors=True)
            if self._out is not None:
                remove_partial(self._out)
            self.running = False
        self._tell()

    def _raise_failure(self, log: str) -> None:
        last = self._last
        if self._cancelled or last.get("event") == "cancelled":
            raise CancelledError("Cancelled.")
        if last.get("event") == "done":
            return
        if last and "traceback" not in last:
            # The user chose a node or a file, and does not know the worker's copy of it.
            message = last["message"].replace(f"{self.folder}{os.sep}", "")
            choices = [(choice["label"], choice["settings"]) for choice in last["choices"]]
            raise RepairableError(message, choices) if choices else InputError(message)
        logging.error("The CardiacFiber worker failed.\n%s\n%s", last.get("traceback", ""), log)
        crash = "The computation ended abruptly, perhaps for lack of memory. Slicer's error log has the details."
        raise WorkerError(last.get("message", crash))

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()


class Worker:
    """Runs one job at a time, and cancels it when the scene closes."""

    def __init__(self) -> None:
        self.job: Job | None = None

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

    def start(self, prepare: Prepare, finish: Finish, out: Path | None = None) -> Job:
        if self.busy:
            raise InputError("Another job is still running. Wait for it, or cancel it.")
        job = self.job = Job(prepare, finish, out)
        scene = slicer.mrmlScene
        observer = scene.AddObserver(scene.StartCloseEvent, lambda *_: job.cancel())
        job.listeners.append(lambda: None if job.running else scene.RemoveObserver(observer))
        return job

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
