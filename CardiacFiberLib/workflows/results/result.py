"""A finished fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...field.field import FiberField
from ...measures.study import Measures
from ...messages import REMARKS, Note, code_of
from ...motion.alignment import Alignment
from ...scan.scan import Scan
from ...version import __version__

_FLAT_SLOPE = -0.3  # degrees per % of depth, a quarter of a healthy heart's


@dataclass(frozen=True, eq=False)
class Result:
    """A field with all that is needed to show, report and repeat it.

    scan, alignment: None for a method that reads no scan.
    settings: as given, in JSON's types, without paths.
    checks: what was measured about the input (motion, mismatch, gradient table, held-out slices), in JSON's types.
    notes: what the scan, the anatomy, the checks and the method have to say. Users are shown `warnings`.
    program_version: the version that made the fit.
    scan_field: the field in the scan's own wall, if `field` was carried from there to an anatomy of another shape.
    """

    field: FiberField
    scan: Scan | None
    alignment: Alignment | None
    settings: Mapping[str, Any]
    checks: Mapping[str, Any]
    notes: tuple[str, ...]
    program_version: str = __version__
    scan_field: FiberField | None = None

    @cached_property
    def measures(self) -> Measures:
        """The tables' rows and the maps' values, each worked out when it is first wanted."""
        return Measures(self.field, self.scan, self.alignment, self.scan_field)

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The `messages` that the user should act on. Every output shows this list."""
        return tuple(note for note in self.messages if note.code not in REMARKS)

    @cached_property
    def messages(self) -> tuple[Note, ...]:
        """The `notes`, and what follows from the measures."""
        warnings = [*self.notes, *self.measures.notes]
        slope = None if self.alignment is None else self.measures.wall_row["helix_slope"]
        if isinstance(slope, float) and slope > _FLAT_SLOPE:
            warnings.append(
                "The helix angle does not fall from the endocardium to the epicardium as it does in a normal heart. "
                "If the outlines miss the wall, correct them and give them as --anatomy. If they follow it, the "
                "gradient table may need another reading, with --gradients."
            )
        return tuple(Note(code_of(note), note) for note in dict.fromkeys(warnings))
