"""The command `batch`."""

import argparse
from pathlib import Path
from typing import Any

from ...workflows.fit.settings import FitSettings
from ...workflows.setting_types import setting_types
from ..console import Console
from ..options import add_command, add_no_report, add_settings, common_keywords, settings_from
from .report import add_ranges, ranges_from

# These settings only make sense for a single case, so they are columns of the cohort and not options.
_PER_CASE = ("case", "images", "base", "apex", "rv_insertion", "scan_base", "scan_apex", "scan_rv_insertion")


def register(commands: Any) -> None:
    summary = "fit every case of a cohort, pair the phases and compare the groups"
    parser = add_command(commands, "batch", _batch, summary, "cardiacfiber batch cohort.csv --out study")
    parser.usage = "%(prog)s COHORT.csv --out DIR [options]"
    columns = "a row for each case, with the columns case, scan, anatomy, group, subject, phase and fit's options"
    parser.add_argument("cohort", type=Path, metavar="COHORT.csv", help=columns)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the study's folder; a rerun resumes")
    parser.add_argument("--overwrite", action="store_true", help="fit again the cases whose files or settings changed")
    parser.add_argument("--jobs", type=int, metavar="N", help="cases at a time (default: one for each core)")
    parser.add_argument("--task", type=int, metavar="N", help="fit only the Nth case, from 1, as in a job array")
    parser.add_argument("--keep", nargs="+", default=(), metavar="COLUMN", help="copy these columns to the tables")
    parser.add_argument("--reference-group", metavar="NAME", help="compare the others with it (default: the first)")
    add_ranges(parser)
    add_no_report(parser, "each case's report.html and figures")
    add_settings(parser, [name for name in setting_types(FitSettings) if name not in _PER_CASE])


def _batch(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.batch.api import batch
    from ...workflows.batch.listing import CASES_FILE
    from ...workflows.batch.tables import GROUPS_FILE, SUBJECTS_FILE

    options = {name: getattr(args, name) for name in ("jobs", "task", "keep", "reference_group")}
    options |= {**common_keywords(args, console), "warn": console.warn}
    done = batch(args.cohort, args.out, settings=settings_from(args), ranges=ranges_from(args), **options)
    statuses = [outcome.status for outcome in done.outcomes]
    counts = {status: statuses.count(status) for status in ("fitted", "kept", "failed")}
    rows = {"Fitted": str(counts["fitted"]), "Done before": str(counts["kept"]), "Failed": str(counts["failed"])}
    if done.table:
        rows |= {"Segments": str(done.table), "Cases and their warnings": str(args.out / CASES_FILE)}
        rows |= {"Subjects": str(args.out / SUBJECTS_FILE), "Groups": str(args.out / GROUPS_FILE)}
    if done.page:
        rows["Study page"] = str(done.page)
    console.table(rows)
    cases = [
        {"case": outcome.case.name, "status": outcome.status, "folder": outcome.folder, "message": outcome.message}
        for outcome in done.outcomes
    ]
    return {"out": args.out, "table": done.table, "page": done.page, **counts, "cases": cases}
