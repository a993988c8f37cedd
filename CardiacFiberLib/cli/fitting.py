"""The commands `demo` and `fit`."""

import argparse
from pathlib import Path
from typing import Any

from . import reporting
from .console import Console
from .options import add_command, add_out, add_settings, settings_from

SCAN_HELP = "a NIfTI with its .bval, .bvec and .json beside it, a DWI NRRD, or a DICOM folder; one or many"


def add_commands(commands: Any) -> None:
    summary = "simulate a scan of a phantom, fit it, and print the error against the truth"
    parser = add_command(commands, "demo", _demo, summary, "cardiacfiber demo --out demo")
    _add_result_folder(parser)
    add_settings(parser, ["method"])

    example = "cardiacfiber fit dicom --out result"
    parser = add_command(commands, "fit", _fit, "measure the fiber field from a scan", example)
    parser.usage = "%(prog)s [SCAN ...] [--anatomy FILE] --out DIR [options]"
    parser.add_argument("scans", nargs="*", type=Path, metavar="SCAN", help=f"{SCAN_HELP}. The rule needs none")
    parser.add_argument(
        "--anatomy",
        type=Path,
        metavar="FILE",
        help="a label image, .seg.nrrd, mesh or outlines; by default the wall is found in the scan",
    )
    _add_result_folder(parser)
    add_settings(parser)

    reporting.add_commands(commands)


def describe_result(folder: Path, console: Console) -> dict[str, Any]:
    """Tell a written result's warnings and key figures, and return them for `--json`."""
    from ..measures.columns import key_figures
    from ..workflows.results.folder import REPORT_FILE, read_description

    description = read_description(folder)
    summary, images = description["summary"], description["images"]
    for warning in description["warnings"]:
        console.warn(warning)
    rows = {"Images used": f"{images['used']} of {images['count']}"} if images else {}
    rows |= key_figures(summary)
    rows["Result"] = str(folder)
    if (folder / REPORT_FILE).exists():
        rows["Report"] = str(folder / REPORT_FILE)
    console.table(rows)
    return {"out": folder, "summary": summary}


def _add_result_folder(parser: argparse.ArgumentParser) -> None:
    add_out(parser, "DIR", "the result folder to make")
    parser.add_argument("--no-report", action="store_true", help="leave out report.html; `report` can add it later")


def _demo(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    method = settings_from(args).method
    from ..workflows.demo import run_demo

    demo = run_demo(
        args.out, method=method, report=not args.no_report, overwrite=args.overwrite, progress=console.progress
    )
    outcome = describe_result(args.out, console)
    console.say(f"\nMean fiber error against the simulated truth: {demo.error:.1f}°")
    return outcome | {"error": demo.error}


def _fit(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    settings = settings_from(args)
    from ..workflows.fit.api import fit

    options = {"report": not args.no_report, "overwrite": args.overwrite, "progress": console.progress}
    fit(args.scans, args.anatomy, args.out, settings=settings, **options)
    return describe_result(args.out, console)
