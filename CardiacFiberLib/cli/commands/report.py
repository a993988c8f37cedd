"""The command `report`, and the colour ranges that it shares with `batch`."""

import argparse
from pathlib import Path
from typing import Any

from ..console import Console
from ..options import add_command, add_out


def register(commands: Any) -> None:
    summary = "draw a result's report.html and its figures"
    parser = add_command(commands, "report", _report, summary, "cardiacfiber report result --range md 1 2")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a result folder")
    add_out(parser, "FILE", "write the page alone here, instead of into the folder", required=False)
    add_ranges(parser)


def add_ranges(parser: argparse.ArgumentParser) -> None:
    """Add the option --range."""
    summary = "the ends of a measure's colour scale, such as md 1 2; may be repeated"
    parser.add_argument("--range", nargs=3, action="append", metavar=("MEASURE", "LOW", "HIGH"), help=summary)


def ranges_from(args: argparse.Namespace) -> dict[str, Any]:
    """Gather the ranges of a parsed command line by measure. The workflow checks them."""
    return {name: ends for name, *ends in args.range or ()}


def _report(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.fit.api import report

    console.progress("Drawing the report", 0.0)
    path = report(args.folder, args.out, ranges=ranges_from(args), overwrite=args.overwrite)
    console.say(f"Report: {path}")
    return {"out": path}
