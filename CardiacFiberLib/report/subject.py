"""The type of the result that a report shows."""

from collections.abc import Mapping
from typing import Any, Protocol

from ..field.field import FiberField
from ..measures.study import Measures
from ..messages import code_of
from ..motion.alignment import Alignment
from ..scan.scan import Scan


class Reportable(Protocol):
    """The parts of a `workflows.results.result.Result`, which this package may not import."""

    @property
    def field(self) -> FiberField: ...
    @property
    def scan(self) -> Scan | None: ...
    @property
    def alignment(self) -> Alignment | None: ...
    @property
    def measures(self) -> Measures: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...
    @property
    def checks(self) -> Mapping[str, Any]: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    @property
    def program_version(self) -> str: ...


def method_of(result: Reportable) -> str:
    """Name the result's method: one of the fit's, or "atlas"."""
    return "atlas" if "atlas" in result.field.parameters else result.settings.get("method", "mlfe")


def is_synthetic(result: Reportable) -> bool:
    """Tell whether the scan was simulated, or a note says that the heart or the atlas was."""
    if result.scan is not None and result.scan.synthetic:
        return True
    notes = [*result.notes, *result.field.notes, *result.field.ventricle.notes]
    return "synthetic" in map(code_of, notes)
