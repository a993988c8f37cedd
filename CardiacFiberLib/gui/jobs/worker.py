"""Jobs, and the queue in which they wait for a module's worker process."""

import logging
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import slicer

from ...errors import InputError, RepairableError
from ...files.staging import remove_partial
from ...scan.scan import UnknownThicknessError
from ...scene.packing import new_scratch_folder
from ...scene.steps import Steps
from .packages import MISSING_KINDS, missing_error, missing_packages
from .process import WorkerError, WorkerProcess

_GRACE_SECONDS = 0.75  # for the worker to clear up before it is killed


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
