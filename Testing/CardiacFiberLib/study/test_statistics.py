"""The statistics of groups, against SciPy's own tests and worked examples."""

import numpy as np
import pytest
from benchmarks.cohorts import simulated_cases
from scipy import stats

from CardiacFiberLib.study.statistics import compare_means, describe, holm, unwrapped
from CardiacFiberLib.study.subjects import compare_groups, make_study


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
            families.append((patients.p_corrected[1:] < 0.05).any(axis=0))
    assert 0.03 < np.mean(walls) < 0.07
    assert 0.015 < np.mean(families) < 0.07
