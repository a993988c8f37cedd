"""The command `segment`."""

import argparse
from pathlib import Path
from typing import Any

from ...workflows.segment.options import SCAN_OPTIONS
from ..console import Console
from ..options import SCAN_HELP, add_command, add_out, add_settings, common_keywords, given_settings


def register(commands: Any) -> None:
    summary = "find the left ventricle in a scan, and write its labels and mean images"
    parser = add_command(commands, "segment", _segment, summary, "cardiacfiber segment dicom --out wall")
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help=SCAN_HELP)
    add_out(parser, "DIR", "the folder for the labels, the outlines and the mean images")
    add_settings(parser, SCAN_OPTIONS)


def _segment(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.segment.api import segment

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
