"""A scan from arrays in memory, against the same arrays in files."""

import nibabel
import numpy as np
import pytest

from CardiacFiberLib.errors import InputError
from CardiacFiberLib.scan.inspection import inspect_scan
from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scan.scan import Scan


def arguments(volume):
    return {"data": volume.voxels, "affine": volume.affine, "bvals": volume.b, "bvecs": volume.bvecs, "thickness": 8}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1)])
def test_arrays_of_either_handedness_give_the_scan_that_their_files_give(volume, tmp_path, order, signs):
    stored = volume.reoriented(order, signs)
    scan, read = Scan.from_arrays(**arguments(stored)), read_scan(str(stored.nifti(tmp_path)))
    volume.assert_is(scan)
    assert (scan.notes, scan.exact_b) == (read.notes, read.exact_b)
    for one, other in zip(scan.images, read.images, strict=True):
        for name, value in vars(one).items():
            np.testing.assert_allclose(getattr(other, name), value, atol=1e-4)
    assert repr(scan) == "<Scan: 3 slices, 8 directions, b = 0 and 450 s/mm², 8 mm thick, 27 images>"


def test_arrays_may_be_lists_proxies_or_in_fsls_layout_and_are_copied(volume, tmp_path):
    image = nibabel.load(volume.nifti(tmp_path))
    table = {"bvals": [volume.b.tolist()], "bvecs": volume.bvecs.T}
    volume.assert_is(Scan.from_arrays(image.dataobj, image.affine.tolist(), **table, thickness=np.int16(8)))
    data = np.asfortranarray(volume.voxels)
    scan = Scan.from_arrays(**arguments(volume) | {"data": data})
    data[:] = 0
    volume.assert_is(scan)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("data", lambda data: data[:, :, 0], r"data must have the shape \(i, j, k, volumes\)"),
        ("data", lambda data: data[..., 1:], "8 volumes but 9 b-values"),
        ("data", lambda data: -data, "magnitude"),
        ("data", lambda _: "dwi.nii.gz", "data must be numbers"),
        ("affine", np.transpose, "transposed"),
        ("affine", lambda affine: affine * [0, 0, 0, 1], "no valid position"),
        ("bvals", lambda b: b / 1000, "another unit"),
        ("bvecs", lambda vectors: vectors[:, :2], r"bvecs must have the shape \(volumes, 3\)"),
        ("bvecs", lambda vectors: vectors * [1, 1, np.nan], "NaN"),
        ("thickness", lambda _: None, "thickness must be numbers"),
        ("thickness", lambda _: np.nan, "thickness must be above 0"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(volume, name, spoil, message):
    given = arguments(volume)
    with pytest.raises(InputError, match=message):
        Scan.from_arrays(**given | {name: spoil(given[name])})


def test_an_array_in_place_of_a_path_names_the_way(volume):
    with pytest.raises(InputError, match="from_arrays"):
        read_scan(volume.voxels)


def test_a_scan_in_memory_is_inspected_as_its_files_are(volume, tmp_path):
    scan = Scan.from_arrays(**arguments(volume))
    assert str(inspect_scan(scan)) == str(inspect_scan(volume.nifti(tmp_path)))
    flipped = inspect_scan(scan, gradients="-x,y,z").scan
    np.testing.assert_allclose(
        flipped.directions, inspect_scan(tmp_path, gradients="-x,y,z").scan.directions, atol=1e-5
    )
