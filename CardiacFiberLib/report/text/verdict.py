"""The top of the page: what can be concluded, the warnings and the key figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...measures.quantities import LAYERS, MEASURES, TENSOR_MEASURES, Measure
from ...measures.study import Measures
from ...scan.summary import counted
from ..markup import Html, bullets, cards, tag
from ..subject import Reportable, method_of
from .outlines import origin_of_wall


def verdict(result: Reportable, measures: Measures) -> Html:
    """State the outcome, with the warnings. It is green only for a measured field without any."""
    warnings = result.warnings
    measured = result.field.measured is None or result.field.measured.any()
    if not measured:
        kind, title = "assumed", "These fibers are assumed, not measured"
        source = "an atlas's mean" if method_of(result) == "atlas" else "a rule"
        text = f"They come from {source} and the shape of the wall, and say nothing about this heart's own fibers."
    else:
        kind = "caution" if warnings else "sound"
        title = "Fibers were fitted" + (
            f", with {counted(len(warnings), 'warning')}" if warnings else " without warnings"
        )
        text = " ".join(_findings(result, measures))
    listed = [tag("h3", "Warnings"), bullets(warnings)] if warnings else []
    return tag("section", tag("h2", title), tag("p", text), *listed, kind=f"verdict {kind}")


def _findings(result: Reportable, measures: Measures) -> list[str]:
    findings = []
    if result.scan is None or result.alignment is None:
        findings.append("An atlas was fitted to another fiber field; no scan was read.")
    else:
        used = result.alignment.used
        slices = counted(len(np.unique(result.scan.slices[used])), "slice")
        findings.append(f"They rest on {used.sum()} of {len(used)} images in {slices}.")
        segments = [row for row in measures.segment_rows if row["segment"]]
        if segments:
            covered = sum(row["source"] == "scan" for row in segments)
            findings.append(f"Slices pass through {'all' if covered == 17 else f'{covered} of the'} 17 AHA segments.")
    findings += origin_of_wall(result.checks)
    if not measures.wall.segment.any():
        findings.append(
            "The wall's level in the ventricle is unknown, so there are no AHA segments. --slice-levels gives it."
        )
    ruled = 1 - measures.wall.typical("measured")
    if ruled >= 0.005:
        findings.append(f"In {100 * ruled:.0f} % of the wall they follow a rule.")
    cone = measures.wall.typical("uncertainty")
    if np.isfinite(cone):
        findings.append(
            f"Over the whole wall, on average, the true fiber lies within {cone:.0f}° with 95 % probability."
        )
    else:
        findings.append("This method gives no uncertainty.")
    return findings


def key_figures(measures: Measures) -> Html:
    """Show the left wall's average of each main measure."""
    row = measures.wall_row
    figures = [card for name, one in MEASURES.items() if one.main and (card := _card(row, name, one))]
    volume = measures.wall.weight.sum()
    size = f"{volume / 1000:.0f} ml" if volume >= 10_000 else f"{volume / 1000:.2g} ml"
    covered = f"{100 * measures.wall.typical('coverage'):.0f} % covered by slices" if measures.scan else "as meshed"
    figures.append(("Wall volume", size, covered))
    scope = "Averages over the left wall" + (", without segments that no slice covers." if measures.scan else ".")
    if measures.field.tensor is None:
        scope += " This method measures no tensor in 3D, so its sheetlet directions in an export come from a rule."
    return tag("div", cards(figures), tag("p", scope, kind="note"))


def _card(row: Mapping[str, Any], name: str, measure: Measure) -> tuple[str, str, str] | None:
    degrees = "°" if measure.unit == "°" else ""

    def shown(key: str) -> str:
        return "–" if row.get(key) is None else measure.text(row[key]) + degrees

    if not measure.whole:
        return measure.title, " / ".join(shown(f"{name}_{layer}") for layer in LAYERS), "endo / mid / epi third"
    if row.get(name) is None:
        has_tensors = any(row.get(other) is not None for other in TENSOR_MEASURES)
        if has_tensors and measure.needs_exact_b:
            return measure.title, "not given", "the b-values are only nominal"
        if has_tensors and measure.needs_sheetlets:
            return measure.title, "not given", "the images show no sheetlets"
        return None
    remarks = [] if degrees else [measure.unit]
    if row.get(f"{name}_q1") is not None:
        remarks.append(f"median; quartiles {shown(f'{name}_q1')} to {shown(f'{name}_q3')}")
    elif row.get(f"{name}_sd") is not None:
        remarks.append(f"SD {shown(f'{name}_sd')}")
    return measure.title, shown(name), ", ".join(filter(None, remarks))
