"""The report of one result."""

from pathlib import Path

import numpy as np

from ..measures.bullseye import bullseye_values, covered_segments
from ..measures.quantities import QUANTITIES
from ..measures.samples import LAYERS
from ..measures.study import Measures
from .bullseyes import THIRDS, Bullseye, draw_bullseyes
from .curves import draw_aicc, draw_motion, draw_profiles, draw_uncertainty
from .drawing import house_style
from .fibers import DEPTHS, draw_fibers
from .markup import Html, document, picture, section, tag
from .methods import TITLES, methods
from .slice_maps import draw_slices, shown_slices
from .subject import Reportable, is_synthetic, method_of
from .tables import acquisition_table, check_table, held_out_table, measure_table, rejected_table
from .verdict import key_figures, verdict

_HELD_OUT = "held_out_slices"


def write_report(result: Reportable, path: Path, measures: Measures | None = None) -> None:
    """Write one self-contained page. `measures` are this result's, if they are at hand."""
    measures = measures or Measures(result.field, result.scan, result.alignment)
    with house_style():
        sections = [
            verdict(result, measures),
            key_figures(measures),
            section("Fibers in 3D", _fibers(result)),
            section("Acquisition, rejected images and motion", *_acquisition(result)),
            section("Maps per slice", *_slices(result, measures)),
            section("AHA segments", *_bullseyes(measures), *_segment_table(measures)),
            section("Transmural profiles", _profiles(measures)),
            section("Uncertainty and coverage", *_uncertainty(result, measures)),
            section("Choice of patches", *_aicc(result)),
            section("Checks of the input", check_table(result.checks)),
            section("Methods", *methods(result, measures)),
        ]
    phase = result.settings.get("phase")
    subtitle = TITLES[method_of(result)] + (f". Cardiac phase: {phase}" if phase else "")
    page = document("Cardiac fiber report", subtitle, ["Synthetic"] * is_synthetic(result), *sections)
    Path(path).write_text(page, encoding="utf-8")


def _fibers(result: Reportable) -> Html:
    depths = "{:.0f} %, {:.0f} % and {:.0f} %".format(*np.multiply(DEPTHS, 100))
    caption = f"Fiber paths at {depths} of the wall's depth. The septum is on the left."
    return picture(draw_fibers(result.field), "Fibers in three layers of the wall", caption)


def _acquisition(result: Reportable) -> list[Html]:
    scan, alignment = result.scan, result.alignment
    if scan is None or alignment is None:
        return []
    caption = "Where the heart was in each image, against the anatomy. The fit allows for these shifts."
    motion = picture(draw_motion(scan, alignment), "The heart's shift in each image", caption)
    return [acquisition_table(scan, alignment), motion, tag("h3", "Rejected images"), rejected_table(scan, alignment)]


def _slices(result: Reportable, measures: Measures) -> list[Html]:
    shown = [own.number for own in shown_slices(measures)]
    if result.scan is None or result.alignment is None or not shown:
        return []
    count = len(np.unique(result.scan.slices))
    caption = f"{len(shown)} of {count} slices are shown. " if len(shown) < count else ""
    caption += (
        "The mean image is of the highest b-value, after alignment; the endocardium (red) and the epicardium (yellow) "
        "should follow its wall. Unsmoothed maps leave out pixels that are less than 70 % wall in too many images. "
        "Short-axis slices are seen from the apex, with the anterior wall on top and the septum on the left."
    )
    parts = [picture(draw_slices(measures, result.scan, result.alignment), "Images and maps of each slice", caption)]
    rows = [row for row in measures.slice_rows if row["slice"] in shown and not row["segment"]]
    if rows:
        leading = {"Unsmoothed": [f"Slice {row['slice']}, {row['name']}" for row in rows]}
        parts.append(measure_table(rows, leading | {"Pixels": [str(row["pixels"]) for row in rows]}))
    return parts


def _bullseyes(measures: Measures) -> list[Html]:
    wall = measures.wall
    if not wall.segment.any():
        return []
    inferred = ~covered_segments(wall) if "coverage" in wall.values else np.zeros(17, bool)

    def plot(title: str, name: str, layer: str | None = None) -> Bullseye:
        return Bullseye(title, QUANTITIES[name], bullseye_values(wall, name, layer), inferred)

    helix = [plot(title, "helix_angle", layer) for title, layer in zip(THIRDS, LAYERS, strict=True)]
    caption = "The mean helix angle in each third of the wall, and its slope."
    if inferred.any():
        caption += " No slice covers the pale segments in brackets: their values are inferred."
    parts = [picture(draw_bullseyes([*helix, plot("Slope", "helix_slope")]), "Helix angle bullseyes", caption)]
    if measures.field.tensor is not None:
        plots = [plot(QUANTITIES[name].title, name) for name in ("ta", "md", "fa", "e2a") if name in wall.values]
        for one in plots:
            one.values[inferred] = np.nan
        caption = "Means over the whole depth; for |E2A| the median." + " No slice covers the grey segments." * bool(
            inferred.any()
        )
        parts.append(picture(draw_bullseyes(plots), "Bullseyes of the tensor measures", caption))
    return parts


def _segment_table(measures: Measures) -> list[Html]:
    rows = measures.segment_rows
    leading = {"Segment": [f"{row['segment'] or ''} {row['name']}".strip() for row in rows]}
    notes = ["segments.csv has every measure by layer."]
    if measures.scan is not None:
        leading["Coverage"] = [f"{row['coverage']:.0%}".replace("%", " %") for row in rows]
        notes.append("Segments that no slice covers are blank.")
    if any(value is not None for row in rows for key, value in row.items() if key.endswith("_ci95")):
        notes.insert(0, "± gives the 95 % interval of the segment's average.")
    if any(row["md"] is not None for row in rows):
        notes.append(f"MD is in {QUANTITIES['md'].unit}.")
    return [measure_table(rows, leading), tag("p", " ".join(notes), kind="note")]


def _profiles(measures: Measures) -> Html:
    caption = "Medians over the left wall, with the band between the quartiles."
    if measures.pixels:
        caption += " Dots are the medians of the unsmoothed pixels on the slices."
    return picture(draw_profiles(measures.wall, measures.pixels), "Measures against depth in the wall", caption)


def _uncertainty(result: Reportable, measures: Measures) -> list[Html]:
    wall = measures.wall
    captions = {
        "uncertainty": "Uncertainty is the half-angle of the cone that holds the true fiber with 95 % probability.",
        "coverage": "Coverage is the share of the wall that lies within the slices.",
    }
    names = [name for name in captions if name in wall.values]
    if not names:
        return []
    plots = [Bullseye(name.capitalize(), QUANTITIES[name], bullseye_values(wall, name)) for name in names]
    caption = " ".join(captions[name] for name in names)
    parts = [picture(draw_uncertainty(wall, plots * bool(wall.segment.any())), "Uncertainty and coverage", caption)]
    if result.checks.get(_HELD_OUT):
        parts += held_out_table(result.checks[_HELD_OUT])
    return parts


def _aicc(result: Reportable) -> list[Html]:
    parameters = result.field.parameters
    if "aicc_map" not in parameters:
        return []
    caption = (
        "The corrected Akaike criterion weighs the fit against the number of patches; lower is better. The levels in "
        "use are outlined."
    ) + " Grey cells were not fitted." * any(None in row for row in parameters["aicc_map"])
    if parameters.get("diffusivities") and result.scan is not None and result.scan.exact_b:
        along, across = parameters["diffusivities"][:2]
        caption += f" The model's diffusivity is {along:.2f} along the fiber and {across:.2f} across it, in 10⁻³ mm²/s."
    return [picture(draw_aicc(parameters), "The AICc map", caption)]
