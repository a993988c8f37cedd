"""Scans with texture, shading and neighbouring organs: the simulator's, the patients', and real images."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from benchmarks.patients import TRUE_MD, figures, moved_labels, plain_mask

import CardiacFiberLib as cf
from CardiacFiberLib.anatomy.building import ventricle_from_labels
from CardiacFiberLib.anatomy.label_files import read_labels
from CardiacFiberLib.api import load_ventricle
from CardiacFiberLib.errors import MismatchError
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.measures.study import Measures
from CardiacFiberLib.pipeline import fit_scan
from CardiacFiberLib.scan.gradients import reread
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.simulation.heart import label_image
from CardiacFiberLib.simulation.phantom import make_phantom
from CardiacFiberLib.simulation.scanner import simulate_scan


def thirds(result):
    return np.array([result.measures.wall_row[f"helix_angle_{layer}"] for layer in ("endo", "mid", "epi")])


@pytest.fixture(scope="module")
def textured():
    heart = make_phantom("patient")
    ventricle = ventricle_from_labels(*label_image(heart, 1.2), mesh_size=2.8)
    return heart, ventricle, simulate_scan(heart, "patient", slices=(0.4, 0.7), repeats=1, offset=(3, -4, 7), seed=5)


def test_texture_moves_neither_the_heart_nor_a_measure_and_threads_change_nothing(textured, monkeypatch):
    heart, ventricle, simulated = textured
    result = fit_scan(simulated.scan, ventricle)
    missed = np.linalg.norm(result.alignment.shifts - simulated.alignment.shifts, axis=1)
    assert np.median(missed) < 1.5
    errors = angle_between(result.field.fiber, heart.fiber(ventricle.points))
    assert np.average(errors, weights=ventricle.node_volumes()) < 10
    assert result.measures.wall_row["md"] == pytest.approx(1.45, rel=0.05)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert angle_between(fit_scan(simulated.scan, ventricle).field.fiber, result.field.fiber).mean() < 0.2


def test_a_table_that_hides_the_helix_is_repaired_rather_than_the_slices_misplaced(shared):
    folder = shared / "patients" / "p64-systole"
    scan = read_scan([folder / "dwi.nii.gz"])
    pairs = zip(scan.images, reread(scan, "z,y,x").directions, strict=True)
    wrong = replace(scan, images=tuple(replace(image, direction=direction) for image, direction in pairs))
    with pytest.raises(cf.RepairableError, match="gradient table") as refusal:
        fit_scan(wrong, load_ventricle(folder / "cine-labels.nii.gz", mesh_size=3.5))
    assert refusal.value.choices[0][1] == {"gradients": "z,y,x"}


def test_a_slice_of_an_excised_heart_has_its_true_helix():
    heart = make_phantom("excised")
    scan = simulate_scan(heart, "excised", slices=(0.55,)).scan
    image = scan.images[0]
    ragged = (heart.label(image.positions().reshape(-1, 3)).reshape(image.pixels.shape) == 1) & (image.pixels > 0)
    affine = image.affine * [1, 1, image.thickness, 1]
    field = fit_scan(scan, ventricle_from_labels(ragged.T[..., None].astype(np.uint8), affine)).field
    assert angle_between(field.fiber, heart.fiber(field.ventricle.points)).mean() < 5


@pytest.mark.parametrize(
    ("name", "anatomy", "limit"),
    [("p63-diastole", "cine", 10), ("p68-systole", "moved", 10), ("p78-systole", "mask", 12.5)],
)
def test_patients_that_nothing_was_tuned_on(shared, tmp_path, name, anatomy, limit):
    folder, move = shared / "patients" / name, 0.0
    path = folder / "cine-labels.nii.gz" if anatomy == "cine" else plain_mask(name, tmp_path)
    if anatomy == "moved":
        path, move = moved_labels(name, tmp_path)
    found = figures(name, cf.fit(folder / "dwi.nii.gz", path), move)
    assert found["error"] < limit
    assert found["held"] > 0.8
    assert found["filled"] > 0.95
    assert found["md"] == pytest.approx(TRUE_MD, rel=0.05)


def test_an_anatomy_from_another_breath_is_not_taken_for_another_shape(shared, tmp_path):
    path, move = moved_labels("p52-systole", tmp_path)
    result = cf.fit(shared / "patients" / "p52-systole" / "dwi.nii.gz", path)
    assert "carried" not in result.checks
    assert figures("p52-systole", result, move)["error"] < 6


@pytest.mark.parametrize("numbers", [[0, 1, 2], [0], [1], [2]], ids=str)
def test_real_images_give_their_helix(shared, numbers):
    folder = shared / "in-vivo-images"
    scan, (layers, affine, *_) = read_scan([folder / "dwi.nii.gz"]), read_labels(folder / "wall.nii.gz")
    scan = replace(scan, images=tuple(image for image in scan.images if image.slice in numbers))
    levels = np.rint([np.linalg.solve(affine, image.affine[:, 3])[2] for image in scan.images])
    labels = layers[0] * np.isin(np.arange(layers.shape[-1]), levels)
    result = fit_scan(scan, ventricle_from_labels(labels, affine, slice_thickness=scan.images[0].thickness))
    assert thirds(result) == pytest.approx([40, 0, -40], abs=10)


def test_a_right_wall_as_thick_as_the_left_does_not_disturb_the_fit(shared, tmp_path):
    folder = shared / "dicom" / "indi-test-phantom"
    zipfile.ZipFile(folder / "dicom_data.zip").extractall(tmp_path)
    assert thirds(cf.fit(tmp_path, folder / "mask_3c.npz")) == pytest.approx([60, 0, -60], abs=8)


def test_mirrored_labels_are_refused_as_such(shared):
    with pytest.raises(MismatchError, match="mirror image"):
        cf.fit(shared / "scans" / "clinic" / "dicom", shared / "faults" / "mirrored-labels.nii.gz")


def test_a_systolic_scan_stays_at_its_levels_in_a_diastolic_anatomy(shared):
    labels = shared / "scans" / "clinic" / "labels.nii.gz"
    result = cf.fit(shared / "faults" / "systole" / "dwi.nii.gz", labels, mesh_size=3.0)
    assert result.checks["carried"]
    assert np.linalg.norm(result.checks["registration"]["offset_mm"]) < 2
    assert result.measures.wall_row["md"] == pytest.approx(1.45, rel=0.05)
    assert all(row["source"] == "scan" for row in result.measures.segment_rows[:6])


def test_a_systolic_scan_is_not_deformed_into_its_diastolic_anatomy(shared):
    systole, diastole = (shared / "routine" / f"p77-{phase}-steam" for phase in ("systole", "diastole"))
    result = cf.fit(systole / "dwi.nii.gz", diastole / "cine-labels.nii.gz")
    assert result.checks["carried"]
    assert result.measures.wall_row["e2a"] == pytest.approx(65, abs=4)
    assert thirds(result) == pytest.approx([31, -3, -34.5], abs=7)


def test_a_carried_fit_has_the_mean_thickness_of_the_scans_thinned_wall(shared):
    scan, other = shared / "routine" / "p41-infarct-steam", shared / "routine" / "p58-infarct-se"
    result = cf.fit(scan / "dwi.nii.gz", other / "cine-labels.nii.gz")
    assert result.checks["carried"]
    own = Measures(result.scan_field).wall_row["wall_thickness"]
    assert result.measures.wall_row["wall_thickness"] == pytest.approx(own, rel=0.05)
