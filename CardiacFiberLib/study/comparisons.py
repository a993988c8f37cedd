"""The statistics of a study: each group's values, its paired changes, and its differences from the reference group."""

from dataclasses import dataclass

import numpy as np

from .cases import IS_AXIAL, WALL
from .conditions import Condition
from .covariates import design_columns
from .statistics import (
    Agreement,
    Contrast,
    Description,
    adjusted_differences,
    agreement,
    compare_means,
    describe,
    holm,
    paired_change,
    unwrapped,
)
from .subjects import Study


@dataclass(frozen=True, eq=False)
class GroupResult:
    """One group in one condition. The arrays of its statistics are like `CaseResult.values`.

    values: (subjects, 18, columns), with angles unwrapped alike in all groups.
    contrast: None for the reference group, and if that has no subject in this condition.
    adjusted: the same contrast, adjusted for the study's covariates; None without them.
    change: the test of the mean against zero, if the condition is a difference.
    agreement: that of the two visits, if the condition is a difference between visits.
    """

    group: str
    values: np.ndarray
    description: Description
    contrast: Contrast | None = None
    adjusted: Contrast | None = None
    change: Contrast | None = None
    agreement: Agreement | None = None


Comparisons = dict[Condition, list[GroupResult]]
"""The groups that have subjects in a condition, in the study's order, for each condition that any has."""


def compare_groups(study: Study) -> Comparisons:
    """Describe every group, test its changes, and test it against the reference group."""
    comparisons = {condition: _compare(study, condition) for condition in study.conditions}
    return {condition: results for condition, results in comparisons.items() if results}


def corrected_p(contrast: Contrast) -> np.ndarray:
    """Correct a contrast's p (18, columns) for the number of segments. The whole wall's stays as it is."""
    return np.vstack([contrast.p[WALL], holm(contrast.p[WALL + 1 :])])


def paired_values(study: Study, group: str, difference: Condition) -> np.ndarray:
    """Gather the two terms of a difference, the baseline first. Returns (subjects, 2, 18, columns).

    Angles are unwrapped alike in all groups, and a value is NaN unless the subject has both.
    """
    everyone = [one for one in study.subjects if one.group and difference in one.values]
    own = [one.group == group for one in everyone]
    first = unwrapped(np.array([one.values[difference.terms[0]] for one in everyone]), IS_AXIAL)[own]
    change = np.array([one.values[difference] for one in everyone])[own]
    return np.stack([first + 0 * change, first + change], axis=1)


def _compare(study: Study, condition: Condition) -> list[GroupResult]:
    members = {group: own for group in study.groups if (own := study.members(group, condition))}
    if not members:
        return []
    subjects, sizes = [one for own in members.values() for one in own], [len(own) for own in members.values()]
    everyone = unwrapped(np.array([one.values[condition] for one in subjects]), IS_AXIAL)
    values = np.split(everyone, np.cumsum(sizes)[:-1])
    descriptions = [describe(own) for own in values]
    compared = study.groups[0] in members and len(members) > 1
    adjusted = []
    if compared and study.adjusted_for:
        covariates = design_columns([one.covariates(condition) for one in subjects], study.adjusted_for)
        adjusted = adjusted_differences(everyone, np.repeat(range(len(sizes)), sizes), covariates)
    return [
        GroupResult(
            group,
            values[number],
            descriptions[number],
            contrast=compare_means(descriptions[number], descriptions[0]) if compared and number else None,
            adjusted=adjusted[number - 1] if adjusted and number else None,
            change=paired_change(descriptions[number]) if condition.factor else None,
            agreement=agreement(paired_values(study, group, condition)) if condition.factor == "visit" else None,
        )
        for number, group in enumerate(members)
    ]
