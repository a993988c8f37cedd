"""Descriptions and tests of groups. In every array of values the first axis is the subject, and NaN is unknown."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..field.angles import halved, wrapped

LEVEL = 0.05
"""The significance level of the tests. The confidence intervals have the level 1 - LEVEL."""

FEW_SUBJECTS = 5
"""With fewer in a group, Welch's test alone gives too many false positives."""

WELCH, STUDENT = "Welch's t-test", "Student's t-test"


@dataclass(frozen=True, eq=False)
class Description:
    """A group's descriptive statistics. `sd` divides by n - 1, and the quartiles are interpolated linearly."""

    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    median: np.ndarray
    q1: np.ndarray
    q3: np.ndarray


@dataclass(frozen=True, eq=False)
class Contrast:
    """A group's mean minus the reference group's, with its 95 % interval and two-sided p-value.

    The interval and p are NaN unless each group has two subjects, and the values vary.
    pooled: True where they come from Student's test, and not from Welch's.
    """

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray
    pooled: np.ndarray


def unwrapped(values: np.ndarray, axial: np.ndarray) -> np.ndarray:
    """Move angles of lines by half turns to lie nearest their mean, so that 89° and -89° are 2° apart.

    values: (subjects, ..., columns) in degrees where `axial` (columns,) is True. Other columns stay as they are.
    """
    angles = values[..., axial]
    centre = halved(np.nansum(np.exp(2j * np.radians(angles)), axis=0))
    moved = values.copy()
    moved[..., axial] = angles - 180 * np.round((angles - centre - wrapped(angles - centre)) / 180)
    return moved


def describe(values: np.ndarray) -> Description:
    """Describe values (subjects, ...) over the subjects, of which there is at least one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about too few values, for which NaN is the answer
        mean, sd = np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)
    n, ordered = np.isfinite(values).sum(axis=0), np.sort(values, axis=0)
    # As np.nanquantile, which takes each column in turn and is a hundred times slower.
    ranks = np.multiply.outer([0.5, 0.25, 0.75], np.maximum(n - 1, 0))
    below, above = (np.take_along_axis(ordered, side(ranks).astype(int), axis=0) for side in (np.floor, np.ceil))
    return Description(n, mean, sd, *(below + (above - below) * (ranks % 1)))


def compare_means(group: Description, reference: Description) -> Contrast:
    """Compare two means by Welch's t-test, which does not assume that patients vary as little as controls.

    A few subjects can lie close together by chance, and Welch's test then takes their mean for a precise one. So with
    fewer than `FEW_SUBJECTS` in a group, Student's test is used where its p-value is the larger.
    """
    from scipy import stats  # slow to import, and a fit does not need it

    difference, count = group.mean - reference.mean, group.n + reference.n
    moments = [moment for one in (group, reference) for moment in (one.mean, one.sd, one.n)]
    with np.errstate(divide="ignore", invalid="ignore"):
        welch, student = (stats.ttest_ind_from_stats(*moments, equal_var=equal).pvalue for equal in (False, True))
        pooled = (np.minimum(group.n, reference.n) < FEW_SUBJECTS) & (student > welch * (1 + 1e-9))
        # SciPy gives no interval from moments. These are each test's variance of the difference and degrees of freedom.
        first, second = (one.sd**2 / one.n for one in (group, reference))
        common = ((group.n - 1) * group.sd**2 + (reference.n - 1) * reference.sd**2) / (count - 2)
        error = np.sqrt(np.where(pooled, common * (1 / group.n + 1 / reference.n), first + second))
        freedom = np.where(pooled, count - 2, error**4 / (first**2 / (group.n - 1) + second**2 / (reference.n - 1)))
        varies = error > 1e-9 * (np.abs(group.mean) + np.abs(reference.mean))  # by more than rounding
        margin = np.where(varies, error * stats.t.ppf(1 - LEVEL / 2, freedom), np.nan)
    p = np.where(varies, np.where(pooled, student, welch), np.nan)
    return Contrast(difference, difference - margin, difference + margin, p, pooled)


def holm(p: np.ndarray) -> np.ndarray:
    """Correct p-values (tests, ...) for the number of tests along the first axis, by Holm's method. NaN is no test.

    Of m tests, the k-th smallest p is multiplied by m - k + 1, and raised to that of any smaller one.
    """
    order = np.argsort(p, axis=0)
    ranks = np.arange(len(p)).reshape(-1, *[1] * (p.ndim - 1))
    scaled = np.take_along_axis(p, order, axis=0) * (np.isfinite(p).sum(axis=0) - ranks)
    corrected = np.empty_like(p)
    np.put_along_axis(corrected, order, np.minimum(np.maximum.accumulate(scaled, axis=0), 1), axis=0)
    return corrected
