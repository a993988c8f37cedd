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
PAIRED = "paired t-test"

LIMITS_OF_AGREEMENT = 1.96
"""In standard deviations of the differences, to either side of their mean (Bland and Altman 1986)."""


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
    """A difference of means, with its 95 % interval and two-sided p-value.

    The interval and p are NaN unless each group has two subjects, and the values vary.
    pooled: True where they assume equal variances, as Student's test does and Welch's does not.
    n: the number of subjects that it rests on.
    """

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray
    pooled: np.ndarray
    n: np.ndarray


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well repeated measurements of the same subjects agree.

    mean: of all measurements. within_sd: the root of the mean variance within a subject.
    cov: the coefficient of variation, which is `within_sd` in per cent of the mean; NaN if values have both signs.
    icc, icc_low, icc_high: the intraclass correlation ICC(2,1), with its 95 % interval.
    """

    mean: np.ndarray
    within_sd: np.ndarray
    cov: np.ndarray
    icc: np.ndarray
    icc_low: np.ndarray
    icc_high: np.ndarray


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
    return Contrast(difference, difference - margin, difference + margin, p, pooled, count)


def paired_change(differences: Description) -> Contrast:
    """Test the mean of the subjects' own differences against zero, which is the paired t-test."""
    with np.errstate(divide="ignore", invalid="ignore"):
        error = differences.sd / np.sqrt(differences.n)
    return _t_test(differences.mean, error, differences.n - 1, np.zeros(error.shape, bool), differences.n)


def _t_test(
    estimate: np.ndarray, error: np.ndarray, freedom: np.ndarray, pooled: np.ndarray, n: np.ndarray
) -> Contrast:
    from scipy import stats

    error = np.where(error > 1e-9, error, np.nan)  # values that vary only by rounding get no test
    margin, p = error * stats.t.ppf(1 - LEVEL / 2, freedom), 2 * stats.t.sf(np.abs(estimate / error), freedom)
    return Contrast(estimate, estimate - margin, estimate + margin, p, pooled, n)


def adjusted_differences(values: np.ndarray, groups: np.ndarray, covariates: np.ndarray) -> list[Contrast]:
    """Compare each later group with group 0 in one linear model of group and covariates (analysis of covariance).

    The standard errors are HC3 (MacKinnon and White 1985), which allow unequal variances. As in `compare_means`, with
    fewer than `FEW_SUBJECTS` in a group the ordinary ones are used where they are larger. A difference that the
    covariates cannot be told from is NaN.

    values: (subjects, ...). groups: (subjects,) numbered from 0. covariates: (subjects, terms).
    """
    flat, count = values.reshape(len(values), -1), groups.max() + 1
    known = np.isfinite(flat) & np.isfinite(covariates).all(axis=1, keepdims=True)
    estimate, error, freedom = np.full((3, count - 1, flat.shape[1]), np.nan)
    pooled = np.zeros(estimate.shape, bool)
    contrasts = np.eye(count, count + covariates.shape[1])[1:] - np.eye(1, count + covariates.shape[1])
    by_subjects: dict[bytes, list[int]] = {}  # values that the same subjects have share one design
    for column in np.flatnonzero(known.any(axis=0)):
        by_subjects.setdefault(known[:, column].tobytes(), []).append(int(column))
    for columns in by_subjects.values():
        rows = known[:, columns[0]]
        spread = np.ptp(covariates[rows], axis=0)
        scaled = (covariates[rows] - covariates[rows][0]) / np.where(spread, spread, 1)
        design, own = np.hstack([np.eye(count)[groups[rows]], scaled]), flat[rows][:, columns]
        inverse = np.linalg.pinv(design, 1e-9)
        weights, leverage = contrasts @ inverse, np.einsum("ij,ji->i", design, inverse)
        estimable = np.isclose(weights @ design, contrasts, atol=1e-6).all(axis=1)
        estimate[:, columns] = np.where(estimable[:, None], weights @ own, np.nan)
        if (spare := len(design) - round(leverage.sum())) < 1:
            continue
        squares, sizes = (own - design @ (inverse @ own)) ** 2, np.bincount(groups[rows], minlength=count)
        variance, alone = squares.sum(axis=0) / spare, leverage[:, None] > 1 - 1e-9
        # The only subject of a category has no residual to judge its variance by.
        robust = weights**2 @ np.where(alone, variance, squares / np.where(alone, 1, 1 - leverage[:, None]) ** 2)
        ordinary, smaller = np.outer((weights**2).sum(axis=1), variance), np.minimum(sizes[1:], sizes[0])[:, None]
        pooled[:, columns] = (smaller < FEW_SUBJECTS) & (ordinary > robust)
        error[:, columns] = np.where(smaller > 1, np.sqrt(np.where(pooled[:, columns], ordinary, robust)), np.nan)
        freedom[:, columns] = spare
    return [
        _t_test(*(part.reshape(values.shape[1:]) for part in (*parts, known.sum(axis=0))))
        for parts in zip(estimate, error, freedom, pooled, strict=True)
    ]


def agreement(repeats: np.ndarray) -> Agreement:
    """Measure the agreement of repeats (subjects, repeats, ...), of which a subject has all or none.

    The intraclass correlation is that for the absolute agreement of single measurements in a two-way model. It and
    its interval are those of Shrout and Fleiss (1979).
    """
    from scipy import stats

    n, k = np.isfinite(repeats[:, 0]).sum(axis=0), repeats.shape[1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about too few values, for which NaN is the answer
        by_subject, by_repeat = repeats.mean(axis=1), np.nanmean(repeats, axis=0)
        mean, within_sd = by_repeat.mean(axis=0), np.sqrt(np.nanmean(repeats.var(axis=1, ddof=1), axis=0))
        one_sign = np.nanmin(repeats, axis=(0, 1)) * np.nanmax(repeats, axis=(0, 1)) >= 0
        # The mean squares between subjects, between repeats, and of the residuals.
        subjects, visits = k * np.nanvar(by_subject, axis=0, ddof=1), n * by_repeat.var(axis=0, ddof=1)
        residuals = repeats - by_subject[:, None] - by_repeat + mean
        noise = np.nansum(residuals**2, axis=(0, 1)) / ((n - 1) * (k - 1))
        icc = np.where(n > 2, (subjects - noise) / (subjects + (k - 1) * noise + k * (visits - noise) / n), np.nan)
        a, b = k * icc * visits, (n * (1 + (k - 1) * icc) - k * icc) * noise
        freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
        bounds = [subjects / stats.f.ppf(level, n - 1, freedom) for level in (1 - LEVEL / 2, LEVEL / 2)]
        low, high = (n * (one - noise) / (k * visits + (k * n - k - n) * noise + n * one) for one in bounds)
        return Agreement(mean, within_sd, np.where(one_sign, 100 * within_sd / np.abs(mean), np.nan), icc, low, high)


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
