"""`batch`: fit the cases of a cohort in parallel, and write the study's tables and page."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from ..cores import available_cores
from ..errors import InputError, check_matplotlib
from ..files.staging import PROGRAM, FolderKind, check_folder, whole_folder
from ..files.text import write_json
from ..measures.quantities import MEASURES
from ..messages import Note
from ..plotting.scales import STUDY_RANGES, Ranges, checked_ranges
from ..processes import second_process
from ..progress import Progress, silent
from ..result.folder import FIGURES_FOLDER
from ..result.reference import REFERENCE_FILE
from ..settings import FitKeywords, FitSettings, keywords
from .cases import SEGMENTS_FILE, Outcome
from .cohort import column_names, read_cohort
from .comparisons import compare_groups
from .fitter import Fitter, Subprocesses
from .subjects import Study, make_study, ordered_groups
from .tables import STUDY_MARKER, STUDY_PAGE, TABLES, write_reference, write_tables

_FORMAT_VERSION = 1
_STUDY = FolderKind(
    STUDY_MARKER,
    (*TABLES, STUDY_PAGE, REFERENCE_FILE),
    r"batch\.json|(cases|segments|slices)\.csv",
    f"(?!{STUDY_MARKER}).*",
)


@dataclass(frozen=True)
class Batch:
    """What a batch did.

    outcomes: in the order of the cohort's rows.
    table: segments.csv of all cases; None for a single `task`.
    page: study.html; None for a single `task`, and without matplotlib.
    """

    outcomes: tuple[Outcome, ...]
    table: Path | None
    notes: tuple[str, ...]
    page: Path | None = None

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]


@keywords(FitSettings)
def batch(
    cohort: Path | str,
    out: Path | str,
    *,
    jobs: int | None = None,
    task: int | None = None,
    keep: Sequence[str] = (),
    adjust: Sequence[str] = (),
    reference_group: str | None = None,
    ranges: Ranges | None = None,
    settings: FitSettings | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda text: None,
    **options: Unpack[FitKeywords],
) -> Batch:
    """Fit each case that has no result in `out` yet, and write the study. A case that fails stops no other.

    jobs: cases at a time; by default one for each core.
    task: fit only the case with this number, from 1, and write no tables: one task of a job array.
    keep: columns of the cohort to copy into the tables, beside `group`, `phase` and `visit`.
    adjust: columns, such as age and sex, for which the differences between groups are also adjusted. They are kept.
    reference_group: the group that the others are compared with; by default the first.
    ranges: the ends of colour scales by measure, such as {"md": (1, 2)}, for the study and every report.
    report: draw each case's report.
    overwrite: fit again the cases whose files, settings or program version changed, and draw missing reports.
    warn: is called with each note, and with each failure as it happens.
    settings, options: as for `fit`; they hold where a row has no value of its own.
    """
    cohort, out = Path(cohort), Path(out)
    settings = replace(settings or FitSettings(), **dict[str, Any](options))
    cases, notes = read_cohort(cohort, settings, keep, adjust)
    ranges = checked_ranges(ranges, STUDY_RANGES)
    ordered_groups((case.group for case in cases), reference_group)  # refuses a wrong name before hours of fitting
    if jobs is not None and jobs < 1:
        raise InputError(f"`jobs=` must be at least 1, not {jobs}.")
    if task is not None and not 1 <= task <= len(cases):
        raise InputError(f"`task=` must be from 1 to {len(cases)}, the number of cases in {cohort}, not {task}.")
    if report:
        check_matplotlib()
    _claim(out, cohort, _STUDY if task is None else FolderKind(STUDY_MARKER, replaces=""))
    for note in notes:
        warn(note)
    chosen = cases if task is None else [cases[task - 1]]
    jobs = min(jobs or available_cores(), len(chosen))
    with tempfile.TemporaryDirectory(prefix="cardiacfiber-", ignore_cleanup_errors=True) as scratch:
        subprocesses = Subprocesses(Path(scratch), max(available_cores() // jobs, 1))
        report_ranges = {name: ends for name, ends in ranges.items() if name in MEASURES}
        outcomes = Fitter(subprocesses, out, report, overwrite, report_ranges).run(chosen, jobs, progress, warn)
    if task is not None:
        return Batch(outcomes, None, tuple(notes))

    progress("Writing the study", 1.0)
    with second_process("study.page"):
        study = make_study([outcome.for_study() for outcome in outcomes], reference_group, column_names(adjust))
        page = _write_study(outcomes, study, ranges, out)
    remarks = _remarks(study, page)
    for note in remarks:
        warn(note)
    return Batch(outcomes, out / SEGMENTS_FILE, (*notes, *remarks), page)


def _claim(out: Path, cohort: Path, kind: FolderKind) -> None:
    """Mark the folder as a batch's. The tasks of a job array may all do so at once."""
    if cohort.resolve() in [(out / name).resolve() for name in TABLES]:
        raise InputError(f"The batch would write its own {cohort.name} over {cohort}. Choose another `out=`.")
    check_folder(out, kind, overwrite=True)
    out.mkdir(parents=True, exist_ok=True)
    if not (out / STUDY_MARKER).exists():
        write_json(out / STUDY_MARKER, {"program": PROGRAM, "format_version": _FORMAT_VERSION})


def _write_study(outcomes: Sequence[Outcome], study: Study, ranges: Ranges, out: Path) -> Path | None:
    """Write the tables, the page and its figures, together or not at all. Returns the page, if it can be drawn."""
    comparisons, can_draw = compare_groups(study), find_spec("matplotlib") is not None
    with whole_folder(out, _STUDY, overwrite=True) as partial:
        write_tables(outcomes, study, comparisons, partial)
        write_reference(study, comparisons, partial / REFERENCE_FILE)
        if can_draw:
            from .page import write_study_page

            write_study_page(study, comparisons, partial / STUDY_PAGE, partial / FIGURES_FOLDER, ranges)
    return out / STUDY_PAGE if can_draw else None


def _remarks(study: Study, page: Path | None) -> list[str]:
    """List the warnings about the statistics. Failed cases have been reported already."""
    by_reason: dict[str, list[str]] = {}
    for case in study.cases:
        if case.result and case.name in study.left_out:
            by_reason.setdefault(study.left_out[case.name], []).append(case.name)
    remarks = [
        Note("cases_left_out", f"Left out of the comparisons: {', '.join(names)}. {reason}")
        for reason, names in by_reason.items()
    ]
    if page is None:
        text = f"{STUDY_PAGE} needs matplotlib. Install it with `pip install matplotlib`, and run this again."
        remarks.append(Note("no_study_page", text))
    return [*remarks, *study.notes]
