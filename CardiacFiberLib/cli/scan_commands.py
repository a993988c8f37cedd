"""The commands that work on scans and their results: demo, fit, report, export, inspect, segment and batch."""

import argparse
from pathlib import Path
from typing import Any

from ..processes import second_process
from ..settings import SEGMENT_SETTINGS, FitSettings, setting_types
from .console import Console
from .options import (
    SCAN_HELP,
    add_command,
    add_no_report,
    add_out,
    add_result_folder,
    add_settings,
    common_keywords,
    given_settings,
    settings_from,
)

# These settings only make sense for a single case, so they are columns of the cohort and not options.
_PER_CASE = ("case", "images", "roi", "base", "apex", "rv_insertion", "scan_base", "scan_apex", "scan_rv_insertion")


def add_demo(commands: Any) -> None:
    """Add the command `demo`."""
    summary = "simulate a scan of a phantom, fit it, and print the error against the truth"
    parser = add_command(commands, "demo", _demo, summary, "cardiacfiber demo --out demo")
    add_result_folder(parser)
    add_settings(parser, ["method"])


def _demo(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..api import demo

    done = demo(args.out, method=settings_from(args).method, **common_keywords(args, console))
    outcome = describe_result(args.out, console)
    console.say(f"\nMean fiber error against the simulated truth: {done.error:.1f}°")
    return outcome | {"error": done.error}


def add_fit(commands: Any) -> None:
    """Add the command `fit`."""
    example = "cardiacfiber fit dicom --out result"
    parser = add_command(commands, "fit", _fit, "measure the fiber field from a scan", example)
    parser.usage = "%(prog)s [SCAN ...] [--anatomy FILE] --out DIR [options]"
    parser.add_argument("scans", nargs="*", type=Path, metavar="SCAN", help=f"{SCAN_HELP}. --method rule needs none")
    anatomy = "a label image, .seg.nrrd, mesh or outlines; by default the wall is found in the scan"
    parser.add_argument("--anatomy", type=Path, metavar="FILE", help=anatomy)
    add_result_folder(parser)
    add_settings(parser)


def _fit(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    settings = settings_from(args)
    from ..api import fit

    fit(args.scans, args.anatomy, args.out, settings=settings, **common_keywords(args, console))
    return describe_result(args.out, console)


def describe_result(folder: Path, console: Console) -> dict[str, Any]:
    """Print a saved result's warnings and key figures. Returns the outcome for `--json`."""
    from ..measures.quantities import key_figures
    from ..measures.writing import ROIS_FILE
    from ..result.folder import REPORT_FILE, read_description, saved_warnings

    description = read_description(folder)
    summary, images = description["summary"], description["images"]
    console.warn(*saved_warnings(folder, description))
    rows = {"Images used": f"{images['used']} of {images['count']}"} if images else {}
    if description["synthetic"]:
        rows["Data"] = "synthetic"
    if "outlines" in description["checks"]:
        rows["Outlines"] = "found automatically; look at them in the report"
    if added := description["anatomy"].get("added_share"):
        rows["Added wall"] = f"{100 * added:.0f} %, inferred"
    rows |= key_figures(summary)
    rows["Result"] = str(folder)
    if (folder / ROIS_FILE).exists():
        rows["Regions"] = str(folder / ROIS_FILE)
    if (folder / REPORT_FILE).exists():
        rows["Report"] = str(folder / REPORT_FILE)
    console.table(rows)
    return {"out": folder, "summary": summary}


def add_report(commands: Any) -> None:
    """Add the command `report`."""
    summary = "draw a result's report.html and its figures"
    parser = add_command(commands, "report", _report, summary, "cardiacfiber report result --range md 1 2")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a result folder")
    add_out(parser, "FILE", "write the page alone here, instead of into the folder", required=False)
    summary = "a batch's folder: show each segment's z-score against its reference group"
    parser.add_argument("--reference", type=Path, metavar="STUDY", help=summary)
    parser.add_argument("--phase", metavar="TEXT", help="with it: the result's cardiac phase, if the fit was not told")
    add_ranges(parser)


def add_ranges(parser: argparse.ArgumentParser) -> None:
    """Add the option --range."""
    summary = "the ends of a measure's colour scale, such as md 1 2; may be repeated"
    parser.add_argument("--range", nargs=3, action="append", metavar=("MEASURE", "LOW", "HIGH"), help=summary)


def ranges_from(args: argparse.Namespace) -> dict[str, Any]:
    """Gather the ranges of a parsed command line by measure. The command checks them."""
    return {name: ends for name, *ends in args.range or ()}


def _report(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    console.progress("Drawing the report", 0.0)
    options = {name: getattr(args, name) for name in ("reference", "phase", "overwrite")}
    with second_process("report.page"):  # which loads the libraries while this one does
        from ..result.folder import redraw_report

        path = redraw_report(args.folder, args.out, ranges=ranges_from(args), **options)
    console.say(f"Report: {path}")
    return {"out": path}


def add_export(commands: Any) -> None:
    """Add the command `export`."""
    summary = "write each slice's aligned images, mask and tensors for DIPY, MRtrix or FSL"
    parser = add_command(commands, "export", _export, summary, "cardiacfiber export result --out slices")
    parser.add_argument("folder", type=Path, metavar="RESULT", help="a result folder")
    add_out(parser, "DIR", "the folder for the slices")


def _export(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..result.export import export

    folders = export(args.folder, args.out, **common_keywords(args, console))
    console.say(f"Wrote {', '.join(folder.name for folder in folders)} in {args.out}")
    return {"out": args.out, "slices": folders}


def add_inspect(commands: Any) -> None:
    """Add the command `inspect`."""
    example = "cardiacfiber inspect dicom --table images.csv"
    parser = add_command(commands, "inspect", _inspect, "show what a scan's files hold", example)
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help=SCAN_HELP)
    parser.add_argument("--table", type=Path, metavar="FILE.csv", help="write a row for each image")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    add_settings(parser, ["slice_thickness", "group", "sequence", "gradients"])


def _inspect(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..scan.inspection import inspect_scan

    inspection = inspect_scan(args.scans, args.table, **given_settings(args), **common_keywords(args, console))
    console.say(str(inspection))
    return {"out": args.table, "groups": inspection.groups, "problem": inspection.problem}


def add_segment(commands: Any) -> None:
    """Add the command `segment`."""
    summary = "find the left ventricle in a scan, and write its labels and mean images"
    parser = add_command(commands, "segment", _segment, summary, "cardiacfiber segment dicom --out wall")
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help=SCAN_HELP)
    add_out(parser, "DIR", "the folder for the labels, the outlines and the mean images")
    add_settings(parser, SEGMENT_SETTINGS)


def _segment(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..segmentation.api import segment

    found = segment(args.scans, args.out, **common_keywords(args, console), **given_settings(args))
    count = len(found.wall.outlines)
    lines = [
        f"The wall was found in {count} of {len(found.wall.slices)} slices. Look at the labels over the mean image.",
        *(f"Note: {note}" for note in found.notes),
        f"Labels    {found.labels}",
        f"Mean      {found.mean}",
        f"Outlines  {found.outlines}",
    ]
    console.say("\n".join(lines))
    files = {"labels": found.labels, "mean": found.mean, "outlines": found.outlines}
    return {"out": args.out, **files, "left_out": sorted(found.wall.left_out), "warnings": found.notes}


def add_batch(commands: Any) -> None:
    """Add the command `batch`."""
    summary = "fit every case of a cohort, pair the phases and visits, and compare the groups"
    parser = add_command(commands, "batch", _batch, summary, "cardiacfiber batch cohort.csv --out study")
    parser.usage = "%(prog)s COHORT.csv --out DIR [options]"
    columns = "CSV or .xlsx: a row for each case, with case, scan, anatomy, group, subject, phase, visit, fit's options"
    parser.add_argument("cohort", type=Path, metavar="COHORT.csv", help=columns)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the study's folder; a rerun resumes")
    parser.add_argument("--overwrite", action="store_true", help="fit again the cases whose files or settings changed")
    parser.add_argument("--jobs", type=int, metavar="N", help="cases at a time (default: one for each core)")
    parser.add_argument("--task", type=int, metavar="N", help="fit only the Nth case, from 1, as in a job array")
    parser.add_argument("--keep", nargs="+", default=(), metavar="COLUMN", help="copy these columns to the tables")
    adjust = "also adjust the groups' differences for these columns, such as age sex"
    parser.add_argument("--adjust", nargs="+", default=(), metavar="COLUMN", help=adjust)
    parser.add_argument("--reference-group", metavar="NAME", help="compare the others with it (default: the first)")
    add_ranges(parser)
    add_no_report(parser, "each case's report.html and figures")
    add_settings(parser, [name for name in setting_types(FitSettings) if name not in _PER_CASE])


def _batch(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ..study.batch import batch
    from ..study.tables import AGREEMENT_FILE, CASES_FILE, CHANGES_FILE, GROUPS_FILE, SUBJECTS_FILE

    options = {name: getattr(args, name) for name in ("jobs", "task", "keep", "adjust", "reference_group")}
    options |= {**common_keywords(args, console), "warn": console.warn}
    done = batch(args.cohort, args.out, settings=settings_from(args), ranges=ranges_from(args), **options)
    statuses = [outcome.status for outcome in done.outcomes]
    counts = {status: statuses.count(status) for status in ("fitted", "kept", "failed")}
    rows = {"Fitted": str(counts["fitted"]), "Done before": str(counts["kept"]), "Failed": str(counts["failed"])}
    if done.table:
        rows |= {"Segments": str(done.table), "Cases and their warnings": str(args.out / CASES_FILE)}
        rows |= {"Subjects": str(args.out / SUBJECTS_FILE), "Groups": str(args.out / GROUPS_FILE)}
        further = {"Paired changes": args.out / CHANGES_FILE, "Agreement": args.out / AGREEMENT_FILE}
        rows |= {title: str(path) for title, path in further.items() if path.exists()}
    if done.page:
        rows["Study page"] = str(done.page)
    console.table(rows)
    cases = [
        {"case": outcome.case.name, "status": outcome.status, "folder": outcome.folder, "message": outcome.message}
        for outcome in done.outcomes
    ]
    return {"out": args.out, "table": done.table, "page": done.page, **counts, "cases": cases}
