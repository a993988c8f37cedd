"""Angles, lines and tensor measures against closed forms."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.transform import Rotation

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.field.angles import angle_between, angles_from_fibers, fibers_from_angles, wrapped
from CardiacFiberLib.field.comparison import compare_fields
from CardiacFiberLib.field.field import interpolate_lines, nearest_nodes
from CardiacFiberLib.field.measures import clinical_transverse_angle, helix_slope
from CardiacFiberLib.measures.wall import point_measures


@pytest.mark.parametrize("seed", range(3))
def test_angles_survive_any_frame_and_sign(seed):
    rng, frames = np.random.default_rng(seed), Rotation.random(200, seed).as_matrix()
    helix, transverse = rng.uniform(-1.5, 1.5, (2, 200))
    fibers = fibers_from_angles(frames, helix, transverse) * rng.choice([-1, 1], (200, 1))
    assert np.allclose(angles_from_fibers(frames, fibers), [helix, transverse])
    clinical = np.radians(clinical_transverse_angle(frames, fibers))
    assert np.allclose(np.tan(clinical), np.tan(transverse) / np.cos(helix))


def test_the_rules_endocardium_is_a_right_handed_helix(phantom_ventricle):
    field, marks = fit_rule(phantom_ventricle), phantom_ventricle.landmarks
    around = np.cross(marks.axis, phantom_ventricle.points - marks.base)
    handedness = np.sum(field.fiber * around, axis=1) * (field.fiber @ marks.axis)
    away = phantom_ventricle.longitudinal > 0.2
    assert np.all(handedness[away & (phantom_ventricle.depth < 0.3)] > 0)
    assert np.all(handedness[away & (phantom_ventricle.depth > 0.7)] < 0)


def test_opposite_vectors_average_to_their_line():
    lines = np.array([[np.cos(0.2), np.sin(0.2), 0], [-np.cos(0.2), np.sin(0.2), 0]])
    assert angle_between(interpolate_lines(np.array([[0.5, 0.5]]), lines), np.array([[1.0, 0, 0]])) < 1e-3


def test_a_label_is_looked_up_in_rows_of_any_length():
    weights = sparse.csr_matrix([[0, 0, 0, 0, 1], [0.1, 0.2, 0.6, 0.1, 0], [0.3, 0, 0, 0.7, 0]])
    assert nearest_nodes(weights).tolist() == [4, 2, 3]


def test_a_slope_runs_on_past_ninety_degrees():
    depth = np.linspace(0, 1, 500)
    assert helix_slope(wrapped(120 - 190 * depth), depth, np.ones(500)) == pytest.approx(-1.9)


def test_the_true_tensors_give_the_true_measures(phantom_field):
    measures = {name: np.median(values) for name, values in point_measures(phantom_field).items()}
    assert [measures[name] for name in ("md", "fa", "e2a")] == pytest.approx([1.45, 0.36, 25], rel=0.02)
    assert "md" not in point_measures(phantom_field, exact_b=False)


def test_a_comparison_finds_a_known_turn_whatever_the_signs(phantom_ventricle):
    first, second = fit_rule(phantom_ventricle, 70, -50), fit_rule(phantom_ventricle, 60, -60)
    signs = np.random.default_rng(0).choice([-1, 1], (len(second.fiber), 1))
    comparison = compare_fields(first, replace(second, fiber=second.fiber * signs))
    summary = comparison.summary()
    assert [summary[name] for name in ("fiber_mean", "helix_bias", "transverse_mean")] == pytest.approx(
        [10, 10, 0], abs=0.3
    )
    assert list(comparison.segments()) == list(range(1, 18))


def test_fields_in_different_places_are_not_compared(phantom_field):
    elsewhere = replace(phantom_field.ventricle, points=phantom_field.ventricle.points + 200)
    with pytest.raises(InputError, match="same place"):
        compare_fields(phantom_field, replace(phantom_field, ventricle=elsewhere))


def test_fibers_at_any_points_are_the_true_ones_whatever_the_signs(phantom, phantom_field):
    wall, rng = phantom_field.ventricle, np.random.default_rng(0)
    field = replace(phantom_field, fiber=phantom_field.fiber * rng.choice([-1, 1], (len(wall.points), 1)))
    points = wall.points[wall.tetrahedra[::20]].mean(axis=1)
    fibers = field.at(points)
    assert angle_between(fibers, phantom.fiber(points)).mean() < 2
    np.testing.assert_allclose(fibers, phantom_field.at(points), atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(fibers, axis=1), 1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(field)).at(points[0].tolist()), fibers[0])
    assert field.at(np.empty((0, 3))).shape == (0, 3)
    assert len(repr(field)) < 100
    with pytest.raises(InputError, match=r"shape \(n, 3\)"):
        field.at(points.T)


def test_fibers_hold_just_outside_the_wall_and_are_nan_further_out(phantom_field):
    wall = phantom_field.ventricle
    nodes = np.flatnonzero((wall.depth > 0.999) & (np.abs(wall.longitudinal - 0.5) < 0.3))[::10]
    near, far = (phantom_field.at(wall.points[nodes] + mm * wall.frame[nodes, 2]) for mm in (0.7, 4))
    assert angle_between(near, phantom_field.fiber[nodes]).max() < 3
    assert np.isnan(far).all()
    assert np.isnan(phantom_field.at([[np.nan, 0, 0], [1e9, 0, 0]])).all()
