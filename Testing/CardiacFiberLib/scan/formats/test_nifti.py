import gzip
import struct
import sys
import tracemalloc
from itertools import permutations

import nibabel
import numpy as np
import pytest

from CardiacFiberLib.errors import InputError, MissingPackageError
from CardiacFiberLib.scan.formats.archive import save_scan
from CardiacFiberLib.scan.formats.nifti import write_nifti, write_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scan.scan import UnknownThicknessError, check_size
from CardiacFiberLib.scan.series import cut_volume


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, -1), (1, 1, -1)])
def test_every_storage_order_gives_the_same_images(volume, tmp_path, order, signs):
    volume.assert_is(read_scan(volume.reoriented(order, signs).nifti(tmp_path / "cœur à lire")))


def test_slices_and_volumes_keep_their_stored_numbers(volume, tmp_path):
    mirrored = volume.reoriented((0, 1, 2), (1, 1, -1))
    for image in read_scan(mirrored.nifti(tmp_path)).images:
        np.testing.assert_array_equal(image.pixels, mirrored.voxels[:, :, image.slice, image.volume].T)


@pytest.mark.parametrize("form", ["nifti2", "qform", "big-endian", "scaled", "metres", "5d", "complex"])
def test_every_kind_of_header_gives_the_same_images(volume, tmp_path, form):
    stored = volume.reoriented((0, 1, 2), (-1, 1, 1))
    path = stored.nifti(tmp_path)
    voxels = {"5d": stored.voxels[:, :, :, None], "complex": stored.voxels * 1j}.get(form, stored.voxels)
    header = nibabel.Nifti1Header(endianness=">") if form == "big-endian" else None
    image = (nibabel.Nifti2Image if form == "nifti2" else nibabel.Nifti1Image)(voxels, stored.affine, header)
    if form == "qform":
        image.set_qform(stored.affine, 1)
        image.set_sform(None, 0)
    elif form == "scaled":
        image.set_data_dtype(np.int16)
    elif form == "metres":
        image.set_sform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ stored.affine)
        image.header.set_xyzt_units("meter")
    nibabel.save(image, path)
    volume.assert_is(read_scan(path))


def test_one_file_per_slice_and_repeat_merges_despite_rounded_origins(volume, tmp_path):
    for k in (2, 0, 1):
        volume.part(k).nifti(tmp_path, f"s{(k + 1) % 3}")
    volume.part(1, slice(2, 6), nudge=0.04).again().nifti(tmp_path, "z-repeat")
    nibabel.save(nibabel.Nifti1Image(volume.voxels[..., 0], volume.affine), tmp_path / "labels.nii.gz")
    volume.but(voxels=-volume.voxels).nifti(tmp_path, "phase", ImageType=["ORIGINAL", "P"])
    scan = read_scan(tmp_path)
    volume.assert_is(scan, 31)
    assert np.bincount(scan.slices).tolist() == [9, 13, 9]
    assert [image.pixels[0, 0] for image in scan.images if image.volume == 0] == volume.voxels[0, 0, :, 0].tolist()
    assert "phase" in scan.notes[0]


def test_a_file_named_twice_or_with_its_companions_counts_once(volume, tmp_path):
    path = volume.nifti(tmp_path)
    volume.assert_is(read_scan([path, *tmp_path.iterdir()]))


def test_unknown_thickness_is_asked_for(volume, tmp_path):
    path = volume.nifti(tmp_path, SliceThickness=None, SpacingBetweenSlices=12)
    with pytest.raises(UnknownThicknessError, match="`slice_thickness=`"):
        read_scan(path)
    volume.assert_is(read_scan(path, slice_thickness=8))
    with pytest.raises(InputError, match="`slice_thickness=` takes a number"):
        read_scan(path, slice_thickness=float("nan"))


@pytest.mark.parametrize("damage", ["empty", "header", "half", "checksum"])
def test_a_damaged_file_is_refused(volume, tmp_path, damage):
    path = volume.nifti(tmp_path)
    data = path.read_bytes()
    flipped = data[:-8] + bytes([data[-8] ^ 1]) + data[-7:]
    path.write_bytes({"empty": b"", "header": data[:40], "half": data[: len(data) // 2], "checksum": flipped}[damage])
    with pytest.raises(InputError, match=r"dwi\.nii\.gz is truncated or damaged"):
        read_scan(path)


def test_a_file_without_orientation_is_refused(volume, tmp_path):
    path = volume.nifti(tmp_path)
    nibabel.save(nibabel.Nifti1Image(volume.voxels, None), path)
    with pytest.raises(InputError, match="no orientation"):
        read_scan(path)


def test_an_oversized_scan_is_refused_from_its_header(volume, tmp_path):
    path = volume.nifti(tmp_path)
    header = bytearray(gzip.decompress(path.read_bytes()))
    struct.pack_into("<4h", header, 42, 4000, 4000, 4000, 9)
    path.write_bytes(gzip.compress(header))
    with pytest.raises(InputError, match=r"too large.*limit"):
        read_scan(path)
    check_size("a dense volume", 200 * 33, 256 * 256 * 200 * 33, 256)


def test_a_volume_is_held_once(volume, tmp_path):
    voxels = np.ones((100, 100, 40, 9), np.int16)
    path = volume.but(voxels=voxels).nifti(tmp_path)
    tracemalloc.start()
    scan = read_scan(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4 * voxels.size
    assert len({id(image.pixels.base) for image in scan.images}) == 1


def test_nan_pixels_are_filled_masked_or_cost_their_image(volume, tmp_path):
    voxels = volume.voxels.copy()
    voxels[5, 5, 0, 1] = np.inf
    voxels[:4, :, 1] = np.nan
    voxels[3:8, 3:8, 2, 4] = np.nan
    scan = read_scan(volume.but(voxels=voxels).nifti(tmp_path))
    assert all(np.isfinite(image.pixels).all() for image in scan.images)
    assert scan.images[1].pixels[5, 5] in voxels[4:7, 4:7, 0, 1]
    assert not scan.images[9].pixels[:, :4].any()
    assert [image.volume for image in scan.images if image.slice == 2] == [0, 1, 2, 3, 5, 6, 7, 8]
    assert "slice 2, volume 4" in scan.notes[-1]


@pytest.mark.parametrize(("change", "cause"), [(np.nan, "NaN"), (-1600, "phase")])
def test_images_without_signal_are_refused(volume, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(volume.but(voxels=volume.voxels + np.float32(change)).nifti(tmp_path))


def test_a_written_scan_is_what_another_reader_expects(volume, tmp_path):
    (path,) = write_scan(read_scan(volume.nifti(tmp_path / "in")), tmp_path)
    image = nibabel.load(path)
    np.testing.assert_array_equal(image.get_fdata(), volume.voxels)
    np.testing.assert_allclose(image.affine, volume.affine, atol=1e-4)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "dwi.bvec").T, volume.bvecs, atol=1e-6)


def test_uneven_slices_are_written_as_several_files(volume, tmp_path):
    parts = [volume.part(0), volume.part(1, slice(0, 7)), volume.part(2)]
    scan = read_scan([part.nifti(tmp_path / "in", f"s{k}", MixingTime=1) for k, part in enumerate(parts)])
    paths = write_scan(scan, tmp_path / "out")
    assert len(paths) == 3
    volume.assert_is(again := read_scan(paths), 25)
    assert not again.exact_b


def test_a_label_map_is_written_in_three_dimensions_and_its_own_type(volume, tmp_path):
    write_nifti(tmp_path / "map.nii.gz", labels := volume.voxels[..., 0].astype(np.uint8), volume.affine)
    np.testing.assert_array_equal(np.asarray(nibabel.load(tmp_path / "map.nii.gz").dataobj), labels, strict=True)


@pytest.mark.parametrize("shear", [0, 1.5])
def test_a_map_keeps_its_nan_and_its_exact_position(volume, tmp_path, capfd, shear):
    values, affine = np.where(volume.voxels[..., :3] % 5, volume.voxels[..., :3], np.nan), volume.affine.copy()
    affine[:3, 2] = shear * affine[:3, 0] - affine[:3, 2]
    write_nifti(tmp_path / "cœur.nii.gz", values, affine)
    image = nibabel.load(tmp_path / "cœur.nii.gz")
    np.testing.assert_array_equal(image.get_fdata(), values)
    np.testing.assert_allclose(image.affine, affine, atol=1e-4)
    assert [path.name for path in tmp_path.iterdir()] == ["cœur.nii.gz"]
    assert capfd.readouterr().err == ""


def test_only_other_programs_files_need_nibabel(volume, tmp_path, monkeypatch):
    foreign = volume.nifti(tmp_path / "in")
    scan = read_scan(foreign)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    (own,) = write_scan(scan, tmp_path / "out")
    volume.assert_is(read_scan(own))
    with pytest.raises(MissingPackageError, match="pip install nibabel"):
        read_scan(foreign)
    with pytest.raises(MissingPackageError, match="slanted"):
        write_nifti(tmp_path / "map.nii.gz", volume.voxels, volume.affine + np.eye(4, k=1))
    own.write_bytes(own.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_scan(own)


def test_a_saved_scan_comes_back_exactly(volume, tmp_path):
    directions = volume.directions.copy()
    directions[3] = 0
    scan = read_scan(volume.but(voxels=volume.voxels / 7, directions=directions).nifti(tmp_path))
    again = read_scan(path := save_scan(scan, tmp_path / "scan.npz"))
    assert again.notes == scan.notes
    for one, other in zip(scan.images, again.images, strict=True):
        for name, value in vars(one).items():
            np.testing.assert_array_equal(getattr(other, name), value)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        read_scan(path)


def test_saving_a_scan_does_not_copy_it(volume, tmp_path):
    scan = read_scan(volume.but(voxels=np.tile(volume.voxels, (20, 20, 1, 1))).nifti(tmp_path))
    tracemalloc.start()
    save_scan(scan, tmp_path / "scan.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * sum(image.pixels.nbytes for image in scan.images)


def test_a_volume_without_a_position_is_refused(volume):
    with pytest.raises(InputError, match="no valid position"):
        cut_volume("the scan", volume.voxels.T, np.zeros((4, 4)), volume.b, volume.directions, np.eye(3), 8)
