"""The report of one result."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..measures.quantities import COLUMNS, LAYERS, MAIN_COLUMNS, PLOTTED, SHARES, SUMMARY_COLUMNS
from ..measures.study import Measures
from ..measures.tables import Row
from ..measures.wall import bullseye_values, covered_segments
from ..plotting.bullseyes import THIRDS, Bullseye, column_bullseye, draw_bullseyes
from ..plotting.curves import draw_aicc, draw_motion, draw_profiles, draw_uncertainty
from ..plotting.fibers import DEPTHS, draw_fibers
from ..plotting.images import MAX_IN_MONTAGE, draw_alignment, draw_residuals, montage
from ..plotting.regions import MAX_DRAWN_ROIS, draw_histograms, draw_rois
from ..plotting.scales import Ranges, Scales, colour_scales
from ..plotting.slice_view import SliceView, evenly, slice_views
from ..plotting.slices import MAX_OUTLINES, MAX_REJECTED, MAX_SLICES, draw_maps, draw_outlines, draw_rejected
from ..processes import second_process
from .markup import Gallery, Html, document, draw_all, image, section, table, tag
from .methods import TITLES, left_out_table, methods, outline_remarks
from .reference import z_score_parts
from .tables import acquisition_table, check_table, held_out_table, key_figures, measure_table, rejected_table, verdict

if TYPE_CHECKING:
    from ..result.reference import ZScores
    from ..result.result import Result


def write_report(
    result: "Result",
    path: Path,
    *,
    figures: Path | None = None,
    ranges: Ranges | None = None,
    scores: "ZScores | None" = None,
) -> None:
    """Write one self-contained page.

    figures: a folder in which to save each figure as SVG and PNG too.
    ranges: the ends of the colour scales, where they are not the usual ones.
    scores: the result's z-scores in a reference group.
    """
    measures = result.measures
    page = _Page(result, measures, Gallery(figures), ranges or {}, scores)
    # Two processes work from the ends of this list, so the slowest stand there. The slices' share their views.
    plots = [page.fibers, page.bullseyes, page.z_scores, page.profiles, page.uncertainty, page.aicc, page.histograms]
    slices = [page.acquisition, page.rejected, page.montages, page.outlines, page.rois, page.alignment, page.maps]
    with second_process("report.page"):
        top = [verdict(result, measures), key_figures(measures)]  # first, so that both get the measures ready-made
        drawn = draw_all(plots + slices)
    sections = [
        *top,
        section("Outlines", *drawn[page.outlines]),
        section("Regions of interest", *drawn[page.rois]),
        section("Fibers in 3D", *drawn[page.fibers]),
        section("Acquisition and motion", *drawn[page.acquisition]),
        section("All images", *drawn[page.montages]),
        section("Rejected images", *drawn[page.rejected]),
        section("Alignment and residuals", *drawn[page.alignment]),
        section("Maps per slice", *drawn[page.maps]),
        section("AHA segments", *drawn[page.bullseyes], *page.segment_tables()),
        section("Histograms", *drawn[page.histograms]),
        section("Against the reference group", *drawn[page.z_scores]),
        section("Transmural profiles", *drawn[page.profiles]),
        section("Uncertainty and coverage", *drawn[page.uncertainty]),
        section("Choice of patches", *drawn[page.aicc]),
        section("Checks of the input", check_table(result.checks)),
        section("Methods", *methods(result, measures)),
    ]
    case, phase = result.settings.get("case"), result.settings.get("phase")
    title = f"Cardiac fiber report: {case}" if case else "Cardiac fiber report"
    subtitle = TITLES.get(result.method, result.method) + (f". Cardiac phase: {phase}" if phase else "")
    badges = ["Synthetic"] if result.synthetic else []
    Path(path).write_text(document(title, subtitle, badges, *sections), encoding="utf-8")


@dataclass(frozen=True, eq=False)
class _Page:
    """Each method gives the parts of one section, or none if the result has nothing to show there."""

    result: "Result"
    measures: Measures
    gallery: Gallery
    ranges: Ranges
    scores: "ZScores | None"

    @property
    def scales(self) -> Scales:
        return colour_scales(self.ranges)

    @cached_property
    def views(self) -> list[SliceView]:
        return slice_views(self.measures)

    @cached_property
    def measured_views(self) -> list[SliceView]:
        """Those of the slices in use for which a figure has room."""
        return evenly([view for view in self.views if view.measured], MAX_SLICES)

    def outlines(self) -> list[Html]:
        if not self.views:
            return []
        shown, checks = evenly(self.views, MAX_OUTLINES), self.result.checks
        caption = _share_shown(len(shown), len(self.views), "slices") + (
            "The endocardium (red) and the epicardium (yellow) should follow the wall in the mean of the aligned "
            "images. The blue dot should lie where the right ventricle meets the anterior wall: the segments start "
            "there. Short-axis slices are seen from the apex: the anterior wall is on top, the septum on the left."
        )
        if "outlines" in checks:
            caption += (
                " These outlines were found automatically, and ± gives the SD of each. To correct one, edit the "
                "labels in the result's folder outlines, or those that the command segment writes, and give them as "
                "`anatomy=`."
            )
        figure = draw_outlines(shown, outline_remarks(checks))
        return [self.gallery.show("outlines", figure, "The wall's outlines", caption), left_out_table(checks)]

    def rois(self) -> list[Html]:
        if not (rois := self.measures.field.ventricle.rois):
            return []
        rows, parts = self.measures.roi_rows, []
        if self.measured_views:
            caption = _share_shown(MAX_DRAWN_ROIS, len(rois), "regions")
            caption += "The pixels that were measured in each region. Where regions overlap, the smaller one is on top."
            figure = draw_rois(self.measured_views, rois[:MAX_DRAWN_ROIS])
            parts.append(self.gallery.show("rois", figure, "The regions on the slices", caption))
        names = {"Region": [roi.title for roi in rois]}
        sizes = {"Volume (ml)": [f"{row['volume_ml']:.3g}" for row in rows]}
        return parts + self._part_tables(rows, names, sizes, "region", "rois.csv")

    def montages(self) -> list[Html]:
        scan, parts = self.result.scan, []
        if scan is None or not (shown := evenly(self.views, MAX_SLICES)):
            return []
        for view in shown:
            images = np.flatnonzero(scan.slices == view.number)
            caption = f"Slice {view.number}: {np.sum(~view.alignment.used[images])} of {len(images)} images rejected."
            if len(images) > MAX_IN_MONTAGE:
                caption += f" The first {MAX_IN_MONTAGE} are shown."
            sheet = image(montage(view, images[:MAX_IN_MONTAGE].tolist()), f"The images of slice {view.number}", "jpeg")
            parts.append(tag("figure", sheet, tag("figcaption", caption)))
        note = _share_shown(len(shown), len(self.views), "slices") + (
            "The images are as acquired, and numbered by their volume from 0. A red frame marks a rejected one. Each "
            "b-value has its own grey scale."
        )
        return [tag("p", note, kind="note"), *parts]

    def alignment(self) -> list[Html]:
        if not (shown := self.measured_views):
            return []
        caption = _share_shown(len(shown), len(self.views), "slices") + (
            "The images in use at the highest b-value, before and after they were aligned. Each column of a line "
            "picture is one image's line through the heart, from top to bottom. Afterwards the walls should run level."
        )
        parts = [self.gallery.show("alignment", draw_alignment(shown), "The alignment, before and after", caption)]
        if fitted := [view for view in shown if view.measured and len(view.measured.pixels)]:
            caption = (
                "What each pixel's own tensor leaves unexplained in the aligned images: as a map in noise SDs, and for "
                "each image. Noise alone gives 1 or a little less. Motion, blood and artefacts give more."
            )
            parts.append(self.gallery.show("residuals", draw_residuals(fitted), "The residuals", caption))
        return parts

    def histograms(self) -> list[Html]:
        figure = draw_histograms(self.measures, self.measures.field.ventricle.rois[:MAX_DRAWN_ROIS], self.scales)
        if figure is None:
            return []
        caption = (
            "The unsmoothed pixels of all slices, each weighted by the wall that it holds. The dotted lines at ±30° "
            "part left-handed, circumferential and right-handed fibers. The tables' shares come from the 3D field, "
            "which has less noise and reaches the wall's surfaces."
        )
        return [self.gallery.show("histograms", figure, "Histograms of the main measures", caption)]

    def z_scores(self) -> list[Html]:
        return z_score_parts(self.scores, self.gallery)

    def fibers(self) -> list[Html]:
        depths = "{:.0f} %, {:.0f} % and {:.0f} %".format(*np.multiply(DEPTHS, 100))
        caption = f"Fiber paths at {depths} of the wall's depth. The septum is on the left."
        if self.result.field.ventricle.added is not None:
            caption += " The pale wall was added to the slices' ring: its shape and its fibers are inferred."
        figure = draw_fibers(self.result.field, self.scales["helix_angle"])
        return [self.gallery.show("fibers", figure, "Fibers in three layers of the wall", caption)]

    def acquisition(self) -> list[Html]:
        scan, alignment = self.result.scan, self.result.alignment
        if scan is None or alignment is None:
            return []
        caption = "Where the heart was in each image, against the anatomy. The fit allows for these shifts."
        motion = self.gallery.show("motion", draw_motion(scan, alignment), "The heart's shift in each image", caption)
        return [acquisition_table(scan, alignment), motion]

    def rejected(self) -> list[Html]:
        scan, alignment = self.result.scan, self.result.alignment
        if scan is None or alignment is None:
            return []
        parts = [rejected_table(scan, alignment)]
        rejected = np.flatnonzero(~alignment.used)
        if len(rejected):
            advice = "To overrule a choice, edit the column used in images.csv, and give that file as `images=`."
            parts.append(tag("p", advice, kind="note"))
        # The others are in a montage, or in a slice that was left out as a whole and has been shown with the outlines.
        unseen = np.setdiff1d(scan.slices[alignment.used], [view.number for view in evenly(self.views, MAX_SLICES)])
        if shown := evenly(rejected[np.isin(scan.slices[rejected], unseen)].tolist(), MAX_REJECTED):
            caption = (
                "Rejected images of the slices that have no montage. Each is on the left, and the mean of its slice "
                "and b-value on the right."
            )
            parts.append(self.gallery.show("rejected", draw_rejected(self.views, shown), "Rejected images", caption))
        return parts

    def maps(self) -> list[Html]:
        if not (shown := self.measured_views):
            return []
        caption = _share_shown(len(shown), len(self.views), "slices")
        caption += "Unsmoothed maps leave out pixels that hold too little wall."
        parts = [self.gallery.show("maps", draw_maps(shown, self.scales), "Maps of each slice", caption)]
        numbers = [view.number for view in shown]
        if rows := [row for row in self.measures.slice_rows if row["slice"] in numbers and not row["segment"]]:
            leading = {"Unsmoothed": [f"Slice {row['slice']}, {row['name']}" for row in rows]}
            leading["Pixels"] = [str(row["pixels"]) for row in rows]
            parts.append(measure_table(rows, leading, MAIN_COLUMNS | {name: COLUMNS[name] for name in SHARES}))
        return parts

    def bullseyes(self) -> list[Html]:
        wall, scales = self.measures.wall, self.scales
        if not wall.segment.any():
            return []
        inferred = ~covered_segments(wall) if "coverage" in wall.values else np.zeros(17, bool)

        def plot(title: str, name: str, layer: str | None = None) -> Bullseye:
            values = bullseye_values(wall, name, layer)
            if self.measures.whole is not self.measures:
                values = np.where(inferred, bullseye_values(self.measures.whole.wall, name, layer), values)
            return Bullseye(title, scales[name], values, inferred)

        plots = [plot(title, "helix_angle", layer) for title, layer in zip(THIRDS, LAYERS, strict=True)]
        plots.append(plot("Slope", "helix_slope"))
        caption = "The mean helix angle in each third of the wall, and its slope."
        if np.any(inferred & np.isfinite(plots[1].values)):
            caption += " No slice covers the pale segments in brackets: their values are inferred."
        parts = [self.gallery.show("helix_bullseyes", draw_bullseyes(plots), "Helix angle bullseyes", caption)]

        plots = [column_bullseye(self.measures.segment_rows, COLUMNS[name], scales[name]) for name in PLOTTED]
        plots = [plot for plot in plots if np.isfinite(plot.values).any()]
        if plots and self.measures.scan is not None:
            caption = "Averages over the whole depth. Hatched segments were not measured."
            if np.any(plots[0].starred):
                caption += " A star marks a segment whose values need caution; see the last table."
            figure = draw_bullseyes(plots)
            parts.append(self.gallery.show("tensor_bullseyes", figure, "Bullseyes of the tensor measures", caption))
        return parts

    def segment_tables(self) -> list[Html]:
        rows = self.measures.segment_rows
        names = {"Segment": [f"{row['segment'] or ''} {row['name']}".strip() for row in rows]}
        return self._part_tables(rows, names, {}, "segment", "segments.csv")

    def _part_tables(
        self, rows: list[Row], names: dict[str, list[str]], sizes: dict[str, list[str]], part: str, file: str
    ) -> list[Html]:
        """Tabulate the main measures, the further ones and the cautions. `names` has the one column that names rows."""
        leading, notes, ((heading, titles),) = names | sizes, [], names.items()
        if any(value is not None for row in rows for key, value in row.items() if key.endswith("_ci95")):
            notes.append(f"± gives the 95 % interval of the {part}'s average.")
        if self.measures.scan is not None:
            leading["Coverage"] = [f"{row['coverage']:.0%}".replace("%", " %") for row in rows]
            notes.append(f"{heading}s that no slice covers are blank. Diffusivities are in {self.scales['md'].unit}.")
        notes.append(f"{file} has every measure by layer.")
        shares = {name: COLUMNS[name] for name in SHARES}
        further = {name: column for name, column in SUMMARY_COLUMNS.items() if name not in MAIN_COLUMNS | shares}
        parts = [measure_table(rows, leading), measure_table(rows, names, shares | further)]
        cautions = [(name, str(row.get("caution") or "")) for name, row in zip(titles, rows, strict=True)]
        if cautions := [line for line in cautions if line[1]]:
            parts.append(table((heading, "Reason for caution"), cautions, "facts"))
        return [*parts, tag("p", " ".join(notes), kind="note")]

    def profiles(self) -> list[Html]:
        caption = "Medians over the left wall, with the band between the quartiles."
        if self.measures.pixels:
            caption += " Dots are the medians of the unsmoothed pixels on the slices."
        figure = draw_profiles(self.measures.wall, self.measures.pixels, self.scales)
        return [self.gallery.show("profiles", figure, "Measures against depth in the wall", caption)]

    def uncertainty(self) -> list[Html]:
        wall = self.measures.whole.wall
        if self.result.ring_field is not None:  # the added wall counts in full, as its cones are what is to be shown
            wall = replace(wall, values={name: values for name, values in wall.values.items() if name != "measured"})
        captions = {
            "uncertainty": "Uncertainty is the half-angle of the cone that holds the true fiber with 95 % probability.",
            "coverage": "Coverage is the share of the wall that lies within the slices.",
        }
        names = [name for name in captions if name in wall.values]
        if not names:
            return []
        plots = []
        if wall.segment.any():
            plots = [Bullseye(name.capitalize(), self.scales[name], bullseye_values(wall, name)) for name in names]
        caption = " ".join(captions[name] for name in names)
        parts = [self.gallery.show("uncertainty", draw_uncertainty(wall, plots), "Uncertainty and coverage", caption)]
        if held_out := self.result.checks.get("held_out_slices"):
            parts += held_out_table(held_out)
        return parts

    def aicc(self) -> list[Html]:
        parameters, scan = self.result.field.parameters, self.result.scan
        if "aicc_map" not in parameters:
            return []
        caption = (
            "The corrected Akaike criterion weighs the fit against the number of patches; lower is better. The best "
            "levels are outlined."
        )
        if any(None in row for row in parameters["aicc_map"]):
            caption += " Grey cells were not fitted."
        if "correction" in parameters and len(parameters["aicc_map"]) in parameters["patches"]:
            caption += " The minimum lies at the finest level, so finer detail is left to the local correction."
        if parameters.get("diffusivities") and scan is not None and scan.exact_b:
            along, across = parameters["diffusivities"][:2]
            caption += f" The model's diffusivity is {along:.2f} along the fiber and {across:.2f} across it"
            caption += f", in {self.scales['md'].unit}."
        return [self.gallery.show("aicc", draw_aicc(parameters), "The AICc map", caption)]


def _share_shown(shown: int, count: int, things: str) -> str:
    return f"{shown} of {count} {things} are shown. " if shown < count else ""
