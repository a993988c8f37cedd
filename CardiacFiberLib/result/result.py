"""A finished fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..anatomy.rois import merged, read_rois
from ..anatomy.ventricle import Roi
from ..errors import InputError, check_matplotlib
from ..field.field import FiberField
from ..measures.quantities import COLUMNS, key_figures
from ..measures.study import Measures
from ..measures.tables import Row
from ..messages import REMARKS, Note, code_of
from ..motion.alignment import Alignment
from ..plotting.scales import checked_ranges, colour_scales
from ..progress import Progress, silent
from ..scan.scan import Scan, counted
from ..version import __version__
from .rois import placed_rois, with_regions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from nibabel.spatialimages import SpatialImage

    from ..segmentation.outlines import FoundWall

_WITHOUT_ROIS = ("summary", "segments", "messages")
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
    outlines: those that the wall was made from, if any. A loaded result has `outline_files` in their place.
    ring_field: the field as it was fitted, if `field` was completed from it to a whole ventricle. The slices' measures
        are taken in this one.
    outline_files: the contents of a loaded result's folder outlines, by name. Its cropped images could not make them.
    """

    field: FiberField
    scan: Scan | None
    alignment: Alignment | None
    settings: Mapping[str, Any]
    checks: Mapping[str, Any]
    notes: tuple[str, ...]
    program_version: str = __version__
    scan_field: FiberField | None = None
    outlines: "FoundWall | None" = None
    ring_field: FiberField | None = None
    outline_files: Mapping[str, bytes] | None = None

    @cached_property
    def measures(self) -> Measures:
        """The tables' rows and the maps' values, each worked out when it is first wanted."""
        if self.ring_field is None:
            return Measures(self.field, self.scan, self.alignment, self.scan_field)
        return Measures(self.ring_field, self.scan, self.alignment, self.scan_field, self.field)

    @cached_property
    def summary(self) -> Row:
        """The left wall's measures by the columns of segments.csv, as in results.json. A blank cell is None."""
        return self.measures.wall_row

    @cached_property
    def segments(self) -> list[Row]:
        """The rows of segments.csv, which `pandas.DataFrame` takes as they are. A blank cell is None."""
        return self.measures.segment_rows

    @cached_property
    def rois(self) -> list[Row]:
        """The rows of rois.csv, one for each region of interest. A blank cell is None."""
        return self.measures.roi_rows

    def measure(self, roi: "Path | str | SpatialImage") -> "Result":
        """Measure the regions in a label image or a .seg.nrrd, without a new fit. Returns a result that has them.

        They come first in its `rois`, before any that this result has.
        """
        name = roi if isinstance(roi, Path | str) else "the label image"
        return self.with_rois(merged(placed_rois(read_rois(roi), self.measures, name), self.field.ventricle.rois))

    def with_rois(self, rois: Sequence[Roi]) -> "Result":
        """Return the same fit with these regions in place of its own."""
        field, ring = with_regions(self.field, self.ring_field, rois)
        result = replace(self, field=field, ring_field=ring)
        # Nothing but the regions' rows depends on them, so what is known already is kept.
        vars(result).update({name: value for name, value in vars(self).items() if name in _WITHOUT_ROIS})
        vars(result)["measures"] = self.measures.with_fields(ring or field, ring and field)
        return result

    @property
    def method(self) -> str:
        """The method's name: one of the fit's, or "atlas"."""
        return "atlas" if "atlas" in self.field.parameters else self.settings.get("method", "mlfe")

    @property
    def synthetic(self) -> bool:
        """Whether the scan was simulated, or the fitted field or the atlas was."""
        notes = (*self.notes, *self.field.notes)
        return (self.scan is not None and self.scan.synthetic) or "synthetic" in map(code_of, notes)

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
                Note(
                    "flat_helix",
                    "The helix angle does not fall from the endocardium to the epicardium as it does in a normal "
                    "heart. If the outlines miss the wall, correct them and give them as `anatomy=`. If they follow "
                    "it, the gradient table may need another reading, with `gradients=`.",
                )
            )
        return tuple(Note(code_of(note), note) for note in dict.fromkeys(warnings))

    def plot_bullseye(
        self,
        measure: str,
        ax: "Axes | None" = None,
        *,
        limits: tuple[float, float] | None = None,
        colorbar: bool = True,
    ) -> "Axes":
        """Draw a column of `segments`, such as "md" or "helix_angle_endo", and return the axes.

        Blank segments are hatched, and a star marks one with a `caution`.

        ax: by default those of a new pyplot figure. limits: the values at the ends of the colour scale.
        """
        check_matplotlib()
        from ..plotting.bullseyes import column_bullseye, plot_bullseye
        from ..plotting.style import colour_map

        if (column := COLUMNS.get(str(measure).lower())) is None:
            raise InputError(f"There is no column '{measure}' to plot. Choose from {', '.join(COLUMNS)}.")
        name = column.measure_name
        scale = colour_scales(checked_ranges(None if limits is None else {name: limits}))[name]
        plot = column_bullseye(self.segments, column, scale)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(4.2, 3.6), layout="constrained")[1]
        plot_bullseye(ax, plot)
        if colorbar:
            ax.figure.colorbar(colour_map(scale), ax=ax, label=scale.label, shrink=0.7)
        return ax

    def save(
        self, folder: Path | str, *, overwrite: bool = False, report: bool = True, progress: Progress = silent
    ) -> Path:
        """Write the result folder, whole or not at all, and return its path.

        overwrite: replace an earlier result in that folder. report: also draw report.html and its figures.
        """
        from .folder import save_result

        save_result(self, folder, overwrite=overwrite, report=report, progress=progress)
        return Path(folder)

    def __repr__(self) -> str:
        return f"<Result: {self._outline()}, {counted(len(self.warnings), 'warning')}>"

    def _repr_html_(self) -> str:
        """Show the key figures and the warnings in a notebook."""
        figures = key_figures(self.summary).items()
        rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in figures)
        warnings = "".join(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in self.warnings)
        return f"<div><p><b>Result:</b> {escape(self._outline())}</p><table>{rows}</table>{warnings}</div>"

    def _outline(self) -> str:
        parts = [self.settings.get("case"), f"method {self.method}", f"{len(self.field.fiber):,} nodes"]
        if self.alignment is not None:
            parts.append(f"{self.alignment.used.sum()} of {len(self.alignment.used)} images used")
        return ", ".join(filter(None, [*parts, "synthetic" if self.synthetic else None]))
