"""The study's page."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..measures.quantities import MAIN_COLUMNS, PLOTTED, Column
from ..plotting.bullseyes import Bullseye, draw_bullseyes
from ..plotting.scales import Ranges, Scales, study_scales
from ..plotting.style import house_style
from ..report.markup import Gallery, Html, anchor, document, section, table, tag, warnings_box
from ..scan.scan import counted
from .cases import COLUMN_INDEX, WALL
from .plots import brief, draw_dots, draw_mobility, draw_pairs, draw_profiles, shown_groups
from .statistics import LEVEL
from .subjects import MOBILITY, Comparisons, Condition, GroupResult, Study
from .text import group_table, methods, quality_sheet

_SEGMENT_MEASURES = ("helix_slope", *PLOTTED)


def write_study_page(study: Study, comparisons: Comparisons, path: Path, figures: Path, ranges: Ranges) -> None:
    """Write one self-contained page, and save its figures in the folder `figures`."""
    page = _Page(study, comparisons, Gallery(figures), study_scales(ranges))
    with house_style():
        parts = {
            "Quality sheet": quality_sheet(study),
            "Left out": page.left_out(),
            "Groups": page.group_tables(),
            "Sheetlet mobility": page.mobility(),
            "Every subject": page.dots(),
            "Paired phases": page.pairs(),
            "Segments": page.bullseyes(),
            "Helix profiles": page.profiles(),
            "Methods": methods(study, comparisons),
        }
    links = tag("nav", *(tag("a", title, href=f"#{anchor(title)}") for title, own in parts.items() if own))
    notes = warnings_box(study.notes)
    sizes = zip((study.cases, study.subjects, study.groups), ("case", "subject", "group"), strict=True)
    subtitle = ", ".join(counted(len(items), noun) for items, noun in sizes)
    badges = ["Synthetic"] if any(result.synthetic for result in study.results) else []
    sections = (section(title, *own) for title, own in parts.items())
    path.write_text(document("Cardiac fiber study", subtitle, badges, links, notes, *sections), encoding="utf-8")


@dataclass(frozen=True, eq=False)
class _Page:
    """Each public method gives the parts of one section, or none if the study has nothing to show there."""

    study: Study
    comparisons: Comparisons
    gallery: Gallery
    scales: Scales

    def left_out(self) -> list[Html]:
        parts = []
        if self.study.left_out:
            parts.append(table(("Case", "Why it is in no comparison"), self.study.left_out.items(), "reasons"))
        for pair in self._differences():
            single = [one.label for one in self.study.subjects if one.group and one.values and pair not in one.values]
            if single:
                text = (
                    f"These subjects lack {pair.baseline} or {pair.phase}, and count only in the phase that they have"
                )
                parts.append(tag("p", f"{text}: {', '.join(single)}."))
        return parts

    def group_tables(self) -> list[Html]:
        if not self.comparisons:
            return []
        text = "Mean ± SD over the subjects."
        if len(self.study.groups) > 1:
            text += (
                f" Below it stands the difference from the group {self.study.groups[0]}, with its 95 % interval and "
                f"the p-value of a t-test. It is shaded where p < {LEVEL}, which one test in twenty reaches by chance "
                "alone. A test needs two subjects in each group. To choose another reference, use `reference_group=`."
            )
        parts = [tag("p", f"{text} groups.csv also has the medians, the layers and the segments.")]
        for condition, results in self.comparisons.items():
            if condition.name:
                parts.append(tag("h3", condition.name.capitalize()))
            parts.append(group_table(condition, results))
        return parts

    def mobility(self) -> list[Html]:
        results = self._shown(MOBILITY)
        if not _has(results, "e2a"):
            return []
        caption = "The median |E2A| of the wall in each subject. Black marks give each group's mean, and its SD."
        parts = [self.gallery.show("e2a_mobility", draw_mobility(self.study, results), "E2A mobility", caption)]
        return parts + self._bullseyes("e2a", [MOBILITY])

    def dots(self) -> list[Html]:
        parts = []
        for phase in self._phases():
            if columns := self._main_columns(phase):
                figure = draw_dots(self.study, phase, self._shown(phase), columns)
                caption = f"The whole wall of each subject{_in(phase)}. Black marks give each group's mean and SD."
                parts.append(self.gallery.show(self._file("dots", phase), figure, f"Dot plots{_in(phase)}", caption))
        if len(self.study.groups) > (count := len(shown_groups(self.study))):
            parts.append(tag("p", f"The figures show the first {count} groups; the tables have all.", kind="note"))
        return parts

    def pairs(self) -> list[Html]:
        parts = []
        for pair in self._differences():
            if columns := self._main_columns(pair):
                caption = (
                    f"Each subject from {pair.baseline} (left) to {pair.phase} (right). Black lines join the means."
                )
                figure = draw_pairs(self.study, pair, columns)
                parts.append(self.gallery.show(self._file("paired", pair), figure, "Paired plots", caption))
        return parts

    def bullseyes(self) -> list[Html]:
        return [part for name in _SEGMENT_MEASURES for part in self._bullseyes(name, self._phases())]

    def profiles(self) -> list[Html]:
        profiles: dict[Condition, dict[str, np.ndarray]] = {}
        for phase in self._phases():
            for result in self._shown(phase):
                own = np.array([subject.profiles[phase] for subject in self.study.members(result.group, phase)])
                if (known := np.isfinite(own).all(axis=1)).any():
                    profiles.setdefault(phase, {})[result.group] = own[known]
        if not profiles:
            return []
        caption = "Each group's mean of its subjects' median helix angles, with a band of one SD to either side."
        return [self.gallery.show("helix_profiles", draw_profiles(self.study, profiles), "Helix profiles", caption)]

    def _bullseyes(self, column: str, conditions: list[Condition]) -> list[Html]:
        """Draw one figure, with each group's means and its differences from the reference in each condition."""
        name, place = conditions[0].measure_name(column) if conditions else column, np.s_[1:, COLUMN_INDEX[column]]
        rows = []
        for condition in conditions:
            results = [one for one in self._shown(condition) if one.description.n[place].any()]
            # A single subject has its own report.
            results = [one for one in results if len(one.values) > 1] or results
            phase = f", {brief(condition.name, 10)}" if condition.baseline is None and condition.name else ""
            means, differences = [], []
            for one in results:
                means.append(Bullseye(brief(one.group, 18) + phase, self.scales[name], one.description.mean[place]))
                if one.contrast is not None and one.p_corrected is not None:
                    title = f"{brief(one.group, 15)} − {brief(self.study.groups[0], 12)}"
                    scale, found = self.scales[f"{name}_difference"], one.p_corrected[place] < LEVEL
                    differences.append(Bullseye(title, scale, one.contrast.difference[place], None, found))
            rows += [means + differences] if len(means) <= 2 else [means, differences]
        if not any(rows):
            return []
        title = self.scales[name].title
        caption = f"{title}: each group's mean over the subjects that have the segment"
        if len(self.study.groups) > 1:
            caption += f", and its difference. A star marks p < {LEVEL} after correction for the number of segments"
        return [self.gallery.show(f"bullseyes_{name}", draw_bullseyes(*rows), f"Bullseyes of {title}", caption + ".")]

    def _phases(self) -> list[Condition]:
        return [condition for condition in self.comparisons if condition.baseline is None]

    def _differences(self) -> list[Condition]:
        return [condition for condition in self.comparisons if condition.baseline is not None]

    def _shown(self, condition: Condition) -> list[GroupResult]:
        return [result for result in self.comparisons.get(condition, ()) if result.group in shown_groups(self.study)]

    def _main_columns(self, condition: Condition) -> list[Column]:
        return [column for name, column in MAIN_COLUMNS.items() if _has(self._shown(condition), name)]

    def _file(self, kind: str, condition: Condition) -> str:
        """Name a figure's file after its phase if that is plain enough, or else after its number."""
        if re.fullmatch(r"[a-z0-9 ]{0,30}", condition.phase):
            return "_".join([kind, *condition.phase.split()])
        return f"{kind}_phase-{self.study.conditions.index(Condition(condition.phase)) + 1}"


def _has(results: list[GroupResult], column: str) -> bool:
    return any(result.description.n[WALL, COLUMN_INDEX[column]] for result in results)


def _in(phase: Condition) -> str:
    return f" in {phase.name}" if phase.name else ""
