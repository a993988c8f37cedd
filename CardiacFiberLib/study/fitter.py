"""Bringing each case's folder up to date: a new fit, a report with other colour ranges, or nothing.

Each command runs in a process of its own, so that a crash or a lack of memory ends only one case.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import InputError
from ..field.field import FIBERS_FILE
from ..files.staging import check_folder, whole_folder
from ..messages import Note
from ..plotting.scales import Ranges
from ..progress import Progress, silent
from ..result.folder import FIGURES_FOLDER, REPORT_FILE, RESULT, RESULTS_FILE, read_description, read_summary
from ..settings import fit_arguments
from ..version import __version__
from .case_record import Inputs, are_present, read_inputs, scan_key, what_changed, write_record
from .cases import SEGMENTS_FILE, Outcome, read_result
from .cohort import Case

_PROGRESS_SECONDS = 0.2


_PACKAGE_PARENT = Path(__file__).resolve().parents[2]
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


@dataclass(frozen=True)
class Fitter:
    """Fits the cases of a cohort, each in a process of its own.

    out: the study's folder. ranges: of the reports' colour scales. `report` and `overwrite` are as for `batch`.
    """

    subprocesses: "Subprocesses"
    out: Path
    report: bool
    overwrite: bool
    ranges: Ranges

    def run(
        self, cases: Sequence[Case], jobs: int, progress: Progress, warn: Callable[[str], None]
    ) -> tuple[Outcome, ...]:
        """Update `jobs` cases at a time, and `warn` of each failure as it happens."""
        fractions: dict[str, float] = {}
        finished: SimpleQueue[Future[Outcome]] = SimpleQueue()
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = [pool.submit(self._outcome, case, fractions) for case in cases]
            for future in futures:
                future.add_done_callback(finished.put)
            done = 0
            while done < len(cases):
                fraction = min((done + sum(fractions.copy().values())) / len(cases), 1.0)
                progress(f"Fitting the cohort: {done} of {len(cases)} done", fraction)
                try:
                    outcome = finished.get(timeout=_PROGRESS_SECONDS).result()
                except Empty:
                    continue
                done += 1
                fractions.pop(outcome.case.folder, None)
                if outcome.status == "failed":
                    warn(Note("case_failed", f"{outcome.case.name} failed. {outcome.message}"))
            return tuple(future.result() for future in futures)
        finally:
            self.subprocesses.stop()
            pool.shutdown(cancel_futures=True)

    def _outcome(self, case: Case, fractions: dict[str, float]) -> Outcome:
        folder = self.out / case.folder
        try:
            if case.problem:
                raise InputError(case.problem)
            inputs = read_inputs(case)
            kept = self._is_up_to_date(case, inputs, folder)
            if not kept:
                self._fit(case, inputs, folder, lambda _, fraction: fractions.update({case.folder: fraction}))
            elif self.report and self._report_is_outdated(folder):
                self._draw_report(folder)
            status = "kept" if kept else "fitted"
            return Outcome(case, folder, status, "", *read_result(folder), scan_key(case, inputs, folder))
        except (InputError, OSError) as error:
            return Outcome(case, folder, "failed", str(error))

    def _is_up_to_date(self, case: Case, inputs: Inputs, folder: Path) -> bool:
        """Tell whether the folder holds the case's result. Refuses another result, unless it may be overwritten."""
        if not (folder / RESULTS_FILE).exists():
            return False
        renew = self.overwrite and are_present(inputs)
        version = read_description(folder)["program_version"]
        whole = all((folder / name).is_file() for name in (FIBERS_FILE, SEGMENTS_FILE))
        change = what_changed(case, inputs, folder, strict=renew) if whole else "lacks some of its files"
        if change and not self.overwrite:
            raise InputError(f"The result in its folder {change}. Run the batch with `overwrite=True` to fit it again.")
        return change is None and (version == __version__ or not renew)

    def _fit(self, case: Case, inputs: Inputs, folder: Path, progress: Progress) -> None:
        check_folder(folder, RESULT, self.overwrite)
        if case.shares_scan:
            self._check_two_phases(case)
        # The child works outside the study, so that it leaves nothing there if it is killed, and its paths are short.
        with tempfile.TemporaryDirectory(dir=self.subprocesses.scratch, ignore_cleanup_errors=True) as scratch:
            fitted, usual_report = Path(scratch), self.report and not self.ranges
            arguments = fit_arguments(case.scans, case.anatomy, fitted, case.settings, report=usual_report)
            self.subprocesses.run(arguments, progress)
            if self.report and not usual_report:
                self._draw_report(fitted)
            with whole_folder(folder, RESULT, self.overwrite) as partial:
                for name in RESULT.files_in(fitted):
                    (partial / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(fitted / name, partial / name)
                write_record(case, inputs, partial)

    def _check_two_phases(self, case: Case) -> None:
        """Refuse files that read as a single scan. Both rows would fit all images, and the phases would not differ."""
        if len(self.subprocesses.run(["inspect", *map(str, case.scans)], silent)["groups"]) < 2:
            raise InputError(
                "The rows for systole and diastole name the same files, but no two cardiac phases can be told apart "
                "in them. Give each row only the files of its own phase, in the column scan."
            )

    def _report_is_outdated(self, folder: Path) -> bool:
        if self.overwrite and not (folder / FIGURES_FOLDER).is_dir():
            return True
        return (folder / REPORT_FILE).is_file() and read_summary(folder).get("ranges", {}) != self.ranges

    def _draw_report(self, folder: Path) -> None:
        options = [word for name, ends in self.ranges.items() for word in ("--range", name, *map(repr, ends))]
        self.subprocesses.run(["report", str(folder.absolute()), *options], silent)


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
                "Run the batch again, with fewer `jobs=`."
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
