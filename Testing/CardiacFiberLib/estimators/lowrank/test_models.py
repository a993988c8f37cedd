"""The mathematics, on fields in wall coordinates that are known in closed form."""

import numpy as np
import pytest

from CardiacFiberLib.estimators.lowrank.building import ModelSettings
from CardiacFiberLib.estimators.lowrank.fitting import Posterior, angular_variance, directions, fit_samples
from CardiacFiberLib.estimators.lowrank.models import PgdModel, decompose
from CardiacFiberLib.estimators.lowrank.training import GRID, KNOTS, WallSamples, prepare_heart
from CardiacFiberLib.estimators.wall_grid import hats, interpolation, knots
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.meshes.grid import unit

PLACES = np.random.default_rng(0).random((2000, 3))


def helical(at, endo=70, epi=-60, wave=10, tilt=8):
    depth, around, along = at.T
    helix = np.radians(endo + (epi - endo) * depth + wave * np.cos(2 * np.pi * around) * along)
    transverse = np.radians(tilt * (1 - 2 * along))
    return np.column_stack([np.cos(helix) * np.cos(transverse), np.sin(helix) * np.cos(transverse), np.sin(transverse)])


def sampled(seed, count=6000, **shape):
    rng = np.random.default_rng(seed)
    at = rng.random((count, 3))
    return WallSamples(at, helical(at, **shape) * rng.choice([-1, 1], (count, 1)), rng.uniform(0.5, 1.5, count))


@pytest.fixture(scope="module")
def hearts():
    shapes = np.random.default_rng(5).normal([70, -60, 10, 8], [10, 10, 8, 4], (5, 4))
    return [
        prepare_heart(sampled(n, endo=a, epi=b, wave=wave, tilt=tilt)) for n, (a, b, wave, tilt) in enumerate(shapes)
    ]


@pytest.fixture(scope="module", params=["pgd", "pod"])
def model(request, hearts):
    return ModelSettings(request.param).model(hearts)


def test_hats_reproduce_linear_functions_and_close_the_circle():
    grid = np.stack(np.meshgrid(*(knots(axis, n) for axis, n in enumerate(KNOTS)), indexing="ij"), axis=-1)
    values = (2 * grid[..., 0] - 3 * grid[..., 2]).ravel()
    assert interpolation(KNOTS, PLACES) @ values == pytest.approx(2 * PLACES[:, 0] - 3 * PLACES[:, 2])
    assert hats(1, 4, np.array([0.875, 1.0])).toarray().tolist() == [[0.5, 0, 0, 0.5], [1, 0, 0, 0]]


def test_a_voxel_on_the_seam_stays_there_and_ignores_signs():
    pair = WallSamples(np.array([[0.2, 0.98, 0.5], [0.4, 0.04, 0.5]]), np.array([[1.0, 0, 0], [-1, 0, 0]]), np.ones(2))
    voxel = pair.merged(np.zeros(2))
    assert voxel.coordinates[0] == pytest.approx([0.3, 0.01, 0.5])
    assert abs(voxel.local[0, 0]) == pytest.approx(1)


def test_signs_follow_a_helix_past_ninety_degrees():
    heart = prepare_heart(sampled(1, endo=125, epi=-115), with_grid=False)
    truth = helical(heart.samples.coordinates, endo=125, epi=-115)
    assert np.sum(heart.samples.local * truth, axis=1) == pytest.approx(1)


def test_one_pgd_mode_recovers_a_separable_component():
    at = np.random.default_rng(2).random((30_000, 3))
    factors = [lambda t: 0.1 + 0.2 * t**2, lambda c: 1 + 0.5 * np.sin(2 * np.pi * c), lambda z: 1.5 - z]
    radial = np.prod([factor(column) for factor, column in zip(factors, at.T, strict=True)], axis=0)
    local = np.column_stack([np.sqrt(1 - radial**2), 0 * radial, radial])
    functions = decompose([prepare_heart(WallSamples(at, local, np.ones(len(at))), with_grid=False)], 1)[0]
    found = PgdModel(functions, np.zeros((3, 1, 0, 48))).at(at).components(np.zeros((3, 0)))
    assert found[:, 2] == pytest.approx(radial, abs=0.004)
    assert not found[:, 1].any()
    assert np.mean(functions[2, 0, 14:38] ** 2) == pytest.approx(1)


def test_pgd_variations_carry_the_covariance_of_the_hearts_functions(hearts):
    model = ModelSettings("pgd", modes=2, svd_modes=9).model(hearts)
    assert model.svd_modes == len(hearts) - 1
    variations = model.variations[1, 0, :, :14]
    assert variations.T @ variations == pytest.approx(np.cov(decompose(hearts, 2)[:, 1, 0, :14].T), abs=1e-12)


def test_pod_modes_are_the_singular_vectors_of_all_layers(hearts):
    model = ModelSettings("pod", modes=2).model(hearts[:3])
    assert model.patterns.shape == (3, 2, *GRID[1:]) == (3, 2, 200, 120)
    layers = np.concatenate([heart.layers(1) for heart in hearts[:3]]).reshape(60, -1)
    reference = np.linalg.svd(layers, full_matrices=False)[2][:2]
    overlap = reference @ model.patterns[1].reshape(2, -1).T / np.sqrt(200 * 120)
    assert np.abs(overlap) == pytest.approx(np.eye(2), abs=0.03)


def test_the_jacobian_matches_finite_differences(model):
    rng = np.random.default_rng(3)
    weights, step, at = rng.normal(size=(3, model.size)), 1e-5 * rng.normal(size=(3, model.size)), model.at(PLACES)
    change = (at.components(weights + step) - at.components(weights - step)) / 2
    assert np.einsum("cnp,cp->nc", at.jacobian(weights), step) == pytest.approx(change, abs=1e-12)


def test_the_angular_variance_matches_drawn_weights(model):
    rng, at = np.random.default_rng(4), PLACES[:50]
    root = 0.01 * rng.normal(size=(3 * model.size, 3 * model.size)) / np.sqrt(model.size)
    posterior = Posterior(np.zeros((3, model.size)), root @ root.T)
    mean, sampled_model = directions(model, posterior.weights, at), model.at(at)
    draws = [unit(sampled_model.components((root @ rng.normal(size=len(root))).reshape(3, -1))) for _ in range(800)]
    drawn = np.mean(np.radians(angle_between(np.array(draws), mean)) ** 2, axis=0)
    assert angular_variance(model, posterior, at) == pytest.approx(drawn, rel=0.2)


def test_fewer_modes_are_the_start_of_more(model, hearts):
    fewer = ModelSettings(model.method, modes=2).model(hearts)
    assert model.truncated(2).mean == pytest.approx(fewer.mean, abs=1e-5)


NEW = {"endo": 85, "epi": -48, "wave": 20, "tilt": 3}


def error_of(model, weights):
    return angle_between(directions(model, weights, PLACES), helical(PLACES, **NEW)).mean()


def test_an_unseen_heart_is_recovered_through_noise_and_outliers(model):
    rng, clean = np.random.default_rng(6), sampled(20, **NEW)
    local = clean.local + rng.normal(0, 0.2, clean.local.shape)
    local[::8] = rng.normal(size=local[::8].shape)
    fit = fit_samples(model, WallSamples(clean.coordinates, unit(local), clean.weights))
    assert error_of(model, fit.weights) < 2.0 < 8 < error_of(model, 0 * fit.weights)


def test_one_thin_slice_improves_the_whole_wall_and_is_surest_where_it_lies(model):
    heart = sampled(21, **NEW)
    fit = fit_samples(model, heart.take(np.abs(heart.coordinates[:, 2] - 0.3) < 0.03), np.radians(1) ** 2)
    assert error_of(model, fit.weights) < 0.6 * error_of(model, 0 * fit.weights)
    variance = angular_variance(model, fit, PLACES)
    assert variance[PLACES[:, 2] > 0.9].mean() > 2 * variance[np.abs(PLACES[:, 2] - 0.3) < 0.05].mean()


def test_a_fit_ignores_the_samples_signs_order_and_unit_of_volume(model):
    heart, order = sampled(22, **NEW), np.random.default_rng(7).permutation(6000)
    other = WallSamples(heart.coordinates[order], -heart.local[order], 1000 * heart.weights[order])
    assert fit_samples(model, other).weights == pytest.approx(fit_samples(model, heart).weights, abs=1e-5)


@pytest.mark.parametrize("method", ["pgd", "pod"])
def test_fields_with_fewer_modes_than_asked_for_are_still_exact(method):
    plain = [prepare_heart(sampled(n, endo=endo, wave=0, tilt=0)) for n, endo in enumerate((50, 70))]
    model = ModelSettings(method).model(plain)
    fit = fit_samples(model, sampled(9, endo=65, wave=0, tilt=0))
    assert angle_between(directions(model, fit.weights, PLACES), helical(PLACES, 65, wave=0, tilt=0)).mean() < 0.5
