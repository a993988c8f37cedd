"""Descriptions and tests of groups. In every array of values the first axis is the subject, and NaN is unknown."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..field.helix import halved, wrapped

LEVEL = 0.05
"""Of the tests; the intervals cover the rest."""

TEST_NAME = "Welch's t-test"


@dataclass(frozen=True, eq=False)
class Description:
    """A group's values in brief. `sd` divides by n - 1, and the quartiles are interpolated linearly."""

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
    """

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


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


def welch(group: Description, reference: Description) -> Contrast:
    """Compare two means by Welch's t-test, which does not assume that patients vary as little as controls.

    With v = sd² / n in each group, the difference has the standard error √(v₁ + v₂), and
    (v₁ + v₂)² / (v₁² / (n₁ - 1) + v₂² / (n₂ - 1)) degrees of freedom.
    """
    from scipy import stats  # slow to import, and a fit does not need it

    difference = group.mean - reference.mean
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = (one.sd**2 / one.n for one in (group, reference))
        error = np.sqrt(first + second)
        varies = error > 1e-9 * (np.abs(group.mean) + np.abs(reference.mean))  # by more than rounding
        freedom = error**4 / (first**2 / (group.n - 1) + second**2 / (reference.n - 1))
        margin = np.where(varies, error * stats.t.ppf(1 - LEVEL / 2, freedom), np.nan)
        moments = (moment for one in (group, reference) for moment in (one.mean, one.sd, one.n))
        p = stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue
    return Contrast(difference, difference - margin, difference + margin, np.where(varies, p, np.nan))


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
