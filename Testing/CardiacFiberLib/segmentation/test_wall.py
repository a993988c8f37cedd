"""The wall found in scans of the phantom, which the network was not trained on, and in the shared scans."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scan.scan import Scan
from CardiacFiberLib.segmentation.tracing import NO_CAVITY, NOT_SEEN
from CardiacFiberLib.segmentation.wall import NOT_PARALLEL, NoHeartError, find_wall, helix_correlation, is_heart
from CardiacFiberLib.simulation.heart import to_heart
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan

HEART = make_phantom("patient")
STILL = {"breathing": 0.0, "beat_turn": 0.0, "beat_squeeze": 0.0, "repeats": 1, "directions": 12, "dropouts": 0.0}


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(HEART, "patient", slices=(0.6,), **STILL).scan


@pytest.fixture(scope="module")
def outline(scan):
    return find_wall(scan).outlines[0]


def surface_errors(heart, outline):
    """Each surface's distance outside the true one, in wall thicknesses."""
    inner, outer = (heart.shape.coordinates(to_heart(heart.pose, curve))[0] for curve in outline.curves[:2])
    return np.array([inner, outer - 1])


def changed(scan, change):
    return Scan(tuple(replace(image, **change(image)) for image in scan.images))


def test_both_surfaces_are_found_below_the_pixel_and_without_the_papillary_muscles(outline):
    errors = 9.3 * surface_errors(HEART, outline)
    assert np.abs(errors.mean(axis=1)).max() < 0.8
    assert np.abs(errors).max() < 2.0
    assert 0.3 < outline.position_sd < 1.6


def test_the_helix_of_either_hand_is_evidence_of_a_heart_and_noise_is_not(scan, outline):
    maps = find_wall(scan).slices[0]
    mirrored = replace(maps, maps=maps.maps * np.array([1, 1, 1, 1, 1, -1, -1])[:, None, None])
    noise = replace(maps, maps=maps.maps[1] * np.random.default_rng(0).uniform(0.5, 1, maps.maps.shape))
    unsure = replace(outline, position_sd=2.5)
    assert helix_correlation(maps, outline) > 0.7
    assert is_heart([(mirrored, unsure)])
    assert is_heart([(replace(maps, maps=maps.maps[[0, 1, 2, 5, 6, 3, 4]]), unsure)])
    assert not is_heart([(noise, unsure)])
    assert not is_heart([(maps, outline), *[(maps, None)] * 9])


def test_the_right_ventricle_ends_at_its_insertions(outline):
    x, y, _ = to_heart(HEART.pose, outline.right_ventricle[[0, -1]]).T
    assert np.allclose(np.sort(np.degrees(np.arctan2(y, -x))), [-60, 60], atol=12)


def test_the_outline_does_not_depend_on_storage_order_or_signal_units(scan, outline):
    last = len(scan.images[0].pixels) - 1
    turned = np.array([[0, 1, 0, 0], [-1, 0, 0, last], [0, 0, 1, 0], [0, 0, 0, 1]])
    other = changed(scan, lambda image: {"pixels": 300 * image.pixels[::-1].T, "affine": image.affine @ turned})
    assert np.abs(find_wall(other).outlines[0].epicardium - outline.epicardium).max() < 0.1


def test_the_outline_turns_with_the_patient(scan, outline):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec([0.5, -1.1, 2.0]).as_matrix()
    other = changed(scan, lambda image: {"affine": pose @ image.affine, "direction": pose[:3, :3] @ image.direction})
    found = find_wall(other).outlines[0]
    assert np.linalg.norm(found.centre @ pose[:3, :3] - outline.centre) < 0.3
    assert found.radius == pytest.approx(outline.radius, abs=0.2)


def test_the_heart_is_found_off_centre_in_a_wide_field_of_view(scan, outline):
    moved = np.eye(4)
    moved[0, 3] = -80
    wide = changed(
        scan, lambda image: {"pixels": np.pad(image.pixels, [(0, 0), (80, 0)]), "affine": image.affine @ moved}
    )
    assert np.linalg.norm(find_wall(wide).outlines[0].centre - outline.centre) < 0.5


def test_a_wrong_gradient_table_leaves_the_wall_to_be_found_so_that_the_fit_can_name_the_fault(scan, outline):
    found = find_wall(changed(scan, lambda image: {"direction": image.direction * [-1, 1, 1]})).outlines[0]
    assert np.linalg.norm(found.epicardium - outline.epicardium, axis=1).mean() < 1.2


def test_an_excised_heart_of_a_mouse_is_found():
    lengths = {"radius": 1.6, "length": 6.0, "thickness": 1.1, "apex_thickness": 0.7, "right_ventricle": 1.3}
    heart = make_phantom("excised", **lengths)
    scan = simulate_scan(heart, "excised", pixel=0.125, thickness=0.25, directions=9).scan
    assert np.abs(surface_errors(heart, find_wall(scan).outlines[0])).mean() < 0.08


def test_slices_without_a_ring_are_left_out_and_named():
    options = {"slices": (0.02, 0.6, 1.3), "long_axis_slices": 1, "directions": 6}
    wall = find_wall(simulate_scan(HEART, "clinic", **STILL | options).scan)
    assert [outline.slice for outline in wall.outlines] == [1]
    assert wall.left_out[2] == NOT_SEEN
    assert wall.left_out[0] in (NO_CAVITY, NOT_SEEN)
    assert wall.left_out[3] == NOT_PARALLEL


@pytest.mark.parametrize("noise", [0.0, 5.0])
def test_a_scan_without_a_heart_is_refused(scan, noise):
    rng = np.random.default_rng(0)
    with pytest.raises(NoHeartError, match="`anatomy=`"):
        find_wall(changed(scan, lambda image: {"pixels": rng.rayleigh(noise, (48, 48)).astype(np.float32)}))


@pytest.mark.parametrize("name", ["philips-classic-oblique", "siemens-classic-sag"])
def test_a_brain_is_refused(shared, name):
    with pytest.raises(NoHeartError):
        find_wall(read_scan(shared / "dicom" / name))
