"""The default estimator on scans of the phantom."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.estimators.baselines.rule import fit_rule
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.registration.registered_scan import register_images, register_slices
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.field_heart import FieldHeart
from CardiacFiberLib.simulation.heart import label_image, to_heart
from CardiacFiberLib.simulation.phantom import make_family
from CardiacFiberLib.simulation.scanner import simulate_scan

SMALL = {"slices": 4, "directions": 12, "repeats": 1, "noise": 3.0, "dropouts": 0.0}


def changed(scan, change):
    return replace(scan, images=tuple(replace(image, **change(image)) for image in scan.images))


def test_fibers_and_positions_are_found(phantom_result, phantom_scan, error_of):
    assert error_of(phantom_result.field) < 5
    missed = np.linalg.norm(phantom_result.alignment.shifts - phantom_scan.alignment.shifts, axis=1)
    assert np.median(missed) < 0.5
    assert not phantom_result.warnings


def test_storage_order_gradient_signs_and_brightness_change_nothing(phantom_result, phantom_ventricle):
    def stored_otherwise(image):
        affine = image.affine[:, [1, 0, 2, 3]]
        affine = affine + np.outer(affine[:, 0], [-2, 0, 0, len(image.pixels) - 1])
        return {"pixels": 37 * image.pixels[::-1].T, "affine": affine, "direction": -image.direction}

    field = fit_scan(changed(phantom_result.scan, stored_otherwise), phantom_ventricle).field
    assert angle_between(field.fiber, phantom_result.field.fiber).mean() < 0.5


def test_a_mouse_in_another_pose_is_fitted_as_well(phantom, phantom_scan, phantom_labels, error_of):
    turn, move = Rotation.random(random_state=3).as_matrix(), np.eye(4)
    move[:3, :3] = 0.08 * turn

    def shrunk(image):
        affine = move @ image.affine / [1, 1, 0.08, 1]
        return {"affine": affine, "thickness": 0.08 * image.thickness, "direction": turn @ image.direction}

    ventricle = ventricle_from_labels(phantom_labels[0], move @ phantom_labels[1], mesh_size=0.28)
    field = fit_scan(changed(phantom_scan.scan, shrunk), ventricle).field
    assert error_of(field, lambda points: phantom.fiber(points @ turn / 0.08) @ turn.T) < 5


@pytest.mark.parametrize("scan", [{"noise": 0.0}, {"slices": 2, "long_axis_slices": 2}, {"dropouts": 0.15}])
def test_other_scans_need_no_tuning(scan, phantom, phantom_ventricle, error_of):
    simulated = simulate_scan(phantom, "clinic", **SMALL | scan)
    result = fit_scan(simulated.scan, phantom_ventricle)
    assert error_of(result.field) < 6
    assert np.sum(result.alignment.used & ~simulated.alignment.used) <= 1
    assert np.sum(~result.alignment.used & simulated.alignment.used) <= 3


def test_a_single_b_value_gives_fibers_but_no_diffusivity(phantom_scan, phantom_ventricle, error_of):
    scan = replace(phantom_scan.scan, images=tuple(image for image in phantom_scan.scan.images if image.b > 100))
    result = fit_scan(scan, phantom_ventricle)
    assert error_of(result.field) < 6
    assert result.field.tensor is None
    assert "single b-value" in " ".join(result.warnings)


def test_a_helix_past_ninety_degrees_is_followed(phantom, phantom_ventricle, error_of):
    heart = replace(phantom, endo_helix=115.0, epi_helix=-40.0)
    assert error_of(fit_scan(simulate_scan(heart, "clinic", **SMALL).scan, phantom_ventricle).field, heart.fiber) < 5


def test_the_cones_of_one_slice_hold_the_truth_and_grow_away_from_it(phantom):
    ventricle = ventricle_from_labels(*label_image(phantom, 1.0), mesh_size=2.5)
    field = fit_scan(simulate_scan(phantom, "clinic", slices=1).scan, ventricle).field
    errors, volumes = (
        angle_between(field.fiber, phantom.fiber(ventricle.points)),
        ventricle.node_volumes(),
    )
    assert np.average(errors < field.uncertainty, weights=volumes) > 0.85
    assert volumes @ field.uncertainty < 3.5 * (volumes @ errors)
    away = np.abs(to_heart(phantom.pose, ventricle.points)[:, 2] + 43)
    assert field.uncertainty[away > 25].mean() > 1.3 * field.uncertainty[away < 4].mean()


def test_leaving_slices_out_reports_each_and_changes_no_fiber(phantom_result, phantom_ventricle):
    result = fit_scan(phantom_result.scan, phantom_ventricle, FitSettings(check_slices=True))
    rows = result.checks["held_out_slices"]
    assert [row["slice"] for row in rows] == [0, 1, 2, 3]
    assert all(0.3 < row["difference"] < 10 for row in rows)
    assert np.allclose(result.field.fiber, phantom_result.field.fiber)


def test_a_long_axis_cavity_is_not_taken_for_a_slice_along_the_wall():
    heart = replace(make_family(1, 142)[0], axis=(-0.215, 0.887, 0.174), roll=327)
    case = simulate_scan(
        heart, "clinic", slices=1, long_axis_slices=1, repeats=1, breathing=1.5, noise=2, slice_jitter=2, seed=142
    )
    alignment = register_images(
        register_slices(case.scan, ventricle_from_labels(*label_image(heart, 1.3), mesh_size=3.5))
    ).alignment()
    assert np.linalg.norm(alignment.shifts - case.alignment.shifts, axis=1).max() < 6


@pytest.mark.parametrize("side", [-1, 1])
def test_a_long_axis_slice_that_moved_on_its_own_is_found_on_its_side(side, phantom, phantom_ventricle, error_of):
    planned = simulate_scan(phantom, "clinic", **SMALL | {"slices": 3, "long_axis_slices": 1}).scan
    last = planned.images[-1]
    offset = tuple(9 * side * last.normal)
    moved = simulate_scan(phantom, "clinic", **SMALL | {"slices": 3, "long_axis_slices": 1}, offset=offset).scan
    images = (
        other if own.slice == last.slice else own for own, other in zip(planned.images, moved.images, strict=True)
    )
    result = fit_scan(replace(planned, images=tuple(images)), phantom_ventricle)
    found = result.alignment.shifts[planned.slices == last.slice] @ last.normal
    assert found.mean() == pytest.approx(9 * side, abs=2)
    assert error_of(result.field) < 6


def test_a_round_organ_beside_the_apex_is_not_taken_for_the_heart(shared):
    ventricle = load_ventricle(next((shared / "segmentations").glob("lge-infarct.*")), mesh_size=3.0)
    case = simulate_scan(FieldHeart(fit_rule(ventricle, 75.0, -45.0)), "clinic", repeats=1, seed=402)
    alignment = register_images(register_slices(case.scan, ventricle)).alignment()
    apical = case.scan.slices == 0
    assert alignment.used[apical].mean() > 0.5
    assert np.median(np.linalg.norm(alignment.shifts - case.alignment.shifts, axis=1)[apical]) < 0.8


def test_no_image_of_a_flawless_volume_is_rejected(phantom, phantom_ventricle):
    slices = register_slices(simulate_scan(phantom, "dense", directions=12).scan, phantom_ventricle)
    assert slices.coarse.is_volume
    assert "does not match the others" not in register_images(slices).rejected
