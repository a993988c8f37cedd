"""The command `batch`."""

import argparse
from pathlib import Path
from typing import Any

from ..workflows.fit.settings import FitSettings
from ..workflows.setting_types import setting_types
from .console import Console
from .options import add_command, add_settings, settings_from

# Points, and choices among one scan's images, can only be those of one case.
_PER_CASE = ("images", "base", "apex", "rv_insertion", "scan_base", "scan_apex", "scan_rv_insertion")


def add_commands(commands: Any) -> None:
    summary = "fit every case of a cohort, and gather the measures in one table"
    parser = add_command(commands, "batch", _batch, summary, "cardiacfiber batch cohort.csv --out study")
    parser.usage = "%(prog)s COHORT.csv --out DIR [options]"
    columns = "a row for each case, with the columns case, scan and anatomy, and any of fit's options"
    parser.add_argument("cohort", type=Path, metavar="COHORT.csv", help=columns)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the study's folder; a rerun resumes")
    parser.add_argument("--overwrite", action="store_true", help="fit again the cases whose files or settings changed")
    parser.add_argument("--jobs", type=int, metavar="N", help="cases at a time (default: one for each core)")
    parser.add_argument("--task", type=int, metavar="N", help="fit only the Nth case, from 1, as in a job array")
    parser.add_argument("--keep", nargs="+", default=(), metavar="COLUMN", help="copy these columns to the tables")
    parser.add_argument("--no-report", action="store_true", help="leave out each case's report.html")
    add_settings(parser, [name for name in setting_types(FitSettings) if name not in _PER_CASE])


def _batch(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..workflows.batch.api import batch
    from ..workflows.batch.cohort_tables import CASES_FILE

    options = {name: getattr(args, name) for name in ("jobs", "task", "keep", "overwrite")}
    options |= {"report": not args.no_report, "progress": console.progress, "warn": console.warn}
    done = batch(args.cohort, args.out, settings=settings_from(args), **options)
    statuses = [outcome.status for outcome in done.outcomes]
    counts = {status: statuses.count(status) for status in ("fitted", "kept", "failed")}
    rows = {"Fitted": str(counts["fitted"]), "Done before": str(counts["kept"]), "Failed": str(counts["failed"])}
    if done.table:
        rows |= {"Segments": str(done.table), "Cases and their warnings": str(args.out / CASES_FILE)}
    console.table(rows)
    cases = [
        {"case": outcome.case.name, "status": outcome.status, "folder": outcome.folder, "message": outcome.message}
        for outcome in done.outcomes
    ]
    return {"out": args.out, "table": done.table, **counts, "cases": cases}
