"""The exported slices, read with nothing but nibabel and the formats' own conventions."""

import nibabel
import numpy as np
import pytest

import CardiacFiberLib as cf
from CardiacFiberLib.cli import main
from CardiacFiberLib.field.angles import angle_between
from CardiacFiberLib.measures.aligned import AlignedImages

SYMMETRIC = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]


def test_a_plain_tensor_fit_of_the_exported_images_finds_the_fibers(phantom, result_folder, tmp_path):
    assert main(["export", str(result_folder), "--out", str(tmp_path)]) == 0
    folder = tmp_path / "slice_2"
    image, mask = nibabel.load(folder / "dwi.nii.gz"), nibabel.load(folder / "mask.nii.gz")
    inside, axes = mask.get_fdata() > 0, image.affine[:3, :3] / image.header.get_zooms()[:3]
    assert mask.affine == pytest.approx(image.affine) and np.linalg.det(axes) == pytest.approx(-1, abs=1e-4)
    b, (x, y, z) = np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec")
    design = np.column_stack([*(-b * [x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z]), np.ones(len(b))])
    plain = axes @ np.linalg.lstsq(design, np.log(image.get_fdata()[inside]).T)[0].T[:, SYMMETRIC] @ axes.T
    own = nibabel.load(folder / "tensor.nii.gz").get_fdata()[inside][:, SYMMETRIC]
    for_dipy = nibabel.load(folder / "tensor_dipy.nii.gz").get_fdata()[inside][:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
    assert axes @ for_dipy @ axes.T == pytest.approx(own, abs=1e-7)
    assert np.einsum("nii->n", own).mean() / 3 == pytest.approx(1.45e-3, rel=0.05)
    true = phantom.fiber(nibabel.affines.apply_affine(image.affine, np.argwhere(inside)))
    errors = [angle_between(np.linalg.eigh(tensors)[1][..., 2], true).mean() for tensors in (own, plain)]
    assert errors[0] < 15 and errors[1] < errors[0] + 2


def test_the_residuals_of_a_sound_scan_are_about_its_noise(phantom_result):
    residuals = AlignedImages.of(phantom_result.measures, phantom_result.measures.slices[2]).residuals()
    assert 0.5 < 1.48 * np.median(np.abs(residuals)) < 1.5


def test_a_result_without_a_scan_has_nothing_to_export(phantom_ventricle, tmp_path):
    with pytest.raises(cf.InputError, match="no scan was fitted"):
        cf.export(cf.fit(anatomy=phantom_ventricle, method="rule"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
