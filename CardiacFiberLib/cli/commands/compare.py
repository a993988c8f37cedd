"""The command `compare`."""

import argparse
from pathlib import Path
from typing import Any

from ..console import Console
from ..options import add_command, add_no_report, add_out, common_keywords

_COLUMNS = {
    "fiber_mean": "fiber",
    "fiber_median": "median",
    "fiber_p95": "95 %",
    "helix_mean": "|helix|",
    "helix_bias": "helix",
    "transverse_mean": "|transv.|",
    "transverse_bias": "transv.",
    "sheet_mean": "sheet",
}


def register(commands: Any) -> None:
    summary = "measure how two fiber fields of one heart differ"
    parser = add_command(commands, "compare", _compare, summary, "cardiacfiber compare result truth.vtu")
    parser.add_argument("first", type=Path, metavar="FIELD", help="a result folder, or a mesh with a `fiber` array")
    parser.add_argument("second", type=Path, metavar="FIELD", help="the reference, which is subtracted")
    add_out(parser, "DIR", "also write the table, a map and a page with bullseyes to this folder", required=False)
    add_no_report(parser, "that page")


def _compare(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    from ...workflows.compare import compare

    comparison = compare(args.first, args.second, args.out, **common_keywords(args, console))
    console.warn(*comparison.notes)
    rows = comparison.rows()
    columns = [name for name in _COLUMNS if name in rows[0]]
    lines = [
        f"Mean fiber difference: {comparison.mean:.2f}°",
        "Compared: {:.0%} of the first wall and {:.0%} of the second".format(*comparison.overlap),
        "",
        f"{'Degrees, by volume':<24}" + "".join(f"{_COLUMNS[name]:>10}" for name in columns),
    ]
    for row in rows:
        cells = "".join(f"{'-':>10}" if row[name] is None else f"{row[name]:z10.1f}" for name in columns)
        lines.append(f"{row['segment'] or '':>2} {row['name']:<21}{cells}")
    console.say("\n".join(lines))
    return {"out": args.out, "mean": comparison.mean, "overlap": comparison.overlap, "rows": rows}
