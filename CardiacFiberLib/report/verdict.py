"""The top of the page: what can be concluded, the warnings and the key figures."""

from typing import Any

import numpy as np

from ..measures.quantities import QUANTITIES
from ..measures.statistics import describe
from ..measures.study import Measures
from .markup import Html, bullets, cards, counted, tag
from .subject import Reportable, method_of

_FLAT_SLOPE = -0.3  # degrees per % of depth, a quarter of a healthy heart's


def verdict(result: Reportable, measures: Measures) -> Html:
    """Green only for a measured field that nothing speaks against."""
    warnings = [*dict.fromkeys(result.warnings), *_concerns(result, measures)]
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
    if not measures.wall.segment.any():
        findings.append("The wall's level in the ventricle is unknown, so there are no AHA segments.")
    ruled = 1 - measures.wall.typical("measured")
    if ruled >= 0.005:
        findings.append(f"In {100 * ruled:.0f} % of the wall they follow a rule.")
    cone = measures.wall.typical("uncertainty")
    if np.isfinite(cone):
        findings.append(f"On average over the wall, the true fiber lies within {cone:.0f}° with 95 % probability.")
    else:
        findings.append("This method gives no uncertainty.")
    return findings


def _concerns(result: Reportable, measures: Measures) -> list[str]:
    """What the figures below show, for a reader who may not get that far."""
    if result.alignment is None:
        return []
    concerns = []
    slope = measures.wall_row["helix_slope"]
    if isinstance(slope, float) and slope > _FLAT_SLOPE:
        concerns.append(
            "The helix angle does not fall from the endocardium to the epicardium as it does in a normal heart. "
            "Check the anatomy's outline on the images, and the gradient table."
        )
    return concerns


def key_figures(measures: Measures) -> Html:
    """The left wall's averages. Where the method has no tensor, those of the unsmoothed slices stand in."""
    row: dict[str, Any] = dict(measures.wall_row)
    angles = [row[f"helix_angle_{layer}"] for layer in ("endo", "mid", "epi")]
    helix = " / ".join("–" if angle is None else _shown("helix_angle", angle) for angle in angles)
    figures = [("Helix angle", helix, "endo / mid / epi third")]
    if row["helix_slope"] is not None:
        figures.append(("Helix slope", _shown("helix_slope", row["helix_slope"]), QUANTITIES["helix_slope"].unit))
    if row["ta"] is not None:
        figures.append(("Transverse angle, TA", _shown("ta", row["ta"]), f"SD {row['ta_sd'] or 0:.0f}°"))
    if row["uncertainty"] is not None:
        figures.append(("Uncertainty", _shown("uncertainty", row["uncertainty"]), "mean 95 % cone, half-angle"))

    where = ""
    if row["fa"] is None and measures.pixels and len(measures.pixels) > 1:
        row, where = describe(measures.pixels), ", on the slices"
    if row["fa"] is not None:
        known_md = row["md"] is not None and np.isfinite(row["md"])
        figures += [
            (f"MD{where}", _shown("md", row["md"]), f"{QUANTITIES['md'].unit}, SD {row['md_sd']:.2f}")
            if known_md
            else ("MD", "not given", "the b-values are only nominal"),
            (f"FA{where}", _shown("fa", row["fa"]), f"SD {row['fa_sd']:.2f}"),
            (
                f"|E2A|{where}",
                _shown("e2a", row["e2a"]),
                f"median; quartiles {row['e2a_q1']:.0f}° to {row['e2a_q3']:.0f}°",
            ),
        ]
    volume = measures.wall.weight.sum()
    size = f"{volume / 1000:.0f} ml" if volume >= 10_000 else f"{volume / 1000:.2g} ml"
    covered = f"{100 * measures.wall.typical('coverage'):.0f} % covered by slices" if measures.scan else "as meshed"
    figures.append(("Wall volume", size, covered))
    scope = "Averages over the left wall" + (", without segments that no slice covers." if measures.scan else ".")
    if measures.field.tensor is None:
        scope += " This method measures no tensor in 3D, so its sheetlet directions in an export come from a rule."
    return tag("div", cards(figures), tag("p", scope, kind="note"))


def _shown(name: str, value: float) -> str:
    quantity = QUANTITIES[name]
    return quantity.text(value) + ("°" if quantity.unit == "°" else "")
