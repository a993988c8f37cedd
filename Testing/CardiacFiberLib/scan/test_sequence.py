import numpy as np
import pytest

from CardiacFiberLib.errors import RepairableError
from CardiacFiberLib.scan.formats.archive import save_scan
from CardiacFiberLib.scan.inspection import inspect_scan
from CardiacFiberLib.scan.reading import read_scan


def siemens(volume, folder, edit=None, **tags):
    return volume.part(0).dicom(folder, edit=edit, **{"Manufacturer": "SIEMENS"} | tags)


@pytest.mark.parametrize(
    ("tags", "spoiler", "assumed"),
    [
        ({"SeriesDescription": "cDTI_STEAM", "ScanningSequence": ["SE", "EP"]}, 30, 1000),
        ({"SeriesDescription": "cDTI_STEAM", "ImageComments": "b=50/450"}, 30, 1000),
        ({"ImageComments": "b0 = 27.5, RR = 900"}, 27.5, 900),
        ({"ImageComments": "bspoil = 72", "EchoTime": 24}, 72, 1000),
        ({"ImageComments": "bspoil = 0", "EchoTime": 37}, 0, 1000),
    ],
)
def test_steam_b_values_follow_each_heartbeat(volume, tmp_path, tags, spoiler, assumed):
    beats = 780 + 10 * np.arange(9)
    scan = read_scan(siemens(volume, tmp_path, lambda data, k, n: setattr(data, "NominalInterval", beats[n]), **tags))
    np.testing.assert_allclose(scan.b, np.maximum(volume.b, spoiler) * beats / assumed)
    assert scan.exact_b
    assert scan.shells.tolist() == [0] + [1] * 8


@pytest.mark.parametrize(
    "tags",
    [
        {"EchoTime": 60, "ImageComments": "b=50/450"},
        {"EchoTime": 60, "ImageComments": "b0=50, b1=450 s/mm2"},
        {"EchoTime": 60, "ImageComments": "b=50 RR 800"},
        {"EchoTime": 33, "ScanningSequence": ["SE", "EP"]},
        {"EchoTime": 33, "SeriesDescription": "M2SE cDTI", "Manufacturer": "Philips"},
        {"EchoTime": 18, "MagneticFieldStrength": 9.4},
        {},
    ],
)
def test_a_spin_echo_keeps_its_b_values(volume, tmp_path, tags):
    scan = read_scan(siemens(volume, tmp_path, NominalInterval=800, **tags))
    np.testing.assert_array_equal(scan.b, volume.b)
    assert scan.exact_b


@pytest.mark.parametrize(
    "tags",
    [
        {"EchoTime": 24},
        {"EchoTime": 37},
        {"EchoTime": 61, "ImageComments": "bspoil = 30"},
        {"SeriesDescription": "cDTI SE", "ProtocolName": "STEAM study"},
    ],
)
def test_a_doubtful_sequence_is_asked_for_and_either_answer_holds(volume, tmp_path, tags):
    folder = siemens(volume, tmp_path / "in", NominalInterval=800, **tags)
    with pytest.raises(RepairableError, match="`sequence=") as caught:
        read_scan(folder)
    steam, spin_echo = (read_scan(folder, **settings) for _, settings in caught.value.choices)
    np.testing.assert_allclose(steam.b, [24] + [360] * 8)
    np.testing.assert_array_equal(spin_echo.b, volume.b)
    assert "in doubt" in inspect_scan(folder).problem
    assert not inspect_scan(folder, sequence="steam").problem
    # The panel hands its worker the scan as read, with the same setting.
    again = read_scan(save_scan(steam, tmp_path / "scan.npz"), sequence="steam")
    assert again.exact_b
    np.testing.assert_array_equal(again.b, steam.b)


def test_a_converted_steam_scan_is_not_taken_for_a_spin_echo(volume, tmp_path):
    path = volume.nifti(tmp_path, EchoTime=0.024, Manufacturer="Siemens", ScanningSequence="EP")
    with pytest.raises(RepairableError, match="echo time of 24 ms"):
        read_scan(path)
    assert not read_scan(path, sequence="steam").exact_b
    assert not read_scan(volume.nifti(tmp_path, EchoTime=0.024, ImageComments="bspoil = 72")).exact_b
    assert read_scan(volume.nifti(tmp_path, EchoTime=0.033, ScanningSequence="SE\\EP")).exact_b


def test_a_steam_interval_may_stand_in_the_comment(volume, tmp_path):
    scan = read_scan(siemens(volume, tmp_path, SequenceName="steam2d", ImageComments="RR 800 +/- 12; 2 heartbeats"))
    np.testing.assert_allclose(scan.b, [24] + [360] * 8)


def test_time_stamps_give_the_intervals_across_a_pause_and_a_missed_beat(volume, tmp_path):
    seconds = 50 + np.cumsum([0, 1.5, 1.6, 1.7, 20, 1.6, 2.4, 1.5, 1.7])

    def stamp(data, k, n):
        data.AcquisitionTime = f"10{seconds[n] // 60:02.0f}{seconds[n] % 60:06.3f}"

    scan = read_scan(siemens(volume, tmp_path, stamp, SeriesDescription="STEAM"))
    np.testing.assert_allclose(scan.b, np.maximum(volume.b, 30) * [0.8, 0.75, 0.8, 0.85, 0.8, 0.8, 0.8, 0.75, 0.85])


@pytest.mark.parametrize("interval", [0.7, 0.9, 1.2])
def test_time_stamps_in_whole_seconds_give_no_md(volume, tmp_path, interval):
    def stamp(data, k, n):
        data.AcquisitionTime = f"1015{int(2 * interval * n):02d}.000"

    assert not read_scan(siemens(volume, tmp_path, stamp, SeriesDescription="STEAM")).exact_b


@pytest.mark.parametrize(
    "tags",
    [
        {"NominalInterval": 0},
        {"AcquisitionTime": "101500"},
        {"NominalInterval": 800, "Manufacturer": "Philips", "ImageComments": "bspoil = 72"},
    ],
)
def test_steam_without_siemens_timing_gives_no_md(volume, tmp_path, tags):
    scan = read_scan(siemens(volume, tmp_path, SeriesDescription="STEAM", **tags))
    np.testing.assert_array_equal(scan.b, volume.b)
    assert not scan.exact_b


@pytest.mark.parametrize(
    ("name", "shells"),
    [
        ("spin-echo-comment", [50, 450]),
        ("spin-echo-short-te", [50, 450]),
        ("steam-spoiler", [54, 337.5]),
        ("counting-triggers", [50, 450]),
    ],
)
def test_reference_headers_give_their_known_b_values(shared, name, shells):
    scan = read_scan(shared / "faults" / name)
    assert (np.unique(scan.b).tolist(), len(scan.images), scan.exact_b) == (shells, 18, True)
