import errno
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from CardiacFiberLib.anatomy.label_files import label_files, read_labels
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.scan.reading import read_scan, scan_files


def test_a_scans_files_are_those_that_are_read(volume, tmp_path):
    path = volume.nifti(tmp_path)
    for kind in ("bval", "bvec"):
        (tmp_path / f"dwi.{kind}").rename(tmp_path / f"{kind}s")
    for name in ("notes.txt", "dwi.txt", ".DS_Store"):
        (tmp_path / name).write_text("not read")
    for given in (path, tmp_path):
        assert [file.name for file in scan_files([given])] == ["dwi.nii.gz", "bvals", "bvecs", "dwi.json"]
    assert set(scan_files([volume.part(0).dicom(tmp_path / "dicom")])) == set((tmp_path / "dicom").iterdir())


def test_detached_data_count_among_the_files(tmp_path):
    for name in ("a.PAR", "a.REC"):
        (tmp_path / name).touch()
    nrrd.write(str(tmp_path / "b.nhdr"), np.zeros((2, 2, 2)))
    sitk.WriteImage(sitk.Image(2, 2, 2, sitk.sitkUInt8), str(tmp_path / "c.mhd"))
    assert scan_files([tmp_path / "a.PAR"])[1].name == "a.REC"
    assert scan_files([tmp_path / "b.nhdr"])[1].name == label_files(tmp_path / "b.nhdr")[1].name == "b.raw.gz"
    assert label_files(tmp_path / "c.mhd")[1].name == "c.raw"


def test_a_wildcard_may_match_the_attribute_files_of_macos(volume, tmp_path):
    volume.nifti(tmp_path)
    (tmp_path / "._dwi.nii.gz").write_bytes(b"\0\5\26\7")
    volume.assert_is(read_scan(list(tmp_path.glob("*.nii.gz"))))


def test_an_absent_drive_is_named(monkeypatch):
    def absent(path, **_):
        raise OSError(errno.ENODEV, "The device is not ready")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", absent)
        with pytest.raises(InputError, match=r"scan cannot be reached: The device is not ready.*drive"):
            read_scan("E:/scan")


def test_an_sform_of_directions_alone_takes_the_voxel_size_from_the_header(volume, tmp_path):
    image = nibabel.load(path := volume.nifti(tmp_path))
    header = image.header.copy()
    header.set_sform(volume.affine / [2, 2.5, 12, 1], code=2)
    nibabel.save(nibabel.Nifti1Image(volume.voxels, None, header), path)
    volume.assert_is(read_scan(path))


@pytest.mark.parametrize(("unit", "size"), [("mm", 1), ("cm", 10), ("m", 1000), ("microns", 0.001), ("inch", None)])
def test_a_label_nrrd_is_read_in_its_units(tmp_path, unit, size):
    header = {"space": "RAS", "space directions": 2 * np.eye(3), "space origin": [1, 2, 3], "space units": [unit] * 3}
    nrrd.write(str(path := tmp_path / "labels.nrrd"), np.ones((2, 3, 4), np.uint8), header)
    if size is None:
        with pytest.raises(InputError, match=r"space units.*inch"):
            read_labels(path)
    else:
        np.testing.assert_allclose(read_labels(path)[1] @ [1, 1, 1, 1], [3 * size, 4 * size, 5 * size, 1])
