import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from CardiacFiberLib.errors import InputError, RepairableError
from CardiacFiberLib.scan.reading import read_groups, read_scan


def heart(volume, cavity, *, shift=(0, 0), b=450, blood=0.05, seed=0):
    """One noisy slice of a ventricle whose wall keeps its area, beside a chest wall that does not breathe."""
    x, y = np.meshgrid(2.0 * np.arange(80), 2.5 * np.arange(64), indexing="ij")
    radius = np.hypot(x - 85 - shift[0], y - 80 - shift[1])
    image = np.select([radius < cavity, radius < np.hypot(cavity, 22), x < 15], [blood, 1, 2], 0.1)
    noise = np.random.default_rng(seed).normal(0, 0.08, (80, 64, 1, 9))
    voxels = 500 * np.abs(ndimage.gaussian_filter(image, 0.6)[..., None, None] * np.exp(-b / 700) + noise / 2)
    return volume.part(0).but(voxels=voxels.astype(np.float32), b=np.where(volume.b > 0, b, 0.0))


def test_files_of_one_slice_with_another_cavity_are_not_pooled_unasked(volume, tmp_path):
    for number, (cavity, shift) in enumerate([(25, (0, 0)), (16, (3, 0)), (24, (-5, 6)), (17, (0, -4))]):
        heart(volume, cavity, shift=shift, seed=number).nifti(tmp_path, f"dwi{number}", SeriesNumber=number + 1)
    with pytest.raises(RepairableError, match="cavities of different size") as caught:
        read_scan(tmp_path)
    assert [label for label, _ in caught.value.choices] == [
        "Group 1: NIfTI, larger cavity, series 1 to 3: 1 slice, 18 images",
        "Group 2: NIfTI, smaller cavity, series 2 to 4: 1 slice, 18 images",
    ]
    assert "Group 2" in read_scan(tmp_path, phase="ES").notes[0]
    assert len(read_scan(tmp_path, group=0).images) == 36


@pytest.mark.parametrize(("offset", "turn"), [(3, (0, 0, 0)), (-6, (0.1, 0, 0)), (0, (0, 0.05, 1.5))])
@pytest.mark.parametrize(("cavity", "groups"), [(16, 2), (24, 1)])
def test_slices_that_were_planned_apart_are_compared_too(volume, tmp_path, offset, turn, cavity, groups):
    first, second = heart(volume, 25), heart(volume, cavity, seed=1)
    # The same heart lies in the middle of a slice that is turned, moved, and one of two.
    affine, middle = second.affine.copy(), np.array([42.5, 32, 0])
    affine[:3, :3] = Rotation.from_rotvec(volume.axes @ turn).as_matrix() @ affine[:3, :3]
    affine[:3, 3] += (second.affine - affine)[:3, :3] @ middle + offset * volume.axes[:, 2]
    first.nifti(tmp_path, "first")
    second.but(affine=affine, voxels=np.tile(second.voxels, (1, 1, 2, 1))).nifti(tmp_path, "second")
    found = read_groups(tmp_path)[1]
    assert len(found) == groups
    assert groups == 2 or "overlap in part" in found[0][0].notes[0]


@pytest.mark.parametrize(("cavities", "warns"), [((25, 16, 24), True), ((10, 17, 25), False), ((16, 25, 16), False)])
def test_slices_side_by_side_are_one_scan_with_a_warning_if_the_cavity_has_a_waist(volume, tmp_path, cavities, warns):
    for number, cavity in enumerate(cavities):
        one = heart(volume, cavity, seed=number)
        affine = one.affine.copy()
        affine[:3, 3] += 9 * number * volume.axes[:, 2]
        one.but(affine=affine).nifti(tmp_path, f"dwi{number * 2 % 3}")
    scan = read_scan(tmp_path)
    assert scan.slices.max() == 2
    assert ("interleaved_phases" in [note.code for note in scan.notes]) == warns


def test_dicom_series_without_trigger_times_are_compared_whole(volume, tmp_path):
    def number(data, k, n):
        data.SequenceName = f"ep_b450#{n}"

    heart(volume, 25).dicom(tmp_path, 1, number)
    heart(volume, 16, seed=1).dicom(tmp_path, 2, number)
    assert "series 2:" in read_scan(tmp_path, phase="systole").notes[0]


def test_trigger_times_tell_apart_series_that_overlap_in_part(volume, tmp_path):
    volume.part(0).dicom(tmp_path, 1, TriggerTime=300)
    volume.part(0, nudge=3 * volume.axes[:, 2]).dicom(tmp_path, 2, TriggerTime=420)
    assert len(read_groups(tmp_path)[1]) == 2


def test_the_reference_phases_planned_apart_are_told_apart(shared):
    assert "series 12:" in read_scan(shared / "faults" / "pooled-phases", phase="systole").notes[0]


@pytest.mark.parametrize(
    ("tags", "refused"),
    [
        ({"SeriesDescription": "cDTI_systole"}, "ED"),
        ({"SeriesDescription": "cDTI dia", "TriggerTime": 300}, "ES"),
        ({"TriggerTime": 300}, "ED"),
        ({"TriggerTime": 750}, "ES"),
        ({"TriggerTime": 450}, None),
        ({"TriggerTime": 0}, None),
        ({}, None),
    ],
)
def test_a_phase_that_the_files_contradict_is_refused(volume, tmp_path, tags, refused):
    folder = volume.part(0).dicom(tmp_path, **tags)
    for phase in ("ES", "ED", "sweet spot"):
        if phase == refused:
            with pytest.raises(InputError, match="shows the other phase"):
                read_scan(folder, phase=phase)
        volume.assert_is(read_scan(folder, phase=phase, group=0 if phase == refused else None), 9)


def test_a_group_that_is_the_other_phase_is_refused(volume, tmp_path):
    volume.part(0).dicom(tmp_path, 1, TriggerTime=20)
    volume.part(0).dicom(tmp_path, 2, TriggerTime=420)
    with pytest.raises(InputError, match="other phase, by its trigger times"):
        read_scan(tmp_path, group=1, phase="systole")
    volume.assert_is(read_scan(tmp_path, group=2, phase="systole"), 9)


@pytest.mark.parametrize(
    "other",
    [
        {"cavity": 25, "shift": (12, -9)},
        {"cavity": 21.5, "shift": (4, 4)},
        {"cavity": 25, "b": 150, "blood": 0.7},
        {"cavity": 25, "b": 1000},
        {"cavity": 25, "blood": 0.6},
        {"cavity": 25, "blood": 2.5},
    ],
)
def test_breathing_other_b_values_and_bright_blood_are_one_scan(volume, tmp_path, other):
    heart(volume, 25).nifti(tmp_path, "first")
    heart(volume, seed=1, **other).nifti(tmp_path, "second")
    assert len(read_groups(tmp_path)[1]) == 1


def test_phases_that_the_series_name_are_not_pooled_even_on_different_slices(volume, tmp_path):
    volume.part(0).dicom(tmp_path, 1, SeriesDescription="cDTI_dia")
    volume.part(1).dicom(tmp_path, 5, SeriesDescription="cDTI_sys")
    with pytest.raises(RepairableError, match="2 groups"):
        read_scan(tmp_path)
    scan = read_scan(tmp_path, phase="systole")
    assert len(scan.images) == 9
    assert np.array_equal(scan.images[0].pixels, volume.voxels[:, :, 1, 0].T)


def test_trigger_times_that_count_up_are_no_phases(volume, tmp_path):
    volume.assert_is(read_scan(volume.dicom(tmp_path, edit=lambda data, k, n: setattr(data, "TriggerTime", 900 * n))))


def test_pooling_on_request_keeps_the_unweighted_images(volume, tmp_path):
    volume.part(0, slice(0, 1)).dicom(tmp_path, 1, TriggerTime=100)
    volume.part(0, slice(1, 9)).dicom(tmp_path, 2, TriggerTime=300)
    assert "`group=0`" in read_scan(tmp_path).notes[0]
    volume.assert_is(read_scan(tmp_path, group=0), 9)


@pytest.mark.parametrize(
    ("first", "second", "systole"),
    [
        ({"TriggerTime": 300}, {"TriggerTime": 700}, 1),
        ({"TriggerTime": 20}, {"TriggerTime": 320}, 2),
        ({"SeriesDescription": "cDTI_dia"}, {"SeriesDescription": "cDTI_sys"}, 2),
        ({"TriggerTime": 160}, {"TriggerTime": 340}, None),
        ({"TriggerTime": 300, "SeriesDescription": "diastole"}, {"TriggerTime": 700}, None),
        ({"TriggerTime": 300}, {"TriggerTime": 700, "PatientID": "HID-2"}, None),
        ({"TriggerTime": 300}, {"TriggerTime": 700, "SeriesDescription": "STEAM"}, None),
    ],
)
def test_a_phase_word_picks_its_group_only_where_the_files_show_it(volume, tmp_path, first, second, systole):
    volume.part(0).dicom(tmp_path, 1, **first)
    volume.part(0).dicom(tmp_path, 2, **second)
    if systole is None:
        with pytest.raises(RepairableError):
            read_scan(tmp_path, phase="systole")
    else:
        assert read_scan(tmp_path, phase="End-systole").notes[0].startswith(f"Group {systole} ")
        assert read_scan(tmp_path, phase="ED").notes[0].startswith(f"Group {3 - systole} ")
