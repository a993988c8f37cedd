"""A report's verdict and key figures, and its tables: the acquisition, rejected images, checks and measures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..measures.quantities import LAYERS, MAIN_COLUMNS, MEASURES, SHARES, TENSOR_MEASURES, Column, Measure, Quantity
from ..measures.study import Measures
from ..measures.tables import Row
from ..messages import COMPLETED, code_of
from ..motion.alignment import Alignment
from ..scan.scan import Scan, counted
from .markup import Html, bullets, cards, facts, table, tag
from .methods import origin_of_wall, plain_text

if TYPE_CHECKING:
    from ..result.result import Result


_MAX_LISTED = 30
_CHECKS = {
    ("registration", "match"): ("Match of images and anatomy", "{}, where 1 is perfect"),
    ("registration", "breathing_mm"): ("Breathing", "SD {} mm along its main direction"),
    ("registration", "rotation_degrees"): ("Turn against the anatomy", "{}°, corrected"),
    ("registration", "mismatch_mm"): ("Difference in shape", "{} mm RMS, corrected"),
    ("gradient_table", "readings_tried"): ("Gradient table", "compared with {} other readings of its axes"),
    ("gradient_table", "best_other_ratio"): ("The best other reading", "gives {} times the anisotropy in the wall"),
    ("gradient_table", "anisotropy_to_noise"): ("Anisotropy", "{} times its noise"),
    ("gradient_table", "helix"): ("Handedness of the helix", "{}"),
}


def verdict(result: "Result", measures: Measures) -> Html:
    """State the outcome, with the warnings. It is green only for a measured field without any."""
    warnings = result.warnings
    measured = result.field.measured is None or result.field.measured.any()
    if not measured:
        kind, title = "assumed", "These fibers are assumed, not measured"
        source = "an atlas's mean" if result.method == "atlas" else "a rule"
        text = f"They come from {source} and the shape of the wall, and say nothing about this heart's own fibers."
    else:
        kind = "caution" if warnings else "sound"
        title = "Fibers were fitted" + (
            f", with {counted(len(warnings), 'warning')}" if warnings else " without warnings"
        )
        text = " ".join(_findings(result, measures))
    listed = [tag("h3", "Warnings"), bullets(warnings)] if warnings else []
    return tag("section", tag("h2", title), tag("p", text), *listed, kind=f"verdict {kind}")


def _findings(result: "Result", measures: Measures) -> list[str]:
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
    findings += [note for note in result.notes if code_of(note) == COMPLETED]
    if not measures.wall.segment.any():
        findings.append(
            "The wall's level in the ventricle is unknown, so there are no AHA segments. `slice_levels=` gives it."
        )
    ruled = 1 - measures.wall.typical("measured")
    if ruled >= 0.005:
        findings.append(f"In {100 * ruled:.0f} % of the wall they follow a rule.")
    cone = measures.wall.typical("uncertainty")
    if np.isfinite(cone):
        added = result.field.ventricle.added
        where = "Over the whole wall" if result.ring_field is None else "In the slices' ring"
        findings.append(f"{where}, on average, the true fiber lies within {cone:.0f}° with 95 % probability.")
        if added is not None and added.any() and result.field.uncertainty is not None:
            cone = np.average(result.field.uncertainty, weights=result.field.ventricle.node_volumes() * added)
            findings.append(f"In the added wall it lies within {cone:.0f}°.")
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
    if None not in (shares := [row.get(name) for name in SHARES]):
        text = " Of its fibers, {:.0%} are right-handed, {:.0%} circumferential and {:.0%} left-handed."
        scope += text.format(*shares).replace("%", " %")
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


def acquisition_table(scan: Scan, alignment: Alignment) -> Html:
    """Tabulate the images, their geometry, their b-values and the heart's motion."""
    planes = {image.slice: image for image in scan.images}
    spacing = np.array([image.spacing for image in planes.values()])
    thickness = _span([image.thickness for image in planes.values()])
    rows = [
        ("Images", f"{len(scan.images)} in {counted(len(planes), 'slice')}; {alignment.used.sum()} used"),
        ("Voxel", f"{_span(spacing[:, 0])} × {_span(spacing[:, 1])} mm in plane, {thickness} mm thick"),
    ]
    normals = np.array([image.normal for image in planes.values()])
    if np.abs(normals @ normals[0]).min() < np.cos(np.radians(2)):
        rows.append(("Slices", "in more than one orientation"))
    elif len(planes) > 1:
        heights = np.sort([image.affine[:3, 3] @ normals[0] for image in planes.values()])
        rows.append(("Slices", f"parallel, {_span(np.diff(heights), 1)} mm from centre to centre"))
    for shell in np.unique(scan.shells):
        own = scan.shells == shell
        directions = _distinct_lines(scan.directions[own])
        weighting = f"b = {_span(scan.b[own], 0)} s/mm²" + ("" if scan.exact_b else " (nominal)")
        rows.append(
            (weighting, counted(own.sum(), "image") + (f", {counted(directions, 'direction')}" if directions else ""))
        )
    shifts = alignment.shifts[alignment.used]
    usual = np.median(shifts, axis=0)
    moves = np.linalg.norm(shifts - usual, axis=1)
    rows.append(("Offset from the anatomy", f"{np.linalg.norm(usual):.1f} mm"))
    rows.append(("Motion about that offset", f"median {np.median(moves):.1f} mm, at most {moves.max():.1f} mm"))
    return facts(rows)


def _span(values: Sequence[float] | np.ndarray, decimals: int = 2) -> str:
    """Format the range of some values as "2 to 3", or as "2" if they are all the same."""
    return " to ".join(dict.fromkeys(f"{round(float(value), decimals):g}" for value in (min(values), max(values))))


def _distinct_lines(directions: np.ndarray) -> int:
    """Count the directions (n, 3) that differ by more than 1°, whatever their signs. Zero vectors do not count."""
    count, left = 0, directions[directions.any(axis=1)]
    while len(left):
        count, left = count + 1, left[1:][np.abs(left[1:] @ left[0]) < np.cos(np.radians(1))]
    return count


def rejected_table(scan: Scan, alignment: Alignment) -> Html:
    """List the images that were not used, by reason."""
    reasons: dict[str, list[str]] = {}
    for image, reason in zip(scan.images, alignment.rejected, strict=True):
        if reason:
            reasons.setdefault(reason, []).append(f"{image.slice}/{image.volume}")
    if not reasons:
        return tag("p", "No image was rejected.")
    rows = []
    for reason, names in reasons.items():
        more = " and more, listed in images.csv" if len(names) > _MAX_LISTED else ""
        rows.append((reason, str(len(names)), ", ".join(names[:_MAX_LISTED]) + more))
    return table(("Reason", "Images", "Slice/volume, each from 0"), rows, "reasons")


def measure_table(
    rows: Sequence[Row], leading: Mapping[str, Sequence[str]], columns: Mapping[str, Column] = MAIN_COLUMNS
) -> Html:
    """Tabulate those `columns` that any row has, with their intervals, after the `leading` ones."""
    shown = [column for name, column in columns.items() if any(row.get(name) is not None for row in rows)]
    cells = [[_cell(row, column.name, column.measure) for column in shown] for row in rows]
    lines = [[*first, *rest] for first, rest in zip(zip(*leading.values(), strict=True), cells, strict=True)]
    return table([*leading, *(column.heading for column in shown)], lines) if shown else Html()


def _cell(row: Mapping[str, Any], key: str, quantity: Quantity) -> str:
    if row.get(key) is None:
        return ""
    interval = row.get(f"{key}_ci95")
    if interval is None:
        return quantity.text(row[key])
    # Rounded up, so that a narrow interval never reads as none.
    interval = np.ceil(interval * 10**quantity.decimals) / 10**quantity.decimals
    return tag("span", quantity.text(row[key]), tag("small", f" ±{quantity.text(interval)}"))


def check_table(checks: Mapping[str, Any]) -> Html:
    """Tabulate the checks of the gradient table, and of the match between scan and anatomy."""
    rows = [
        (title, form.format(_rounded(checks[group][key])))
        for (group, key), (title, form) in _CHECKS.items()
        if checks.get(group, {}).get(key) is not None
    ]
    return facts(rows) if rows else Html()


def _rounded(value: Any) -> str:
    return plain_text(round(value, 2 if abs(value) < 10 else 0) if isinstance(value, float) else value)


def held_out_table(slices: Sequence[Mapping[str, float]]) -> list[Html]:
    """Explain and tabulate the leave-one-slice-out check."""
    text = (
        "Each slice was left out in turn, and the fit without it compared with the result at that slice. This needs no "
        "truth. Leaving a slice out doubles a gap, so the difference tends to overstate the error between slices."
    )
    rows = [
        (
            f"Slice {row['slice']:.0f}",
            f"{row['difference']:.1f}",
            f"{row['uncertainty']:.1f}",
            f"{100 * row['within_cone']:.0f}",
        )
        for row in slices
    ]
    head = ("Left out", "Mean difference (°)", "Uncertainty without it (°)", "Within that cone (%)")
    return [tag("h3", "Leave-one-slice-out check"), tag("p", text), table(head, rows)]
