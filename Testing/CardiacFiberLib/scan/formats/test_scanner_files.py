"""Real scanners' files, against the gradient tables that come with them."""

import subprocess
import zipfile

import dcm2niix
import nibabel
import numpy as np
import pydicom
import pytest

from CardiacFiberLib.scan.formats.nrrd import load_nrrd
from CardiacFiberLib.scan.reading import read_scan

CONVERTED = ["canon-classic-oblique", "philips-classic-oblique", "siemens-classic-sag"]
SETS = [*CONVERTED, "ge-classic", "siemens-mosaic-sag", "siemens-xa30-enhanced", "uih-mosaic-oblique"]


def assert_matches_reference(scan, folder, scratch):
    subprocess.run([dcm2niix.bin, "-g", "i", "-f", "scan", "-o", scratch, folder / "dicom"], check=True)
    reference = nibabel.load(scratch / "scan.nii")
    voxels = reference.get_fdata()
    axes = reference.affine[:3, :3] / np.linalg.norm(reference.affine[:3, :3], axis=0)
    b = np.loadtxt(next(folder.glob("*.bval")))
    directions = np.loadtxt(next(folder.glob("*.bvec"))).T * [-np.sign(np.linalg.det(axes)), 1, 1] @ axes.T
    assert len(scan.images) == voxels[0, 0].size
    for image in scan.images:
        assert image.b == pytest.approx(b[image.volume], abs=1)
        if image.b > 50:
            assert abs(image.direction @ directions[image.volume]) > np.cos(np.radians(0.5)) * np.linalg.norm(
                directions[image.volume]
            )
        if image.volume == 2:
            indices = nibabel.affines.apply_affine(np.linalg.inv(reference.affine), image.positions())
            assert np.abs(indices - np.rint(indices)).max() < 0.02
            expected = voxels[(*np.moveaxis(np.rint(indices).astype(int), 2, 0), image.volume)]
            np.testing.assert_allclose(image.pixels / image.pixels.max(), expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize("name", SETS)
def test_dicom_gives_the_reference_directions_and_pixels(shared, tmp_path, name):
    assert_matches_reference(read_scan(shared / "dicom" / name), shared / "dicom" / name, tmp_path)


@pytest.mark.parametrize("name", CONVERTED)
def test_nrrd_gives_the_reference_directions_and_pixels(shared, tmp_path, name):
    scan = read_scan(shared / "nrrd/dcm2niix-made-here" / f"{name}.nrrd")
    assert_matches_reference(scan, shared / "dicom" / name, tmp_path)


def test_a_detached_header_agrees_with_the_nifti_that_it_points_into(shared):
    stem = shared / "nrrd/pnl-philips/WIP_dti_ax_601"
    nrrd, nifti = (read_scan(f"{stem}{ending}", slice_thickness=3) for ending in (".nhdr", ".nii.gz"))
    np.testing.assert_allclose(nrrd.directions, nifti.directions, atol=1e-5)
    np.testing.assert_allclose(nrrd.images[333].positions(), nifti.images[333].positions(), atol=1e-3)
    assert np.corrcoef(nrrd.images[333].pixels.ravel(), nifti.images[333].pixels.ravel())[0, 1] > 0.99999


def test_the_synthetic_helix_gives_its_own_tensors(shared):
    folder = shared / "nrrd/slicer-helix-synthetic"
    images = [image for image in read_scan(folder / "helix-DWI.nhdr", slice_thickness=12.5).images if image.slice == 8]
    tissue = np.min([image.pixels for image in images], axis=0) > 10
    tensors = load_nrrd(folder / "helix-DTI.nhdr")[0][:, 8, tissue].reshape(3, 3, -1)
    measured = np.array([np.log(images[0].pixels[tissue] / image.pixels[tissue]) / image.b for image in images[1:]])
    expected = np.array([np.einsum("i,ijn,j", image.direction, tensors, image.direction) for image in images[1:]])
    assert np.corrcoef(measured.ravel(), expected.ravel())[0, 1] > 0.99


def test_the_ring_phantom_keeps_all_its_unnumbered_images(shared, tmp_path):
    with zipfile.ZipFile(shared / "dicom/indi-ring-phantom/test_phantom_cdti_dicoms.zip") as archive:
        archive.extractall(tmp_path)
    headers = sorted(map(pydicom.dcmread, tmp_path.rglob("*.dcm")), key=lambda data: data.AcquisitionNumber)
    scan = read_scan(tmp_path)
    assert scan.b.tolist() == [data[0x0019100C].value for data in headers]
    expected = np.array([data[0x0019100E].value for data in headers]) * [-1, -1, 1]
    np.testing.assert_allclose(scan.directions[scan.b > 0], expected[scan.b > 0], atol=1e-6)


def test_the_converter_keeps_repeats_with_the_same_numbers(shared, tmp_path):
    for path in (shared / "dicom/canon-classic-oblique/dicom").iterdir():
        data = pydicom.dcmread(path)
        data.save_as(tmp_path / path.name)
        data.PixelData = (data.pixel_array + 1).tobytes()
        data.save_as(tmp_path / f"repeat-{path.name}")
    assert np.bincount(read_scan(tmp_path).slices).tolist() == [26, 26, 26]


@pytest.mark.parametrize("name", ["canon-classic-oblique", "ge-classic"])
def test_the_converter_keeps_a_moved_slices_position_and_directions_and_survives_a_hole(shared, tmp_path, name):
    whole = read_scan(shared / "dicom" / name)
    last = whole.images[-1]
    step = 2 * (last.affine[:3, 3] - whole.images[0].affine[:3, 3])
    headers = sorted(
        map(pydicom.dcmread, (shared / "dicom" / name / "dicom").iterdir()), key=lambda h: h.InstanceNumber
    )
    for data in headers:
        origin = np.array(data.ImagePositionPatient) * [-1, -1, 1]
        if abs((origin - last.affine[:3, 3]) @ last.normal) < 0.1:
            data.ImagePositionPatient = ((origin + step) * [-1, -1, 1]).round(4).tolist()
        data.save_as(tmp_path / f"{data.InstanceNumber}.dcm")
    for before, after in zip(whole.images, read_scan(tmp_path).images, strict=True):
        moved = step * (before.slice == last.slice)
        np.testing.assert_allclose(after.positions(), before.positions() + moved, atol=0.01)
        np.testing.assert_allclose([after.b, *after.direction], [before.b, *before.direction], atol=1e-4)
        np.testing.assert_array_equal(after.pixels, before.pixels)
    (tmp_path / f"{headers[7].InstanceNumber}.dcm").unlink()
    holed = read_scan(tmp_path)
    assert len(holed.images) == len(whole.images) - 1
    for number in np.unique(whole.slices):
        cosines = holed.directions[(holed.slices == number) & (holed.b > 0)] @ whole.directions.T
        np.testing.assert_allclose(cosines.max(axis=1), 1, atol=1e-4)


def test_one_slice_through_the_converter_keeps_its_directions(shared):
    folder = shared / "dicom/ge-classic/dicom"
    files = [path for path in folder.iterdir() if pydicom.dcmread(path).InstanceNumber % 2]
    np.testing.assert_allclose(read_scan(files).directions, read_scan(folder).directions[:7], atol=1e-5)
