"""A finished fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...field.field import FiberField
from ...measures.study import Measures
from ...motion.alignment import Alignment
from ...scan.scan import Scan


@dataclass(frozen=True, eq=False)
class Result:
    """A field with all that is needed to show, report and repeat it.

    scan, alignment: None for a method that reads no scan.
    settings: as given, in JSON's types, without paths.
    checks: what was measured about the input (motion, mismatch, gradient table, held-out slices), in JSON's types.
    warnings: every note of the scan, the anatomy, the checks and the method.
    """

    field: FiberField
    scan: Scan | None
    alignment: Alignment | None
    settings: Mapping[str, Any]
    checks: Mapping[str, Any]
    warnings: tuple[str, ...]

    @cached_property
    def measures(self) -> Measures:
        """The tables' rows and the maps' values, each worked out when it is first wanted."""
        return Measures(self.field, self.scan, self.alignment)
