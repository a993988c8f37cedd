"""Each group's statistics in each condition, and its difference from the reference group."""

from dataclasses import dataclass

import numpy as np

from .cases import IS_AXIAL, WALL
from .statistics import Contrast, Description, compare_means, describe, holm, unwrapped
from .subjects import Condition, Study


@dataclass(frozen=True, eq=False)
class GroupResult:
    """One group in one condition. The arrays of `description` and `contrast` are like `CaseResult.values`.

    values: (subjects, 18, columns), with angles unwrapped alike in all groups.
    contrast: None for the reference group, and if that has no subject in this condition.
    p_corrected: the contrast's p, corrected for the number of segments. The whole wall's stays as it is.
    """

    group: str
    values: np.ndarray
    description: Description
    contrast: Contrast | None = None
    p_corrected: np.ndarray | None = None


Comparisons = dict[Condition, list[GroupResult]]
"""The groups that have subjects in a condition, in the study's order, for each condition that any has."""


def compare_groups(study: Study) -> Comparisons:
    """Describe every group, and test it against the reference group."""
    comparisons = {condition: _compare(study, condition) for condition in study.conditions}
    return {condition: results for condition, results in comparisons.items() if results}


def _compare(study: Study, condition: Condition) -> list[GroupResult]:
    members = {group: own for group in study.groups if (own := study.members(group, condition))}
    if not members:
        return []
    everyone = unwrapped(np.array([one.values[condition] for own in members.values() for one in own]), IS_AXIAL)
    values = dict(zip(members, np.split(everyone, np.cumsum([len(own) for own in members.values()])), strict=False))
    descriptions = {group: describe(own) for group, own in values.items()}
    reference = descriptions.get(study.groups[0])
    results = []
    for group, description in descriptions.items():
        if reference is None or description is reference:
            results.append(GroupResult(group, values[group], description))
        else:
            contrast = compare_means(description, reference)
            corrected = np.vstack([contrast.p[WALL], holm(contrast.p[WALL + 1 :])])
            results.append(GroupResult(group, values[group], description, contrast, corrected))
    return results
