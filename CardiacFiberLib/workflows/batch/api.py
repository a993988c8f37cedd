"""`batch`: every case of a cohort, across the cores, to a result folder each and one set of tables."""

import json
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...cores import available_cores
from ...errors import InputError
from ...field.storage import FIBERS_FILE, FORMAT_VERSION
from ...progress import Progress, silent
from ...version import __version__
from ..fit.api import check_matplotlib
from ..fit.arguments import fit_arguments
from ..fit.settings import FitSettings
from ..results.folder import OPTIONAL_FILES, read_description
from ..staging import PROGRAM, RESULTS_FILE, check_folder, remove_partial, whole_folder
from .case_record import make_record, what_changed, write_record
from .cohort import Case, read_cohort
from .cohort_tables import CASES_FILE, SEGMENTS_FILE, SLICES_FILE, Outcome, write_tables
from .subprocesses import Children

BATCH_FILE = "batch.json"


@dataclass(frozen=True)
class Batch:
    """outcomes: in the order of the cohort's rows. table: segments.csv of all cases; None for a single `task`."""

    outcomes: tuple[Outcome, ...]
    table: Path | None
    notes: tuple[str, ...]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]


def batch(
    cohort: Path | str,
    out: Path | str,
    *,
    jobs: int | None = None,
    task: int | None = None,
    keep: Sequence[str] = (),
    settings: FitSettings | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda text: None,
    **options: Any,
) -> Batch:
    """Fit each case that has no result in `out` yet, and write the tables. A case that fails stops no other.

    jobs: cases at a time; by default one for each core.
    task: fit only the case with this number, from 1, and write no tables: one task of a job array.
    keep: columns of the cohort to copy into the tables, beside `group`.
    overwrite: fit again the cases whose files, settings or program version changed since their result.
    warn: told each note, and each failure as it happens.
    settings, options: as for `fit`; they hold where a row has no value of its own.
    """
    cohort, out = Path(cohort), Path(out)
    settings = replace(settings or FitSettings(), **options)
    cases, notes = read_cohort(cohort, settings, [keep] if isinstance(keep, str) else keep)
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    if task is not None and not 1 <= task <= len(cases):
        raise InputError(f"--task must be from 1 to {len(cases)}, the number of cases in {cohort}, not {task}.")
    if report:
        check_matplotlib()
    _claim(out, cohort)
    for note in notes:
        warn(note)
    chosen = cases if task is None else [cases[task - 1]]
    jobs = min(jobs or available_cores(), len(chosen))
    with tempfile.TemporaryDirectory(prefix="cardiacfiber-", ignore_cleanup_errors=True) as scratch:
        fitter = _Fitter(Children(Path(scratch), max(available_cores() // jobs, 1)), out, report, overwrite)
        outcomes = _run_all(fitter, chosen, jobs, progress, warn)
    if task is None:
        progress("Writing the tables", 1.0)
        write_tables(outcomes, out)
    return Batch(outcomes, out / SEGMENTS_FILE if task is None else None, tuple(notes))


def _claim(out: Path, cohort: Path) -> None:
    """Mark the folder as a batch's. The tasks of a job array may all do so at once."""
    if cohort.resolve() in [(out / name).resolve() for name in (CASES_FILE, SEGMENTS_FILE, SLICES_FILE)]:
        raise InputError(f"The batch would write its own {cohort.name} over {cohort}. Choose another --out.")
    check_folder(out, True, BATCH_FILE)
    out.mkdir(parents=True, exist_ok=True)
    if not (out / BATCH_FILE).exists():
        (out / BATCH_FILE).write_text(json.dumps({"program": PROGRAM, "format_version": FORMAT_VERSION}) + "\n")


@dataclass(frozen=True)
class _Fitter:
    children: Children
    out: Path
    report: bool
    overwrite: bool

    def outcome(self, case: Case, progress: Progress) -> Outcome:
        folder = self.out / case.folder
        try:
            return Outcome(case, folder, self._settle(case, folder, progress))
        except (InputError, OSError) as error:
            return Outcome(case, folder, "failed", str(error))

    def _settle(self, case: Case, folder: Path, progress: Progress) -> str:
        if case.problem:
            raise InputError(case.problem)
        record = make_record(case)
        if (folder / RESULTS_FILE).exists():
            version = read_description(folder)["program_version"]
            whole = all((folder / name).is_file() for name in (FIBERS_FILE, SEGMENTS_FILE))
            change = what_changed(record, folder) if whole else "lacks some of its files"
            if change is None and (version == __version__ or not self.overwrite):
                return "kept"
            if not self.overwrite:
                raise InputError(f"The result in its folder {change}. Run the batch with --overwrite to fit it again.")
        remove_partial(folder)
        # The record appears together with the result, and a child that is killed leaves nothing.
        with whole_folder(folder, self.overwrite, stale=OPTIONAL_FILES) as partial:
            self.children.run(
                fit_arguments(case.scans, case.anatomy, partial, case.settings, report=self.report), progress
            )
            write_record(record, partial)
        return "fitted"


def _run_all(
    fitter: _Fitter, cases: list[Case], jobs: int, progress: Progress, warn: Callable[[str], None]
) -> tuple[Outcome, ...]:
    fractions: dict[str, float] = {}

    def run(case: Case) -> Outcome:
        outcome = fitter.outcome(case, lambda _, fraction: fractions.update({case.folder: fraction}))
        fractions[case.folder] = 1.0
        return outcome

    pool = ThreadPoolExecutor(jobs)
    try:
        futures = [pool.submit(run, case) for case in cases]
        waiting = set(futures)
        while waiting:
            stage = f"Fitting the cohort: {len(cases) - len(waiting)} of {len(cases)} done"
            progress(stage, sum(fractions.copy().values()) / len(cases))
            finished, waiting = wait(waiting, 0.2, FIRST_COMPLETED)
            for outcome in (future.result() for future in finished):
                if outcome.status == "failed":
                    warn(f"{outcome.case.name} failed. {outcome.message}")
        return tuple(future.result() for future in futures)
    finally:
        fitter.children.stop()
        pool.shutdown(cancel_futures=True)
