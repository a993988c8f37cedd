"""The estimator as published."""

import numpy as np
import pytest

from CardiacFiberLib.estimators.mlfe.patches import aicc, corner_coordinates, corner_count, patch_basis
from CardiacFiberLib.estimators.published.likelihood import Attenuations, Likelihood
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.settings import FitSettings


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihoods_derivatives_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    g = rng.normal(0, 0.4, (3, 60))
    data = Attenuations(rng.uniform(0.4, 0.7, 60), g[[0, 1, 2, 0, 0, 1]] * g[[0, 1, 2, 1, 2, 2]], rng.random(60) / 4)
    likelihood = Likelihood(data, rng.dirichlet(np.ones(4), 60), rng.dirichlet(np.ones(2), 60))
    alpha = np.r_[rng.uniform(-1, 1, 6), 0.5, 1.6, 1.0, 0.2]
    ends = [(likelihood.evaluate(alpha + step), likelihood.evaluate(alpha - step)) for step in 1e-6 * np.eye(10)]
    assert np.allclose(likelihood.evaluate(alpha)[1], [(a[0] - b[0]) / 2e-6 for a, b in ends], rtol=1e-5, atol=1e-5)
    assert np.allclose(likelihood.hessian(alpha), [(a[1] - b[1]) / 2e-6 for a, b in ends], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("level", [1, 2, 5, 9])
def test_patches_interpolate_their_corners(level):
    assert np.allclose(patch_basis(level, *corner_coordinates(level)), np.eye(corner_count(level)), atol=1e-6)
    assert np.allclose(patch_basis(level, *np.random.default_rng(0).random((2, 50))).sum(axis=1), 1)


def test_the_criterion_has_its_small_sample_term():
    assert aicc(100.0, 5, 20) == pytest.approx(100 + 10 + 60 / 14)


def test_the_search_keeps_its_bounds_and_warns_at_the_finest_level(phantom_scan, phantom_ventricle, error_of):
    result = fit_scan(phantom_scan.scan, phantom_ventricle, FitSettings(method="published", patches=2, phi_max=3))
    found = result.field.parameters
    assert np.shape(found["aicc_map"]) == (2, 2)
    assert found["aicc_map"][found["patches"][0] - 1][found["patches"][1] - 1] == np.min(found["aicc_map"])
    assert np.abs(result.field.transverse_angle).max() < 3.01
    assert len(found["unweighted_aicc"]) == 2
    assert any(warning.code == "finest_patches" for warning in result.warnings)
    assert error_of(result.field) < 10


def test_the_levels_and_the_threshold_can_be_fixed(phantom_scan, phantom_ventricle):
    settings = FitSettings(method="published", fixed_patches=(3, 1), threshold=5.0)
    field = fit_scan(phantom_scan.scan, phantom_ventricle, settings).field
    assert (field.parameters["patches"], field.parameters["threshold"]) == ([3, 1], 5.0)
    assert field.arrays["unweighted_signal"].min() > 0
