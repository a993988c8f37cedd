"""What the simulator adds to make images like real ones, each against its closed form."""

import numpy as np
import pytest
from scipy import ndimage

import CardiacFiberLib as cf
from CardiacFiberLib.meshes.files import read_mesh
from CardiacFiberLib.simulation.heart import LEFT_BLOOD, WALL, to_heart
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan, truncate_spectrum

HEART = make_phantom("patient")


def clean_images(**options):
    settings = {"slices": (0.55,), "noise": 0.0, "breathing": 0.0, "directions": 3} | options
    scan = simulate_scan(HEART, "paper", **settings).scan
    points = scan.images[0].positions()
    labels = HEART.label(points.reshape(-1, 3)).reshape(points.shape[:2])
    return np.array([image.pixels for image in scan.images]), labels, points


def test_texture_changes_the_brightness_but_not_the_attenuation():
    (flat, labels, _), (textured, *_) = clean_images(), clean_images(texture=0.3)
    factors = textured[:, labels == WALL] / flat[:, labels == WALL]
    assert np.allclose(factors, factors[0], rtol=1e-4)
    assert 0.15 < np.log(factors[0]).std() < 0.45


def test_muscles_in_the_cavity_run_along_the_long_axis():
    images, labels, _ = clean_images(muscles=True)
    inner = (labels == LEFT_BLOOD) & (images[0] > 0)
    assert 0.08 < inner.sum() / np.sum(labels == LEFT_BLOOD) < 0.4
    assert np.allclose(images[3][inner], 100 * np.exp(-0.5 * 2.05), rtol=1e-3)


def test_the_chest_wall_stays_still_while_the_heart_breathes():
    images, labels, _ = clean_images(neighbours=True, breathing=4.0, b_values=(0.0,), directions=(4,))
    change = np.ptp(images, axis=0)
    skin = images[0] > 255
    assert skin.sum() > 30
    assert np.median(change[skin]) == 0
    assert change[labels == WALL].max() > 50


def test_the_axial_loss_affects_only_the_gradient_along_the_axis():
    (plain, labels, _), (lossy, *_) = clean_images(), clean_images(axial_loss=0.2)
    assert np.allclose((lossy / np.maximum(plain, 1e-9))[:, labels == WALL].T, [1, 1, 1, 0.8], atol=1e-4)


def test_residual_fat_lands_on_one_side_of_the_wall_and_hardly_decays():
    (plain, labels, _), (fatty, *_) = clean_images(), clean_images(residual_fat=0.3)
    added = (fatty - plain) * (labels == WALL)
    assert added[0].max() == pytest.approx(30)
    assert added[1].max() > 29
    assert ndimage.center_of_mass(added[0])[0] < ndimage.center_of_mass(labels == WALL)[0] - 5


def test_local_distortion_moves_signal_without_losing_it():
    options = {"pixel": 1.0, "b_values": (0.0,), "directions": (1,)}
    (plain, _, points), (bent, *_) = clean_images(**options), clean_images(local_distortion=4.0, **options)
    assert bent.max() > 110
    assert bent.sum() == pytest.approx(plain.sum(), rel=0.01)
    assert np.abs(bent - plain)[0, to_heart(HEART.pose, points)[..., 0] < -15].mean() < 0.1


def test_cutting_the_spectrum_keeps_slow_waves_in_place_and_makes_edges_ring():
    fine = np.cos(2 * np.pi * 3 * np.arange(32) / 32) * np.ones((32, 1))
    assert np.allclose(truncate_spectrum(fine)[0], np.cos(2 * np.pi * 3 * (2 * np.arange(16) + 0.5) / 32))
    assert truncate_spectrum((fine > 0).astype(float)).max() > 1.03


def test_an_excised_slice_has_no_background_and_its_truth_holds_the_tensor(tmp_path):
    case = cf.simulate(out=tmp_path / "case", phantom="excised", preset="excised", pixel=2.0)
    truth = read_mesh(case.truth)
    values, vectors = np.linalg.eigh(truth.point_data["tensor"].reshape(-1, 3, 3))
    assert np.allclose(np.sqrt(1.5 * values.var(axis=1) / np.mean(values**2, axis=1)), 0.2, atol=0.01)
    assert np.allclose(np.abs(np.sum(vectors[:, :, 2] * truth.point_data["fiber"], axis=1)), 1, atol=1e-4)
    image = simulate_scan(make_phantom("excised"), "excised", pixel=2.0, directions=3).scan.images[1]
    assert 0.6 < np.mean(image.pixels == 0) < 0.9


def test_sheetlets_lean_both_ways_by_the_stated_angle():
    heart = make_phantom("patient", transverse=0.0)
    points = heart.mesh(5.0)[0]
    outward = heart.shape.frame(*heart.shape.coordinates(to_heart(heart.pose, points)))[:, 2] @ heart.pose[:3, :3].T
    sheet = np.linalg.eigh(heart.tensor(points))[1][:, :, 1]
    across = np.cross(outward, heart.fiber(points))
    angles = np.degrees(np.arctan(np.sum(sheet * outward, axis=1) / np.sum(sheet * across, axis=1)))
    assert np.median(np.abs(np.abs(angles) - 45)) < 0.1
    assert 0.3 < np.mean(angles > 0) < 0.7
