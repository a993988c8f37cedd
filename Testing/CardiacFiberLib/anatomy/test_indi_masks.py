import zipfile

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from CardiacFiberLib.anatomy.indi import read_indi_mask
from CardiacFiberLib.errors import InputError
from CardiacFiberLib.inputs import load_scan, read_anatomy
from CardiacFiberLib.scan.scan import LPS_TO_RAS, Image, Scan
from CardiacFiberLib.settings import FitSettings

POSE = Rotation.from_rotvec([0.5, -0.6, 0.4]).as_matrix()
ROWS, COLUMNS = np.indices((40, 48))
# Rings that differ from slice to slice, away from the image's middle. The slices rise along z.
RINGS = np.array([np.abs(np.hypot(ROWS - 15, COLUMNS - 28) - radius) < 2 for radius in (6, 9, 12)])


def scan_of_rings(heights=(0, 12, 24), nifti=False, order=(0, 1, 2)):
    images = []
    for number, ring in enumerate(order):
        affine = np.eye(4)
        affine[:3] = POSE @ np.column_stack([np.diag([2.0, 2, 1]), [0, 0, heights[ring]]])
        pixels, axes = RINGS[ring].astype(np.float32), LPS_TO_RAS
        if nifti:
            affine = affine @ [[1, 0, 0, 0], [0, -1, 0, 39], [0, 0, 1, 0], [0, 0, 0, 1]]
            pixels, axes = pixels[::-1], POSE * [1, -1, 1]
        images.append(Image(pixels, affine, 8.0, 500.0, np.eye(3)[0], number, 0, axes))
    return Scan(tuple(images))


def assert_on_rings(labels, affine, scan):
    for image in scan.images:
        index = (image.positions() - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
        assert np.abs(index[..., 2] - np.rint(index[..., 2])).max() * np.linalg.norm(affine[:3, 2]) < 0.21
        found = labels[tuple(np.moveaxis(np.rint(index).astype(int), -1, 0))]
        np.testing.assert_array_equal(found == 1, image.pixels == 1)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
@pytest.mark.parametrize("nifti", [False, True])
@pytest.mark.parametrize(("heights", "factor"), [((0, 12, 24), 1), ((0, 9.3, 25), 1), ((0, 12, 24), 2)])
def test_a_mask_lies_on_the_scan_however_that_is_stored(tmp_path, heights, factor, nifti, order):
    np.savez(tmp_path / "mask_3c.npz", mask_3c=ndimage.zoom(RINGS[::-1].astype(float), (1, factor, factor), order=0))
    scan = scan_of_rings(heights, nifti, order)
    assert_on_rings(*read_indi_mask(tmp_path / "mask_3c.npz", scan), scan)


def test_a_mask_drawn_on_a_nifti_file_counts_its_slices_from_the_last(tmp_path):
    np.savez(tmp_path / "mask_3c.npz", mask_3c=RINGS)
    scan = scan_of_rings(nifti=True, order=(2, 1, 0))
    assert_on_rings(*read_indi_mask(tmp_path / "mask_3c.npz", scan), scan)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("an entry was unpickled",)


def test_one_file_of_a_session_brings_the_others_and_nothing_is_unpickled(tmp_path):
    for number, ring in enumerate(RINGS[::-1]):
        path = tmp_path / f"manual_lv_segmentation_slice_{number:03}.npz"
        np.savez_compressed(path, mask_3c=ring, segmentation={"epicardium": Trap()})
    assert_on_rings(*read_indi_mask(path, scan_of_rings()), scan_of_rings())


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"mask_3c": RINGS[:2]}, "has 2 slices and the scan has 3"),
        ({"mask_3c": RINGS[:, :30]}, "uncropped"),
        ({"mask_3c": RINGS * 7}, "only 0, 1 and 2"),
        ({"mask_3c": Trap()}, "no array of numbers"),
        ({"labels": RINGS}, "no array mask_3c"),
    ],
)
def test_a_mask_that_cannot_lie_on_the_scan_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "mask_3c.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_indi_mask(tmp_path / "mask_3c.npz", scan_of_rings())


def test_indis_own_mask_gives_the_left_ring_of_its_phantom(shared, tmp_path):
    folder = shared / "dicom" / "indi-test-phantom"
    zipfile.ZipFile(folder / "dicom_data.zip").extractall(tmp_path)
    settings = FitSettings(mesh_size=3)
    scan = load_scan([tmp_path], settings)
    ventricle = read_anatomy(folder / "mask_3c.npz", settings, scan).ventricle()
    affine = scan.images[0].affine
    column, row = ((ventricle.points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T)[:, :2].T
    radius = np.hypot(column - 128, row - 64)
    np.testing.assert_allclose([radius.min(), radius.max()], [16, 28], atol=1)
