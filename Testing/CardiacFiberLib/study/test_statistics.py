"""The statistics of groups, against statsmodels, SciPy's own tests and worked examples."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.cohorts import aged_cases, simulated_cases
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from CardiacFiberLib.study.comparisons import compare_groups, corrected_p
from CardiacFiberLib.study.covariates import design_columns
from CardiacFiberLib.study.statistics import (
    adjusted_differences,
    agreement,
    compare_means,
    describe,
    holm,
    paired_change,
    unwrapped,
)
from CardiacFiberLib.study.subjects import make_study


def test_the_contrast_is_that_of_the_raw_values_without_the_missing_ones():
    rng = np.random.default_rng(0)
    patients, controls = rng.normal(2, 3, (7, 4)), rng.normal(0, 1, (11, 4))
    patients[:2, 1] = controls[5, 2] = np.nan
    contrast = compare_means(describe(patients), describe(controls))
    own = describe(patients)
    assert np.allclose([own.q1, own.median, own.q3], np.nanquantile(patients, [0.25, 0.5, 0.75], axis=0))
    for place in range(4):
        test = stats.ttest_ind(
            *(one[np.isfinite(one[:, place]), place] for one in (patients, controls)), equal_var=False
        )
        found = contrast.p[place], contrast.low[place], contrast.high[place]
        assert found == pytest.approx((test.pvalue, *test.confidence_interval()))


@pytest.mark.parametrize(("patients", "pooled"), [([6.0, 6.1], True), ([0.0, 12.0], False)])
def test_a_very_small_group_gets_the_more_cautious_test(patients, pooled):
    controls = np.arange(7.0)
    contrast = compare_means(describe(np.c_[patients]), describe(np.c_[controls]))
    test = stats.ttest_ind(patients, controls, equal_var=pooled)
    assert np.r_[contrast.p, contrast.low, contrast.high] == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert contrast.p > 0.05


def test_one_subject_or_values_that_do_not_vary_give_a_difference_and_no_test():
    controls = describe(np.array([[1.0, 0.1], [2.0, 0.1], [4.0, 0.1]]))
    contrast = compare_means(describe(np.array([[5.0, 0.3], [np.nan, 0.3]])), controls)
    assert contrast.difference == pytest.approx([8 / 3, 0.2])
    assert np.isnan([contrast.p, contrast.low, contrast.high]).all()


def test_holms_correction_counts_only_the_tests_that_were_made():
    corrected = holm(np.array([[0.04, 0.7], [np.nan, 0.6], [0.01, np.nan], [0.03, np.nan], [0.005, np.nan]]))
    assert corrected[:, 0] == pytest.approx([0.06, np.nan, 0.03, 0.06, 0.02], nan_ok=True)
    assert corrected[:2, 1].tolist() == [1, 1]


def test_angles_on_both_sides_of_90_degrees_are_neighbours():
    values = unwrapped(np.array([[86.0, 86], [-88, -88], [np.nan, 0]]), np.array([True, False]))
    assert values[:2].tolist() == [[86, 86], [92, -88]]


def test_cohorts_without_a_true_difference_give_one_false_positive_in_twenty():
    rng, walls, families = np.random.default_rng(1), [], []
    for _ in range(8):
        study = make_study(simulated_cases(rng, sizes=(10, 10), spreads=(1, 2)))
        for _, patients in compare_groups(study).values():
            walls.append(patients.contrast.p[0] < 0.05)
            families.append((corrected_p(patients.contrast)[1:] < 0.05).any(axis=0))
    assert 0.03 < np.mean(walls) < 0.07
    assert 0.015 < np.mean(families) < 0.07


def test_holms_correction_and_the_quartiles_are_the_established_ones():
    values = np.random.default_rng(0).random((17, 1)) ** 4
    assert holm(values)[:, 0] == pytest.approx(multipletests(values[:, 0], method="holm")[1])
    own, table = describe(values), pd.Series(values[:, 0]).describe()
    assert np.ravel([own.mean, own.sd, own.q1, own.median, own.q3]) == pytest.approx(
        table[["mean", "std", "25%", "50%", "75%"]].to_numpy()
    )


def test_a_change_has_the_paired_t_test():
    before, after = np.random.default_rng(0).normal(size=(2, 9, 3))
    before[0, 1] = np.nan
    change, test = paired_change(describe(after - before)), stats.ttest_rel(after, before, nan_policy="omit")
    np.testing.assert_allclose([change.p, change.low, change.high], [test.pvalue, *test.confidence_interval()])


@pytest.mark.parametrize("sizes", [(12, 9, 7), (10, 4, 3)])
def test_adjusted_differences_are_those_of_statsmodels(sizes):
    rng, groups = np.random.default_rng(0), np.repeat(range(3), sizes)
    table = pd.DataFrame({"g": groups, "age": rng.normal(50 + 8 * groups, 9), "site": np.resize([*"abc"], len(groups))})
    table.loc[1, "age"] = np.nan
    values = 0.02 * table[["age"]].fillna(0).to_numpy() + rng.normal(size=(len(groups), 5)) * (1 + groups[:, None])
    values[2, 1] = values[[3, 4], 2] = np.nan
    covariates = design_columns([row.dropna().to_dict() for _, row in table.iterrows()], ["age", "site"])
    contrasts = adjusted_differences(values, groups, covariates)
    for column, y in enumerate(values.T):
        model = ols("y ~ C(g) + age + site", table.assign(y=y))
        robust, ordinary = model.fit(cov_type="HC3", use_t=True), model.fit()
        for group, own in enumerate(contrasts, 1):
            term = f"C(g)[T.{group}]"
            fit = ordinary if sizes[group] < 5 and ordinary.bse[term] > robust.bse[term] else robust
            found = [part[column] for part in (own.difference, own.low, own.high, own.p, own.n)]
            assert found == pytest.approx([fit.params[term], *fit.conf_int().loc[term], fit.pvalues[term], fit.nobs])


def test_a_covariate_that_is_the_group_leaves_no_difference_and_a_constant_one_does_no_harm():
    groups, values = np.repeat([0, 1], 6), np.random.default_rng(0).normal(size=(12, 1))
    (confounded,), (constant,) = (adjusted_differences(values, groups, c[:, None]) for c in (3.0 * groups, np.ones(12)))
    assert np.isnan([confounded.difference, confounded.p]).all()
    assert constant.difference == pytest.approx(values[6:].mean() - values[:6].mean())


def test_groups_that_differ_only_in_age_give_one_adjusted_positive_in_twenty():
    rng = np.random.default_rng(0)
    studies = [make_study(aged_cases(rng, (20, 20), (1, 1)), adjust=["age", "sex"]) for _ in range(10)]
    patients = [results[1] for study in studies for one, results in compare_groups(study).items() if not one.factor]
    assert np.mean([one.contrast.p[0] < 0.05 for one in patients]) > 0.4
    assert 0.03 < np.mean([one.adjusted.p[1:] < 0.05 for one in patients]) < 0.06


def test_the_intraclass_correlation_is_that_of_shrout_and_fleiss():
    """Their six targets and four judges have an ICC(2,1) of 0.29, with an interval from 0.019 to 0.761."""
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7.0]])
    found = agreement(ratings[..., None])
    assert np.ravel([found.icc, found.icc_low, found.icc_high]) == pytest.approx([0.290, 0.019, 0.761], abs=0.001)


def test_the_agreement_follows_from_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    pairs = rng.normal(10, 2, (9, 1)) + rng.normal([0, 0.5], 1, (9, 2))
    table = pd.DataFrame({"y": pairs.ravel(), "subject": np.repeat(range(9), 2), "visit": [0, 1] * 9})
    subjects, visits, noise = anova_lm(ols("y ~ C(subject) + C(visit)", table).fit())["mean_sq"]
    within = ols("y ~ C(subject)", table).fit().mse_resid ** 0.5
    pairs = np.vstack([pairs, [np.nan, np.nan]])
    found = agreement(np.stack([pairs, pairs - 10], axis=-1))
    assert found.icc == pytest.approx([(subjects - noise) / (subjects + noise + 2 * (visits - noise) / 9)] * 2)
    np.testing.assert_allclose([found.within_sd, found.cov], [[within] * 2, [100 * within / table.y.mean(), np.nan]])
