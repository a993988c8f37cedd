"""Bringing each case's folder up to date: a new fit, a report with other colour ranges, or nothing."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue

from ...errors import InputError
from ...field.field import FIBERS_FILE
from ...files.staging import check_folder, whole_folder
from ...plotting.scales import Ranges
from ...progress import Progress, silent
from ...result.folder import FIGURES_FOLDER, REPORT_FILE, RESULT, RESULTS_FILE, read_description, read_summary
from ...settings import fit_arguments
from ...version import __version__
from .case_record import Inputs, are_present, read_inputs, scan_key, what_changed, write_record
from .cohort import Case
from .outcome import SEGMENTS_FILE, Outcome, read_result
from .subprocesses import Subprocesses

_PROGRESS_SECONDS = 0.2


@dataclass(frozen=True)
class Fitter:
    """Fits the cases of a cohort, each in a process of its own.

    out: the study's folder. ranges: of the reports' colour scales. `report` and `overwrite` are as for `batch`.
    """

    subprocesses: Subprocesses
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
                    warn(f"{outcome.case.name} failed. {outcome.message}")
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
            raise InputError(f"The result in its folder {change}. Run the batch with --overwrite to fit it again.")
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
