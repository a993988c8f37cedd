"""`compare`: two fields' differences as numbers, a map and a page."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import check_matplotlib
from ..field.comparison import Comparison, compare_fields, node_differences
from ..field.field import FORMAT_VERSION, field_to_mesh
from ..field.samples import Source, load_samples
from ..files.staging import FolderKind, check_folder, whole_folder
from ..files.tables import write_rows
from ..files.text import write_json
from ..measures.quantities import COLUMNS, TENSOR_MEASURES
from ..measures.tables import FEW_PIXELS
from ..meshes.files import write_mesh
from ..progress import Progress, silent
from ..settings import keywords
from ..version import __version__
from .folder import RESULT, load_result
from .result import Result

COMPARISON_FILE = "comparison.json"
DIFFERENCE_FILE = "difference.vtu"
PAGE_FILE = "comparison.html"
TABLE_FILE = "comparison.csv"

_COMPARISON = FolderKind(COMPARISON_FILE, (TABLE_FILE, DIFFERENCE_FILE, PAGE_FILE))
_CHANGED = ("md", "fa", "e2a")
_TENSOR_COLUMNS = [name for name, column in COLUMNS.items() if column.measure_name in TENSOR_MEASURES]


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

    Two results of scans also give the change in MD, FA and |E2A|, the first minus the second.

    out: a folder for comparison.json and comparison.csv and, given wall coordinates, the map and the page.
    """
    if out is not None:
        check_folder(out, _COMPARISON, overwrite)
        if report:
            check_matplotlib()
    progress("Comparing the fields", 0.0)
    fields = load_samples(first), load_samples(second)
    comparison = replace(compare_fields(*fields), changes=_changes(first, second))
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


def comparable(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Blank the tensor measures of a row with few pixels. They are the smoothed field's, unlike those of other rows."""
    return {**row, **dict.fromkeys(_TENSOR_COLUMNS)} if FEW_PIXELS in (row.get("caution") or "") else row


def _changes(*sources: Source) -> dict[str, dict[str, float]] | None:
    """Subtract the tables of two results of scans. Returns `Comparison.changes`."""
    if not all(isinstance(one, Result) or (isinstance(one, str | Path) and RESULT.marks(Path(one))) for one in sources):
        return None
    tables = []
    for source in sources:
        result = load_result(source) if isinstance(source, str | Path) else source
        if not isinstance(result, Result) or result.scan is None:
            return None
        rows = {"whole wall": result.summary} | {str(row["name"]): row for row in result.segments}
        tables.append({name: np.array([*map(comparable(row).get, _CHANGED)], float) for name, row in rows.items()})
    first, second = tables
    columns = [f"{name}_difference" for name in _CHANGED]
    return {
        name: dict(zip(columns, (first[name] - second[name]).tolist(), strict=True)) for name in first if name in second
    }
