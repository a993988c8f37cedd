"""Which images make a slice, and which of them can be compared."""

import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.scan.formats.archive import save_scan
from CardiacFiberLib.scan.formats.nifti import write_scan
from CardiacFiberLib.scan.reading import read_scan

LOW, HIGH = slice(0, 1), slice(1, 9)
PHILIPS = {"RescaleSlope": 1, "RescaleIntercept": 0}


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [
        ({"RepetitionTime": 2000}, {"RepetitionTime": 3000}, "repetition time"),
        ({"EchoTime": 60}, {"EchoTime": 64}, "echo time"),
        ({"FlipAngle": 60}, {"FlipAngle": 90}, "flip angle"),
        (PHILIPS, PHILIPS, "private tags"),
        ({"RepetitionTime": 6000}, {"RepetitionTime": 10000}, None),
        ({"RepetitionTime": 857}, {"RepetitionTime": 870}, None),
        ({"RepetitionTime": 2000, "FlipAngle": 90}, {}, None),
    ],
)
def test_a_reference_on_another_intensity_scale_is_left_out(volume, tmp_path, low, high, cause):
    volume.part(0, LOW).dicom(tmp_path, 1, **low)
    volume.part(0, HIGH).dicom(tmp_path, 2, **high)
    scan = read_scan(tmp_path, group=0)
    volume.assert_is(scan, 8 if cause else 9)
    assert not cause or (cause in scan.notes[-1] and "no MD or FA" in scan.notes[-1])


@pytest.mark.parametrize(
    ("low", "high", "count"),
    [
        ({"RepetitionTime": 2}, {"RepetitionTime": 3}, 8),
        ({"RepetitionTime": 2}, {"RepetitionTime": 2000}, 9),
        ({"Manufacturer": "Philips"}, {"Manufacturer": "Philips"}, 8),
        ({"Manufacturer": "Philips", "PhilipsScaleSlope": 2}, {"Manufacturer": "Philips", "PhilipsScaleSlope": 3}, 9),
    ],
)
def test_sidecars_show_other_scales_too(volume, tmp_path, low, high, count):
    volume.part(0, LOW).nifti(tmp_path, "low", **low)
    volume.part(0, HIGH).nifti(tmp_path, "high", **high)
    volume.assert_is(read_scan(tmp_path), count)


def test_repeats_with_references_of_their_own_are_brought_to_one_scale(volume, tmp_path):
    volume.part(0).dicom(tmp_path, 1, **PHILIPS)
    volume.but(voxels=3 * volume.voxels).part(0).dicom(tmp_path, 2, **PHILIPS)
    volume.assert_is(read_scan(tmp_path), 18)


@pytest.mark.parametrize("offsets", [[3.5] + [0] * 8, [-5] + [0] * 8, np.linspace(-2, 2, 9)])
def test_images_that_state_a_position_nearby_belong_to_their_slice(volume, tmp_path, offsets):
    def move(data, k, n):
        offset = offsets[n] * volume.axes[:, 2] * [-1, -1, 1]
        data.ImagePositionPatient = (np.array(data.ImagePositionPatient) + offset).round(5).tolist()

    scan = read_scan(volume.dicom(tmp_path, edit=move))
    assert [image.pixels[0, 0] for image in scan.images] == volume.voxels[0, 0].ravel().tolist()
    assert scan.slices.tolist() == [0] * 9 + [1] * 9 + [2] * 9
    for image in scan.images:
        true = volume.affine[:3] @ [0, 0, image.slice, 1] + offsets[1] * volume.axes[:, 2]
        np.testing.assert_allclose(image.affine[:3, 3], true, atol=1e-3)


def test_the_overlapping_slices_of_one_stack_stay_apart(volume, tmp_path):
    def one_series(data, k, n):
        data.SeriesInstanceUID, data.SeriesNumber, data.TriggerTime = "1.3", 1, 200 + 90 * k

    dense = volume.but(affine=volume.affine * [1, 1, 1 / 3, 1])
    dense.assert_is(read_scan(dense.dicom(tmp_path, edit=one_series)))


def test_a_reference_far_from_every_slice_is_no_slice(volume, tmp_path):
    volume.part(0).nifti(tmp_path, "scan")
    volume.part(2, LOW).nifti(tmp_path, "reference")
    scan = read_scan(tmp_path)
    volume.assert_is(scan, 9)
    assert "Reference images left out" in scan.notes[0]


def test_a_file_given_under_two_names_counts_once(volume, tmp_path):
    volume.assert_is(read_scan([volume.nifti(tmp_path), volume.nifti(tmp_path, "dwi copy")]))


def test_a_simulated_scan_stays_marked(volume, tmp_path):
    assert not read_scan(volume.nifti(tmp_path)).synthetic
    scan = read_scan(write_scan(read_scan(volume.nifti(tmp_path, Synthetic=True)), tmp_path / "again"))
    assert read_scan(save_scan(scan, tmp_path / "scan.npz")).synthetic


@pytest.mark.parametrize(
    ("name", "shells", "images", "gaps"),
    [
        ("uneven-gaps", [50, 450], 54, [18, 36]),
        ("vector-lengths", [0, 150, 450], 96, [18, 18]),
        ("philips-no-scale", [450], 45, [18, 18]),
        ("other-tr", [450], 15, []),
        ("scmr-two-slices", [50, 450], 36, [18]),
        *((name, [50, 450], 54, [18, 18]) for name in ("resent-copies", "shifted-reference", "unit-sform")),
        *((name, [50, 450], 54, [18, 18]) for name in ("relocated-private", "legacy-converted", "bruker-b-matrices")),
    ],
)
def test_reference_files_give_their_known_shells_and_gaps(shared, name, shells, images, gaps):
    scan = read_scan(shared / "faults" / name, slice_thickness=8)
    origins = list({image.slice: image.affine[:3, 3] for image in scan.images}.values())
    assert (np.unique(scan.b.round()).tolist(), len(scan.images)) == (shells, images)
    assert np.linalg.norm(np.diff(origins, axis=0), axis=1) == pytest.approx(gaps, abs=0.01)
    assert scan.images[0].spacing == pytest.approx(2.5)


def test_reference_files_that_give_no_b_value_give_no_md(shared):
    assert not read_scan(shared / "faults" / "steam-whole-seconds").exact_b
    with pytest.raises(InputError, match="800 or for 450"):
        read_scan(shared / "faults" / "shell-removed.nrrd")
