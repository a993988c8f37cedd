"""`compare`: two fields' differences as numbers, a map and a page."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import check_matplotlib
from ..field.comparison import Comparison, compare_fields, node_differences
from ..field.field import FORMAT_VERSION, field_to_mesh
from ..field.samples import Source, load_samples
from ..files.staging import FolderKind, check_folder, whole_folder
from ..files.tables import write_rows
from ..files.text import write_json
from ..meshes.files import write_mesh
from ..progress import Progress, silent
from ..settings import keywords
from ..version import __version__

COMPARISON_FILE = "comparison.json"
DIFFERENCE_FILE = "difference.vtu"
PAGE_FILE = "comparison.html"
TABLE_FILE = "comparison.csv"

_COMPARISON = FolderKind(COMPARISON_FILE, (TABLE_FILE, DIFFERENCE_FILE, PAGE_FILE))


@keywords()
def compare(
    first: Source,
    second: Source,
    out: Path | str | None = None,
    *,
    report: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Compare two fields of one heart, each a result folder, a mesh with fibers or a `FiberField`.

    out: a folder for comparison.json and comparison.csv and, given wall coordinates, the map and the page.
    """
    if out is not None:
        check_folder(out, _COMPARISON, overwrite)
        if report:
            check_matplotlib()
    progress("Comparing the fields", 0.0)
    fields = load_samples(first), load_samples(second)
    comparison = compare_fields(*fields)
    if out is None:
        return comparison
    progress("Writing the comparison", 0.5)
    with whole_folder(out, _COMPARISON, overwrite) as folder:
        rows = comparison.rows()
        write_rows(folder / TABLE_FILE, rows)
        versions = {"program_version": __version__, "format_version": FORMAT_VERSION}
        content = versions | {"overlap": comparison.overlap, "warnings": comparison.notes, "rows": rows}
        write_json(folder / COMPARISON_FILE, content)
        if comparison.field is not None:
            differences = node_differences(comparison.field, fields[1])
            if fields[0].field is None and comparison.field.measured is not None:
                differences = {name: np.where(comparison.field.measured, a, np.nan) for name, a in differences.items()}
            write_mesh(field_to_mesh(replace(comparison.field, arrays=differences)), folder / DIFFERENCE_FILE)
            if report:
                from ..report.difference import write_comparison

                write_comparison(comparison, folder / PAGE_FILE)
    return comparison
