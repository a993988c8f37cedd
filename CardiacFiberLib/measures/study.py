"""All the measures of one fit, each worked out when it is first wanted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..field.field import INFERRED, MEASURED, RULED, FiberField
from ..motion.alignment import Alignment
from ..scan.scan import Scan
from .quantities import TENSOR_MEASURES
from .samples import WallSamples
from .slices import ScanMeasures, SliceMeasures, measure_scan
from .statistics import AngleErrors
from .tables import (
    MIN_PIXELS,
    Row,
    caution_notes,
    roi_row,
    segment_rows,
    slice_rows,
    wall_row,
    widened_cones,
    with_volumes_of,
)
from .wall import (
    PARTS,
    SCAN_THICKNESS,
    Probe,
    cell_means,
    covered_parts,
    interpolate,
    label_corners,
    part_numbers,
    point_measures,
    sample_wall,
    slice_shares,
    without_sheetlets,
)


@dataclass(frozen=True, eq=False)
class Measures:
    """`scan` and `alignment` are None for a method that reads no scan.

    scan_field: the field in the scan's own wall, if `field` was carried from there by the `alignment`'s warps.
    whole_field: `field`, completed to a whole ventricle. Of the tables, it changes only the segments' sizes.
    """

    field: FiberField
    scan: Scan | None = None
    alignment: Alignment | None = None
    scan_field: FiberField | None = None
    whole_field: FiberField | None = None

    @property  # not cached, since measures that held themselves would keep their arrays until cycles are collected
    def whole(self) -> "Measures":
        """The measures at the nodes and cells of the `whole_field`; without one, these measures themselves."""
        return self if self.whole_field is None else self._completed

    @cached_property
    def _completed(self) -> "Measures":
        assert self.whole_field is not None
        return _Completed(self.whole_field, self.scan, self.alignment, ring=self)

    @cached_property
    def points(self) -> dict[str, np.ndarray]:
        """The arrays that fibers.vtu holds beside the field: its `point_measures`, and `fiber_source`."""
        ventricle = self.field.ventricle
        covered = covered_parts(self.cells)[part_numbers(ventricle.aha_segment, ventricle.region)]
        source = np.where(covered & self.within_slices, MEASURED, INFERRED)
        if self.field.measured is not None:
            source = np.where(self.field.measured, source, RULED)
        return self._point_measures | {"fiber_source": source.astype(np.uint8)}

    @cached_property
    def within_slices(self) -> np.ndarray:
        """The mask (nodes,) of the field's nodes that slices pass through; all of them without a scan."""
        points = self.field.ventricle.points
        if self.scan is None or self.alignment is None:
            return np.ones(len(points), bool)
        return slice_shares(points, self.scan, self.alignment)[1] >= 0.5

    @cached_property
    def nodes(self) -> dict[str, np.ndarray]:
        """The field's scalar measures (nodes,), by name."""
        found = {"helix_angle": self.field.helix_angle, **self._point_measures, "uncertainty": self.field.uncertainty}
        return {name: values for name, values in found.items() if values is not None and values.ndim == 1}

    @cached_property
    def cells(self) -> WallSamples:
        """The centres of the mesh's cells, with their coverage but no measures."""
        return sample_wall(self.field, {}, self.scan, self.alignment)

    @cached_property
    def wall(self) -> WallSamples:
        """The `cells` with the field's measures."""
        return self._sampled(self.nodes)

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.field.ventricle)

    @cached_property
    def images(self) -> ScanMeasures | None:
        """The unsmoothed measures, if any pixel has a tensor of its own."""
        found = self._scan_measures
        return found if found is not None and len(found.pixels) else None

    @property
    def slices(self) -> list[SliceMeasures]:
        """The unsmoothed measures, slice by slice."""
        return [] if self._scan_measures is None else self._scan_measures.slices

    @property
    def pixels(self) -> WallSamples | None:
        """Those of all slices together."""
        return None if self.images is None else self.images.pixels

    @cached_property
    def segment_rows(self) -> list[Row]:
        """The rows of segments.csv."""
        rows = segment_rows(self._tabled, self._angle_errors, self.images)
        return rows if self.whole_field is None else with_volumes_of(self.whole_field.ventricle, rows)

    @cached_property
    def wall_row(self) -> Row:
        """The columns of segments.csv for the left wall as a whole, as far as slices cover it."""
        return wall_row(self._tabled, self._angle_errors, self.images)

    @cached_property
    def roi_rows(self) -> list[Row]:
        """The rows of rois.csv."""
        ventricle = self.field.ventricle
        if not ventricle.rois:
            return []
        corners = label_corners(ventricle)
        return [roi_row(roi, roi.nodes[corners], self.wall, self._angle_errors, self.images) for roi in ventricle.rois]

    @cached_property
    def slice_rows(self) -> list[Row]:
        """The rows of slices.csv."""
        return [] if self.images is None else slice_rows(self.images)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the artefacts that the column `caution` marks."""
        return () if self.images is None else caution_notes(self.images, self.segment_rows)

    def with_fields(self, field: FiberField, whole_field: FiberField | None) -> "Measures":
        """Return the measures with other regions in `field`, and another `whole_field`, without repeating work."""
        measures = replace(self, field=field, whole_field=whole_field)
        stale = {"field", "whole_field", "_completed", "roi_rows", *(["segment_rows"] if whole_field else [])}
        vars(measures).update({name: value for name, value in vars(self).items() if name not in stale})
        return measures

    def field_with_wider_cones(self) -> FiberField:
        """Widen the field's cones for the artefacts in the images. Returns the same object if there are none."""
        return self.field if self.images is None else widened_cones(self.field, self.images)

    @cached_property
    def _point_measures(self) -> dict[str, np.ndarray]:
        points = point_measures(self.field, exact_b=self.scan is None or self.scan.exact_b, probe=self.probe)
        return points if self.images is None or self.images.has_sheetlets else without_sheetlets(points)

    @cached_property
    def _scan_measures(self) -> ScanMeasures | None:
        if self.scan is None or self.alignment is None or not self.alignment.used.any():
            return None
        return measure_scan(self.field, self.scan, self.alignment, self.probe, self.scan_field)

    @cached_property
    def _tabled(self) -> WallSamples:
        """The `cells` with the measures that the tables need. The field's tensors only stand in for missing pixels."""
        if self.pixels is None:
            return self.wall
        sizes = np.bincount(part_numbers(self.pixels.segment, self.pixels.region), minlength=PARTS)
        if np.any(covered_parts(self.cells) & (sizes < MIN_PIXELS)):
            return self.wall
        return self._sampled({name: values for name, values in self.nodes.items() if name not in TENSOR_MEASURES})

    @cached_property
    def _angle_errors(self) -> AngleErrors:
        return AngleErrors(self.field, self._tabled)

    def _sampled(self, nodes: dict[str, np.ndarray]) -> WallSamples:
        if SCAN_THICKNESS in self.field.arrays:
            ratio = self.field.arrays[SCAN_THICKNESS] / self.probe.thickness
            nodes = {**nodes, "thickness_weight": np.nan_to_num(ratio, nan=1)}
        values = interpolate(cell_means(self.field.ventricle), nodes)
        return replace(self.cells, values={**self.cells.values, **values})


@dataclass(frozen=True, eq=False, kw_only=True)
class _Completed(Measures):
    """The measures in a completed wall. What the images show is taken from the `ring` that it was completed from."""

    ring: Measures

    @cached_property
    def points(self) -> dict[str, np.ndarray]:
        ventricle = self.field.ventricle
        assert ventricle.added is not None
        source = np.where(self.field.continued, INFERRED, RULED).astype(np.uint8)
        nearest = self.ring.probe.nearest(ventricle.points[~ventricle.added], np.inf)
        source[~ventricle.added] = self.ring.points["fiber_source"][nearest]
        source[ventricle.is_built] = RULED
        return self._point_measures | {"fiber_source": source}

    @cached_property
    def _scan_measures(self) -> ScanMeasures | None:
        return self.ring._scan_measures
