"""Mistakes in the input give the right field or a refusal."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.anatomies import mask_on_slices
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.errors import InputError, MismatchError, RepairableError
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.result.folder import load_result, save_result
from CardiacFiberLib.scan.gradients import reread
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.settings import FitSettings
from CardiacFiberLib.simulation.scanner import simulate_scan
from CardiacFiberLib.transfer.api import transfer

SMALL = {"slices": 4, "directions": 12, "repeats": 1, "noise": 3.0, "dropouts": 0.0}


@pytest.mark.parametrize("mistake", ["-x,y,z", "y,x,z", "x,y,-z", "scanner:x,y,z"])
def test_a_wrong_gradient_table_is_refused_and_its_repair_is_right(mistake, case, phantom_ventricle, error_of):
    scan = read_scan(case.scans)
    if mistake.startswith("scanner"):
        # A table in the scanner's axes, which the reader takes to be in the image's.
        images = (replace(i, direction=i.table_axes @ (i.direction * [-1, -1, 1])) for i in scan.images)
        wrong = replace(scan, images=tuple(images))
    else:
        wrong = replace(scan, images=tuple(map(_as_read, scan.images, reread(scan, mistake).images)))
    with pytest.raises(RepairableError, match="gradient table") as refusal:
        fit_scan(wrong, phantom_ventricle)
    settings = FitSettings(**refusal.value.choices[0][1])
    repaired = reread(wrong, settings.gradients)
    assert np.abs(np.sum(repaired.directions * scan.directions, axis=1)) == pytest.approx(1, abs=1e-4)
    assert error_of(fit_scan(wrong, phantom_ventricle, settings).field) < 5


def _as_read(image, changed):
    return replace(image, direction=changed.direction)


def test_a_mirrored_helix_must_be_confirmed(phantom, phantom_ventricle, error_of):
    heart = replace(phantom, endo_helix=-65.0, epi_helix=55.0)
    scan = simulate_scan(heart, "clinic", **SMALL).scan
    with pytest.raises(RepairableError, match="mirrored"):
        fit_scan(scan, phantom_ventricle)
    result = fit_scan(scan, phantom_ventricle, FitSettings(accept_mirrored_helix=True))
    assert error_of(result.field, heart.fiber) < 5
    assert "mirrored" in result.warnings[0]


@pytest.mark.parametrize(
    "change",
    [{"turn": 6}, {"thickening": 3}, {"narrowing": 3}, {"distortion": 4}],
    ids=lambda change: next(iter(change)),
)
def test_a_mismatch_costs_at_most_two_degrees(change, phantom, phantom_ventricle, phantom_result, error_of):
    result = fit_scan(simulate_scan(phantom, "clinic", **SMALL, **change).scan, phantom_ventricle)
    assert error_of(result.field) < error_of(phantom_result.field) + 2


def test_an_offset_of_20_mm_is_absorbed(phantom, phantom_ventricle, error_of):
    simulated = simulate_scan(phantom, "clinic", **SMALL, offset=(12, -10, 12))
    result = fit_scan(simulated.scan, phantom_ventricle)
    misses = np.linalg.norm(result.alignment.shifts - simulated.alignment.shifts, axis=1)
    assert np.median(misses[result.alignment.used]) < 0.8
    # The offset takes the heart out of one of the four slices, so more of the wall is extrapolated.
    assert error_of(result.field) < 6


@pytest.mark.parametrize("change", [*({"offset": (0, 0, 300), "seed": seed} for seed in range(3)), {"turn": 35}])
def test_a_mismatch_too_large_to_trust_is_refused(change, phantom, phantom_ventricle):
    with pytest.raises(MismatchError):
        fit_scan(simulate_scan(phantom, "clinic", **SMALL, **change).scan, phantom_ventricle)


def test_a_contracted_heart_is_carried_to_the_anatomy(tmp_path, phantom, phantom_ventricle, error_of):
    result = fit_scan(simulate_scan(phantom, "clinic", **SMALL, narrowing=10, thickening=7).scan, phantom_ventricle)
    assert result.checks["carried"]
    assert result.field.ventricle is phantom_ventricle
    assert error_of(result.field) < 6
    assert result.measures.wall_row["md"] == pytest.approx(1.45, rel=0.05)
    alone = Measures(result.scan_field, result.scan, replace(result.alignment, warps={}))
    thickness = alone.segment_rows[7]["wall_thickness"]
    assert thickness > 1.1 * Measures(replace(result.field, arrays={})).segment_rows[7]["wall_thickness"]
    assert "wrong file" in " ".join(result.warnings)
    save_result(result, tmp_path / "carried", report=False)
    for measures in (result.measures, load_result(tmp_path / "carried").measures):
        assert measures.wall_row["fa"] == pytest.approx(alone.wall_row["fa"], abs=0.002)
        assert measures.segment_rows[7]["wall_thickness"] == pytest.approx(thickness, rel=0.03)
    assert transfer(result).info["sheets"] == "ruled"
    assert transfer(result, sheets="measured").info["sheets"] == "measured"


def test_a_mask_that_misses_the_wall_gives_way_unless_it_corrects_automatic_outlines(phantom, error_of):
    scan = simulate_scan(phantom, "spin-echo", slices=3, narrowing=2, thickening=1).scan
    mask = ventricle_from_labels(*mask_on_slices(phantom, scan), slice_thickness=8.0)
    result = fit_scan(scan, mask)
    assert result.checks["carried"]
    assert error_of(result.field) < 8
    assert "carried" not in fit_scan(scan, replace(mask, outline_sd=0.8)).checks


def test_an_anatomy_from_another_frame_is_aligned_by_landmarks(phantom, phantom_scan, phantom_labels, error_of):
    move = np.eye(4)
    move[:3] = np.column_stack([Rotation.random(random_state=1).as_matrix(), [300, -80, 40]])
    ventricle = ventricle_from_labels(phantom_labels[0], move @ phantom_labels[1], mesh_size=3.5)
    with pytest.raises(MismatchError):
        fit_scan(phantom_scan.scan, ventricle)
    clicked = np.array([phantom.base, phantom.apex, phantom.rv_insertion]) + np.random.default_rng(0).normal(
        0, 2, (3, 3)
    )
    settings = FitSettings(scan_base=clicked[0], scan_apex=clicked[1], scan_rv_insertion=clicked[2])
    field = fit_scan(phantom_scan.scan, ventricle, settings).field
    assert error_of(field, lambda points: phantom.fiber((points - move[:3, 3]) @ move[:3, :3]) @ move[:3, :3].T) < 5


def test_the_inferior_insertion_is_not_taken_for_the_anterior_one(phantom, phantom_scan, phantom_ventricle):
    axis = phantom_ventricle.landmarks.axis
    inferior = phantom.base + Rotation.from_rotvec(-np.radians(120) * axis).apply(phantom.rv_insertion - phantom.base)
    settings = FitSettings(scan_base=phantom.base, scan_apex=phantom.apex, scan_rv_insertion=inferior)
    with pytest.raises(InputError, match="inferior"):
        fit_scan(phantom_scan.scan, phantom_ventricle, settings)


def test_corrupt_images_are_listed_and_the_user_has_the_last_word(tmp_path, phantom_scan, phantom_ventricle):
    images, rng = list(phantom_scan.scan.images), np.random.default_rng(0)
    for index, pixels in {
        20: 0.4 * images[20].pixels,
        22: 0.5 * images[22].pixels,
        37: rng.permuted(images[37].pixels),
    }.items():
        images[index] = replace(images[index], pixels=pixels)
    (tmp_path / "images.csv").write_text("slice,volume,used\n1,7,yes\n0,4,no\n")
    scan = replace(phantom_scan.scan, images=tuple(images))
    rejected = fit_scan(scan, phantom_ventricle, FitSettings(images=tmp_path / "images.csv")).alignment.rejected
    assert {index for index, reason in enumerate(rejected) if reason} == {4, 20, 37}
    assert (rejected[4], rejected[20]) == ("dropped by the user", "signal dropout")


def test_a_heart_without_anisotropy_is_not_passed_off_as_measured(phantom, phantom_ventricle):
    scan = simulate_scan(replace(phantom, diffusivities=(1.4, 1.4, 1.4)), "clinic", **SMALL).scan
    assert "not a measurement" in " ".join(fit_scan(scan, phantom_ventricle).warnings)


@pytest.mark.parametrize("settings", [{"phi_max": 100}, {"patches": 0}, {"base": (0, 0, 0)}, {"method": "best"}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError, match=f"`{next(iter(settings))}="):
        FitSettings(**settings)
