"""Knowing one scan by its pixels."""

from dataclasses import replace

import numpy as np

from CardiacFiberLib.scan.reading import read_scan
from CardiacFiberLib.scan.scan import Scan, scan_digest


def test_a_conversion_keeps_the_digest_and_other_noise_does_not(volume, tmp_path):
    voxels = np.random.default_rng(0).integers(1, 900, (2, *volume.voxels.shape)).astype(np.float32)
    volume.but(voxels=voxels[0]).dicom(tmp_path / "dicom")
    volume.but(voxels=0.37 * voxels[0, :, ::-1]).nifti(tmp_path / "nifti")
    volume.but(voxels=voxels[1]).nifti(tmp_path / "other")
    dicom, nifti, other = (read_scan(tmp_path / name) for name in ("dicom", "nifti", "other"))
    turned = Scan(tuple(replace(image, pixels=image.pixels.T) for image in nifti.images[::-1]))
    assert scan_digest(dicom) == scan_digest(nifti) == scan_digest(turned) != scan_digest(other)
