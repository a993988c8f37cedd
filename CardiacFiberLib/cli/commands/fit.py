"""The command `fit`."""

import argparse
from pathlib import Path
from typing import Any

from ..console import Console
from ..options import SCAN_HELP, add_command, add_result_folder, add_settings, common_keywords, settings_from


def register(commands: Any) -> None:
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
    from ...workflows.fit.api import fit

    fit(args.scans, args.anatomy, args.out, settings=settings, **common_keywords(args, console))
    return describe_result(args.out, console)


def describe_result(folder: Path, console: Console) -> dict[str, Any]:
    """Print a saved result's warnings and key figures. Returns the outcome for `--json`."""
    from ...measures.columns import key_figures
    from ...workflows.results.folder import REPORT_FILE, read_description, saved_warnings

    description = read_description(folder)
    summary, images = description["summary"], description["images"]
    console.warn(*saved_warnings(folder, description))
    rows = {"Images used": f"{images['used']} of {images['count']}"} if images else {}
    if description["synthetic"]:
        rows["Data"] = "synthetic"
    rows |= key_figures(summary)
    rows["Result"] = str(folder)
    if (folder / REPORT_FILE).exists():
        rows["Report"] = str(folder / REPORT_FILE)
    console.table(rows)
    return {"out": folder, "summary": summary}
