"""All the measures of one fit, each worked out when it is first wanted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..field.field import FiberField
from ..meshes.locator import Locator
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .points import point_measures
from .probe import Probe
from .samples import WallSamples, joined
from .segments import Row, segment_rows, slice_rows, wall_row
from .slices import SliceMeasures, measure_slices
from .wall import node_measures, sample_wall


@dataclass(frozen=True, eq=False)
class Measures:
    """`scan` and `alignment` are None for a method that reads no scan."""

    field: FiberField
    scan: Scan | None = None
    alignment: Alignment | None = None

    @cached_property
    def points(self) -> dict[str, np.ndarray]:
        """The field's `point_measures`."""
        return point_measures(self.field, exact_b=self.scan is None or self.scan.exact_b, probe=self.probe)

    @cached_property
    def nodes(self) -> dict[str, np.ndarray]:
        """The field's scalar measures (nodes,), by name."""
        return node_measures(self.field, self.scan, self.points)

    @cached_property
    def wall(self) -> WallSamples:
        """The same at the centres of the cells, with their coverage."""
        return sample_wall(self.field, self.scan, self.alignment, self.nodes)

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.field.ventricle.points, self.field.ventricle.tetrahedra)

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.field.ventricle)

    @cached_property
    def slices(self) -> list[SliceMeasures]:
        """The unsmoothed measures, slice by slice."""
        if self.scan is None or self.alignment is None:
            return []
        return measure_slices(self.wall, self.scan, self.alignment, self.probe)

    @cached_property
    def pixels(self) -> WallSamples | None:
        """Those of all slices together, with each one's `slice` among the values."""
        numbered = [
            replace(own.samples, values={**own.samples.values, "slice": np.full(len(own.samples), own.number)})
            for own in self.slices
        ]
        return joined(numbered) if numbered else None

    @cached_property
    def segment_rows(self) -> list[Row]:
        """The rows of segments.csv."""
        return segment_rows(self.wall, self.pixels)

    @cached_property
    def wall_row(self) -> Row:
        """The columns of segments.csv for the left wall as a whole, as far as slices cover it."""
        return wall_row(self.wall, self.pixels)

    @cached_property
    def slice_rows(self) -> list[Row]:
        """The rows of slices.csv."""
        return slice_rows(self.slices)
