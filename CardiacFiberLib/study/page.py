"""The study's page."""

import re
import zlib
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from ..measures.quantities import COLUMNS, MAIN_COLUMNS, PLOTTED, SHARES, Column
from ..plotting.bullseyes import Bullseye, draw_bullseyes
from ..plotting.scales import Ranges, Scales, study_scales
from ..report.markup import Drawing, Gallery, Html, anchor, document, draw_all, section, table, tag, warnings_box
from ..scan.scan import counted
from .cases import COLUMN_INDEX, WALL
from .comparisons import Comparisons, GroupResult, corrected_p
from .conditions import Condition
from .methods import methods
from .page_tables import agreement_table, group_table
from .plots import brief, draw_agreement, draw_dots, draw_mobility, draw_profiles, draw_series, shown_groups
from .quality import quality_sheet
from .statistics import LEVEL
from .subjects import Study

_SEGMENT_MEASURES = ("helix_slope", *PLOTTED)
_CHANGED_MEASURES = ("md", "fa", "e2a")
_OPEN_TABLES = 3  # of more, only the first is unfolded
_MARKS = f"A star marks p < {LEVEL} after correction for the number of segments. Hatched segments were not measured."


def write_study_page(study: Study, comparisons: Comparisons, path: Path, figures: Path, ranges: Ranges) -> None:
    """Write one self-contained page, and save its figures in the folder `figures`."""
    page = _Page(study, comparisons, Gallery(figures), ranges)
    drawings: dict[str, list[Drawing]] = {
        "Sheetlet mobility": [page.mobility],
        "Every subject": [page.dots],
        "Paired phases": [partial(page.series, "phase")],
        "Visits": [partial(page.series, "visit"), page.visit_changes],
        "Agreement between visits": [page.agreement],
        "Regions": [partial(page.series, "region")],
        "Segments": [partial(page.bullseyes, name) for name in _SEGMENT_MEASURES],
        "Helix profiles": [page.profiles],
    }
    drawn = draw_all([one for own in drawings.values() for one in own])
    parts = {
        "Quality sheet": quality_sheet(study),
        "Left out": page.left_out(),
        "Groups": page.group_tables(),
        **{title: [part for one in own for part in drawn[one]] for title, own in drawings.items()},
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
    ranges: Ranges

    @property
    def scales(self) -> Scales:
        first = next((results[0].description.mean[WALL] for results in self.comparisons.values()), ())
        return study_scales(self.ranges, dict(zip(COLUMN_INDEX, first, strict=False)))

    def left_out(self) -> list[Html]:
        parts = []
        if self.study.left_out:
            parts.append(table(("Case", "Why it is in no comparison"), self.study.left_out.items(), "reasons"))
        pairs = [one for one in self.comparisons if one.factor and not (one.region or one.terms[0].factor)]
        for pair in pairs:
            members = [one for one in self.study.subjects if one.group and pair not in one.values]
            if single := [one.label for one in members if any(term in one.values for term in pair.terms)]:
                text = f"These subjects have only one side of “{pair.name}”, and are not in that difference"
                parts.append(tag("p", f"{text}: {', '.join(single)}."))
        return parts

    def group_tables(self) -> list[Html]:
        if not self.comparisons:
            return []
        text = "Mean ± SD over the subjects."
        if any(condition.factor for condition in self.comparisons):
            text += " “Paired” tests whether a change within the group is zero."
        if len(self.study.groups) > 1:
            text += f" “Difference” is that from the group {self.study.groups[0]}; `reference_group=` chooses another."
            if self.study.adjusted_for:
                text += f" “Adjusted” allows for {' and '.join(self.study.adjusted_for)}."
        text += (
            f" Each test has its 95 % interval, and is shaded where p < {LEVEL}, which one test in twenty reaches by "
            "chance alone. groups.csv and changes.csv also have the medians, the layers and the segments."
        )
        parts = [tag("p", text)]
        for number, (condition, results) in enumerate(self.comparisons.items()):
            title, own = condition.name.capitalize(), group_table(condition, results)
            if number and len(self.comparisons) > _OPEN_TABLES:
                parts.append(tag("details", tag("summary", title), own))
            else:
                parts += [tag("h3", title), own] if title else [own]
        return parts

    def mobility(self) -> list[Html]:
        conditions = [one for one in self._differences("phase") if one.is_mobility and _has(self._shown(one), "e2a")]
        caption = "The median |E2A| of the wall in each subject. Heavy marks give each group's mean, and its SD."
        parts = []
        for one in conditions:
            figure, name = (
                draw_mobility(self.study, one, self._shown(one)),
                self._file("e2a_mobility", replace(one, phase=())),
            )
            parts.append(self.gallery.show(name, figure, "E2A mobility", caption))
        return parts + self._bullseyes("e2a", conditions)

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

    def series(self, factor: str) -> list[Html]:
        """Plot each subject over the phases, the visits or the regions, in each condition of the other two."""
        figures: dict[Condition, dict[str, Condition]] = {}
        for pair in self.comparisons:
            if pair.factor == factor and not pair.terms[0].factor and (factor == "region" or not pair.region):
                series = figures.setdefault(replace(pair, **{factor: ()}), {})
                series |= {term.cells[factor]: term for term in pair.terms}
        parts = []
        for common, series in figures.items():
            if columns := self._main_columns(next(iter(series.values()))):
                figure = draw_series(self.study, series, columns, common.name)
                caption = f"Each subject with more than one {factor}{_in(common)}. Heavy lines join each group's means."
                name = self._file(f"paired_{factor}s", common)
                parts.append(self.gallery.show(name, figure, f"Paired {factor}s", caption))
        return parts

    def visit_changes(self) -> list[Html]:
        parts = []
        for pair in (one for one in self._differences("visit") if not one.is_mobility):
            rows = [
                [
                    Bullseye(
                        f"{brief(one.group, 16)}, {self.scales[name].title}",
                        self.scales[f"{name}_difference"],
                        one.change.difference[1:, COLUMN_INDEX[name]],
                        starred=corrected_p(one.change)[1:, COLUMN_INDEX[name]] < LEVEL,
                    )
                    for name in _CHANGED_MEASURES
                ]
                for one in self._shown(pair)
                if one.change
            ]
            caption = f"{pair.name.capitalize()}: each group's mean change. {_MARKS}"
            if rows:
                parts.append(self.gallery.show(self._file("change", pair), draw_bullseyes(*rows), "Changes", caption))
        return parts

    def agreement(self) -> list[Html]:
        parts = []
        for pair in self._differences("visit"):
            parts += [tag("h3", pair.name.capitalize()), agreement_table(pair, self.comparisons[pair])]
            if not pair.is_mobility and (columns := self._main_columns(pair)):
                figure = draw_agreement(self.study, pair, self._shown(pair), columns)
                caption = "Bland-Altman plots of the whole wall, with each group's bias and its 95 % limits (dashed)."
                parts.append(self.gallery.show(self._file("agreement", pair), figure, "Bland-Altman plots", caption))
        text = (
            "These figures describe repeatability only if the hearts did not change between the visits. CoV is the SD "
            "within a subject over the mean. agreement.csv also has the layers, the segments and the regions."
        )
        return [tag("p", text), *parts] if parts else []

    def bullseyes(self, column: str) -> list[Html]:
        return self._bullseyes(column, self._phases())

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
        visits = groupby(conditions, lambda condition: condition.visit)
        return [part for _, own in visits for part in self._bullseyes_of_visit(column, list(own))]

    def _bullseyes_of_visit(self, column: str, conditions: list[Condition]) -> list[Html]:
        """Draw one figure, with each group's means and its differences from the reference in each condition."""
        name, place = conditions[0].measure_name(column), np.s_[1:, COLUMN_INDEX[column]]
        rows = []
        for condition in conditions:
            results = [one for one in self._shown(condition) if one.description.n[place].any()]
            # A single subject has its own report.
            results = [one for one in results if len(one.values) > 1] or results
            own = replace(condition, phase=()) if condition.is_mobility else condition
            phase = f"\n{brief(own.name, 26)}" if own.name else ""
            means, differences = [], []
            for one in results:
                means.append(Bullseye(brief(one.group, 18) + phase, self.scales[name], one.description.mean[place]))
                if one.contrast is not None:
                    title = f"{brief(one.group, 15)} − {brief(self.study.groups[0], 12)}{phase}"
                    scale, found = self.scales[f"{name}_difference"], corrected_p(one.contrast)[place] < LEVEL
                    differences.append(Bullseye(title, scale, one.contrast.difference[place], None, found))
            rows += [means + differences] if len(means) <= 2 else [means, differences]
        if not any(rows):
            return []
        title = self.scales[name].title
        caption = f"{title}: each group's mean over the subjects that have the segment"
        caption += f", and its unadjusted difference. {_MARKS}" if len(self.study.groups) > 1 else "."
        file = self._file(f"bullseyes_{name}", Condition(visit=conditions[0].visit))
        return [self.gallery.show(file, draw_bullseyes(*rows), f"Bullseyes of {title}", caption)]

    def _phases(self) -> list[Condition]:
        """List the whole wall's conditions that are no differences."""
        return self._differences(None)

    def _differences(self, factor: str | None) -> list[Condition]:
        return [condition for condition in self.comparisons if condition.factor == factor and not condition.region]

    def _shown(self, condition: Condition) -> list[GroupResult]:
        return [result for result in self.comparisons.get(condition, ()) if result.group in shown_groups(self.study)]

    def _main_columns(self, condition: Condition) -> list[Column]:
        names = [*MAIN_COLUMNS, *(SHARES if condition.region else ())]  # an infarct loses its right-handed fibers
        return [COLUMNS[name] for name in names if _has(self._shown(condition), name)]

    def _file(self, kind: str, condition: Condition) -> str:
        """Name a figure's file after its condition if that is plain enough, or else after a digest of it."""
        if re.fullmatch(r"[a-z0-9 ,-]{0,60}", condition.name):
            return "_".join([kind, *condition.name.replace(",", "").split()])
        return f"{kind}_{zlib.crc32(condition.name.encode()):08x}"


def _has(results: list[GroupResult], column: str) -> bool:
    return any(result.description.n[WALL, COLUMN_INDEX[column]] for result in results)


def _in(phase: Condition) -> str:
    return f" in {phase.name}" if phase.name else ""
