"""`demo`: simulate a scan like a patient's, fit it from its files as a user would, and measure the error."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..field.comparison import mean_error
from ..files.staging import whole_folder
from ..progress import Progress, silent, within
from .fit.api import check_matplotlib, fit
from .results.folder import RESULT, write_result
from .results.result import Result
from .simulate import SimulatedCase, write_example

EXAMPLE_FOLDER = "example"


@dataclass(frozen=True, eq=False)
class Demo:
    """The simulated files, their fit, and its mean error against the truth in degrees."""

    case: SimulatedCase
    result: Result
    error: float


def run_demo(
    out: Path | str, *, method: str = "mlfe", report: bool = True, overwrite: bool = False, progress: Progress = silent
) -> Demo:
    """Write a result folder, with the scan, the labels and the truth in its subfolder `example`."""
    if report:
        check_matplotlib()
    with whole_folder(out, replace(RESULT, replaces=".*"), overwrite) as partial:
        case = write_example(partial / EXAMPLE_FOLDER, progress=within(progress, 0, 0.1))
        result = fit(case.scans, case.anatomy, method=method, progress=within(progress, 0.1, 0.75))
        progress("Comparing with the truth", 0.75)
        error = mean_error(result.field, case.truth)
        write_result(result, partial, report=report, progress=within(progress, 0.8, 1))
    return Demo(case.moved_to(Path(out) / EXAMPLE_FOLDER), result, error)
