"""The command `inspect`."""

import argparse
from pathlib import Path
from typing import Any

from ..console import Console
from ..options import SCAN_HELP, add_command, add_settings, common_keywords, given_settings


def register(commands: Any) -> None:
    example = "cardiacfiber inspect dicom --table images.csv"
    parser = add_command(commands, "inspect", _inspect, "show what a scan's files hold", example)
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help=SCAN_HELP)
    parser.add_argument("--table", type=Path, metavar="FILE.csv", help="write a row for each image")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    add_settings(parser, ["slice_thickness", "group", "sequence", "gradients"])


def _inspect(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.inspection import inspect_scan

    inspection = inspect_scan(args.scans, args.table, **given_settings(args), **common_keywords(args, console))
    console.say(str(inspection))
    return {"out": args.table, "groups": inspection.groups, "problem": inspection.problem}
